"""Pushing a run's branch and opening its pull request, or bringing the one that it has up to date."""

from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.client.pull_requests.publisher import Publisher
from roundtable.client.pull_requests.starting import choose_base, commits_in_words, writable_repository
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import listing
from roundtable.forges.connect import Connection
from roundtable.forges.records import PullRequest
from roundtable.journal.history import require_stopped
from roundtable.journal.pull_requests import PullRequestRecord
from roundtable.views.locate import FoundRun
from roundtable.views.runs import run_title
from roundtable.workflows.pipeline.inputs import title_of
from roundtable.workspace.branch import current_branch
from roundtable.workspace.git import display_path

TURN_TIMEOUT_S = 60


@dataclass(frozen=True)
class OpenOptions:
    """The flags of `roundtable pr` that bear on opening."""

    draft: bool = False  # also needed for a run that did not succeed
    base: str | None = None
    include_unpushed: bool = False


@dataclass(frozen=True)
class Opened:
    """What `open_pull_request` found and did. If the pull request is no longer open, it did nothing."""

    record: PullRequestRecord
    is_new: bool = False
    pushed: str = ""  # the commits, in words

    @property
    def in_words(self) -> str:
        name = f"pull request {self.record.number}"
        if self.record.state != "open":
            return f"Nothing was pushed, since {name} is {self.record.state}"
        if self.is_new:
            return f"Opened {name}" + (f" with {self.pushed}" if self.pushed else "")
        return f"Pushed {self.pushed} to {name}" if self.pushed else f"{name.capitalize()} is up to date"


def open_pull_request(
    found: FoundRun, env: Mapping[str, str], connection: Connection, options: OpenOptions | None = None
) -> Opened:
    """Push a run's branch, and open its pull request unless it has one. Call it only if the user has asked.

    Raises `NeedsApproval` for a change to CI's files, and `ForgeDown` if it should be tried again later.
    """
    publisher = Publisher(found, env, connection)
    require_stopped(found.store.folder, publisher.run)
    with publisher.has_the_turn(TURN_TIMEOUT_S) as has_the_turn:
        if not has_the_turn:
            raise Refused(f"another command is following run {found.run.id}", code="run_taken_over")
        require_stopped(found.store.folder, publisher.run)
        return _open(publisher, options or OpenOptions())


def is_left_to_following(found: FoundRun, env: Mapping[str, str], connection: Connection) -> bool:
    """Return whether the run has a pull request, and no finished work for `open_pull_request` to push."""
    publisher = Publisher(found, env, connection)
    return bool(publisher.record and (publisher.open_round or not publisher.verdict.is_complete))


def _open(publisher: Publisher, options: OpenOptions) -> Opened:
    forge, git, branch = publisher.forge, publisher.git, publisher.branch
    default = writable_repository(publisher.connection).default_branch
    # Without a record, a command may have been killed just after it opened one.
    pull = publisher.pull_request(known) if (known := publisher.record) else forge.find_pull_request(branch)
    if pull and pull.state != "open":
        return Opened(publisher.remember(pull))
    _require_accepted(publisher, pull, options)

    wanted = [task.base_branch if (task := publisher.task) else None, default, current_branch(git)]
    named = pull.base_branch if pull else options.base
    if options.base not in (None, named):
        raise ConfigError(f"the pull request already goes to {named}", fix="change that on the forge")
    candidates = [named] if named else [each for each in wanted if each != branch]
    base_branch, base = choose_base(git, publisher.remote, publisher.change.base, candidates)
    head = publisher.remote.fetch(branch).get(branch)
    on_the_forge = [f"^{each}" for each in (base, head) if each]
    _require_fit(publisher, base_branch, base, is_new=not pull)
    if not options.include_unpushed and (
        extra := commits_in_words(git, publisher.change.base, *on_the_forge)
    ):
        raise Refused(
            f"the run started from work that origin's {base_branch} lacks: {extra}; push that first, name "
            "another branch with --base, or add --include-unpushed to publish it too",
            code="checkout_not_ready",
        )

    tip = _tip_to_push(publisher, head)
    pushed = commits_in_words(git, tip, *on_the_forge)
    publisher.push(tip, base, head)
    if is_new := not pull:
        title = task.issue.title if task and task.issue else title_of(run_title(publisher.run))
        post = publisher.description()
        pull = forge.open_pull_request(branch, base_branch, title or branch, post, is_draft=options.draft)
    else:
        publisher.update_description(pull)
    assert pull
    return Opened(publisher.remember(pull, tip if tip == publisher.tip else None), is_new, pushed)


def _tip_to_push(publisher: Publisher, head: str | None) -> str:
    """Return the commit that has both the branch here and what people have pushed."""
    if head and publisher.git.is_ancestor(publisher.tip, head):  # the user may have the branch checked out
        return head
    if head and (merged := publisher.take_in(head)):
        paths = listing(map(display_path, merged.conflicts), 10)
        raise Refused(
            f"the commits that were pushed to {publisher.branch} conflict with the run's in {paths}, so "
            f"nothing was pushed; run `git switch {publisher.branch} && git merge {head[:12]}` first",
            code="merge_conflict",
        )
    return publisher.tip


def _require_accepted(publisher: Publisher, pull: PullRequest | None, options: OpenOptions) -> None:
    run_id, verdict = publisher.found.run.id, publisher.verdict
    if publisher.open_round:
        raise Refused(
            f"run {run_id} is answering feedback; finish that with `roundtable pr --once --run {run_id}`",
            code="run_still_running",
        )
    if verdict.is_complete or (options.draft and (not pull or pull.is_draft)):
        return
    fix = (
        "its pull request is no draft" if pull and not pull.is_draft else "to push it as a draft, add --draft"
    )
    raise Refused(
        f"run {run_id} did not succeed ({verdict.headline}), so nothing was pushed; {fix}", code="needs_force"
    )


def _require_fit(publisher: Publisher, base_branch: str, base: str, *, is_new: bool) -> None:
    git, branch = publisher.git, publisher.branch
    if not git.text("merge-base", base, publisher.tip, ok=(0, 1)):
        raise ConfigError(f"{branch} shares no history with origin's {base_branch}")
    if is_new and git.is_ancestor(publisher.tip, base):
        raise Refused(f"origin's {base_branch} already has all of {branch}", code="branch_changed")
