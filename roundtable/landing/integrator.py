"""The integrator's work: it drafts proposals, answers for their gates, and works through the queue."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from roundtable.config.load import load_policy, secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, Refused, RoundtableError, StoreError
from roundtable.core.secrets import Redactor
from roundtable.landing import gates, rpc
from roundtable.landing.committer import Committer, Reverted
from roundtable.landing.draft import draft
from roundtable.landing.inspection import inspect
from roundtable.landing.lander import Lander
from roundtable.landing.proposal_commands import Propose, Revise
from roundtable.landing.queue_commands import (
    MAX_TRIES,
    EnqueueLanding,
    EnqueueTests,
    RefuseJob,
    TakeJob,
    landing_under_way,
)
from roundtable.landing.records import Proposal, find_proposal, one, open_proposal, transaction_record
from roundtable.landing.replies import (
    ProposalRecord,
    QueuedTests,
    TransactionRecord,
    Validation,
)
from roundtable.landing.repository import LandingRepo
from roundtable.landing.targets import target_of
from roundtable.store.long_poll import long_poll
from roundtable.store.rows import stored_refusal
from roundtable.store.rpc import Call, R, ReturnsReply, write
from roundtable.store.writer import reply_to
from roundtable.table import tasks

_TROUBLE_PAUSE_S = 2.0


class Integrator:
    def __init__(self, root: Root, env: Mapping[str, str], call: Call) -> None:
        self._root, self._env, self._call = root, env, call
        self._redact = Redactor(secrets_at(root, env))
        self._stopping, self._is_wanted = threading.Event(), threading.Event()
        self._committer = Committer(root, env, self._write)
        self._lander = Lander(root, env, self._write, self._committer, self._stopping)
        self._trouble: str | None = None  # that keeps the queue from moving
        self.handlers: dict[str, tuple[type[Any], Callable[[Any, str], Any]]] = {
            rpc.PROPOSE: (rpc.ProposeRequest, self._propose),
            rpc.REVISE: (rpc.ReviseRequest, self._revise),
            rpc.VALIDATE: (str, self._validate),
            rpc.APPLY: (rpc.LandRequest, self._apply),
            rpc.POLICY: (type(None), lambda *_: load_policy(root, env).model_dump()),
            rpc.SNAPSHOT: (str, self._snapshot),
            rpc.TEST: (EnqueueTests, self._test),
            rpc.LISTEN: (int, self._listen),
            rpc.ROLL_BACK: (str, self._roll_back),
        }

    def work(self, *, unasked: bool) -> None:
        """Until it is stopped. Under a passing command, the queue moves only once somebody waits for it."""
        if unasked:
            self._is_wanted.set()
        while not self._stopping.is_set():
            try:
                self._committer.recover()
                self._is_wanted.wait()
                self._is_wanted.clear()
                while job := self._next_job():
                    self._do(job)
                self._trouble = None
            except Interrupted:
                return
            except (RoundtableError, OSError) as error:
                self._trouble = str(error)
                self._stopping.wait(_TROUBLE_PAUSE_S)
                self._is_wanted.set()

    def stop(self) -> None:
        """Tests are cut off, and run again. Files that are being written are finished first."""
        self._stopping.set()
        self._committer.lock.acquire()

    def _next_job(self) -> sqlite3.Row | None:
        with self._root.reader.snapshot(or_empty=True) as db:
            job: sqlite3.Row | None = db.execute(
                "SELECT * FROM jobs WHERE status = 'waiting' ORDER BY number"
            ).fetchone()
        return job

    def _do(self, job: sqlite3.Row) -> None:
        self._trouble = None
        try:
            if not self._write(TakeJob(job=job["number"])):
                raise Refused(
                    f"it was cut off {MAX_TRIES} times; see {self._root.folder.crash_log}, and try again",
                    code="job_keeps_crashing",
                )
            self._lander.run_tests(job) if job["test_run_id"] else self._lander.land(job)
        except Reverted:
            pass
        except (Interrupted, StoreError):
            raise
        except (RoundtableError, OSError) as error:
            code = error.code if isinstance(error, RoundtableError) else "failed"
            self._write(RefuseJob(job=job["number"], refusal=str(error), code=code))

    @contextlib.contextmanager
    def _looking(self) -> Iterator[tuple[LandingRepo, sqlite3.Connection]]:
        with self._committer.lock:
            self._committer.recover()
            site = LandingRepo(self._root, self._env)
            with self._root.reader.snapshot(or_empty=True) as db:
                yield site, db

    def _propose(self, asked: rpc.ProposeRequest, request_id: str) -> ProposalRecord:
        with self._looking() as (site, db):
            if first := reply_to(db, request_id):  # it may have landed since, and would no longer apply
                return cast(ProposalRecord, first)
            branch = site.branch_for(db, tasks.named(db, asked.meta.task_id)["run_id"])
            revision = draft(site, target_of(site, branch), db, asked.patch, asked.has_git_paths)
        return write(
            self._call, site.redact, Propose(meta=asked.meta, branch=branch, revision=revision), request_id
        )

    def _revise(self, asked: rpc.ReviseRequest, request_id: str) -> ProposalRecord:
        with self._looking() as (site, db):
            if first := reply_to(db, request_id):
                return cast(ProposalRecord, first)
            target = target_of(site, open_proposal(db, asked.proposal_id).branch)
            revision = draft(site, target, db, asked.patch, asked.has_git_paths)
        return write(
            self._call,
            site.redact,
            Revise(
                proposal_id=asked.proposal_id, author=asked.author, revision=revision, addendum=asked.addendum
            ),
            request_id,
        )

    def _validate(self, proposal_id: str, _request_id: str) -> Validation:
        """It runs no tests: their gate is told by the last run of this revision, if there has been one."""
        with self._looking() as (site, db):
            proposal = open_proposal(db, proposal_id)
            last_run = db.execute(
                """SELECT id FROM test_runs WHERE proposal_id = ? AND revision = ? AND is_the_gate
                   AND status IN ('passed', 'failed') ORDER BY number DESC""",
                (proposal.id, proposal.revision),
            ).fetchone()
            context = _gate_context(site, db, proposal, last_run and last_run[0])
            failures = gates.failures(context)
        not_passed = {failure.gate for failure in failures} | (set() if last_run else {"tests"})
        return {
            "proposal_id": proposal.id,
            "revision": proposal.revision,
            "valid": not failures,
            "failures": site.redact.everywhere([failure.record for failure in failures]),
            "passed": [gate for gate in gates.GATE_NAMES if gate not in not_passed],
            "tests_run_at_landing": site.policy.tests_required,
            "unclaimed_paths": context.found.unclaimed_paths,
        }

    def _snapshot(self, run_id: str, _request_id: str) -> str:
        """Of what the run's patches land on, between two landings."""
        with self._looking() as (site, db):
            return target_of(site, site.branch_for(db, run_id)).snapshot()

    def _apply(self, asked: rpc.LandRequest, _request_id: str) -> int:
        """What can be refused at once takes no place in the line. A refusal is never remembered."""
        with self._looking() as (site, db):
            if (job := landing_under_way(db, asked.proposal_id)) and asked.revision in (
                None,
                find_proposal(db, asked.proposal_id).revision,
            ):
                return job
            proposal = open_proposal(db, asked.proposal_id, asked.revision)
            context = _gate_context(site, db, proposal, None)
            try:
                gates.require_passed(context)
            except Refused as refusal:
                raise Refused(site.redact(str(refusal)), code=refusal.code) from None
        job = self._write(
            EnqueueLanding(proposal_id=proposal.id, revision=proposal.revision, actor=asked.actor)
        )
        self._is_wanted.set()
        return job

    def _test(self, asked: EnqueueTests, request_id: str) -> QueuedTests:
        queued = self._write(asked, request_id)
        self._is_wanted.set()
        return queued

    def _listen(self, job_number: int, _request_id: str) -> bool:
        """Whether the job is done. Raises its refusal."""
        self._is_wanted.set()
        sql = "SELECT * FROM jobs WHERE number = ?"
        for job in long_poll(
            self._call, self._root.reader, lambda db: db.execute(sql, [job_number]).fetchone()
        ):
            if job["status"] == "refused":
                raise stored_refusal(job)
            if job["status"] == "waiting" and self._trouble:
                raise RoundtableError(
                    f"it keeps its place, but the queue cannot move: {self._trouble}", code="queue_stalled"
                )
            if job["status"] == "done":
                return True
        return False

    def _roll_back(self, transaction_id: str, request_id: str) -> TransactionRecord:
        self._committer.roll_back(transaction_id, request_id)
        with self._root.reader.snapshot() as db:
            return transaction_record(one(db, "transactions", transaction_id, "transaction"))

    def _write(self, command: ReturnsReply[R], request_id: str | None = None) -> R:
        return write(self._call, self._redact, command, request_id)


def _gate_context(
    site: LandingRepo, db: sqlite3.Connection, proposal: Proposal, test_run_id: str | None
) -> gates.GateContext:
    found, _ = inspect(site, target_of(site, proposal.branch), db, proposal)
    found.test_run_id = test_run_id
    return gates.GateContext(db, time.time(), proposal, found)
