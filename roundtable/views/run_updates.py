"""Following one run while it goes on."""

from dataclasses import dataclass

from roundtable.core.errors import Interrupted
from roundtable.journal.budget import bill, spend
from roundtable.journal.records import Run, find_run
from roundtable.store.events import Event
from roundtable.views.events import new_events
from roundtable.views.store import Store


@dataclass(frozen=True)
class RunUpdate:
    """A run's new events, and the run as it stood after the last of them."""

    events: list[Event]
    cursor: int  # to pass to the next call
    run: Run | None  # None until the run is in the store
    spent: str  # what the finished calls have spent, as one line of text

    def has_verdict(self, epoch: str) -> bool:
        """Return whether the run ended in `epoch` (one start or resume). An interruption does not count."""
        run = self.run
        return bool(run and run.epoch == epoch and run.exit_status not in (None, Interrupted.exit_status))


def run_update(store: Store, run_id: str, cursor: int) -> RunUpdate:
    if not store.exists():
        return RunUpdate([], cursor, None, "")
    with store.snapshot() as db:
        new, run = new_events(store, cursor, run_id), find_run(db, run_id)
        return RunUpdate(
            new.events, new.cursor, run, bill(run, spend(db, run_id, open_too=False)) if run else ""
        )
