"""What a notification says."""

from dataclasses import dataclass

from roundtable.config.notify import Occasion
from roundtable.core.escape import escape_controls
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line
from roundtable.journal.records import Run
from roundtable.store import events
from roundtable.views.runs import run_headline
from roundtable.views.store import Store

MAX_TITLE_CHARS, MAX_NEWS_CHARS = 100, 400


@dataclass(frozen=True)
class Notice:
    """One notification. The field names are the keys of the JSON that `notify.command` gets."""

    event: Occasion
    run_id: str
    status: str
    text: str  # one line


def notice_of(store: Store, run: Run, event: events.Event, occasion: Occasion, redact: Redactor) -> Notice:
    """Return the notice for an event that `OccasionFilter` has picked."""
    status, news = _status_and_news(store, run, event)
    text = one_line(redact(news), MAX_NEWS_CHARS)
    if title := run.facts.get("goal") or run.facts.get("objective"):
        text = f"{one_line(redact(title), MAX_TITLE_CHARS)} · {text}"
    return Notice(occasion, run.id, status, escape_controls(text))


def _status_and_news(store: Store, run: Run, event: events.Event) -> tuple[str, str]:
    match event:
        case events.RunPaused():
            return "paused", f"Paused: {event.text}"
        case events.ApprovalRequested():
            return "running", f"Waiting for your approval ({event.approval_id}): {event.title}"
        case events.RunEnded(status="waiting"):
            return "waiting", "Waiting for you to accept the plan"
    assert isinstance(event, events.RunEnded)
    # A run that has been continued since then no longer has the verdict of that ending.
    if run.status == event.status and (headline := run_headline(store, run)):
        return event.status, headline
    return event.status, ": ".join([event.status.capitalize(), *run.facts.get("problems", [])[:1]])
