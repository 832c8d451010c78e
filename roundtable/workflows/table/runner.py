"""The runner of a table run, which works in cycles. Each cycle reads the store afresh."""

import contextlib
import itertools
import time
from abc import abstractmethod
from typing import TypeVar

from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.core.text import plural
from roundtable.journal.run_commands import StopRun
from roundtable.landing import rpc
from roundtable.landing.run_branch import last_landing
from roundtable.table.runs import named_table_run
from roundtable.table.tick import RecordCyclesDone, Tick
from roundtable.workflows.base.runner import RUN_ERRORS, Ending, Runner
from roundtable.workflows.table.spec import TableSpec

S = TypeVar("S", bound=TableSpec)


class CyclingRunner(Runner[S]):
    """A runner that repeats a cycle until its run ends. It is the base of table runs and of teams."""

    fatal_errors = RUN_ERRORS

    @abstractmethod
    def cycle(self) -> bool:
        """Do whatever is due now, and return whether the run goes on."""

    @abstractmethod
    def give_up(self, problem: str) -> None:
        """End the run as failed, because too many cycles in a row raised an error."""

    def pause(self, seconds: float) -> None:
        """Wait between two cycles. Raises `Interrupted` if the runner is stopped."""
        self.journal.check(seconds)

    def ending_for(self, error: Exception) -> Ending | None:
        raise error  # errors in a cycle are retried, so this one came from recording the ending

    def repeat_cycles(self) -> None:
        """Run cycles until the run ends, the runner is stopped, or `max_iterations` is reached."""
        with contextlib.suppress(Interrupted):
            self._repeat_cycles()

    def schedule_turns(self, *, ends_when_done: bool) -> bool:
        """Grant and time out the agents' requests for a turn. Return whether the run is still active."""
        tick = Tick(
            run_id=self.spec.run_id, turn_timeout_s=self.spec.turn_timeout_s, concludes=ends_when_done
        )
        with self.journal.reader.snapshot() as db:  # read first, to write only if something is due
            if named_table_run(db, tick.run_id)["status"] != "active":
                return False
            is_due = any(tick.due_actions(db, time.time()))
            is_done = is_due and tick.is_done(db)
        if is_done:
            self.require_landed_commits()
        if is_due:
            self.journal.write(tick.model_copy(update={"concludes": is_done}))
        return True

    def require_landed_commits(self) -> None:
        """Have the integrator put back what the run's branch has lost. Raises `Refused` if it cannot."""
        with self.journal.reader.snapshot() as db:
            has_commits = last_landing(db, self.spec.run_id) is not None
        if has_commits:
            rpc.snapshot(self.journal.call, self.spec.run_id)

    def _repeat_cycles(self) -> None:
        spec, errors = self.spec, 0
        for number in itertools.count(1):
            try:
                if not self.cycle():
                    return
                errors = 0
            except RoundtableError as error:
                self.journal.check()
                errors += 1
                if errors >= spec.max_consecutive_errors or number == spec.max_iterations:
                    self.give_up(f"{plural(errors, 'cycle')} in a row failed: {error}")
                    return
            if number == spec.max_iterations:
                self.journal.write(RecordCyclesDone(**self.journal.ids, cycles=number))
                return
            self.pause(spec.retry_backoff_s if errors else spec.interval_s)


class TableRunner(CyclingRunner[TableSpec]):
    """Runs a table that has no team. The store ends such a run, in the cycle that finds its tasks done."""

    spec_type = TableSpec

    def acquire(self) -> bool:
        return True  # it makes no model calls, so there is no earlier runner to fence out

    def work(self) -> None:
        self.repeat_cycles()

    def cycle(self) -> bool:
        return self.schedule_turns(ends_when_done=True)

    def give_up(self, problem: str) -> None:
        self.journal.write(StopRun(run_id=self.spec.run_id, status="failed", problem=problem))

    def stop(self, *, is_followed: bool) -> None:
        self.journal.stopping.set()  # the run stays active for the next runner


RUNNER = TableRunner
