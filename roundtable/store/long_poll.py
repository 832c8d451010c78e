"""Long polling, by which an actor answers a caller who waits for a queued request."""

import math
import sqlite3
import time
from collections.abc import Callable
from typing import TypeVar

from roundtable.store.database import Reader
from roundtable.store.events import last_event_id
from roundtable.store.rpc import Call, wait_for_events
from roundtable_supervisor.clock import awake_time

T = TypeVar("T")

POLL_S = 1.0  # the caller then asks again, which gives it a chance to give up


def long_poll(
    call: Call, reader: Reader, outcome: Callable[[sqlite3.Connection], T | None], until: float = math.inf
) -> T | None:
    """Call `outcome` now and after each event, and return its first result that is not None.

    Return None after `POLL_S` seconds, or at the wall-clock time `until` if that comes first.
    """
    stop_at = awake_time() + POLL_S
    while True:
        with reader.snapshot() as db:
            cursor, result = last_event_id(db), outcome(db)
        seconds_left = min(stop_at - awake_time(), until - time.time())
        if result is not None or seconds_left <= 0:
            return result
        wait_for_events(call, None, cursor, seconds_left)
