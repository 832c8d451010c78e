"""The content of a page, whatever the kind of run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from roundtable.core.text import keep_start
from roundtable.providers.stream import ToolPreview
from roundtable.reports.html.timeline import Activity
from roundtable.views.steps import RunProgress, Step, reply_text
from roundtable.views.store import Store
from roundtable.views.verdicts import VerdictView

MAX_TEXT_CHARS = 50_000


@dataclass(frozen=True)
class Excerpt:
    """A text, or its start if it is too long for a page."""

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
    """One entry of the page's transcript."""

    anchor: str
    speaker: str
    heading: str
    body: Excerpt
    call: Step | None = None
    tools: Sequence[ToolPreview] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Patch:
    """A diff to show. It has a title if the page can show several."""

    text: str
    title: str = ""
    anchor: str = ""
    status: str = ""


@dataclass(frozen=True)
class ReportModel:
    """What `page.html` shows, and the template that extends it for this kind of run."""

    template: str
    template_values: Mapping[str, object]
    progress: RunProgress
    title: str
    outcome: str
    reason: str  # the result in a sentence, written by Roundtable and not by a model
    transcript: Sequence[Entry]
    activities: Sequence[Activity]
    verdict: VerdictView | None = None  # of a run that can change code
    patches: Sequence[Patch] = ()
    folder_names: Mapping[Path, str] = field(default_factory=dict)  # to show in place of their paths


def call_entries(store: Store, progress: RunProgress) -> list[Entry]:
    """Return a transcript with one entry for each model call."""
    return [call_entry(store, number, call) for number, call in enumerate(progress.calls, 1)]


def call_entry(store: Store, number: int, call: Step) -> Entry:
    heading = call.title
    if call.attempt > 1:
        heading += " (repair)" if call.is_repair else f" (attempt {call.attempt})"
    reply = Excerpt.of(reply_text(store, call))
    return Entry(f"call-{number}", call.seat or "", heading, reply, call, call.tools)


def step_activity(progress: RunProgress, step: Step, entry: Entry | None = None) -> Activity:
    """Return a step's bar on the timeline, linked to its entry in the transcript if it has one."""
    label, anchor = (entry.heading, entry.anchor) if entry else (step.title, "")
    return Activity(step.seat, label, step.began_at, progress.end_of(step), step.status, anchor)


def activities(progress: RunProgress, transcript: Iterable[Entry], steps: Iterable[Step]) -> list[Activity]:
    """Return the bars of the transcript's calls, and of those among `steps` that call no model."""
    calls = [step_activity(progress, entry.call, entry) for entry in transcript if entry.call]
    return calls + [step_activity(progress, step) for step in steps if not step.seat]
