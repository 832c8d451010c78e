"""Opening a run's pull request, or bringing it up to date."""

from roundtable.client.actions import approvals, connect
from roundtable.client.background import wait_for_its_command
from roundtable.client.pull_requests.ci_files import NeedsApproval
from roundtable.client.pull_requests.opening import OpenOptions, open_pull_request
from roundtable.forges.connect import Connection
from roundtable.views.run_states import require_tip
from roundtable.web.actions.declaration import Confirm, Done, RunForm, User, action


class PullRequestForm(RunForm):
    """The flags of `roundtable pr`, and the commit that the user was shown."""

    tip: str
    draft: bool = False
    base: str | None = None
    include_unpushed: bool = False
    approved: str = ""  # the id of an approval that the user has just read and agreed to


@action("pull-request")
def pull_request(user: User, form: PullRequestForm) -> Done | Confirm:
    require_tip(found := user.find(form), user.env, form.tip)
    wait_for_its_command(found)
    options = OpenOptions(form.draft, form.base and form.base.strip(), form.include_unpushed)
    with Connection(found.root, user.env) as forge:
        try:
            opened = open_pull_request(found, user.env, forge, options)
        except NeedsApproval as refusal:
            asked = refusal.approval
            if form.approved != asked.id:
                return Confirm(asked.subject, asked.reason_md, "Push it", {"approved": asked.id})
            with connect(found.root, user.env) as connection:
                approvals.approve(connection, asked.id)
            opened = open_pull_request(found, user.env, forge, options)
    return Done.at_run(found, f"{opened.in_words}.")
