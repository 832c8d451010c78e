"""What a person can review: a run's branch, a commit of it, an attempt, a reviewed change or a proposal."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from roundtable.checks.attention import Attention
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import one_line
from roundtable.journal.records import Run
from roundtable.landing.patch_files import as_trees
from roundtable.landing.records import Change, changes_of, find_proposal, last_test_run
from roundtable.landing.verdicts import verdict_of
from roundtable.views.attempts import AuthorRow, author_rows, who_wrote
from roundtable.views.changes import repository_of, run_change
from roundtable.views.diffs.findings import FindingView, review_findings, team_findings
from roundtable.views.diffs.trees import TreeDiff
from roundtable.views.locate import FoundRun, branch_of
from roundtable.views.pipelines import pipeline_view, recorded_commits
from roundtable.views.reviews import review_view
from roundtable.views.store import Store
from roundtable.views.teams import team_view
from roundtable.workflows.attempts.comparison import Comparison, has_comparison
from roundtable.workflows.team.findings import findings_of_task
from roundtable.workflows.team.results import TaskResult
from roundtable.workspace.contents import readable_trees
from roundtable.workspace.git import Git

_MAX_LFS_BYTES = 2**20  # a larger file is shown as its pointer
_OBJECT_ID = re.compile(r"[0-9a-f]{7,64}")


class Commit(NamedTuple):
    """One commit of a change."""

    id: str
    parent: str
    subject: str


@dataclass(frozen=True)
class AttemptView:
    """One model's try at a change."""

    id: str
    row: AuthorRow
    is_chosen: bool
    summary: str  # in its own words
    base: str  # empty if it left no change of its own to look at


@dataclass(frozen=True)
class AttemptGroup:
    """The models that tried one piece of work."""

    title: str  # of its task; empty in a pipeline
    choice: str  # who wrote the result, and why
    attempts: list[AttemptView]

    @property
    def first_to_show(self) -> str:
        """The id of the chosen attempt, or else of another that has left a change. It may be empty."""
        with_a_change = sorted((it for it in self.attempts if it.base), key=lambda it: not it.is_chosen)
        return with_a_change[0].id if with_a_change else ""


@dataclass(frozen=True)
class RunDiff:
    """A run's change between two commits, with what is known about it."""

    git: Git
    base: str  # empty, like `tip`, if the run has committed nothing
    tip: str
    branch: str = ""
    version: str = ""  # the tip of the whole change; empty if this view takes no comments
    commits: Sequence[Commit] = ()  # of the whole change, oldest first
    attention: Sequence[Attention] = ()
    findings: Sequence[FindingView] = ()
    groups: Sequence[AttemptGroup] = ()
    tasks: Mapping[str, TaskResult] = field(default_factory=dict)  # by the commit that landed it

    @contextlib.contextmanager
    def opened(self) -> Iterator[TreeDiff]:
        with readable_trees(self.git, self.base, self.tip, _MAX_LFS_BYTES, text_only=True) as trees:
            yield TreeDiff(*trees)

    @property
    def pin(self) -> str:
        """Names this very diff to `pinned`, wherever the branch goes later."""
        return f"{self.base}..{self.tip}"

    def pinned(self, pin: str) -> "RunDiff":
        base, _, tip = pin.partition("..")
        if not all(_OBJECT_ID.fullmatch(each) for each in (base, tip)):
            raise ConfigError(f"{one_line(pin, 100)} is not a pair of commits")
        return replace(self, base=base, tip=tip)

    def of_commit(self, commit_id: str) -> "RunDiff":
        """Return the part of the change that one commit makes."""
        commit = next((each for each in self.commits if each.id.startswith(commit_id)), None)
        if not commit:
            raise Refused(f"this change has no commit {one_line(commit_id, 64)}", code="not_found")
        part = replace(self, base=commit.parent, tip=commit.id)
        if task := self.tasks.get(commit.id):
            own = [each for each in self.findings if each.task_id == task.id]
            return replace(part, attention=task.attention, findings=own)
        return part

    def of_attempt(self, attempt_id: str, against: str = "") -> "RunDiff":
        """Return what an attempt changed, or how it differs from the attempt `against`."""
        attempt = self.attempt(attempt_id)
        base = self._commit_of(self.attempt(against)) if against else attempt.base
        return replace(self, base=base, tip=self._commit_of(attempt), version="", attention=(), findings=())

    @property
    def attempt_to_show_first(self) -> str:
        return next((group.first_to_show for group in self.groups if group.first_to_show), "")

    def group_of(self, attempt_id: str) -> AttemptGroup | None:
        """Return the group that has this attempt, or with no id the first."""
        own = (it for it in self.groups if attempt_id in ("", *(each.id for each in it.attempts)))
        return next(own, None)

    def attempt(self, attempt_id: str) -> AttemptView:
        for group in self.groups:
            for attempt in group.attempts:
                if attempt.id == attempt_id and attempt.base:
                    return attempt
        raise Refused(f"this run has no change from an attempt {one_line(attempt_id, 64)}", code="not_found")

    def _commit_of(self, attempt: AttemptView) -> str:
        if commit := self.git.commit_id(attempt.row.ref):
            return commit
        raise Refused(
            f"{attempt.row.ref} has been deleted, so this attempt cannot be shown", code="not_found"
        )


@dataclass(frozen=True)
class ProposalDiff:
    """One revision of a proposal, as the files that it would land."""

    root: Root
    env: Mapping[str, str]
    revision: int
    latest: int
    changes: Sequence[Change]
    attention: Sequence[Attention]
    findings: Sequence[FindingView]

    @contextlib.contextmanager
    def opened(self) -> Iterator[TreeDiff]:
        with as_trees(self.root, self.env, self.changes) as trees:
            yield TreeDiff(*trees)

    @property
    def pin(self) -> str:
        return str(self.revision)

    @property
    def version(self) -> str:
        return str(self.latest)


def run_diff(found: FoundRun, env: Mapping[str, str]) -> RunDiff:
    """Return the whole change of a pipeline, a team or a review."""
    store, run = found.store, found.run
    if run.kind == "review":
        facts = review_view(store, run).facts
        git, change = repository_of(found, env), facts.choices.change
        _require_commits(run, git, change.base, change.head, change.compared)
        commits = _commits(git, change.base, change.head)
        findings = review_findings(git, change.head, facts.findings)
        return RunDiff(
            git,
            change.base,
            change.compared,
            change.head_name,
            change.head,
            commits,
            facts.attention,
            findings,
        )
    if run.kind == "pipeline":
        pipeline = pipeline_view(store, run)
        groups = _groups(run, [("", pipeline.comparison)])
        return replace(_committed(found, env), attention=pipeline.facts.attention, groups=groups)
    if not run.is_at_a_table:
        raise Refused(f"a {run.kind} changes no files, so it has no diff", code="not_found")
    team = team_view(store, run).result
    return replace(
        _committed(found, env),
        attention=team.attention,
        findings=[
            finding
            for task in team.landed
            if task.proposal and task.commit
            for finding in team_findings(store, found.root, env, task.proposal, task.findings)
        ],
        groups=_groups(run, [(task.title, task.comparison) for task in team.tasks]),
        tasks={task.commit: task for task in team.landed if task.commit},
    )


def has_attempts(store: Store, run: Run) -> bool:
    with store.snapshot() as db:
        return has_comparison(db, run.id)


def proposal_diff(
    store: Store, root: Root, env: Mapping[str, str], proposal_id: str, revision: str = ""
) -> ProposalDiff:
    """Return a proposal's latest revision, or the one that is named."""
    if not re.fullmatch("[0-9]{0,9}", revision):
        raise ConfigError(f"{one_line(revision, 100)} is not the number of a revision")
    with store.snapshot() as db:
        latest = find_proposal(db, proposal_id)
        proposal = latest.model_copy(update={"revision": int(revision or latest.revision)})
        changes = changes_of(db, proposal_id, proposal.revision)
        test_run = last_test_run(db, proposal)
        votes = findings_of_task(db, proposal.run_id or "", proposal.task_id)
    changed = verdict_of(test_run).changed if test_run else []
    attention = [
        Attention(code="test_changed", text=f"{it.description}.", paths=(it.file,)) for it in changed
    ]
    so_far = [
        each for each in votes if each.proposal_id == proposal_id and each.revision <= proposal.revision
    ]
    findings = team_findings(store, root, env, proposal, so_far)
    return ProposalDiff(root, env, proposal.revision, latest.revision, changes, attention, findings)


def _committed(found: FoundRun, env: Mapping[str, str]) -> RunDiff:
    """Return the change on a run's branch, or else what a pipeline has committed but not delivered."""
    git = repository_of(found, env)
    if not branch_of(found.store, found.run):
        made = recorded_commits(found.store, found.run.id) if found.run.kind == "pipeline" else []
        if len(set(made)) < 2:
            return RunDiff(git, "", "")
        _require_commits(found.run, git, made[0], made[-1])
        return RunDiff(git, made[0], made[-1])
    change = run_change(found, git.cwd, env)
    commits = _commits(change.git, change.base, change.tip)
    return RunDiff(change.git, change.base, change.tip, change.branch, change.tip, commits)


def _require_commits(run: Run, git: Git, *commits: str) -> None:
    if run.pruned_at and not all(map(git.commit_id, commits)):
        raise Refused(
            f"run {run.id} has been pruned, and git no longer has the commits of its change", code="not_found"
        )


def _commits(git: Git, base: str, tip: str) -> list[Commit]:
    options = "--first-parent", "--no-merges", "--reverse", "--format=%x00%H%x00%P%x00%s"
    lines = git.text("rev-list", *options, tip, f"^{base}", "--").split("\n")
    commits = (Commit(*line.split("\0", 3)[1:]) for line in lines if line.startswith("\0"))
    return [commit for commit in commits if commit.parent]


def _groups(run: Run, comparisons: list[tuple[str, Comparison]]) -> list[AttemptGroup]:
    groups = []
    for number, (title, comparison) in enumerate(comparisons, start=1):
        rows = enumerate(zip(comparison.authors, author_rows(comparison), strict=True), start=1)
        attempts = [
            AttemptView(
                f"{number}.{at}",
                row,
                author.chosen,
                author.summary,
                author.base if author.ref and not run.pruned_at else "",
            )
            for at, (author, row) in rows
        ]
        if len(attempts) > 1:
            groups.append(AttemptGroup(title, who_wrote(comparison), attempts))
    return groups
