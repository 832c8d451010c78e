"""The log that `start` and a table run print: one line for each event that a person would want to know of."""

import time

from roundtable.cli.output import Terminal, say, show
from roundtable.core.secrets import Redactor
from roundtable.core.text import duration, listing, one_line, plural
from roundtable.journal.records import title
from roundtable.store import events
from roundtable.views.events import describe_event, latest_cursor, new_events
from roundtable.views.messages import describe_message_event
from roundtable.views.store import Store


class Log:
    """Prints the events of every run, starting with those that follow its own creation."""

    def __init__(self, store: Store, redact: Redactor, to_stderr: bool) -> None:
        self._store, self._redact, self._print = store, redact, say if to_stderr else show
        self.cursor = latest_cursor(store)
        self.own_run: str | None = None  # this run's lines are not prefixed with its id

    def say(self, text: str, at: float | None = None) -> None:
        """Print one line, with the time `at` or else now."""
        if Terminal.is_taken:
            return
        clock = time.strftime("%H:%M:%S", time.localtime(at))
        self._print(f"{clock}  {one_line(self._redact(text), 1000)}")

    def catch_up(self) -> None:
        """Print the events that have come since the last call."""
        for event in new_events(self._store, self.cursor).events:
            self.cursor = event.id
            if line := _line_for(event):
                is_of_another_run = event.run_id not in (None, self.own_run)
                self.say(f"{event.run_id}: {line}" if is_of_another_run else line, event.at)


def _line_for(event: events.Event) -> str | None:
    match event:
        case events.DebateOpened():
            return f"{'opened' if event.part == 1 else 'extended'}, {'→'.join(event.agents)}: {event.title}"
        case events.DebateAcquired(again=True):
            return "picked up where it was cut off"
        case events.MessageSent() | events.MessageDelivered():
            return describe_message_event(event)
        case events.DebateMessageAdded(kind="skipped"):
            return f"{event.agent} is skipped in round {event.round}"
        case events.RunPaused():
            return f"paused: {event.text}"
        case events.PauseEnded(is_mended=True):
            return f"going on, after a pause of {duration(event.seconds)}"
        case events.StepEvent(is_probe=True):
            return None  # a long pause would fill the log
        case events.StepBegan() if event.seat and "/" in event.name:
            return f"{title(event.name)}: asking {event.seat} ({event.provider})"
        case events.StepRejected():
            return f"{title(event.name)}: the reply cannot be used: {event.problem}"
        case events.StepEnded(status="interrupted"):
            return f"{title(event.name)} was interrupted for a message, after {duration(event.seconds)}"
        case events.StepEnded():
            result = event.headline or plural(event.tokens, "token")
            return f"{title(event.name)} {event.status} in {duration(event.seconds)}: {result}"
        case events.StepLost():
            return f"{title(event.name)} was cut off by a crash"
        case events.RunNote():
            return f"{'warning: ' if event.level == 'warning' else ''}{event.text}"
        case events.BacklogNote():
            return f"backlog: {event.text}"
        case events.PullRequestChanged():
            return f"pull request {event.number} is {event.state}: {event.url}"
        case events.RoundBegan():
            return f"round {event.round} answers {plural(len(event.feedback), 'piece')} of feedback"
        case events.RoundEnded():
            return f"round {event.round}: {event.outcome.replace('_', ' ')}"
        case events.BatchBegan():
            return f"testing {len(event.proposal_ids)} patches together"
        case events.BatchSplit():
            return f"the batch is split, to test {listing(event.suspects, 3)} alone: {event.reason}"
        case events.RunEnded():
            return event.status
        case events.RunStarted():
            return "started"
        case events.RunResumed():
            return "resumed"
        case events.ResumeRefused():
            return event.problem
        case events.SessionEvent() if event.session_id == f"{event.run_id}/{event.actor_id}":
            return None  # a team's seats come and go with their run
        case events.TableEvent():
            return describe_event(events.event_record(event))
    return None
