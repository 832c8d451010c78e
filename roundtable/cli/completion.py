"""The `completion` command, and the completions for a shell. Completing only reads, and prints no error."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click
from click.shell_completion import CompletionItem, ShellComplete, get_completion_class, shell_complete

from roundtable.cli import COMPLETING
from roundtable.cli.options import environment
from roundtable.config.root import Root
from roundtable.core.escape import escape_controls
from roundtable.core.text import one_line
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.ids import DescribedId, IdsOf, ids_starting_with, run_ids_starting_with
from roundtable.views.store import Store
from roundtable.views.stores import StoreFinder

_MAX_OFFERED = 50
# Agents choose some ids, and bash inserts a completion unquoted, so only ids like these are offered.
_NEEDS_NO_QUOTES = re.compile(r"\w[\w.@+-]*", re.ASCII)

# What to offer for an option or argument. An entry that also names the command takes precedence.
IDS_FOR = {
    "--run": IdsOf.RUNS,
    "say --run": IdsOf.RUNNING_RUNS,
    "cancel --run": IdsOf.UNFINISHED_RUNS,
    "debate --extend": IdsOf.STOPPED_DEBATES,
    "debate --resume": IdsOf.UNCONCLUDED_DEBATES,
    "approval_id": IdsOf.WAITING_APPROVALS,
    "transaction": IdsOf.LANDINGS,
    "--claim": IdsOf.HELD_CLAIMS,
    "--session": IdsOf.SESSIONS,
    "--task": IdsOf.UNFINISHED_TASKS,
}


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and ids."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "roundtable", COMPLETING).source())


def print_completions(roundtable: click.Group) -> int:
    """Print the completions that the shell asks for in the environment, and return the exit status."""
    with contextlib.suppress(Exception, KeyboardInterrupt):  # an error would land in the middle of a line
        shell, _, instruction = os.environ[COMPLETING].partition("_")
        if instruction == "complete" and (completer := get_completion_class(shell)):
            _offer_ids(roundtable, completer(roundtable, {}, "roundtable", COMPLETING))
        return shell_complete(roundtable, {}, "roundtable", COMPLETING, os.environ[COMPLETING])
    return 0


def _offer_ids(roundtable: click.Group, completer: ShellComplete) -> None:
    """Attach id completion to the command that is being typed, so that no command imports this module."""
    words, _ = completer.get_completion_args()
    if command := words and roundtable.get_command(click.Context(roundtable), words[0]):
        for each in (command, *getattr(command, "commands", {}).values()):
            for parameter in each.params:
                name = parameter.opts[0]
                if among := IDS_FOR.get(f"{each.name} {name}") or IDS_FOR.get(name):
                    parameter.shell_complete = partial(_complete_id, among, name)  # type: ignore[method-assign]


def _complete_id(among: IdsOf, name: str, ctx: click.Context, incomplete: str) -> list[CompletionItem[str]]:
    found = _ids(among, name, ctx, incomplete)
    safe = (each for each in found if _NEEDS_NO_QUOTES.fullmatch(each.id))
    return [
        # Fish would cut a description at a comma.
        CompletionItem(each.id, help=escape_controls(one_line(each.description, 60)).replace(",", ""))
        for each in itertools.islice(safe, _MAX_OFFERED)
    ]


def _ids(among: IdsOf, name: str, context: click.Context, prefix: str) -> Iterable[DescribedId]:
    env = environment()
    # An option that lacks its value stops the parser before it has come to FILE.
    if "file" in context.params and (file := context.params["file"] or next(iter(context.args), None)):
        from roundtable.config.load import project_folder

        folder = ProjectFolder(project_folder(Path(file).expanduser(), env))
        return ids_starting_with(Store(folder), among, prefix)
    root = context.params.get("root") or Root.at(context.params["path"], env)
    if name != "--run":
        return ids_starting_with(Store.of(root), among, prefix)
    finder = StoreFinder(root, env, only_reads=True)
    ours = list(run_ids_starting_with((each.store for each in finder.here()), among, prefix))
    if ours or not prefix:
        return ours
    return run_ids_starting_with((each.store for each in finder.everywhere()), among, prefix)
