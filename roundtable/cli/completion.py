"""`roundtable completion`, and the answer to a Tab. It only reads, starts nothing, and never complains."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import click
from click.shell_completion import CompletionItem, ShellComplete, get_completion_class, shell_complete

from roundtable.cli import COMPLETING
from roundtable.cli.common import environment
from roundtable.config.root import Root
from roundtable.core.escape import escape_controls
from roundtable.core.text import one_line
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder

_MAX_OFFERED = 50
# Agents choose some ids, and bash puts an offer on the command line unquoted.
_NEEDS_NO_QUOTES = re.compile(r"\w[\w.@+-]*", re.ASCII)

# Each gives rows of an id, a few words about it, and a number that is higher for a newer one.
_RUNS = """SELECT id, kind || ': ' || coalesce(
               json_extract(facts, '$.goal'),
               json_extract(facts, '$.objective'),
               (SELECT json_extract(agenda, '$.title') FROM debates WHERE run_id = id)
           ), rowid FROM runs"""
_DEBATES = f"{_RUNS} WHERE kind = 'debate'"
_APPROVALS = "SELECT id, subject, number FROM approvals"
_CLAIMS = (
    "SELECT id, agent_id || ' ' || resource_id, number FROM claims WHERE status IN ('active', 'suspended')"
)
_SESSIONS = "SELECT id, agent_id || ' ' || status, number FROM sessions"
IDS_FOR = {
    "--run": _RUNS,
    "say --run": f"{_DEBATES} AND status = 'running'",
    "cancel --run": f"{_RUNS} WHERE status IN ('running', 'interrupted')",
    "debate --extend": f"{_DEBATES} AND status != 'running'",
    "debate --resume": f"{_DEBATES} AND status != 'succeeded'",
    "approval_id": f"{_APPROVALS} WHERE status = 'requested'",
    "transaction": """SELECT landing.id, title, landing.number FROM transactions AS landing
                      JOIN proposals ON proposals.id = proposal_id WHERE landing.status = 'applied'""",
    "--claim": _CLAIMS,
    "--session": _SESSIONS,
    "--task": "SELECT id, title, number FROM tasks WHERE status NOT IN ('done', 'cancelled')",
}


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and ids."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "roundtable", COMPLETING).source())


def answer_the_shell(roundtable: click.Group) -> int:
    with contextlib.suppress(Exception, KeyboardInterrupt):  # an error would land in the middle of a line
        shell, _, wish = os.environ[COMPLETING].partition("_")
        if wish == "complete" and (completer := get_completion_class(shell)):
            _offer_ids(roundtable, completer(roundtable, {}, "roundtable", COMPLETING))
        return shell_complete(roundtable, {}, "roundtable", COMPLETING, os.environ[COMPLETING])
    return 0


def _offer_ids(roundtable: click.Group, completer: ShellComplete) -> None:
    """Teach the command that is being typed, so that none has to import this module."""
    words, _ = completer.get_completion_args()
    if command := words and roundtable.get_command(click.Context(roundtable), words[0]):
        for each in (command, *getattr(command, "commands", {}).values()):
            for parameter in each.params:
                name = parameter.opts[0]
                if query := IDS_FOR.get(f"{each.name} {name}") or IDS_FOR.get(name):
                    parameter.shell_complete = _Ids(query)  # type: ignore[method-assign]


class _Ids:
    def __init__(self, query: str) -> None:
        self._query = query

    def __call__(self, ctx: click.Context, incomplete: str) -> list[CompletionItem[str]]:
        return list(itertools.islice(self._newest_first(_store(ctx), incomplete), _MAX_OFFERED))

    def _newest_first(self, reader: Reader, start: str) -> Iterator[CompletionItem[str]]:
        with reader.snapshot(or_empty=True) as db:
            for id, about, _ in db.execute(f"{self._query} ORDER BY 3 DESC"):
                if id.startswith(start) and _NEEDS_NO_QUOTES.fullmatch(id):
                    words = escape_controls(one_line(about or "", 60)).replace(
                        ",", ""
                    )  # fish would cut it at a comma
                    yield CompletionItem(id, help=words)


def _store(context: click.Context) -> Reader:
    # An option that lacks its value stops the parser before it has come to FILE.
    if "file" in context.params and (file := context.params["file"] or next(iter(context.args), None)):
        from roundtable.config.load import project_folder

        return Reader(ProjectFolder(project_folder(Path(file).expanduser(), environment())).database)
    root: Root = context.params.get("root") or Root.at(context.params["path"], environment())
    return root.reader
