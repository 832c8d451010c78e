"""The commands `approvals`, `approve`, `deny` and `rollback`: a human's decisions, which no tool offers."""

import click

from roundtable.cli.options import NAME, TEXT, environment, json_option, table_option
from roundtable.cli.output import say, show, show_json, show_rows
from roundtable.client.actions import approvals as actions
from roundtable.client.actions import connect
from roundtable.config.root import Root
from roundtable.reports import update_report
from roundtable.views.approvals import (
    ApprovalView,
    approval_changed_tests,
    approval_patch,
    listed_approvals,
    named_approval,
)
from roundtable.views.store import Store
from roundtable.views.tasks import run_of_task

approval_argument = click.argument("approval_id", metavar="ID", type=NAME)
reason_option = click.option("--reason", "note", type=TEXT, default="", help="For the agent that asked.")


@click.command()
@click.argument("approval_id", metavar="[ID]", type=NAME, required=False)
@table_option
@click.option("--all", "decided_too", is_flag=True, help="Also those that have been answered.")
@json_option
def approvals(approval_id: str | None, root: Root, decided_too: bool, as_json: bool) -> None:
    """List what waits for you: id, status, proposal, revision and subject. With ID, show that in full."""
    store = Store.of(root)
    if approval_id:
        approval = named_approval(store, approval_id)
        patch, changed = approval_patch(store, approval), approval_changed_tests(store, approval)
        if as_json:
            show_json({**approval.as_json(), "patch": patch, "changed_tests": changed})
        else:
            _show_lines([approval])
            show_rows(["Changed test:", test] for test in changed)
            show(f"\n{approval.reason_md.strip()}\n\n{patch or ''}".rstrip())
        return
    listed = listed_approvals(store, answered_too=decided_too)
    if as_json:
        show_json([approval.as_json() for approval in listed])
    elif listed:
        _show_lines(listed)
    else:
        say("Nothing waits for you.")


@click.command()
@approval_argument
@table_option
@reason_option
@json_option
def approve(approval_id: str, root: Root, note: str, as_json: bool) -> None:
    """Say yes to an approval. For a patch, that holds for the one revision that was asked about."""
    with connect(root, environment()) as connection:
        _show_decision(actions.approve(connection, approval_id, note), as_json)


@click.command()
@approval_argument
@table_option
@reason_option
@json_option
def deny(approval_id: str, root: Root, note: str, as_json: bool) -> None:
    """Say no to an approval."""
    with connect(root, environment()) as connection:
        _show_decision(actions.deny(connection, approval_id, note), as_json)


@click.command()
@click.argument("transaction", type=NAME)
@table_option
@json_option
def rollback(transaction: str, root: Root, as_json: bool) -> None:
    """Undo a landing, and open its task again. Later changes to its files are kept."""
    with connect(root, environment()) as connection:
        undone = actions.roll_back(connection, transaction)
        show_json(undone) if as_json else show_rows([[undone["id"], undone["status"], undone["proposal_id"]]])
    # Otherwise a stopped team's report and pull request text would still describe the undone landing.
    if run := run_of_task(connection.store, undone["task_id"]):
        update_report(connection.store, run)


def _show_decision(decision: actions.Decision, as_json: bool) -> None:
    show_json(decision.approval.as_json()) if as_json else _show_lines([decision.approval])
    if decision.resume_hint:
        say(decision.resume_hint)


def _show_lines(listed: list[ApprovalView]) -> None:
    show_rows([each.id, each.status, each.proposal_id, each.revision, each.subject] for each in listed)
