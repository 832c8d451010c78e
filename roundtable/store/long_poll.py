"""An actor's answer to a caller who waits for something to show in the store."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from roundtable.store.database import Reader
from roundtable.store.events import last_event_id
from roundtable.store.rpc import Call, wait_for_events

T = TypeVar("T")

LISTEN_S = 1.0  # then a waiting caller asks again, and so can give up in between


def long_poll(
    call: Call,
    reader: Reader,
    read: Callable[[sqlite3.Connection], T],
    seconds_left: Callable[[T], float] = lambda _: math.inf,
) -> Iterator[T]:
    """What `read` finds now, and after each event, for `LISTEN_S` at most."""
    stop_at = time.monotonic() + LISTEN_S
    while True:
        with reader.snapshot() as db:
            cursor, found = last_event_id(db), read(db)
        yield found
        if (left := min(stop_at - time.monotonic(), seconds_left(found))) <= 0:
            return
        wait_for_events(call, None, cursor, left)
