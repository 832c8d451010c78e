"""Sending the comments on a diff's lines."""

from pydantic import Json

from roundtable.client.launch import RunChanges
from roundtable.client.line_comments import Comments, LineComment, denial_note, follow_up_text
from roundtable.core.errors import Refused
from roundtable.web.actions.approvals import decide
from roundtable.web.actions.declaration import Done, Form, RunForm, User, action
from roundtable.web.actions.follow_ups import go_on


class CommentsForm(Form):
    """The drafts that the browser has kept."""

    version: str
    summary: str = ""
    comments: Json[list[LineComment]]

    @property
    def said(self) -> Comments:
        return Comments(self.version, self.summary, self.comments)


class SendForm(CommentsForm, RunForm):
    """Comments on a run's change."""


class DenialForm(CommentsForm):
    """Comments on a patch that waits for approval."""

    store: str
    approval: str


@action("send_comments")
def send_comments(user: User, form: SendForm) -> Done:
    found = user.find(form)
    return go_on(user, found, follow_up_text(found, user.env, form.said), RunChanges())


@action("request_changes")
def request_changes(user: User, form: DenialForm) -> Done:
    if not (root := user.stores.named(form.store).root):
        raise Refused(f"there is no approval {form.approval[:100]}", code="not_found")
    note = denial_note(root, user.env, form.approval, form.said)
    return decide(user, form.store, form.approval, note, approves=False)
