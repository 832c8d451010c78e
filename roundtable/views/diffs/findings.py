"""Reviewers' findings, each at the line of a diff that it is about."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from roundtable.checks.findings import CheckedFinding
from roundtable.config.root import Root
from roundtable.core.errors import GitError
from roundtable.core.text import one_line
from roundtable.landing.patch_files import as_trees
from roundtable.landing.records import Proposal, changes_of
from roundtable.views.diffs.trees import ListedFile, TreeDiff
from roundtable.views.store import Store
from roundtable.workflows.team.findings import VoteFindings
from roundtable.workspace.contents import read_if_possible
from roundtable.workspace.git import Git


@dataclass(frozen=True)
class FindingView:
    """A finding, and the version of its file that the reviewer read."""

    finding: CheckedFinding
    reviewed: Callable[[str], bytes]  # given the file's path, returns that version
    task_id: str = ""
    origin: str = ""  # such as "revision 1 of “Add export”"
    is_superseded: bool = False  # the patch was revised after it
    line: int = 0  # in the file as it is shown, once placed; 0 if that has no such line

    @property
    def id(self) -> str:
        """A name for the finding that is safe in an address."""
        return "f" + hashlib.sha256(ascii((self.origin, self.finding)).encode()).hexdigest()[:8]


def review_findings(git: Git, head: str, findings: Iterable[CheckedFinding]) -> list[FindingView]:
    """Return the findings of a review of the commit `head`."""

    def reviewed(path: str) -> bytes:
        entry = git.entries(head, [path]).get(path)
        return read_if_possible(git, head, {path: entry})[path] if entry and entry.is_file else b""

    return [FindingView(each, reviewed) for each in findings]


def team_findings(
    store: Store, root: Root, env: Mapping[str, str], shown: Proposal, votes: Iterable[VoteFindings]
) -> list[FindingView]:
    """Return the findings of the votes on a task, of which the revision `shown` is being looked at."""

    def reviewed(vote: VoteFindings, path: str) -> bytes:
        with store.snapshot() as db:
            changes = changes_of(db, vote.proposal_id, vote.revision)
        # A patch's paths start at the project's folder, which may be below the top of the repository.
        own = [each for each in changes if f"/{path}".endswith(f"/{each.path}")]
        if not own or not (after := (change := max(own, key=lambda each: len(each.path))).after):
            return b""
        with as_trees(root, env, [change]) as (git, _, _):
            return next(git.blobs([after.blob]))

    return [
        FindingView(
            finding,
            partial(reviewed, vote),
            shown.task_id,
            f"revision {vote.revision} of “{one_line(shown.title, 60)}”",
            is_superseded=(vote.proposal_id, vote.revision) != (shown.id, shown.revision),
        )
        for vote in votes
        for finding in vote.findings
    ]


def placed(
    findings: Iterable[FindingView], trees: TreeDiff, file: ListedFile, *, has_lines: bool = True
) -> list[FindingView]:
    """Return the findings about a file, each with its `line`. A line that has moved is followed."""
    own = (each for each in findings if trees.named(each.finding.path) == file)
    return [replace(each, line=_line_now(each, trees, file) if has_lines else 0) for each in own]


def _line_now(view: FindingView, trees: TreeDiff, file: ListedFile) -> int:
    try:
        lines = trees.compare(view.reviewed(file.path), trees.contents(file.new))
    except GitError:  # the patch's files have been pruned
        return 0
    return next((line.new or 0 for line in lines if line.old == view.finding.line), 0)
