"""Which of a run's events the user is told of. The bell, the command and the URLs all follow this."""

import math
from collections.abc import Collection

from roundtable.config.notify import Occasion
from roundtable.store import events

SAME_PAUSE_EVERY_S = 15 * 60


class OccasionFilter:
    """Picks the events to announce. Give it all of one run's events, in order."""

    def __init__(self, wanted: Collection[Occasion]) -> None:
        self._wanted = wanted
        self._pause_announced_at: dict[tuple[str, str], float] = {}  # by its cause

    def occasion_of(self, event: events.Event) -> Occasion | None:
        """Return the occasion to announce an event as, or None if it is not to be announced."""
        occasion: Occasion | None = None
        match event:
            case events.RunEnded(status="interrupted"):
                pass  # the user stopped it, or it is about to go on under another supervisor
            case events.RunEnded(status="waiting") | events.ApprovalRequested():
                occasion = "waiting"
            case events.RunEnded():
                occasion = "finished"
            case events.RunPaused():
                cause = event.code, event.subject
                if event.at - self._pause_announced_at.get(cause, -math.inf) >= SAME_PAUSE_EVERY_S:
                    occasion, self._pause_announced_at[cause] = "paused", event.at
        return occasion if occasion in self._wanted else None
