"""Running the jobs of the merge queue: a batch of landings, or a test run that someone asked for."""

import sqlite3
import threading
from collections.abc import Callable, Collection, Mapping, Sequence

from roundtable.checks.attention import Attention
from roundtable.checks.batch_verdict import Patch, Suspects
from roundtable.checks.file_attention import file_attention
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, Refused, RoundtableError, StoreError
from roundtable.core.outages import outage_in
from roundtable.core.text import listing
from roundtable.landing.batch import Batch, Member, candidates
from roundtable.landing.committer import Committer
from roundtable.landing.inspection import inspect
from roundtable.landing.queue_commands import BeginBatch, RecordTests, SplitBatch
from roundtable.landing.records import Proposal, find_proposal, open_proposal, row_by_id
from roundtable.landing.repository import LandingRepo, repo_for_run
from roundtable.landing.targets import target_of
from roundtable.landing.test_runs import LandingTests, RecentRuns, Tested, Trials
from roundtable.landing.transaction_commands import BeginLandings, Landing
from roundtable.landing.verdicts import team_review_of
from roundtable.store.rpc import Write
from roundtable.workspace.branch import differences
from roundtable.workspace.git import display_path
from roundtable_supervisor.clock import awake_time

MAX_TEST_RUNS = 3  # for one batch, if the checkout keeps changing during the tests
# How long a batch waits for one more patch: this share of a test run's time, up to the limit.
WAIT_SHARE, MAX_WAIT_S = 0.25, 2.0
_POLL_S = 0.05


class Lander:
    """Runs the jobs of the merge queue. `take` counts a try at a job that joins another's batch."""

    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        write: Write,
        committer: Committer,
        stopping: threading.Event,
        take: Callable[[int], None],
    ) -> None:
        self._root, self._env, self._write, self._stopping = root, env, write, stopping
        self._committer, self._take = committer, take
        self._recent_runs = RecentRuns()
        # The jobs that a failed batch has left to be tested alone, each with the test runs of that batch.
        self._suspects: dict[int, Trials] = {}

    def land(self, job: sqlite3.Row) -> None:
        """Land a job's patch, with as many of the later ones as pass the tests together with it.

        A `RoundtableError` is about this job alone, and means that nothing has changed.
        """
        with self._root.reader.snapshot() as db:
            waiting = {number for (number,) in db.execute("SELECT number FROM jobs WHERE status = 'waiting'")}
            self._suspects = {number: self._suspects[number] for number in self._suspects.keys() & waiting}
        jobs = self._gather(job)
        later = [number for number in self._suspects if number >= job["number"]]
        trials = self._suspects[min(later)] if later else {}
        try:
            self._land_together(jobs, trials)
        except (RoundtableError, OSError) as error:
            if len(jobs) == 1 or isinstance(error, Interrupted | StoreError) or outage_in(error):
                raise
            self._land_together([job], {})  # the error may be another patch's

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
                after = target.snapshot_with(before, {path: edit.after for path, edit in edits.items()})
            review = team_review_of(db, job["proposal_id"], job["revision"])
        tested = self._tests(repo, {}, before, after, run["command"]).test(
            is_by_a_seat=bool(proposal and proposal.is_by_a_seat),
            try_new_tests=not review.has_tried_new_tests,
        )
        self._record(repo, job["number"], tested)

    def _gather(self, first: sqlite3.Row) -> list[sqlite3.Row]:
        """Return the jobs to test together. As long as patches keep arriving, wait briefly for the next.

        A patch that just misses a batch waits for two runs of the tests, and not for one.
        """
        with self._root.reader.snapshot() as db:
            jobs, may_grow = candidates(db, first, self._suspects)
        wait_s = min(self._recent_runs.seconds * WAIT_SHARE, MAX_WAIT_S)
        if not may_grow or wait_s < _POLL_S:
            return jobs
        with self._committer.lock, self._root.reader.snapshot() as db:
            policy = self._repo_for(db, find_proposal(db, first["proposal_id"]).run_id).policy
        most, deadline = policy.max_batch if policy.tests_required else 1, awake_time() + wait_s
        while may_grow and (size := len(jobs)) < most and awake_time() < deadline:
            self._stopping.wait(_POLL_S)
            self._require_not_stopping()
            with self._root.reader.snapshot() as db:
                jobs, may_grow = candidates(db, first, self._suspects)
            if len(jobs) > size:
                deadline = awake_time() + wait_s
        return jobs

    def _land_together(self, jobs: list[sqlite3.Row], trials: Trials) -> None:
        """Check the gates, test the patched tree, and write it to the target.

        A job that drops out is removed from `jobs`. If one does, or the target changes, the tests run again.
        """
        tested, runs, test_runs, commits = "", 0, dict[int, str](), dict[object, str]()
        while True:  # every gate is checked again after each test run
            with self._committer.lock:
                batch = self._merge(jobs, test_runs, commits)
                if batch.jobs != list(test_runs):
                    tested, runs = "", 0
                jobs[:] = [job for job in jobs if job["number"] in batch.jobs]
                repo, after = batch.repo, batch.members[-1].after
                needs_tests = repo.policy.tests_required
                untested = list(differences(repo.git, tested, after)) if tested and needs_tests else []
                if not needs_tests or (tested and not untested) or runs == MAX_TEST_RUNS:
                    return self._write_to_target(batch, untested)
            test_runs = {}
            while len(jobs) > 1 and not test_runs:
                test_runs = self._test_together(batch, trials)
                del jobs[len(batch.members) :]
            test_runs = test_runs or self._test_alone(repo, batch.members[0], trials)
            tested, runs, trials = batch.members[-1].after, runs + 1, {}

    def _merge(
        self, jobs: list[sqlite3.Row], test_runs: Mapping[int, str], commits: dict[object, str]
    ) -> Batch:
        with self._root.reader.snapshot() as db:
            proposal = find_proposal(db, jobs[0]["proposal_id"])
            batch = Batch(repo := self._repo_for(db, proposal.run_id), proposal.branch, commits)
            batch.fill(db, jobs if repo.policy.tests_required else jobs[:1], test_runs)
        return batch

    def _test_together(self, batch: Batch, trials: Trials) -> dict[int, str]:
        """Test a batch, and return the id of each job's test run.

        The patches that cannot be tested with the first are taken out of the batch. If the tests fail, so are
        the first suspect and all after it. Nothing is returned if those that are left have yet to be tested.
        """
        repo, members = batch.repo, batch.members

        def begin(size: int) -> None:
            del members[size:]
            for member in members:
                self._take(member.job)
            self._write(BeginBatch(jobs=batch.jobs))

        patches = [Patch(each.before, each.after, each.review.has_tried_new_tests) for each in members]
        tests = self._tests(repo, trials, members[0].before, members[-1].after)
        if not (outcome := tests.test_together(patches, begin)):
            del members[1:]
            return {}
        if isinstance(outcome, Suspects):
            suspects = [members[place].job for place in outcome.places]
            tree, problem = repo.git.tree_id(members[-1].after), repo.redact(outcome.problem)
            self._write(SplitBatch(jobs=batch.jobs, tree=tree, problem=problem, suspects=suspects))
            self._suspects |= dict.fromkeys(suspects, trials)
            del members[max(outcome.places[0], 1) :]
            return {}
        together = [member.proposal.id for member in members]
        results = zip(batch.jobs, outcome, strict=True)
        return {job: self._record(repo, job, tested, together) for job, tested in results}

    def _test_alone(self, repo: LandingRepo, member: Member, trials: Trials) -> dict[int, str]:
        tested = self._tests(repo, trials, member.before, member.after).test(
            is_by_a_seat=member.proposal.is_by_a_seat, try_new_tests=not member.review.has_tried_new_tests
        )
        return {member.job: self._record(repo, member.job, tested)}

    def _tests(
        self, repo: LandingRepo, trials: Trials, before: str, after: str, command: str | None = None
    ) -> LandingTests:
        check = self._require_not_stopping
        return LandingTests(repo, check, self._recent_runs, trials, before, after, command)

    def _record(self, repo: LandingRepo, job: int, tested: Tested, batch: Sequence[str] = ()) -> str:
        """Store the result of a job's tests, and return the test run's id."""
        result = tested.verdict.model_dump() | {
            "exit_status": tested.exit_status,
            "tree": tested.tree,
            "batch": list(batch),
            "baseline_problem": tested.baseline_problem,
        }
        record_tests = RecordTests(
            job=job,
            command=repo.redact(tested.command),
            status="passed" if tested.verdict.passed else "failed",
            result=repo.redact.everywhere(result),
        )
        return self._write(record_tests)

    def _write_to_target(self, batch: Batch, untested: list[str]) -> None:
        repo, folder = batch.repo, batch.repo.workspace.source.subfolder
        notes = [_untested_note(untested, batch.files, folder)] if untested else []
        landings = [
            Landing(
                job=member.job,
                inspection=member.inspection,
                changes=repo.store(member.edits),
                notes=notes,
                attention=_about_files(repo, member.proposal, member.before, member.after),
            )
            for member in batch.members
        ]
        self._committer.write_transactions(repo, self._write(BeginLandings(landings=landings)))

    def _repo_for(self, db: sqlite3.Connection, run_id: str | None) -> LandingRepo:
        return repo_for_run(self._root, self._env, self._write, db, run_id)

    def _require_not_stopping(self) -> None:
        if self._stopping.is_set():
            raise Interrupted("the integrator is stopping")


def _about_files(repo: LandingRepo, proposal: Proposal, before: str, after: str) -> list[Attention]:
    """Return what needs a look in an outside agent's files. A team has looked at its own, in its review."""
    return [] if proposal.is_by_a_seat else file_attention(repo.git, before, after, planned=None)


def _untested_note(untested: list[str], patched: Collection[str], subfolder: str) -> str:
    """Return a note that lists the files that kept changing during the tests.

    Refuse the landing only if a patch changes one of them. A user who keeps editing other files must not
    block every landing.
    """
    if own := [path for path in patched if subfolder + path in untested]:
        raise Refused(
            f"{listing(own, 5)} kept changing while the tests ran; call patch.apply again",
            code="files_kept_changing",
        )
    return f"these kept changing, and differ from what was tested: {listing(map(display_path, untested))}"
