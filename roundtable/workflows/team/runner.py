"""One sitting of a team: its tick, and how it ends. It holds nothing that the store does not."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from roundtable.core.errors import GitError, Halted, Interrupted, RoundtableError, StoreError
from roundtable.core.text import plural
from roundtable.journal.commands import EndRun
from roundtable.journal.journal import Journal
from roundtable.journal.records import EndStatus
from roundtable.reports import team
from roundtable.store import tokens
from roundtable.table import tasks, turns
from roundtable.table.claims import DEFAULT_TTL_S
from roundtable.workflows.table.runner import keep_ticking, take_turns
from roundtable.workflows.team import assignments, planning, workspaces
from roundtable.workflows.team.commands import AssignTasks, KeepAlive, ReleaseRun, ReleaseStrayClaims, TakeUp
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workflows.team.task_runner import TaskRunner

KEEP_ALIVE_S = DEFAULT_TTL_S / 10
OUTSIDERS_TIMEOUT_S = DEFAULT_TTL_S + 60  # by then, a claim whose holder has died is gone
_CHAIR = ""  # in place of an implementer, for the work before and after the tasks


@dataclass(frozen=True)
class _Worker:
    task_id: str
    journal: Journal  # with a stop of its own
    work: Future[None]


class TeamRunner:
    def __init__(self, spec: TeamSpec, journal: Journal) -> None:
        self._spec, self._journal = spec, journal
        self._implementers = [seat.id for seat in spec.seated("implementer")]
        self._chairs = {seat: threading.Lock() for seat in spec.seats}
        self._ours = {"run_id": spec.run_id, "epoch": journal.epoch}
        self._pool = ThreadPoolExecutor(len(self._implementers) + 1)
        self._workers: dict[str, _Worker] = {}  # by implementer
        self._woken, self._last_note = threading.Event(), ""
        self._trouble: Exception | None = None  # that ends the run, once the work in flight has
        self._kept_alive_at, self._worked_at, self._has_remembered = 0.0, time.monotonic(), False

    def conduct(self) -> None:
        """Raises `StoreError` or `OSError` when the ending itself cannot be recorded."""
        spec = self._spec
        bearers = {
            tokens.digest(seat.token or tokens.new_token()): (seat.id, str(seat.role))
            for seat in spec.seats.values()
        }
        if not self._journal.write(TakeUp(**self._ours, budget=spec.budget, bearers=bearers)):
            return
        self._start(_CHAIR, "", planning.open_the_run)
        with contextlib.suppress(Interrupted):
            keep_ticking(spec, self._journal, self._tick, self._pause, self._fail)
        self._stand_down(None)
        self._pool.shutdown()
        if self._journal.run().status in ("cancelled", "interrupted"):
            team.write_report(spec.folder, self._journal.reader, self._journal.run())

    def stop(self, *, ends_the_run: bool) -> None:
        """From another thread."""
        self._journal.stopping.set()
        with contextlib.suppress(RoundtableError):
            self._stand_down(self._ending("interrupted", Interrupted.exit_status) if ends_the_run else None)
        self._woken.set()

    def _tick(self) -> bool:
        """Returns whether the run goes on."""
        run = self._journal.run()
        if (run.status, run.epoch) != ("running", self._journal.epoch):
            return False
        if time.time() > self._kept_alive_at + KEEP_ALIVE_S:
            sessions = [seat.session for seat in self._spec.seats.values()]
            self._journal.write(KeepAlive(**self._ours, sessions=sessions))
            self._kept_alive_at = time.time()
        take_turns(self._spec, self._journal, concludes=False)
        self._collect()
        self._sweep()
        if _CHAIR not in self._workers and not self._trouble:
            self._hand_out()
        if self._workers:
            self._worked_at = time.monotonic()
            return True
        return not self._conclude()

    def _collect(self) -> None:
        """Free the seats that have finished, and stop those whose task a human has taken away."""
        for seat, worker in list(self._workers.items()):
            if worker.work.done():
                del self._workers[seat]
                error = worker.work.exception()
                if not isinstance(error, RoundtableError | OSError):
                    worker.work.result()  # a bug crashes the conductor
                elif not worker.journal.stopping.is_set():
                    self._trouble = self._trouble or error
            elif worker.task_id and not worker.journal.stopping.is_set():
                with self._journal.reader.snapshot() as db:
                    task = tasks.named(db, worker.task_id)
                if task["status"] not in tasks.AT_WORK or task["assigned_agent_id"] != seat:
                    worker.journal.stopping.set()
                    self._journal.cancel_turns([seat])

    def _sweep(self) -> None:
        with self._journal.reader.snapshot() as db:
            strays = assignments.stray_claims(db, self._spec.run_id, self._spec.seats)
        if strays:
            self._journal.write(ReleaseStrayClaims(**self._ours, seats=list(self._spec.seats)))

    def _hand_out(self) -> None:
        busy = {seat: worker.task_id for seat, worker in self._workers.items()}
        with self._journal.reader.snapshot() as db:  # a quiet table costs no writes
            if not any(assignments.to_hand_out(db, time.time(), self._spec.run_id, self._implementers, busy)):
                return
        for task_id in self._journal.write(
            AssignTasks(**self._ours, implementers=self._implementers, busy=busy)
        ):
            with self._journal.reader.snapshot() as db:
                assignment = assignments.named(db, task_id)
            self._start(assignment.owner, task_id, partial(_run_errand, assignment))

    def _conclude(self) -> bool:
        """With nobody at work. Returns whether the run has ended."""
        run_id = self._spec.run_id
        with self._journal.reader.snapshot() as db:
            work = assignments.of_a_run(db, run_id)
            left = [each for each in work if each.task["status"] not in tasks.FINISHED]
            awaited = [
                why for each in left if (why := assignments.outsiders_of(db, each, self._implementers))
            ]
            ready = (each for each in left if assignments.is_ready(db, each, self._implementers))
            if any(assignments.waits_for_a_seat(db, time.time(), each) for each in ready):
                self._worked_at = time.monotonic()  # another team is at work, however long it takes
            has_turns = bool(turns.unfinished(db, run_id))
        is_done = not left and any(each.task["status"] == "done" for each in work)
        if self._trouble:
            return self._end_by(self._trouble)
        if not self._spec.auto and (has_turns or not is_done):
            return False  # somebody is there to add to the table, or to unblock it
        if awaited and time.monotonic() < self._worked_at + OUTSIDERS_TIMEOUT_S:
            run = self._journal.run()
            if run.budget.max_seconds is not None and run.seconds_at(time.time()) >= run.budget.max_seconds:
                return self._end_by(Halted("max_seconds", f"budget.max_seconds ran out. {awaited[0]}"))
            self._note_once(f"waiting: {awaited[0].partition(', and claim ')[0]}")
            return False
        if not self._has_remembered and self._spec.seated("memory_oracle"):
            self._has_remembered = True
            self._start(_CHAIR, "", planning.remember)
            return False
        if is_done:
            return self._end(self._ending("succeeded", 0))
        problem = (
            f"{plural(len(left), 'task')} of {len(work)} cannot go on" if left else "every task was cancelled"
        )
        return self._end(self._ending("failed", RoundtableError.exit_status, problem, blocked=True))

    def _end_by(self, error: Exception) -> bool:
        if isinstance(error, StoreError):
            raise error
        if isinstance(error, Halted):
            return self._end(self._ending("halted", error.exit_status, str(error), error.cap))
        return self._end(self._ending("failed", getattr(error, "exit_status", 1), str(error)))

    def _fail(self, problem: str) -> None:
        self._end_by(RoundtableError(problem))

    def _ending(
        self,
        status: EndStatus,
        exit_status: int,
        problem: str = "",
        cap: str | None = None,
        blocked: bool = False,
    ) -> EndRun:
        facts = self._journal.run().facts | {"problems": [problem] if problem else [], "blocked": blocked}
        return EndRun(**self._ours, status=status, exit_status=exit_status, halted_by=cap, facts=facts)

    def _end(self, ending: EndRun) -> bool:
        """The report comes first, since whoever sees the ending reads it."""
        spec = self._spec
        if ending.status == "succeeded":
            with contextlib.suppress(GitError, OSError):  # `roundtable clean` can try again
                workspaces.clear_away(spec.workspace, [seat.workspace for seat in spec.seats.values()])
                workspaces.let_go(spec.workspace)
        team.write_report(
            spec.folder, self._journal.reader, self._journal.run().model_copy(update=dict(ending))
        )
        self._stand_down(ending)
        return True

    def _stand_down(self, ending: EndRun | None) -> None:
        """The record is closed first, so that no call can begin after the cancelling."""
        workers = list(self._workers.values())
        for worker in workers:
            worker.journal.stopping.set()
        self._journal.write(ReleaseRun(**self._ours, ending=ending))
        self._journal.cancel_turns(self._spec.seats if workers else ())

    def _start(self, seat: str, task_id: str, work: Callable[[TaskContext], None]) -> None:
        journal = replace(self._journal, stopping=threading.Event())
        future = self._pool.submit(work, TaskContext(self._spec, journal, self._chairs))
        self._workers[seat] = _Worker(task_id, journal, future)
        future.add_done_callback(lambda _: self._woken.set())

    def _pause(self, seconds: float) -> None:
        self._woken.wait(min(seconds, threading.TIMEOUT_MAX))
        self._woken.clear()
        self._journal.check()

    def _note_once(self, text: str) -> None:
        if text != self._last_note:
            self._last_note = text
            self._journal.note(text)


def _run_errand(assignment: assignments.Assignment, clerk: TaskContext) -> None:
    TaskRunner(clerk, assignment).run()
