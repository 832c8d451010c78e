"""The `roundtable` command. Each subcommand's module is imported only when it is used."""

import atexit
import errno
import gc
import importlib
import keyword
import os
import sys
import threading
from typing import Any, ClassVar, NoReturn

import click

from roundtable.cli import streams
from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.core.os_errors import explain
from roundtable.core.text import printable

_BY_PURPOSE = {  # each command, with its module
    "Set up": {
        "doctor": "doctor",
        "new": "new",
        "init": "init",
        "login": "login",
        "image": "image",
        "completion": "completion",
    },
    "Run": {"do": "do", "review": "review", "run": "run", "start": "start", "cancel": "debates"},
    "Follow up": {
        "continue": "continue_run",
        "plan": "plan",
        "say": "say",
        "diff": "changes",
        "merge": "changes",
        "pr": "pr",
    },
    "Debate": {"debate": "debate", "debates": "debates", "agents": "debates"},
    "Watch": {"web": "web", "ui": "ui", "watch": "watch", "table": "watch", "ps": "start"},
    "Decide": {
        "approvals": "approvals",
        "approve": "approvals",
        "deny": "approvals",
        "rollback": "approvals",
    },
    "Look back": {
        "runs": "history",
        "report": "history",
        "audit": "history",
        "stats": "stats",
        "clean": "clean",
        "prune": "prune",
    },
    "Share a checkout": {
        "mcp": "mcp",
        "claims": "claims",
        "sessions": "sessions",
        "resume": "sessions",
        "symbols": "symbols",
    },
}
_MODULE_OF = {name: module for commands in _BY_PURPOSE.values() for name, module in commands.items()}
COMPLETING = "_ROUNDTABLE_COMPLETE"  # the variable that a shell sets to ask for completions


def _start_log(context: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        from roundtable.cli.verbose import start_log

        start_log(context)


_VERBOSE = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_start_log,
    help="Log steps, calls, programs and restarts on stderr.",
)


class _Context(click.Context):
    """A command's context that can still be found after the command has crashed, to name its store."""

    latest: ClassVar[click.Context | None] = None

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        _Context.latest = self


class _Commands(click.Group):
    """A group that imports each command when it is needed, and lists them by purpose."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name)
        for each in (command, *getattr(command, "commands", {}).values()):
            each.short_help = each.get_short_help_str(200)  # in a list, wrapped and not cut off
            each.format_epilog = _write_examples  # type: ignore[method-assign]
            each.context_class = _Context
            if _VERBOSE not in each.params:
                each.params.append(_VERBOSE)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        for purpose, names in _BY_PURPOSE.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(purpose):
                formatter.write_dl(
                    [(name.ljust(width), each.short_help or "") for name, each in commands.items()]
                )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_examples(ctx, formatter)


def _write_examples(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    from roundtable.cli.examples import EXAMPLES

    examples = EXAMPLES.get(ctx.command_path.partition(" ")[2], ())
    with formatter.section("Examples" if len(examples) > 1 else "Example"):
        for example in examples:
            formatter.write(f"  {example}\n")  # never wrapped, so it can be pasted


@click.group(cls=_Commands, params=[_VERBOSE], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="roundtable")
def roundtable() -> None:
    """Coding agents from several vendors plan and change one repository together."""


def main() -> NoReturn:
    """Set up this process, run the command line, and exit."""
    streams.guard()
    gc.set_threshold(50_000)  # collect rarely: most objects come from imports, and are never garbage
    atexit.register(gc.freeze)  # a collection at exit would only cost time
    threading.excepthook = _crash
    status = execute()
    if error := streams.lost_output():
        _print_error(f"cannot write the output: {explain(error)}")
        status = status or 1
    sys.exit(status)


def execute() -> int:
    """Run the command line, and return its exit status. An error is printed as one line."""
    try:
        if os.environ.get(COMPLETING):
            from roundtable.cli.completion import print_completions

            return print_completions(roundtable)
        return roundtable.main(prog_name="roundtable", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return Interrupted.exit_status
    except Exception as error:
        return _report(error)


def _crash(failure: threading.ExceptHookArgs) -> None:
    """End the process after an exception in another thread, which the command could wait for in vain."""
    if isinstance(failure.exc_value, Exception):
        os._exit(_report(failure.exc_value))


def _report(error: Exception) -> int:
    """Tell the user of the exception that ends the command, and return the exit status."""
    if isinstance(error, RoundtableError | OSError):
        _print_error(explain(error))
    elif (code := getattr(error, "errno", 0)) in (errno.EMFILE, errno.ENFILE):  # from ZeroMQ
        _print_error(explain(OSError(code, os.strerror(code))))
    else:
        from roundtable.cli.crashes import report_crash

        _print_error(report_crash(error, _Context.latest.params if _Context.latest else {}))
    return error.exit_status if isinstance(error, RoundtableError) else 1


def _print_error(message: str) -> None:
    click.echo(f"error: {printable(message)}", err=True)
