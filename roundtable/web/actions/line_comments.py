"""Answering a diff: with comments on its lines, or for a proposal with an approval."""

from pydantic import Json

from roundtable.client.actions import approvals, connect
from roundtable.client.launch import RunChanges
from roundtable.client.line_comments import Comments, LineComment, denial_note, follow_up_text
from roundtable.config.root import Root
from roundtable.core.errors import Refused
from roundtable.web.actions.declaration import Done, Form, RunForm, User, action
from roundtable.web.actions.follow_ups import go_on


class CommentsForm(Form):
    version: str
    summary: str = ""
    comments: Json[list[LineComment]]

    @property
    def said(self) -> Comments:
        return Comments(self.version, self.summary, self.comments)


class SendForm(CommentsForm, RunForm):
    pass


class PatchForm(Form):
    store: str
    approval: str


class DenialForm(CommentsForm, PatchForm):
    pass


@action("send_comments")
def send_comments(user: User, form: SendForm) -> Done:
    found = user.find(form)
    return go_on(user, found, follow_up_text(found, user.env, form.said), RunChanges())


@action("request_changes")
def request_changes(user: User, form: DenialForm) -> Done:
    with connect(_root(user, form), user.env) as connection:
        decision = approvals.deny(
            connection, form.approval, denial_note(connection.root, user.env, form.approval, form.said)
        )
    return Done(f"It is denied, and its author gets your comments. {decision.resume_hint}")


@action("approve_patch")
def approve_patch(user: User, form: PatchForm) -> Done:
    with connect(_root(user, form), user.env) as connection:
        decision = approvals.approve(connection, form.approval)
    return Done(f"It is approved. {decision.resume_hint}")


def _root(user: User, form: PatchForm) -> Root:
    if root := user.stores.named(form.store).root:
        return root
    raise Refused(f"there is no approval {form.approval}", code="not_found")
