"""The integrator, which makes proposals from patches, checks their gates, and runs the merge queue."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from roundtable.config.load import secrets_at
from roundtable.config.root import Root
from roundtable.core.disk import require_room, temporary_folder
from roundtable.core.errors import Interrupted, Refused, RoundtableError, StoreError
from roundtable.core.outages import outage_in
from roundtable.core.secrets import Redactor
from roundtable.landing import gates, rpc
from roundtable.landing.committer import Committer, Reverted
from roundtable.landing.draft import draft
from roundtable.landing.inspection import inspect
from roundtable.landing.lander import Lander
from roundtable.landing.patched_tests import changed_tests_of
from roundtable.landing.proposal_commands import Propose, Revise
from roundtable.landing.queue_commands import (
    MAX_TRIES,
    EnqueueLanding,
    EnqueueTests,
    RefuseJob,
    TakeJob,
    landing_under_way,
)
from roundtable.landing.records import (
    Proposal,
    find_proposal,
    last_test_run,
    open_proposal,
    row_by_id,
    transaction_record,
)
from roundtable.landing.replies import (
    ChangedTestRecord,
    ProposalRecord,
    QueuedTests,
    TransactionRecord,
    Validation,
)
from roundtable.landing.repository import LandingRepo, repo_for_run
from roundtable.landing.targets import target_of
from roundtable.landing.verdicts import verdict_of
from roundtable.store.long_poll import long_poll
from roundtable.store.rows import stored_refusal
from roundtable.store.rpc import Call, Handlers, R, ReturnsReply, write
from roundtable.store.writer import stored_reply
from roundtable.table import tasks
from roundtable_supervisor.clock import awake_time, settled_time

_RETRY_AFTER_S = 1.0


class _Delay(NamedTuple):
    """The error for which a job is still waiting, and when it was last met."""

    error: RoundtableError
    at: float


class Integrator:
    """The handlers of the requests in `landing.rpc`, and the loop that runs the merge queue."""

    def __init__(self, root: Root, env: Mapping[str, str], call: Call) -> None:
        self._root, self._env, self._call = root, env, call
        self._redact = Redactor(secrets_at(root, env))
        self._stopping, self._has_work = threading.Event(), threading.Event()
        self._committer = Committer(root, env, self._write)
        self._lander = Lander(root, env, self._write, self._committer, self._stopping, self._take)
        self._delays: dict[int | None, _Delay] = {}  # by job; None is for an error that stops every job
        self._taken: set[int] = set()  # the waiting jobs that this process has begun
        self.handlers: Handlers = {
            rpc.PROPOSE: (rpc.ProposeRequest, self._propose),
            rpc.REVISE: (rpc.ReviseRequest, self._revise),
            rpc.VALIDATE: (str, self._validate),
            rpc.CHANGED_TESTS: (str, self._changed_tests),
            rpc.APPLY: (rpc.LandRequest, self._enqueue_landing),
            rpc.POLICY: (str, self._policy),
            rpc.SNAPSHOT: (str, self._snapshot),
            rpc.TEST: (EnqueueTests, self._enqueue_tests),
            rpc.LISTEN: (int, self._listen),
            rpc.ROLL_BACK: (str, self._roll_back),
        }

    def work(self, *, eagerly: bool) -> None:
        """Run the merge queue's jobs in order, until `stop` is called.

        With `eagerly`, which the daemon passes, jobs that are already queued start at once. Otherwise the
        queue starts only when a caller adds a job or waits for one. A job that meets an outage keeps its
        place and is tried again, and meanwhile the jobs that can run do.
        """
        if eagerly:
            self._has_work.set()
        while not self._stopping.is_set():
            try:
                self._committer.recover()
                self._has_work.wait()
                self._has_work.clear()
                is_empty = self._run_waiting_jobs()
            except Interrupted:
                return
            except (RoundtableError, OSError) as error:
                self._delays[None], is_empty = _delay(error), False
            if not is_empty:
                self._stopping.wait(_RETRY_AFTER_S)
                self._has_work.set()

    def stop(self) -> None:
        """Interrupt the tests, which will be run again, and wait until no file is being written."""
        self._stopping.set()
        self._committer.lock.acquire()

    def _run_waiting_jobs(self) -> bool:
        """Try each waiting job once, in order, and return whether none is left."""
        number, held_up = 0, dict[object, _Delay]()
        while job := self._job_after(number):
            number = job["number"]
            line = number if job["test_run_id"] else (job["run_id"], job["branch"])
            if line in held_up:  # if the outage has just ended, this job must not overtake the earlier one
                self._delays[number] = held_up[line]
                continue
            try:
                self._run_job(job)
            except (RoundtableError, OSError) as error:
                if not outage_in(error):
                    raise
                self._delays[number] = held_up[line] = _delay(error)
                self._committer.recover()  # no other job may see a landing that is half done
            else:
                self._delays.pop(number, None)
        if not held_up:
            self._taken.clear()
            self._delays.clear()
        return not held_up

    def _job_after(self, number: int) -> sqlite3.Row | None:
        query = """SELECT jobs.*, run_id, branch FROM jobs LEFT JOIN proposals ON proposals.id = proposal_id
                   WHERE jobs.status = 'waiting' AND jobs.number > ? ORDER BY jobs.number"""
        with self._root.reader.snapshot(or_empty=True) as db:
            job: sqlite3.Row | None = db.execute(query, (number,)).fetchone()
        return job

    def _run_job(self, job: sqlite3.Row) -> None:
        """Run one job, and store its refusal if it fails. An outage is raised instead."""
        disks = [self._root.folder.path, self._root.path, temporary_folder(self._env)]
        require_room(disks)
        try:
            self._take(job["number"])
            if job["test_run_id"]:
                self._lander.run_tests(job)
            else:
                self._lander.land(job)
        except (RoundtableError, OSError) as error:
            if isinstance(error, Interrupted | StoreError) or outage_in(error):
                raise
            if isinstance(error, Reverted):  # its refusal has been stored
                return
            require_room(disks)  # not every failure that a full disk causes says so
            code = error.code if isinstance(error, RoundtableError) else "failed"
            self._write(RefuseJob(job=job["number"], refusal=str(error), code=code))

    def _take(self, job: int) -> None:
        """Count a try at a job, once in this process, and refuse one that has had too many."""
        if job not in self._taken and not self._write(TakeJob(job=job)):
            raise Refused(
                f"it was cut off {MAX_TRIES} times; see {self._root.folder.crash_log}, and try again",
                code="job_keeps_crashing",
            )
        self._taken.add(job)

    @contextlib.contextmanager
    def _between_landings(self) -> Iterator[sqlite3.Connection]:
        """Yield a snapshot of the store, while no landing is writing files."""
        with self._committer.lock:
            self._committer.recover()
            with self._root.reader.snapshot(or_empty=True) as db:
                yield db

    def _repo_for(self, db: sqlite3.Connection, run_id: str | None) -> LandingRepo:
        return repo_for_run(self._root, self._env, self._write, db, run_id)

    def _policy(self, run_id: str, _request_id: str) -> dict[str, Any]:
        with self._between_landings() as db:
            return self._repo_for(db, run_id).policy.model_dump()

    def _propose(self, request: rpc.ProposeRequest, request_id: str) -> ProposalRecord:
        with self._between_landings() as db:
            if first := stored_reply(db, request_id):  # it may have landed since, and would no longer apply
                return cast(ProposalRecord, first)
            run_id = tasks.get_task(db, request.meta.task_id)["run_id"]
            repo = self._repo_for(db, run_id)
            branch = repo.branch_for(db, run_id)
            revision = draft(repo, target_of(repo, branch), db, request.patch, request.has_git_paths)
        return write(
            self._call, repo.redact, Propose(meta=request.meta, branch=branch, revision=revision), request_id
        )

    def _revise(self, request: rpc.ReviseRequest, request_id: str) -> ProposalRecord:
        with self._between_landings() as db:
            if first := stored_reply(db, request_id):
                return cast(ProposalRecord, first)
            proposal = open_proposal(db, request.proposal_id)
            repo = self._repo_for(db, proposal.run_id)
            target = target_of(repo, proposal.branch)
            revision = draft(repo, target, db, request.patch, request.has_git_paths)
        command = Revise(
            proposal_id=request.proposal_id,
            author=request.author,
            revision=revision,
            addendum=request.addendum,
        )
        return write(self._call, repo.redact, command, request_id)

    def _validate(self, proposal_id: str, _request_id: str) -> Validation:
        """Check every gate without running tests. The `tests` gate uses this revision's last run, if any."""
        with self._between_landings() as db:
            proposal = open_proposal(db, proposal_id)
            repo = self._repo_for(db, proposal.run_id)
            last_run = last_test_run(db, proposal)
            context = _gate_context(repo, db, proposal, last_run["id"] if last_run else None)
            failures = gates.failures(context)
        not_passed = {failure.gate for failure in failures} | (set() if last_run else {"tests"})
        return {
            "proposal_id": proposal.id,
            "revision": proposal.revision,
            "valid": not failures,
            "failures": repo.redact.everywhere([failure.record for failure in failures]),
            "passed": [gate for gate in gates.GATE_NAMES if gate not in not_passed],
            "tests_run_at_landing": repo.policy.tests_required,
            "unclaimed_paths": context.inspection.unclaimed_paths,
        }

    def _changed_tests(self, proposal_id: str, _request_id: str) -> list[ChangedTestRecord]:
        with self._between_landings() as db:
            proposal = find_proposal(db, proposal_id)
            repo, last_run = self._repo_for(db, proposal.run_id), last_test_run(db, proposal)
            target = target_of(repo, proposal.branch).snapshot()
        found = changed_tests_of(repo, target, proposal, verdict_of(last_run).changed if last_run else [])
        return cast(list[ChangedTestRecord], repo.redact.everywhere(found))

    def _snapshot(self, run_id: str, _request_id: str) -> str:
        """Return a commit of the checkout or branch that a run's patches land on."""
        with self._between_landings() as db:
            repo = self._repo_for(db, run_id)
            return target_of(repo, repo.branch_for(db, run_id)).snapshot()

    def _enqueue_landing(self, request: rpc.LandRequest, _request_id: str) -> int:
        """Put a proposal in the merge queue and return its job, unless it fails a gate already.

        Such a refusal is not stored, so the same request is checked afresh when it is sent again.
        """
        with self._between_landings() as db:
            job = landing_under_way(db, request.proposal_id)
            if job and request.revision in (None, find_proposal(db, request.proposal_id).revision):
                return job
            proposal = open_proposal(db, request.proposal_id, request.revision)
            repo = self._repo_for(db, proposal.run_id)
            context = _gate_context(repo, db, proposal, None)
            try:
                gates.require_passed(context)
            except Refused as refusal:
                raise Refused(repo.redact(str(refusal)), code=refusal.code) from None
        job = self._write(
            EnqueueLanding(proposal_id=proposal.id, revision=proposal.revision, actor=request.actor)
        )
        self._has_work.set()
        return job

    def _enqueue_tests(self, request: EnqueueTests, request_id: str) -> QueuedTests:
        queued = self._write(request, request_id)
        self._has_work.set()
        return queued

    def _listen(self, job_number: int, _request_id: str) -> bool:
        """Wait briefly for a job, and return whether it is done."""
        since = awake_time()
        self._has_work.set()
        return bool(
            long_poll(self._call, self._root.reader, lambda db: self._is_done(db, job_number, since) or None)
        )

    def _is_done(self, db: sqlite3.Connection, job_number: int, since: float) -> bool:
        """Return whether a job is done. Raise its refusal, or an error that has delayed it after `since`.

        The cause of an earlier delay may have been mended.
        """
        job = db.execute("SELECT * FROM jobs WHERE number = ?", (job_number,)).fetchone()
        if job["status"] == "refused":
            raise stored_refusal(job)
        for delay in map(self._delays.get, (job_number, None)):
            if job["status"] == "waiting" and delay and delay.at >= since:
                raise delay.error
        return bool(job["status"] == "done")

    def _roll_back(self, transaction_id: str, request_id: str) -> TransactionRecord:
        self._committer.roll_back(transaction_id, request_id)
        with self._root.reader.snapshot() as db:
            return transaction_record(row_by_id(db, "transactions", transaction_id, "transaction"))

    def _write(self, command: ReturnsReply[R], request_id: str | None = None) -> R:
        return write(self._call, self._redact, command, request_id)


def _delay(error: Exception) -> _Delay:
    if outage := outage_in(error):
        reason = RoundtableError(f"{outage.text}. The merge queue goes on after that", code=outage.code)
    else:
        reason = RoundtableError(
            f"it keeps its place, but the queue cannot move: {error}", code="queue_stalled"
        )
    return _Delay(reason, awake_time())


def _gate_context(
    repo: LandingRepo, db: sqlite3.Connection, proposal: Proposal, test_run_id: str | None
) -> gates.GateContext:
    inspection, _ = inspect(repo, target_of(repo, proposal.branch), db, proposal)
    inspection.test_run_id = test_run_id
    return gates.GateContext(db, settled_time(), proposal, inspection)
