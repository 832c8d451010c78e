"""The event log, and the catalogue of everything that it can hold.

An event is stored in the same transaction as the change that it reports, and its id is a reader's cursor.
`of_runs`, `of_table` and `of_landing` declare the event classes, and `CATALOGUE` lists them by stored type:

    emit(db, now, events.RunEnded(run_id=run_id, status="failed"))

    for event in events_after(db, run_id, cursor):
        match event:
            case events.RunEnded(status=status):
                ...
"""

# ruff: noqa: F403
from roundtable.store.events.base import *
from roundtable.store.events.log import *
from roundtable.store.events.of_landing import *
from roundtable.store.events.of_runs import *
from roundtable.store.events.of_table import *
