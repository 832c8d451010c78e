"""The runner of a team.

In each cycle it gives ready tasks to free implementers, and sees if the run is over.
"""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from roundtable.core.errors import GitError, Halted, RoundtableError
from roundtable.core.os_errors import explain
from roundtable.core.text import plural
from roundtable.journal.journal import Journal
from roundtable.journal.records import Run
from roundtable.journal.run_commands import EndRun
from roundtable.landing.run_branch import last_landing
from roundtable.table import tasks, turns
from roundtable.table.claims import DEFAULT_TTL_S
from roundtable.workflows.base.runner import FAILED, INTERRUPTED, RUN_ERRORS, WAITING, Ending
from roundtable.workflows.table.runner import CyclingRunner
from roundtable.workflows.team import assignments, planning, workspaces
from roundtable.workflows.team.chair import PlanWaits
from roundtable.workflows.team.commands import (
    AcquireTeamRun,
    AssignTasks,
    KeepAlive,
    ReleaseRun,
    ReleaseStrayClaims,
)
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.shared_views import SharedViews
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workflows.team.task_runner import run_task
from roundtable_supervisor.clock import awake_time, settled_time

KEEP_ALIVE_S = DEFAULT_TTL_S / 10
OUTSIDERS_TIMEOUT_S = DEFAULT_TTL_S + 60  # by then, a claim whose holder has died is gone
_PLANNER = ""  # the key in `_workers` of the work before and after the tasks, which no implementer does


@dataclass(frozen=True)
class _Worker:
    """A thread that works on one task."""

    task_id: str
    journal: Journal  # with its own `stopping`, so that one task can be stopped alone
    result: Future[object]


class TeamRunner(CyclingRunner[TeamSpec]):
    spec_type = TeamSpec

    def __init__(self, spec: TeamSpec, journal: Journal, write_report: Callable[[Run], None]) -> None:
        super().__init__(spec, journal, write_report)
        self._implementers = [seat.id for seat in spec.seats_for("implementer")]
        self._seat_locks = {seat: threading.Lock() for seat in spec.seats}
        self._shared_views = SharedViews(spec, self.journal)
        self._pool = ThreadPoolExecutor(len(self._implementers) + 1)
        self._workers: dict[str, _Worker] = {}  # by implementer
        self._wake_up = threading.Event()
        self._error: Exception | None = None  # it ends the run, once the work in flight has finished
        self._kept_alive_at, self._last_active_at = -KEEP_ALIVE_S, awake_time()
        self._last_note, self._has_remembered = "", False
        self._has_baseline = spec.auto
        self._ends_when_stopped = False

    def acquire(self) -> bool:
        tokens = self.token_digests({seat.id: seat.role for seat in self.spec.seats.values()})
        return self.journal.write(
            AcquireTeamRun(
                **self.journal.ids,
                budget=self.spec.budget,
                tokens=tokens,
                roster=self.spec.roster,
                confirm_plan=self.spec.confirm_plan,
            )
        )

    def work(self) -> None:
        """Run the cycles. The last cycle records the run's ending, so that a failed write is retried too."""
        self._start_worker(_PLANNER, "", planning.prepare_run)
        self.repeat_cycles()

    def cycle(self) -> bool:
        if not self.journal.is_current():
            return False
        self._keep_seats_alive()
        self.schedule_turns(ends_when_done=False)
        self._collect_workers()
        self._release_stray_claims()
        if _PLANNER not in self._workers and not self._error:
            self._assign_tasks()
        if self._workers:
            self._last_active_at = awake_time()
            return True
        if ending := self._ending_when_idle():
            self.end(self._with_the_branch_checked(ending))
        return ending is None

    def give_up(self, problem: str) -> None:
        self.end(self._with_facts(FAILED, problem))

    def pause(self, seconds: float) -> None:
        self._wake_up.wait(min(seconds, threading.TIMEOUT_MAX))
        self._wake_up.clear()
        self.journal.check()

    def end(self, ending: Ending) -> None:
        if ending.status == "succeeded":
            with contextlib.suppress(GitError, OSError):  # `roundtable clean` can try again
                workspaces.remove(self.spec.workspace, [seat.workspace for seat in self.spec.seats.values()])
                workspaces.delete_refs(self.spec.workspace)
        super().end(ending)

    def release(self, ending: EndRun | None) -> None:
        """Stop the workers and free the seats' claims. With no `ending`, the run stays active."""
        workers = list(self._workers.values())
        for worker in workers:
            worker.journal.stopping.set()
        self.journal.write(ReleaseRun(**self.journal.ids, ending=ending))  # first, so that no new call begins
        self.journal.cancel_turns(self.spec.seats if workers else ())

    def close(self) -> None:
        self._release_when_stopped()
        self._pool.shutdown()
        if (run := self.journal.run()).status in ("cancelled", "interrupted"):
            self.write_report(run)

    def stop(self, *, is_followed: bool) -> None:
        # A daemon would resume a run that is left active, and go on spending after the user's Ctrl-C.
        self._ends_when_stopped = self.spec.auto and is_followed
        self.journal.stopping.set()
        with contextlib.suppress(RoundtableError):
            self._release_when_stopped()
        self._wake_up.set()

    def _release_when_stopped(self) -> None:
        """Release the run for `stop` or `close`. They run on two threads, and either may come first."""
        self.release(self.end_command(self._with_facts(INTERRUPTED)) if self._ends_when_stopped else None)

    def _keep_seats_alive(self) -> None:
        if awake_time() > self._kept_alive_at + KEEP_ALIVE_S:
            sessions = [seat.session for seat in self.spec.seats.values()]
            self.journal.write(KeepAlive(**self.journal.ids, sessions=sessions))
            self._kept_alive_at = awake_time()

    def _collect_workers(self) -> None:
        """Free the seats that have finished, and stop those whose task a human has taken away."""
        for seat, worker in list(self._workers.items()):
            if worker.result.done():
                del self._workers[seat]
                error = worker.result.exception()
                if not isinstance(error, RUN_ERRORS):
                    worker.result.result()  # a bug crashes the runner
                elif not worker.journal.stopping.is_set():
                    self._error = self._error or error
                    self.journal.ending.set()
            elif worker.task_id and not worker.journal.stopping.is_set():
                with self.journal.reader.snapshot() as db:
                    task = tasks.get_task(db, worker.task_id)
                if task["status"] == "done" and self.journal.run().pauses:
                    continue  # the queue has landed it, and its worker is about to end the pause
                if task["status"] not in tasks.UNDER_WAY or task["assigned_agent_id"] != seat:
                    worker.journal.stopping.set()
                    self.journal.cancel_turns([seat])

    def _release_stray_claims(self) -> None:
        with self.journal.reader.snapshot() as db:
            strays = assignments.stray_claims(db, self.spec.run_id, self.spec.seats)
        if strays:
            self.journal.write(ReleaseStrayClaims(**self.journal.ids, seats=list(self.spec.seats)))

    def _assign_tasks(self) -> None:
        implementers, busy = self._implementers, {seat: each.task_id for seat, each in self._workers.items()}
        with self.journal.reader.snapshot() as db:  # read first, to write only if a task can start
            if not any(assignments.assignable(db, settled_time(), self.spec.run_id, implementers, busy)):
                return
            is_first = not any(each.attempt for each in assignments.for_run(db, self.spec.run_id))
        if (
            is_first and not self._has_baseline
        ):  # with no plan, the tests are checked when the first task comes
            self._has_baseline = True
            self._start_worker(_PLANNER, "", planning.check_baseline)
            return
        for task_id in self.journal.write(
            AssignTasks(**self.journal.ids, implementers=implementers, busy=busy)
        ):
            with self.journal.reader.snapshot() as db:
                assignment = assignments.named(db, task_id)
            self._start_worker(assignment.owner, task_id, partial(run_task, assignment))

    def _start_worker(self, seat: str, task_id: str, work: Callable[[TaskContext], object]) -> None:
        journal = replace(self.journal, stopping=threading.Event())
        context = TaskContext(self.spec, journal, self._seat_locks, self._shared_views)
        result = self._pool.submit(context.wait_out, partial(work, context))
        self._workers[seat] = _Worker(task_id, journal, result)
        result.add_done_callback(lambda _: self._wake_up.set())

    def _ending_when_idle(self) -> Ending | None:
        """Return how the run ends now that no seat is at work, or None if it has something to wait for."""
        if isinstance(self._error, PlanWaits):
            return self._with_facts(WAITING)
        if self._error:
            return self._with_facts(Ending.caused_by(self._error), str(self._error))
        with self.journal.reader.snapshot() as db:
            work = assignments.for_run(db, self.spec.run_id)
            left = [each for each in work if each.task["status"] not in tasks.FINISHED]
            waits = [
                wait for each in left if (wait := assignments.outside_wait(db, each, self._implementers))
            ]
            ready = (each for each in left if assignments.is_ready(db, each, self._implementers))
            if any(assignments.is_blocked_by_seat(db, settled_time(), each) for each in ready):
                self._last_active_at = awake_time()  # another team is at work, however long it takes
            has_turns = bool(turns.unfinished(db, self.spec.run_id))
        is_done = not left and any(each.task["status"] == "done" for each in work)
        if not self.spec.auto and (has_turns or not is_done):
            return None  # a user is there to add tasks, or to unblock them
        if waits and awake_time() < self._last_active_at + OUTSIDERS_TIMEOUT_S:
            return self._wait_for_outsider(waits[0])
        if not self._has_remembered and self.spec.seats_for("memory_oracle"):
            self._has_remembered = True
            self._start_worker(_PLANNER, "", planning.record_lessons)
            return None
        if is_done:
            return self._with_facts(Ending())
        problem = (
            f"{plural(len(left), 'task')} of {len(work)} cannot go on" if left else "every task was cancelled"
        )
        return self._with_facts(FAILED, problem, blocked=True)

    def _with_the_branch_checked(self, ending: Ending) -> Ending:
        """Return the ending, or a failure in place of a success if the branch has lost commits for good."""
        try:
            self.require_landed_commits()
        except RoundtableError as error:
            if ending.status == "succeeded":
                return self._with_facts(Ending.caused_by(error), explain(error))
        return ending

    def _wait_for_outsider(self, wait: assignments.OutsideWait) -> Ending | None:
        """Tell the user what the run waits for and return None, or return a halt if its time is up."""
        run = self.journal.run()
        if run.budget.max_seconds is not None and run.seconds_at(settled_time()) >= run.budget.max_seconds:
            halt = Halted("max_seconds", f"budget.max_seconds ran out. {wait.text}")
            return self._with_facts(Ending.caused_by(halt), str(halt))
        if wait.brief != self._last_note:
            self._last_note = wait.brief
            self.journal.note(f"waiting: {wait.brief}")
        return None

    def _with_facts(self, ending: Ending, problem: str = "", *, blocked: bool = False) -> Ending:
        facts = self.journal.run().facts | {"problems": [problem] if problem else [], "blocked": blocked}
        with self.journal.reader.snapshot() as db:
            if landing := last_landing(db, self.spec.run_id):
                facts["published"] = landing["commit_id"]  # `continue` names it if the branch is deleted
        return replace(ending, facts=facts)


RUNNER = TeamRunner
