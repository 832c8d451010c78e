"""`roundtable web`, which serves the web page, or prints a new link to the one that is being served."""

import threading
import webbrowser
from pathlib import Path

import click

from roundtable.cli.options import environment, json_option, repository_option
from roundtable.cli.output import say, show, show_json
from roundtable.config.root import Root

_PEM_FILE = click.Path(path_type=Path, exists=True, dir_okay=False, resolve_path=True)


@click.command()
@click.option("--address", metavar="HOST:PORT", help="Default: 127.0.0.1:7118. Port 0 is any free one.")
@click.option("--no-open", is_flag=True, help="Only print the link; do not open a browser.")
@click.option("--tls-cert", type=_PEM_FILE, help="A PEM certificate. An address off loopback needs one.")
@click.option("--tls-key", type=_PEM_FILE, help="The certificate's key.")
@repository_option
@json_option
def web(
    address: str | None, no_open: bool, tls_cert: Path | None, tls_key: Path | None, root: Root, as_json: bool
) -> None:
    """Watch, review and steer the runs of all your repositories in a browser, until Ctrl-C.

    The link that it prints works once. Run it again for another link to the same server.
    """
    from roundtable.client.web_host import WebHost  # late, since `--help` does not need them
    from roundtable.config.root_schema import Address
    from roundtable.web.sign_in import SignIns

    try:
        listen_at = Address.parse(address) if address else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--address") from None
    env = environment()

    def announce(origin: str) -> None:
        link = SignIns(env).new_link(origin, root.path)
        show_json({"url": link}) if as_json else show(link)
        if not no_open:  # with a link of its own, so that the printed one still works
            another = SignIns(env).new_link(origin, root.path)
            threading.Thread(target=webbrowser.open, args=(another,), daemon=True).start()

    with WebHost(root, env, say) as host:
        if other := host.start(listen_at, tls_cert, tls_key):
            say(f"The page is already served by {other}.")
            announce(host.origin)
            return
        announce(host.origin)
        say("The link works once; `roundtable web` prints another. Ctrl-C stops the server, and no run.")
        from roundtable.web.actions import perform

        host.serve(lambda body: perform(env, body))
