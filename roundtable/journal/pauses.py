"""Waiting out an outage. An unattended run pauses, tries again with backoff, and goes on by itself."""

import contextlib
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar

from roundtable.core.errors import Halted, Interrupted, RoundtableError
from roundtable.core.outages import Outage, outage_in
from roundtable.core.text import duration
from roundtable.journal.journal import Journal
from roundtable.journal.pause_commands import BeginPause, EndPause
from roundtable_supervisor.clock import awake_time

T = TypeVar("T")

# The time to the next try is a share of the time waited so far, within these bounds.
BACKOFF_SHARE, MIN_BACKOFF_S = 0.25, 1.0
MAX_BACKOFF_S = 120.0
MAX_MACHINE_BACKOFF_S = 10.0  # a look at this machine is cheap, and the user may be watching
POLL_S = 0.25


def wait_out(journal: Journal, work: Callable[[], T], probe: Callable[[], object] | None = None) -> T:
    """Return `work()`. An unattended run pauses when it raises an outage, and tries it again.

    `probe` is a cheap check that raises while the outage lasts. Work that is slow or calls a model needs one,
    since the run stays paused until either `probe` or `work` has returned.
    """
    with OutageWait(journal) as wait:
        while True:
            try:
                if probe and wait.outage:
                    probe()
                    wait.end_pause()
                return work()
            except (RoundtableError, OSError) as error:
                if not ((outage := outage_in(error)) and journal.run().is_unattended):
                    raise
                wait.until_next_try(outage)


class OutageWait:
    """One thread's wait for its work to get through. Leaving the `with` block ends the pause.

    Threads that meet the same outage share one pause, and all try again as soon as one of them ends it.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting_since: float | None = None
        self._steps_done = 0  # by the run, at the last try
        self.outage: Outage | None = None  # the one that this thread has paused the run for

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        with contextlib.suppress(RoundtableError):  # a run that has ended has no pauses
            self.end_pause(is_mended=not isinstance(error, Halted | Interrupted))

    def until_next_try(self, outage: Outage, not_before: float = 0) -> None:
        """Pause the run, and return when it is time to try again. Raises `Halted` after `max_pause_s`."""
        journal = self._journal
        if self.outage and not self.outage.is_same_as(outage):
            self.end_pause(is_mended=False)
        waited_s, limit_s = self._time_waited(outage), journal.run().budget.max_pause_s
        if waited_s >= limit_s:
            raise Halted("max_pause_s", f"paused for {duration(limit_s)} (budget.max_pause_s): {outage.text}")
        self.outage = outage
        journal.write(BeginPause(**journal.ids, outage=outage))
        longest_s = MAX_MACHINE_BACKOFF_S if outage.is_of_the_machine else MAX_BACKOFF_S
        backoff_s = max(min(waited_s * BACKOFF_SHARE, longest_s), MIN_BACKOFF_S, not_before - time.time())
        next_try = awake_time() + min(backoff_s, limit_s - waited_s)
        while (left_s := next_try - awake_time()) > 0 and journal.run().pause_for(outage):
            self._sleep(min(left_s, POLL_S))

    def while_the_machine_is_down(self) -> None:
        """Wait while another thread has paused the run for this machine. A reply could not be used then."""
        while not (self.outage and self.outage.is_of_the_machine) and any(
            pause.outage.is_of_the_machine for pause in self._journal.run().pauses
        ):
            self._sleep(POLL_S)

    def end_pause(self, *, is_mended: bool = True) -> None:
        if outage := self.outage:
            self.outage = None
            self._journal.write(EndPause(**self._journal.ids, outage=outage, is_mended=is_mended))

    def _time_waited(self, outage: Outage) -> float:
        """Return how long this wait has lasted. It begins anew if the run has gone on and got work done."""
        with self._journal.reader.snapshot() as db:
            query = "SELECT count(*) FROM steps WHERE run_id = ? AND status = 'done'"
            (steps_done,) = db.execute(query, (self._journal.run_id,)).fetchone()
        is_still_paused = self.outage and self._journal.run().pause_for(outage)
        if self._waiting_since is None or (steps_done > self._steps_done and not is_still_paused):
            self._waiting_since = awake_time()
        self._steps_done = steps_done
        return awake_time() - self._waiting_since

    def _sleep(self, seconds: float) -> None:
        self._journal.check(seconds)
        if self._journal.ending.is_set():
            raise Interrupted("the run is ending")
