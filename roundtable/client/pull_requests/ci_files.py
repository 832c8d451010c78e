"""Holding back a change to CI's files until a human approves it, since CI runs it with its secrets."""

import hashlib
from collections.abc import Mapping

from roundtable.client.actions import Connection, connect
from roundtable.config.load import load_merged_config, secrets_at
from roundtable.config.notify import NotifySetup
from roundtable.core import globs
from roundtable.core.errors import Refused, RoundtableError
from roundtable.core.escape import escape_controls
from roundtable.core.templates import fence
from roundtable.core.text import listing, plural
from roundtable.journal.pull_requests import RequestPushApproval
from roundtable.notifications.notifier import NotifierSpec, send_what_is_due
from roundtable.repo.trust import Untrusted, require_trust
from roundtable.views.approvals import ApprovalView, find_approval, named_approval
from roundtable.views.events import latest_cursor
from roundtable.views.locate import FoundRun
from roundtable.views.store import Store
from roundtable.workspace.branch import differences
from roundtable.workspace.git import Entry, Git, display_path

CI_FILES = [  # a folder stands for all that is in it
    ".{github,gitea,forgejo}/{workflows,actions,scripts}",
    ".{buildkite,ci,circleci,semaphore,teamcity,tekton,woodpecker}",
    "**/action.{yml,yaml}",
    "**/Jenkinsfile*",
    "{.appveyor,appveyor,.cirrus,.drone,.gitlab-ci,.travis,.woodpecker}.{yml,yaml,star,jsonnet}",
    "{azure-pipelines,bitbucket-pipelines,buildspec,cloudbuild}*.{yml,yaml}",
]
_MAX_DIFF_CHARS = 100_000


class NeedsApproval(RoundtableError):
    """Nothing was pushed, because a human has yet to answer this `approval`."""

    exit_status = 4
    code = "approval_pending"

    def __init__(self, approval: ApprovalView) -> None:
        self.approval = approval
        super().__init__(
            f"nothing is pushed until you approve: {approval.subject}",
            fix=f"read the change with `roundtable approvals {approval.id}`, and answer with "
            f"`roundtable approve {approval.id}` or `roundtable deny {approval.id}`",
        )


def require_approval(
    found: FoundRun, env: Mapping[str, str], git: Git, tip: str, base: str, pushed: str | None
) -> None:
    """Return only if `tip` may be pushed. `base` and `pushed` are the tips of the forge's two branches.

    An approval holds for the contents that it showed, so any further change to CI's files needs another.
    """
    since = git.text("merge-base", base, tip)
    changes = _ci_changes(git, since, tip)
    if pushed:  # what is there was approved, or was pushed by a person, so undoing it is a change too
        earlier = _ci_changes(git, git.text("merge-base", base, pushed), pushed)
        not_from_the_base, since = {*changes, *earlier}, pushed
        new = _ci_changes(git, pushed, tip)
        changes = {path: new[path] for path in new.keys() & not_from_the_base}
    if not changes:
        return
    digest = hashlib.sha256(ascii([found.run.id, sorted(changes.items())]).encode()).hexdigest()
    approval_id, store = f"approval-{digest[:20]}", Store.of(found.root)
    if not find_approval(store, approval_id):
        paths = sorted(changes)
        request = RequestPushApproval(
            approval_id=approval_id,
            run_id=found.run.id,
            subject=f"Push run {found.run.id}'s change to {listing(map(display_path, paths), 5)}",
            reason_md=_reason(git, since, tip, paths),
        )
        cursor = latest_cursor(store)
        with connect(found.root, env) as connection:
            connection.write(request)
            _notify(connection, found.run.id, cursor)
    approval = named_approval(store, approval_id)
    if approval.is_waiting:
        raise NeedsApproval(approval)
    if approval.status != "approved":
        raise Refused(
            f"the change to CI's files was denied ({approval.id}), so nothing was pushed; have it taken out "
            f'with `roundtable continue "TEXT" --run {found.run.id}`',
            code="approval_denied",
        )


def _notify(connection: Connection, run_id: str, cursor: int) -> None:
    """Notify the user of the request. The run's own notifier has ended with the run."""
    root, env = connection.root, connection.env
    try:
        require_trust(root, env, run_id=run_id)
    except Untrusted:  # `notify` can name a program
        return
    config = load_merged_config(root, env)[0]
    spec = NotifierSpec(
        run_id=run_id,
        folder=root.folder,
        notify=NotifySetup.of(config.notify, root.path, env, config.key_names),
        secrets=secrets_at(root, env),
        cursor=cursor,
        is_followed=False,
    )
    send_what_is_due(spec, connection.call)


def _ci_changes(git: Git, since: str, until: str) -> dict[str, Entry | None]:
    changes = differences(git, since, until)
    return {path: changes[path] for path in globs.matching(changes, CI_FILES, any_case=True)}


def _reason(git: Git, since: str, tip: str, paths: list[str]) -> str:
    only = (f":(literal){path}" for path in paths)
    diff = git.run("diff-tree", "-p", "--text", since, tip, "--", *only).decode(errors="backslashreplace")
    why = f"CI will run this change to {plural(len(paths), 'file')} with the repository's secrets."
    if len(diff) > _MAX_DIFF_CHARS:  # a part of it would be taken for the whole
        return f"{why} It is too long to show here, so read it with `git diff {since} {tip}`."
    return f"{why}\n\n{fence(diff)}diff\n{escape_controls(diff)}{fence(diff)}"
