"""The `ui` command."""

import os
import signal
import threading

import click

from roundtable.cli.options import environment, root_option
from roundtable.cli.ui_process import has_a_terminal
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.views.store import Store


@click.command()
@root_option
@click.option("--run", "run_id", metavar="ID", help="Open this run, of any repository. New tasks go to it.")
@click.option("--lifeline", type=int, hidden=True)  # a pipe from `run`; the UI exits when it closes
def ui(root: Root, run_id: str | None, lifeline: int | None) -> int:
    """Watch and steer this repository's runs. Leaving it stops none of them."""
    env = environment()
    if not has_a_terminal(env):
        raise ConfigError("the UI needs a terminal; `roundtable watch --follow` prints plain lines")
    from roundtable.tui.opening import app_for  # late, since `--help` does not need it

    Store.of(root).exists()  # raises if the database is damaged, not ours, or of a newer format
    app = app_for(root, env, run_id, opens_run=lifeline is None)

    def leave_with_the_run(pipe: int) -> None:
        os.read(pipe, 1)
        app.leave()

    if lifeline is not None:
        threading.Thread(target=leave_with_the_run, args=(lifeline,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: app.leave())  # so that it gives the terminal back
    app.run()
    return app.return_code or 0
