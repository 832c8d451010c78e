"""Answering a request for approval."""

from roundtable.client.actions import approvals, connect
from roundtable.client.launch import RunChanges
from roundtable.core.errors import Refused, RoundtableError
from roundtable.views.approvals import run_blocked_by
from roundtable.views.locate import FoundRun
from roundtable.views.tasks import run_of_task
from roundtable.web.actions.declaration import Done, Form, User, action
from roundtable.web.actions.follow_ups import go_on
from roundtable.web.addresses import run_url


class DecisionForm(Form):
    """An approval, and a reason for the agent that asked."""

    store: str
    approval: str
    note: str = ""


@action("approve")
def approve(user: User, form: DecisionForm) -> Done:
    return decide(user, form.store, form.approval, form.note, approves=True)


@action("deny")
def deny(user: User, form: DecisionForm) -> Done:
    return decide(user, form.store, form.approval, form.note, approves=False)


def decide(user: User, store_key: str, approval_id: str, note: str, approves: bool) -> Done:
    """Answer an approval, and resume the team that has stopped for it, if one has."""
    known = user.stores.named(store_key)
    if not (root := known.root):
        raise Refused(f"there is no approval {approval_id[:100]}", code="not_found")
    with connect(root, user.env) as connection:
        approval = approvals.answer(connection, approval_id, note, approves=approves).approval
    message = f"{approval.status.capitalize()}."
    if team := run_blocked_by(known.store, approval):
        try:
            message += f" {go_on(user, FoundRun(known.store, team, root), None, RunChanges()).message}"
        except RoundtableError as error:  # the answer stands
            message += f" The team was not resumed: {error}"
    run = run_of_task(known.store, approval.task_id) if approval.task_id else None
    return Done(message, run_url(root.folder, run.id) if run else "/")
