"""`roundtable approvals`, `approve`, `deny` and `rollback`: the human's decisions, which no tool offers."""

import click

from roundtable.cli.common import (
    NAME,
    TEXT,
    environment,
    json_option,
    say,
    show,
    show_json,
    show_rows,
    table_option,
)
from roundtable.client.operator import connected
from roundtable.config.root import Root
from roundtable.landing import rpc
from roundtable.landing.records import one, patch_of
from roundtable.landing.review_commands import DecideApproval
from roundtable.store.rows import as_record, matching
from roundtable.store.rpc import STORAGE
from roundtable.table import tasks
from roundtable.workflows.team.assignments import how_to_go_on

_LINE = ("id", "status", "proposal_id", "revision", "subject")
approval_argument = click.argument("approval_id", metavar="ID", type=NAME)
reason_option = click.option("--reason", "note", type=TEXT, default="", help="For the agent that asked.")


@click.command()
@click.argument("approval_id", metavar="[ID]", type=NAME, required=False)
@table_option
@click.option("--all", "decided_too", is_flag=True, help="Also those that have been answered.")
@json_option
def approvals(approval_id: str | None, root: Root, decided_too: bool, as_json: bool) -> None:
    """List what waits for you: id, status, proposal, revision and subject. With ID, show that in full."""
    with root.reader.snapshot(or_empty=True) as db:
        if approval_id:
            rows = [one(db, "approvals", approval_id, "approval")]
            patch = patch_of(db, rows[0]["proposal_id"], rows[0]["revision"])
        else:
            rows = matching(db, "approvals", {"status": None if decided_too else "requested"})
    if as_json:
        show_json(as_record(rows[0]) | {"patch": patch} if approval_id else [as_record(row) for row in rows])
        return
    show_rows([row[key] for key in _LINE] for row in rows)
    if approval_id:
        show(f"\n{rows[0]['reason_md'].strip()}\n\n{patch or ''}".rstrip())
    elif not rows:
        say("Nothing waits for you.")


@click.command()
@approval_argument
@table_option
@reason_option
@json_option
def approve(root: Root, as_json: bool, **decision: str) -> None:
    """Say yes to an approval. For a patch, that holds for the one revision that was asked about."""
    _decide(root, DecideApproval(status="approved", **decision), as_json)


@click.command()
@approval_argument
@table_option
@reason_option
@json_option
def deny(root: Root, as_json: bool, **decision: str) -> None:
    """Say no to an approval."""
    _decide(root, DecideApproval(status="denied", **decision), as_json)


@click.command()
@click.argument("transaction", type=NAME)
@table_option
@json_option
def rollback(transaction: str, root: Root, as_json: bool) -> None:
    """Undo a landing, and open its task again. Later changes to its files are kept."""
    with connected(root, environment()) as call:
        undone = rpc.roll_back(call, transaction)
        show_json(undone) if as_json else show_rows([[undone["id"], undone["status"], undone["proposal_id"]]])
    _report_again(root, undone["task_id"])


def _report_again(root: Root, task_id: str) -> None:
    """A team that has stopped would leave a pull request's text that names what is no longer there."""
    from roundtable.journal.records import find_run
    from roundtable.reports import team

    with root.reader.snapshot() as db:
        run = find_run(db, tasks.run_of(db, task_id) or "")
    if run and run.kind == "team" and root.folder.report(run.id).exists():
        team.write_report(root.folder, root.reader, run)


def _decide(root: Root, decision: DecideApproval, as_json: bool) -> None:
    with connected(root, environment()) as call:
        approval = call(STORAGE, decision.kind, decision.model_dump())
        show_json(approval) if as_json else show_rows([[approval[key] for key in _LINE]])
    with root.reader.snapshot() as db:
        if hint := how_to_go_on(db, approval["task_id"]):
            say(hint)
