"""The backlog: one entry for each time that a writer has labelled an issue, and the reports on that issue.

An entry and its run are stored together, so a kill cannot lead to a second run. A report is stored before it
is posted, with the key by which it is found on the forge after a kill.
"""

import secrets
import sqlite3

from pydantic import BaseModel, Field

from roundtable.core.errors import Refused
from roundtable.journal.records import Run
from roundtable.journal.run_commands import OpenRun
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert
from roundtable.store.writer import Command


class Labelling(BaseModel):
    """One time that a writer has put the label on an issue."""

    repository: str  # its address
    number: int
    label: str
    label_event: int  # the forge's id
    # A stranger's issue as it stood then. A writer's is read when its run starts.
    title: str | None = None
    text: str | None = None
    run_id: str | None = None


class Entry(Labelling):
    """A labelling as it is stored. It is queued while it has no run."""

    id: int
    seen_at: float
    taken_at: float | None  # None if it has started no run, as when it goes on with an earlier entry's
    is_done: bool


class Report(BaseModel):
    """A comment for an entry's issue."""

    subject: str  # an entry has one report on each
    text: str
    # In its hidden marker. It is random, so that nobody can post that marker first.
    key: str = Field(default_factory=lambda: secrets.token_hex(8))


def open_entries(db: sqlite3.Connection, repository: str) -> list[Entry]:
    """Return the entries that are not done, oldest first. An issue has at most one."""
    query = "SELECT * FROM backlog WHERE repository = ? AND NOT is_done ORDER BY id"
    return [Entry(**row) for row in db.execute(query, (repository,))]


def backlog_repositories(db: sqlite3.Connection) -> list[str]:
    return [address for (address,) in db.execute("SELECT DISTINCT repository FROM backlog")]


def has_entry(db: sqlite3.Connection, repository: str, number: int, label_event: int) -> bool:
    query = "SELECT 1 FROM backlog WHERE repository = ? AND number = ? AND label_event = ?"
    return bool(db.execute(query, (repository, number, label_event)).fetchone())


def runs_started_since(db: sqlite3.Connection, since: float) -> int:
    return int(db.execute("SELECT count(*) FROM backlog WHERE taken_at > ?", (since,)).fetchone()[0])


def backlog_runs(db: sqlite3.Connection) -> dict[str, str]:
    """Return the status of each open entry's run, by its id."""
    query = "SELECT runs.id, status FROM backlog JOIN runs ON runs.id = run_id WHERE NOT is_done"
    return {row["id"]: row["status"] for row in db.execute(query)}


def has_report(db: sqlite3.Connection, entry_id: int, subject: str) -> bool:
    query = "SELECT 1 FROM backlog_reports WHERE entry_id = ? AND subject = ?"
    return bool(db.execute(query, (entry_id, subject)).fetchone())


def unposted_reports(db: sqlite3.Connection, repository: str) -> dict[int, list[Report]]:
    """Return the reports that are still to be posted, oldest first, by the number of their issue."""
    query = """SELECT number, subject, report.text, key FROM backlog_reports AS report
               JOIN backlog ON id = entry_id WHERE repository = ? AND NOT is_posted ORDER BY report.rowid"""
    reports: dict[int, list[Report]] = {}
    for row in db.execute(query, (repository,)):
        reports.setdefault(row["number"], []).append(Report(**row))
    return reports


class AddEntry(Command):
    """Store a labelling, in place of its issue's open entry. With a `refusal`, it is done at once."""

    kind = "backlog.add"
    labelling: Labelling
    refusal: Report | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        new = self.labelling
        if has_entry(db, new.repository, new.number, new.label_event):
            return
        query = "UPDATE backlog SET is_done = 1 WHERE repository = ? AND number = ?"
        db.execute(query, (new.repository, new.number))
        entry_id = insert(db, "backlog", **new.model_dump(), seen_at=now)
        if self.refusal:
            UpdateEntry(entry_id=entry_id, report=self.refusal, is_done=True).apply(db, now)


class TakeIssue(OpenRun):
    """Create the run of a queued entry."""

    kind = "backlog.take"
    entry_id: int

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        super().on_acquired(db, before, now)
        query = "UPDATE backlog SET run_id = ?, taken_at = ? WHERE id = ? AND run_id IS NULL AND NOT is_done"
        if not db.execute(query, (self.run_id, now, self.entry_id)).rowcount:
            raise Refused("the issue has already been taken", code="task_taken")


class UpdateEntry(Command):
    """Add a report to an entry unless it has one on that subject, or end the entry, or both."""

    kind = "backlog.update"
    entry_id: int
    report: Report | None = None
    is_done: bool = False

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if self.report and not has_report(db, self.entry_id, self.report.subject):
            insert(db, "backlog_reports", entry_id=self.entry_id, **self.report.model_dump())
        if self.is_done:
            db.execute("UPDATE backlog SET is_done = 1 WHERE id = ?", (self.entry_id,))


class MarkPosted(Command):
    """Record that a report is on the forge."""

    kind = "backlog.mark_posted"
    key: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        db.execute("UPDATE backlog_reports SET is_posted = 1 WHERE key = ?", (self.key,))


class AddBacklogNote(Command):
    """Add a line about the backlog to the events."""

    kind = "backlog.note"
    text: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        emit(db, now, events.BacklogNote(run_id=None, text=self.text))


COMMANDS = (AddEntry, TakeIssue, UpdateEntry, MarkPosted, AddBacklogNote)
