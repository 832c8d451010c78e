"""Drawing a story. Every value that a template prints is censored, made inert and escaped, unasked."""

import base64
import functools
import hashlib
import json
import re
import string
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from roundtable.core.escape import escape_controls
from roundtable.core.text import duration, keep_start, listing, one_line, plural
from roundtable.journal.budget import dollars
from roundtable.reports.html import diffs, spend
from roundtable.reports.html.model import MAX_TEXT_CHARS, Entry, Excerpt, ReportModel
from roundtable.reports.html.redactor import ReportRedactor
from roundtable.reports.html.timeline import lay_out

TRANSCRIPT_CHARS, MIN_EXCERPT = 3_000_000, 200
_FOLDER = Path(__file__).with_name("templates")
_COLOURS = 8  # in style.css
_DEEPEST_FIELD = 4
_FENCE = re.compile(r"\A```(?:json)?\n|\n```\Z")
_STATUSES = {
    "good": "succeeded done applied approved approve approve_with_notes passed accept met",
    "bad": "failed rejected reject veto denied refused lost blocker not_met",
    "warn": "blocked halted interrupted revise requested rolled_back reopened major"
    " out_of_budget at_a_usage_limit",
    "busy": "running active in_progress in_review pending",
}
_TONE_OF = {status: tone for tone, statuses in _STATUSES.items() for status in statuses.split()}


def draw(story: ReportModel, censor: ReportRedactor) -> str:
    style = (_FOLDER / "style.css").read_text(encoding="utf-8")
    seats = _by_role([*story.ledger.by_seat, *(each.seat for each in story.activities if each.seat)])
    template = _environment(censor).get_template(
        "table.html" if story.ledger.run.is_at_a_table else f"{story.ledger.run.kind}.html"
    )
    return template.render(
        story.particulars,
        story=story,
        run=story.ledger.run,
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
        colours={seat: f"seat-{number % _COLOURS}" for number, seat in enumerate(seats)},
        gauges=spend.gauges(story.ledger),
        bills=spend.bills(story.ledger),
        timeline=lay_out(story.activities),
        diffs=list(diffs.read(story.patches, censor)),
        transcript=_fitted(story.transcript),
    )


def _environment(censor: ReportRedactor) -> jinja2.Environment:
    @functools.cache  # most values are a seat's name or a status, thousands of times
    def harmless(text: str) -> str:
        kept = keep_start(text, MAX_TEXT_CHARS)
        return escape_controls(censor(kept)) + ("" if kept == text else "…")

    def shown(value: Any) -> Any:
        if value is None or isinstance(value, Markup | int | float):
            return "" if value is None else value
        return harmless(str(value))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "cost": spend.cost,
        "count": "{:,}".format,
        "dollars": dollars,
        "duration": duration,
        "excerpt": Excerpt.of,
        # Censored first: a password is known by its name, from which it is about to be parted.
        "fields": lambda text: _fields(censor(text)),
        "listing": listing,
        "moment": lambda at: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at)),
        "one_line": one_line,
        "percent": lambda share: Markup(f"{share:.2f}%"),
        "plural": plural,
        "tone": lambda status: _TONE_OF.get(status.replace(" ", "_"), "plain"),
    }
    return environment


def _by_role(seats: Sequence[str]) -> list[str]:
    """Roles in the order in which they appeared, and a role's seats by their numbers."""
    role_of = {seat: seat.rstrip(string.digits) for seat in seats}
    roles = list(role_of.values())
    return sorted(role_of, key=lambda seat: (roles.index(role_of[seat]), len(seat), seat))


def _fitted(transcript: Sequence[Entry]) -> list[Entry]:
    limit = _fair_share((len(entry.said.text) for entry in transcript), TRANSCRIPT_CHARS)
    return [replace(entry, said=entry.said.cut(max(limit, MIN_EXCERPT))) for entry in transcript]


def _fair_share(sizes: Iterable[int], room: int) -> int:
    """The most that any may keep, so that all fit. What a short one leaves goes to the longer ones."""
    waiting = sorted(sizes, reverse=True)
    while waiting and waiting[-1] * len(waiting) <= room:
        room -= waiting.pop()
    return room // len(waiting) if waiting else MAX_TEXT_CHARS


def _fields(text: str) -> dict[str, Any] | None:
    """Of a reply that is one JSON object, which reads better as a list than as its source."""
    try:
        value = json.loads(_FENCE.sub("", text))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and _is_shallow(value, _DEEPEST_FIELD) else None


def _is_shallow(value: Any, depth: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(depth > 0 and _is_shallow(each, depth - 1) for each in inside)
