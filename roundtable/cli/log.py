"""What `start` and a table run print: one line for each event that a person would want to know of."""

import contextlib
import time

from roundtable.cli.common import Terminal, say, show
from roundtable.core.secrets import Redactor
from roundtable.core.text import duration, one_line, plural
from roundtable.journal.records import title
from roundtable.store.database import Reader
from roundtable.store.events import Event, event_record, events_after, last_event_id
from roundtable.views.table import in_words


class Log:
    def __init__(self, reader: Reader, redact: Redactor, to_stderr: bool) -> None:
        self._reader, self._redact, self._print = reader, redact, say if to_stderr else show
        self.cursor = 0
        self.own_run: str | None = None  # whose lines need not name it
        if reader.has_tables():
            with reader.snapshot() as db:
                self.cursor = last_event_id(db)

    def say(self, text: str, at: float | None = None) -> None:
        if Terminal.is_taken:
            return
        with contextlib.suppress(OSError):  # serving does not end because nobody is reading
            self._print(
                f"{time.strftime('%H:%M:%S', time.localtime(at))}  {one_line(self._redact(text), 1000)}"
            )

    def catch_up(self) -> None:
        if not self._reader.has_tables():
            return
        with self._reader.snapshot() as db:
            events = events_after(db, None, self.cursor)
        for event in events:
            self.cursor = event.id
            if words := _words_for(event):
                is_of_another = event.run_id not in (None, self.own_run)
                self.say(f"{event.run_id}: {words}" if is_of_another else words, event.at)


def _words_for(event: Event) -> str | None:
    data = event.data
    match event.type:
        case "debate.opened":
            verb = "opened" if data["part"] == 1 else "extended"
            return f"{verb}, {'→'.join(data['agents'])}: {data['title']}"
        case "debate.taken_up" if data["again"]:
            return "picked up where it was cut off"
        case "debate.interjected":
            return "the user interjects"
        case "debate.remark" if data["kind"] == "skipped":
            return f"{data['agent']} is skipped in round {data['round']}"
        case "step.began" if "seat" in data and "/" in data["name"]:
            return f"{title(data['name'])}: asking {data['seat']} ({data['provider']})"
        case "step.rejected":
            return f"{title(data['name'])}: the reply cannot be used: {data['problem']}"
        case "step.ended":
            gist = data["headline"] or plural(data["tokens"], "token")
            return f"{title(data['name'])} {data['status']} in {duration(data['seconds'])}: {gist}"
        case "step.lost":
            return f"{title(data['name'])} was cut off by a crash"
        case "run.note":
            return f"{'warning: ' if data['level'] == 'warning' else ''}{data['text']}"
        case "run.ended":
            return str(data["status"])
        case "run.started" | "run.resumed":
            return event.type.removeprefix("run.")
    if data.get("session_id") == f"{event.run_id}/{data.get('actor_id')}":
        return None  # a team's seats come and go with their run
    is_of_the_table = "actor_id" in data
    return in_words(event_record(event)) if is_of_the_table else None
