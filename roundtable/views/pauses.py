"""The pauses that a run has made for outages and usage limits."""

import time
from dataclasses import dataclass

from roundtable.core.text import duration
from roundtable.journal.budget import rate_limited_providers
from roundtable.journal.records import Run
from roundtable.store.events import PauseEnded
from roundtable.views.events import latest_of
from roundtable.views.store import Store

MAX_PAUSES_SHOWN = 20


@dataclass(frozen=True)
class PauseView:
    """One pause, with its cause."""

    text: str
    since: float
    seconds: float | None  # None while it lasts

    @property
    def heading(self) -> str:
        return "Paused now" if self.seconds is None else f"Paused for {duration(self.seconds)}"


def run_pauses(store: Store, run: Run) -> list[PauseView]:
    """Return a run's latest pauses, oldest first."""
    ended = latest_of(store, run.id, PauseEnded, MAX_PAUSES_SHOWN)
    return [
        *(PauseView(event.text, event.at - event.seconds, event.seconds) for event in ended),
        *(PauseView(pause.text, pause.since, None) for pause in run.pauses),
    ]


def usage_limits(store: Store, run: Run) -> dict[str, float]:
    """Return the providers whose usage limit a running run waits for, each with the seconds that are left."""
    now = time.time()
    with store.snapshot() as db:
        resets = rate_limited_providers(db, run.id, now) if run.status == "running" else {}
    return {provider: until - now for provider, until in resets.items()}
