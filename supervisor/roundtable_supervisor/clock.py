"""Clocks that leave out the time in which this process did not run. Measure every timeout with them.

While a laptop sleeps, the wall clock goes on. After SIGSTOP or a paused virtual machine, the monotonic clock
has gone on too. So a thread ticks regularly, and a long gap between two ticks counts as a short one.
"""

import _thread
import functools
import os
import time

TICK_S = 0.5
MAX_GAP_S = 1.0  # what a freeze of any length counts as
SETTLING_TICKS = 30


class _Clock:
    def __init__(self) -> None:
        self._last_tick = time.monotonic(), time.monotonic()  # on the monotonic clock, and on this one
        self.recent_leads: tuple[float, ...] = (time.time() - self.read(),)  # of the wall clock over this one
        _thread.start_new_thread(self._keep_ticking, ())  # unlike `Thread.start`, this does not wait

    def read(self) -> float:
        return self._next_tick()[1]

    def _next_tick(self) -> tuple[float, float]:
        ticked_at, reading = self._last_tick  # one tuple, so that no lock is needed
        now = time.monotonic()
        return now, reading + min(max(now - ticked_at, 0), MAX_GAP_S)

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(TICK_S)
            self._last_tick = self._next_tick()
            self.recent_leads = (*self.recent_leads, time.time() - self.read())[-SETTLING_TICKS:]


_clock = functools.cache(_Clock)
os.register_at_fork(after_in_child=_clock.cache_clear)  # a child has no thread but the one that forked


def awake_time() -> float:
    """Return the seconds on a monotonic clock that stands still while this process is asleep or frozen.

    Readings from different processes cannot be compared.
    """
    return _clock().read()


def settled_time() -> float:
    """Return the wall-clock time, but follow a forward jump only after about 15 seconds.

    Compare it with a stored deadline that another process moves when it notices the same jump.
    """
    return min(time.time(), awake_time() + min(_clock().recent_leads))


def new_call_id() -> str:
    """Return a unique id. Ids sort by time, so a receiver that stores them writes to one index page."""
    return f"{time.time_ns():x}{os.urandom(8).hex()}"
