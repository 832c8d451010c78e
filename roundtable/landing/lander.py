"""Running one job of the merge queue: a landing, or a test run that someone asked for."""

import itertools
import sqlite3
import threading
from collections.abc import Mapping

from roundtable.checks.attention import Attention
from roundtable.checks.file_attention import file_attention
from roundtable.checks.suite import SuiteRun
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, Refused
from roundtable.core.text import listing
from roundtable.landing import gates
from roundtable.landing.committer import Committer
from roundtable.landing.inspection import inspect
from roundtable.landing.queue_commands import BeginLanding, RecordTests
from roundtable.landing.records import Proposal, find_proposal, open_proposal, row_by_id
from roundtable.landing.repository import LandingRepo, repo_for_run
from roundtable.landing.targets import Files, Target, target_of
from roundtable.landing.test_runs import LandingTests
from roundtable.landing.verdicts import team_review_of
from roundtable.patches.apply import Edit
from roundtable.store.rpc import Write
from roundtable.workspace.branch import differences
from roundtable.workspace.branch_use import require_movable
from roundtable.workspace.git import display_path
from roundtable_supervisor.clock import settled_time

MAX_TEST_RUNS = 3  # for one landing, if the checkout keeps changing during the tests


class Lander:
    """Runs the jobs of the merge queue."""

    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        write: Write,
        committer: Committer,
        stopping: threading.Event,
    ) -> None:
        self._root, self._env, self._write, self._stopping = root, env, write, stopping
        self._known_runs: dict[str, SuiteRun] = {}
        self._committer = committer

    def land(self, job: sqlite3.Row) -> None:
        """Check a proposal's gates, test the patched tree, and write it to the target.

        If the target changes during the tests, they run again. On a `RoundtableError`, nothing has changed.
        """
        tested, test_run_id = "", None
        # A cache of patched commits, keyed by the target's tree and the patch's files, which seldom change.
        patched: dict[object, str] = {}
        for runs in itertools.count():  # every gate is checked again after each test run
            with self._committer.lock:
                with self._root.reader.snapshot() as db:
                    proposal = find_proposal(db, job["proposal_id"])
                    repo = self._repo_for(db, proposal.run_id)
                target, inspection, edits = self._check_gates(repo, job, test_run_id)
                if proposal.branch:  # before the tests, so that waiting for the branch costs little
                    require_movable(repo.git, proposal.branch)
                before, files = target.snapshot(), _files_after(edits)
                key = (repo.git.tree_id(before), *files.items())
                after = patched[key] = patched.get(key) or target.snapshot_with(before, files)
                needs_tests = repo.policy.tests_required
                untested = list(differences(repo.git, tested, after)) if tested and needs_tests else []
                if not needs_tests or (tested and not untested) or runs == MAX_TEST_RUNS:
                    folder = repo.workspace.source.subfolder
                    begin = BeginLanding(
                        job=job["number"],
                        inspection=inspection,
                        changes=repo.store(edits),
                        notes=[_untested_note(untested, edits, folder)] if untested else [],
                        attention=_about_files(repo, proposal, before, after),
                    )
                    self._committer.write_transaction(repo, self._write(begin))
                    return
            tested, test_run_id = after, self._test(repo, job, after, before)

    def run_tests(self, job: sqlite3.Row) -> None:
        """Run a job's tests on the target as it is, or with a proposal's patch, and record the result."""
        with self._committer.lock, self._root.reader.snapshot() as db:
            run = row_by_id(db, "test_runs", job["test_run_id"], "test run")
            proposal = open_proposal(db, job["proposal_id"], job["revision"]) if job["proposal_id"] else None
            repo = self._repo_for(db, proposal.run_id if proposal else run["run_id"])
            target = target_of(repo, proposal.branch if proposal else repo.branch_for(db, run["run_id"]))
            before = after = target.snapshot()
            if proposal:
                inspection, edits = inspect(repo, target, db, proposal)
                if inspection.bad_paths:
                    raise Refused(inspection.bad_paths[0], code="forbidden_path")
                if inspection.conflicts:
                    raise Refused(inspection.conflicts[0], code="merge_conflict")
                after = target.snapshot_with(before, _files_after(edits))
        self._test(repo, job, after, before, run["command"])

    def _repo_for(self, db: sqlite3.Connection, run_id: str | None) -> LandingRepo:
        return repo_for_run(self._root, self._env, self._write, db, run_id)

    def _check_gates(
        self, repo: LandingRepo, job: sqlite3.Row, test_run_id: str | None
    ) -> tuple[Target, gates.Inspection, dict[str, Edit]]:
        """Inspect a job's proposal against the target as it is now, and refuse it if a gate fails."""
        with self._root.reader.snapshot() as db:
            proposal = open_proposal(db, job["proposal_id"], job["revision"])
            target = target_of(repo, proposal.branch)
            inspection, edits = inspect(repo, target, db, proposal)
            inspection.test_run_id = test_run_id
            gates.require_passed(gates.GateContext(db, settled_time(), proposal, inspection))
        return target, inspection, edits

    def _test(
        self, repo: LandingRepo, job: sqlite3.Row, commit: str, before: str, command: str | None = None
    ) -> str:
        """Test `commit` against the baseline `before`, record the result, and return the test run's id."""
        with self._root.reader.snapshot() as db:
            review = team_review_of(db, job["proposal_id"], job["revision"])
            is_by_a_seat = bool(job["proposal_id"]) and find_proposal(db, job["proposal_id"]).is_by_a_seat
        tests = LandingTests(repo, self._require_not_stopping, self._known_runs, before, commit, command)
        tested = tests.test(is_by_a_seat=is_by_a_seat, try_new_tests=not review.has_tried_new_tests)
        result = tested.verdict.model_dump() | {
            "exit_status": tested.exit_status,
            "tree": repo.git.tree_id(commit),
            "baseline_problem": tested.baseline_problem,
        }
        record_tests = RecordTests(
            job=job["number"],
            command=repo.redact(tested.command),
            status="passed" if tested.verdict.passed else "failed",
            result=repo.redact.everywhere(result),
        )
        return self._write(record_tests)

    def _require_not_stopping(self) -> None:
        if self._stopping.is_set():
            raise Interrupted("the integrator is stopping")


def _files_after(edits: Mapping[str, Edit]) -> Files:
    return {path: edit.after for path, edit in edits.items()}


def _about_files(repo: LandingRepo, proposal: Proposal, before: str, after: str) -> list[Attention]:
    """Return what needs a look in an outside agent's files. A team has looked at its own, in its review."""
    return [] if proposal.is_by_a_seat else file_attention(repo.git, before, after, planned=None)


def _untested_note(untested: list[str], edits: Mapping[str, Edit], subfolder: str) -> str:
    """Return a note that lists the files that kept changing during the tests.

    Refuse the landing only if the patch changes one of them. A user who keeps editing other files must not
    block every landing.
    """
    if own := [path for path in edits if subfolder + path in untested]:
        raise Refused(
            f"{listing(own, 5)} kept changing while the tests ran; call patch.apply again",
            code="files_kept_changing",
        )
    return f"these kept changing, and differ from what was tested: {listing(map(display_path, untested))}"
