"""The `mcp` commands. Each imports what it needs when it runs, so that `mcp stdio` starts quickly."""

import json
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from roundtable.cli.options import DURATION, environment, json_option, require_a_table, root_option
from roundtable.cli.output import say, short_path, show, show_json
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.core.text import read_text
from roundtable.gateway.harnesses import HARNESSES, claude_hook
from roundtable.gateway.names import MAX_BODY_BYTES

if TYPE_CHECKING:
    from roundtable.client.launch import Launch


@click.group()
def mcp() -> None:
    """Connect MCP clients, and call tools by hand."""


@mcp.command()
@click.argument("harness", type=click.Choice(list(HARNESSES)))
@root_option
@click.option(
    "--hooks", is_flag=True, help="Print instead the hook that stops an edit of what another holds."
)
@json_option
def config(harness: str, root: Root, hooks: bool, as_json: bool) -> None:
    """Print the settings that give a harness this root's tools. No file is changed."""
    # By absolute paths, because a harness has its own PATH and its own working folder.
    program, place = [sys.executable, "-Pm", "roundtable"], ["--root", str(root.path)]
    if hooks and harness != "claude":
        raise click.UsageError(
            f"--hooks is for claude; for {harness}, call `roundtable claims check` yourself"
        )
    snippet = (
        claude_hook([*program, "claims", "hook", *place])
        if hooks
        else HARNESSES[harness]([*program, "mcp", "stdio", *place, "--autostart"])
    )
    say(f"Add this to {short_path(root.path / snippet.file)}:")
    show_json(snippet.settings) if as_json else show(snippet.text)


@mcp.command()
@root_option
@click.option("--url", help="A gateway to use in place of the root's own.")
@click.option(
    "--autostart", is_flag=True, help="Start a supervisor if none runs. It ends when it is not needed."
)
@click.option("--plain-names", is_flag=True, help="List tools as task_get, not task.get.")
def stdio(root: Root, url: str | None, autostart: bool, plain_names: bool) -> int:
    """Bridge MCP on stdin and stdout to this root's gateway."""
    import asyncio

    from roundtable.gateway.bridge import Bridge
    from roundtable.gateway.discovery import GatewayFinder

    if url and autostart:
        raise click.UsageError("--autostart starts this root's own gateway, so it cannot go with --url")
    return asyncio.run(
        Bridge(GatewayFinder(root, environment(), url, autostart=autostart), say, plain_names).run()
    )


@mcp.command()
@root_option
def serve(root: Root) -> None:
    """Serve only the line-JSON socket, in the foreground, until Ctrl-C."""
    from roundtable.cli.log import Log
    from roundtable.client.daemon import Daemon, DaemonOptions
    from roundtable.views.store import Store

    options = DaemonOptions("mcp serve", tick_s=None, http=False, inherits_runs=False)
    Daemon(root, environment(), options, partial(Log, Store.of(root), to_stderr=False)).serve()


@mcp.command()
@root_option
@click.option("--tool", required=True, metavar="NAME", help="`mcp inspect` lists them.")
@click.option(
    "--args-file", type=click.Path(path_type=Path), metavar="JSON_FILE", help="A JSON object; - is stdin."
)
@click.option("--socket", "by_socket", is_flag=True, help="Send it to the running line-JSON socket.")
@click.option(
    "--timeout", type=DURATION, default="1h", show_default=True, help="For a reply from the socket."
)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def call(root: Root, tool: str, args_file: Path | None, by_socket: bool, timeout: float) -> None:
    """Call one tool, and print its result as JSON."""
    if not tool.strip():
        raise click.BadParameter("it is empty", param_hint="--tool")
    env, arguments = environment(), _arguments_in(args_file) if args_file else {}
    if by_socket:
        from roundtable.config.load import load_mcp
        from roundtable.gateway.unix import call_at

        show_json(call_at(load_mcp(root, env).socket_path, tool, arguments, max(timeout, 0.001)))
    else:
        from roundtable.client.operator import use_tool
        from roundtable.tools import tool_for
        from roundtable.tools.context import Caller

        if tool_for(tool, Caller()).needs_a_table:
            require_a_table(root)
        show_json(use_tool(root, env, tool, arguments, follow=partial(_follow_debate, env)))


@mcp.command()
@root_option
@click.option("--write", is_flag=True, help="Also rewrite the generated files under .roundtable/mcp/.")
@json_option
def inspect(root: Root, write: bool, as_json: bool) -> None:
    """List the tools' names."""
    from roundtable.config.load import load_root_config
    from roundtable.gateway.manifest import generated_files, schemas

    if not root.config_file.exists():
        raise ConfigError(f"{root.config_file} is missing; run `roundtable init`")
    configured = load_root_config(root, environment())[0]
    if write:
        write_atomically(generated_files(root, configured.mcp))
    show_json(schemas()) if as_json else show("\n".join(str(tool["name"]) for tool in schemas()))


def _arguments_in(file: Path) -> dict[str, Any]:
    try:
        arguments = json.loads(read_text(Path("/dev/stdin") if str(file) == "-" else file, MAX_BODY_BYTES))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{file}:{error.lineno}: this is not JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        arguments = []
    if not isinstance(arguments, dict | None):
        raise ConfigError(f"{file}: expected a JSON object of the tool's arguments")
    return arguments or {}


def _follow_debate(env: Mapping[str, str], launch: "Launch") -> None:
    """Run a debate that a tool has started, with its transcript on stderr. The tool prints the result."""
    from roundtable.cli.debate_run import follow_debate

    follow_debate(launch, env, on_stderr=True, show_result=lambda _: 0)
