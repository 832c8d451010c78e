"""What a page tells of a run, whatever its kind."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from roundtable.core.text import keep_start
from roundtable.journal.budget import Spend, spend_by_seat
from roundtable.journal.records import Attempt, Run, all_attempts
from roundtable.providers.stream import ToolPreview
from roundtable.reports.html.timeline import Activity
from roundtable.store.project_folder import ProjectFolder

MAX_TEXT_CHARS = 50_000


@dataclass(frozen=True)
class Excerpt:
    """The start of a text, which is all of nearly any."""

    text: str
    left_out: int = 0  # characters

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(text.strip()).cut(MAX_TEXT_CHARS)

    def cut(self, limit: int) -> Self:
        kept = keep_start(self.text, limit)
        return type(self)(kept, self.left_out + len(self.text) - len(kept))


@dataclass(frozen=True)
class Entry:
    """Of the transcript."""

    anchor: str
    speaker: str
    heading: str
    said: Excerpt
    call: Attempt | None = None
    tools: Sequence[ToolPreview] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Patch:
    text: str
    title: str = ""
    anchor: str = ""
    status: str = ""


@dataclass(frozen=True)
class RunUsage:
    """A run's steps and what they cost, at one moment."""

    run: Run
    steps: list[Attempt]
    by_seat: dict[str, Spend]
    last_seen_at: float

    @classmethod
    def read(cls, db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> Self:
        is_live = run.status == "running" and folder.owner()
        query = "SELECT at FROM events WHERE run_id = ? ORDER BY id DESC LIMIT 1"
        (last_event_at,) = db.execute(query, (run.id,)).fetchone() or (run.updated_at,)
        last_seen_at = time.time() if is_live else last_event_at
        return cls(run, all_attempts(db, run.id), spend_by_seat(db, run.id), last_seen_at)

    @property
    def calls(self) -> list[Attempt]:
        return [step for step in self.steps if step.seat]

    @property
    def spent(self) -> Spend:
        return sum(self.by_seat.values(), Spend(0, 0, 0, 0))

    def results_of(self, *names: str) -> list[Attempt]:
        return [step for step in self.steps if step.name in names and step.status == "done"]

    def activity(self, step: Attempt, label: str, anchor: str = "") -> Activity:
        # A lost step is closed when its loss is found, which may be days after it stopped.
        ended_at = {"open": self.last_seen_at, "lost": step.began_at}.get(step.status, step.ended_at)
        return Activity(step.seat, label, step.began_at, ended_at or step.began_at, step.status, anchor)

    def activities(self, transcript: Iterable[Entry]) -> list[Activity]:
        return [self.activity(each.call, each.heading, each.anchor) for each in transcript if each.call]


@dataclass(frozen=True)
class ReportModel:
    ledger: RunUsage
    title: str
    outcome: str
    verdict: str  # one sentence of Roundtable's own
    problems: Sequence[str]
    transcript: Sequence[Entry]
    activities: Sequence[Activity]
    particulars: dict[str, Any]  # for the template of its kind
    patches: Sequence[Patch] = ()
    places: dict[Path, str] = field(default_factory=dict)  # for the censor


def entry_for(db: sqlite3.Connection, number: int, call: Attempt, heading: str) -> Entry:
    if call.attempt > 1:
        heading += " (repair)" if call.is_repair else f" (attempt {call.attempt})"
    tools = [ToolPreview.model_validate(tool) for tool in call.result.get("tools", ())]
    return Entry(f"call-{number}", call.seat or "", heading, Excerpt.of(call.reply_text(db)), call, tools)
