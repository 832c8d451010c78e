"""What the backlog says: lines in the log of `start`, and comments on issues. Each is said once."""

import contextlib
from collections.abc import Hashable

from roundtable.client import actions
from roundtable.core.errors import StoreError
from roundtable.core.escape import escape_controls
from roundtable.forges.errors import NotFound
from roundtable.forges.posts import Post
from roundtable.forges.protocol import Forge
from roundtable.journal.backlog import AddBacklogNote, Entry, MarkPosted, Report, UpdateEntry, has_report


class Reports:
    """Writes the backlog's log, and stores and posts its reports."""

    def __init__(self, table: actions.Connection) -> None:
        self.table = table
        self._said: dict[Hashable, str] = {}

    def say(self, text: str) -> None:
        with contextlib.suppress(StoreError):  # the daemon itself tells of a broken store
            self.table.write(AddBacklogNote(text=escape_controls(text)))

    def say_once(self, topic: Hashable, text: str, cause: str = "") -> None:
        """Log a line, unless the last on its topic had the same cause, or with no `cause` the same text."""
        if self._said.get(topic) != (cause or text):
            self._said[topic] = cause or text
            self.say(text)

    def forget(self, topic: Hashable) -> bool:
        """Let the next line on a topic be logged, whatever it says. Return whether there had been one."""
        return self._said.pop(topic, None) is not None

    def add(self, entry: Entry, subject: str, text: str, *, is_logged: bool = True) -> None:
        """Store a report for the entry's issue, unless the entry has one on that subject."""
        with self.table.store.snapshot() as db:
            if has_report(db, entry.id, subject):
                return
        self.table.write(UpdateEntry(entry_id=entry.id, report=Report(subject=subject, text=text)))
        if is_logged:
            self.log(entry.number, text)

    def end(self, entry: Entry, text: str, *, is_posted: bool = True) -> None:
        """End an entry, and say why."""
        report = Report(subject="end", text=text) if is_posted else None
        self.table.write(UpdateEntry(entry_id=entry.id, report=report, is_done=True))
        self.log(entry.number, text)

    def log(self, number: int, text: str) -> None:
        """Log the first paragraph of a report."""
        paragraph = text.partition("\n\n")[0]
        self.say(f"issue {number}: {paragraph}")

    def post(self, forge: Forge, number: int, reports: list[Report]) -> None:
        """Post an issue's reports in order, apart from any that was posted just before a kill."""
        for report in reports:
            with contextlib.suppress(NotFound):  # the issue has been deleted
                if all(each.key != report.key for each in forge.comments(number)):
                    forge.comment(number, Post(report.text, report.key))
            self.table.write(MarkPosted(key=report.key))
