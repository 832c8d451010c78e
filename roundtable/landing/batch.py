"""A batch: waiting patches that are merged onto their target one after another, to be tested together."""

import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from roundtable.core.errors import Refused
from roundtable.landing import gates
from roundtable.landing.inspection import inspect, path_problems
from roundtable.landing.records import Proposal, find_proposal, last_test_run, open_proposal
from roundtable.landing.repository import LandingRepo
from roundtable.landing.targets import Files, target_of
from roundtable.landing.verdicts import TeamReview, team_review_of, verdict_of
from roundtable.patches.apply import Edit
from roundtable.workspace.branch_use import require_movable
from roundtable.workspace.filters import is_attributes_file
from roundtable_supervisor.clock import settled_time

MAX_TRIES_IN_A_BATCH = 3  # so that a patch that crashes the integrator does not use up the others' tries


@dataclass(frozen=True)
class Member:
    """A patch that has passed its gates, as it would land after the earlier patches of its batch."""

    job: int
    proposal: Proposal
    review: TeamReview
    inspection: gates.Inspection
    edits: dict[str, Edit]
    before: str  # commits of the target: with the earlier patches, and with this one too
    after: str


class Batch:
    """The patches that would land together on a target as it is now. It changes nothing.

    `commits` caches the patched commits, which stay the same for as long as the target does.
    """

    def __init__(self, repo: LandingRepo, branch: str | None, commits: dict[object, str]) -> None:
        self.repo, self._target, self._commits = repo, target_of(repo, branch), commits
        self.members: list[Member] = []

    @property
    def jobs(self) -> list[int]:
        return [member.job for member in self.members]

    @property
    def files(self) -> Files:
        """The files that the batch changes, as it leaves them."""
        return {path: edit.after for member in self.members for path, edit in member.edits.items()}

    def fill(self, db: sqlite3.Connection, jobs: list[sqlite3.Row], test_runs: Mapping[int, str]) -> None:
        """Add the jobs that pass their gates, in order. Raises `Refused` if the first does not.

        Any other that fails keeps its place in the queue, and is judged when it comes to the front.
        """
        first, *others = jobs
        self._add(db, first, test_runs.get(first["number"]))
        for job in others:
            if len(self.members) >= self.repo.policy.max_batch:
                return
            proposal = find_proposal(db, job["proposal_id"])
            if self._paths_clash(proposal):
                return
            try:
                self._add(db, job, test_runs.get(job["number"]))
            except Refused:
                if self.files.keys() & proposal.paths:
                    return  # it may fit once an earlier patch has been refused, so none may overtake it

    @cached_property
    def _start(self) -> str:
        return self._target.snapshot()

    def _add(self, db: sqlite3.Connection, job: sqlite3.Row, test_run_id: str | None) -> None:
        proposal = open_proposal(db, job["proposal_id"], job["revision"])
        inspection, edits = inspect(self.repo, self._target, db, proposal, self.files)
        inspection.test_run_id = test_run_id
        gates.require_passed(gates.GateContext(db, settled_time(), proposal, inspection))
        if proposal.branch and not self.members:  # at once, so that waiting for the branch costs little
            require_movable(self.repo.git, proposal.branch)
        before = self.members[-1].after if self.members else self._start
        files = {path: edit.after for path, edit in edits.items()}
        # Each snapshot of the checkout is a new commit, even if no file has changed.
        key = (before if self.members else self.repo.git.tree_id(before), *files.items())
        after = self._commits[key] = self._commits.get(key) or self._target.snapshot_with(before, files)
        review = team_review_of(db, proposal.id, proposal.revision)
        self.members.append(Member(job["number"], proposal, review, inspection, edits, before, after))

    def _paths_clash(self, proposal: Proposal) -> bool:
        """Return whether a patch needs a folder where another puts a file or a symlink, or the like."""
        will_exist = {path: bool(file) for path, file in self.files.items()}
        will_exist |= {change.path: bool(change.after) for change in proposal.changes}
        return any(path_problems(self.repo, self._target, will_exist))


class Candidates(NamedTuple):
    """A landing's job, and the later ones that may be tested with it."""

    jobs: list[sqlite3.Row]
    may_grow: bool  # an open proposal that is not in the queue yet could join them


def candidates(db: sqlite3.Connection, first: sqlite3.Row, suspects: Collection[int]) -> Candidates:
    """Return the jobs for a batch that starts with this one.

    They overtake landings on other targets and test runs of other patches, but no landing on their target.
    """
    query = """SELECT jobs.*, run_id FROM jobs JOIN proposals ON proposals.id = proposal_id
               WHERE jobs.status = 'waiting' AND test_run_id IS NULL AND jobs.number >= ? AND branch IS ?
               ORDER BY jobs.number"""
    proposal, jobs = find_proposal(db, first["proposal_id"]), list[sqlite3.Row]()
    for job in db.execute(query, (first["number"], proposal.branch)).fetchall():
        if (
            job["run_id"] != proposal.run_id  # each run has its own policy and test settings
            or job["number"] in suspects
            or _is_tested_alone(db, job)
            or _has_an_earlier_job(db, job)
        ):
            return Candidates(jobs or [first], may_grow=False)
        jobs.append(job)
    query = """SELECT 1 FROM proposals WHERE status IN ('pending', 'in_review') AND run_id IS ?
               AND branch IS ?
               AND NOT EXISTS (SELECT 1 FROM jobs WHERE proposal_id = proposals.id AND status = 'waiting')"""
    may_grow = bool(db.execute(query, (proposal.run_id, proposal.branch)).fetchone())
    return Candidates(jobs or [first], may_grow)


def _has_an_earlier_job(db: sqlite3.Connection, job: sqlite3.Row) -> bool:
    """Return whether a patch waits for a test run, which could not be made once it has landed."""
    query = "SELECT 1 FROM jobs WHERE proposal_id = ? AND status = 'waiting' AND number < ?"
    return bool(db.execute(query, (job["proposal_id"], job["number"])).fetchone())


def _is_tested_alone(db: sqlite3.Connection, job: sqlite3.Row) -> bool:
    """Return whether a patch is likely to fail a batch, or changes how the others' files are read."""
    proposal = find_proposal(db, job["proposal_id"])
    query = "SELECT 1 FROM jobs WHERE proposal_id = ? AND refusal_code IN ('tests_failed', 'tests_changed')"
    verdict = verdict_of(last_run) if (last_run := last_test_run(db, proposal)) else None
    return bool(
        job["tries"] >= MAX_TRIES_IN_A_BATCH
        or db.execute(query, (proposal.id,)).fetchone()
        or (verdict and (verdict.problem or verdict.changed))
        or team_review_of(db, proposal.id, proposal.revision).shown
        or any(map(is_attributes_file, proposal.paths))
    )
