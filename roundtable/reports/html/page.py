"""Rendering a page. Every value that a template prints is redacted and escaped automatically."""

import base64
import functools
import hashlib
import json
import re
import string
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from roundtable.core.escape import escape_controls
from roundtable.core.text import duration, keep_start, listing, one_line, plural
from roundtable.journal.budget import dollars
from roundtable.reports.html import diffs, highlight, spend
from roundtable.reports.html.model import MAX_TEXT_CHARS, Entry, Excerpt, ReportModel
from roundtable.reports.html.redactor import ReportRedactor
from roundtable.reports.html.timeline import lay_out
from roundtable.views.attempts import author_rows, who_wrote

TRANSCRIPT_CHARS, MIN_EXCERPT = 3_000_000, 200
TEMPLATES = Path(__file__).with_name("templates")
_COLOURS = 8  # in style.css
_DEEPEST_FIELD = 4
_FENCE = re.compile(r"\A```(?:json)?\n|\n```\Z")
_STATUSES = {
    "good": "succeeded done merged pushed applied approved approve approve_with_notes passed accept met",
    "bad": "failed rejected reject veto denied refused lost blocker not_met confirmed",
    "warn": "blocked halted interrupted waiting revise requested rolled_back reopened major"
    " out_of_budget at_a_usage_limit unverified not_pushed",
    "busy": "running active in_progress in_review pending",
}
_TONE_OF = {status: tone for tone, statuses in _STATUSES.items() for status in statuses.split()}


def render(report: ReportModel, redact: ReportRedactor) -> str:
    style = "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", "diff.css"))
    progress = report.progress
    seat_spends = {each.seat: each for each in progress.seats}

    @functools.cache  # most values are a seat's name or a status, thousands of times
    def shortened(text: str) -> str:
        kept = keep_start(text, MAX_TEXT_CHARS)
        return redact(kept) + ("" if kept == text else "…")

    template = template_environment(shortened, redact).get_template(report.template)
    return template.render(
        report.template_values,
        report=report,
        run=progress.run,
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
        colours=seat_colours([*seat_spends, *(each.seat for each in report.activities if each.seat)]),
        gauges=spend.gauge_cards(progress.run.spend),
        seat_spends=seat_spends,
        timeline=lay_out(report.activities),
        diffs=list(diffs.read(report.patches, redact)),
        transcript=_fitted(report.transcript),
    )


def seat_colours(seats: Sequence[str]) -> dict[str, str]:
    """Return the CSS class that gives each seat its colour."""
    return {seat: f"seat-{number % _COLOURS}" for number, seat in enumerate(_by_role(seats))}


def template_environment(
    printed: Callable[[str], str], redact: Callable[[str], str], *more_folders: Path
) -> jinja2.Environment:
    """Return the templates and filters that reports share with the web page.

    Each text that a template prints goes through `printed`, and is then escaped.
    """

    def shown(value: Any) -> Any:
        if value is None or isinstance(value, Markup | int | float):
            return "" if value is None else value
        return escape_controls(printed(str(value)))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*more_folders, TEMPLATES]),
        autoescape=True,
        finalize=shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "as_json": lambda value: json.dumps(value, ensure_ascii=False),
        "author_rows": author_rows,
        "cost": spend.cost,
        "count": "{:,}".format,
        "dollars": dollars,
        "duration": duration,
        "excerpt": Excerpt.of,
        # Redact before splitting into fields, since a password is recognised by the name beside it.
        "fields": lambda text: _fields(redact(text)),
        "highlighted": lambda file: highlight.highlighted(file.path, file.lines),
        "listing": listing,
        "model_names": spend.model_names,
        "moment": lambda at: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at)),
        "one_line": one_line,
        "percent": lambda share: Markup(f"{share:.2f}%"),
        "plural": plural,
        "tone": lambda status: _TONE_OF.get(status.replace(" ", "_"), "plain"),
        "who_wrote": who_wrote,
    }
    return environment


def _by_role(seats: Sequence[str]) -> list[str]:
    """Sort seats: roles in the order in which they appeared, and a role's seats by their numbers."""
    role_of = {seat: seat.rstrip(string.digits) for seat in seats}
    roles = list(role_of.values())
    return sorted(role_of, key=lambda seat: (roles.index(role_of[seat]), len(seat), seat))


def _fitted(transcript: Sequence[Entry]) -> list[Entry]:
    """Cut the longest entries, so that the whole transcript fits on a page."""
    limit = _fair_share((len(entry.body.text) for entry in transcript), TRANSCRIPT_CHARS)
    return [replace(entry, body=entry.body.cut(max(limit, MIN_EXCERPT))) for entry in transcript]


def _fair_share(sizes: Iterable[int], room: int) -> int:
    """Return the largest limit such that the sizes, each cut to that limit, add up to at most `room`."""
    waiting = sorted(sizes, reverse=True)
    while waiting and waiting[-1] * len(waiting) <= room:
        room -= waiting.pop()
    return room // len(waiting) if waiting else MAX_TEXT_CHARS


def _fields(text: str) -> dict[str, Any] | None:
    """Return a reply's fields if it is one shallow JSON object, which reads better as a list, or None."""
    try:
        value = json.loads(_FENCE.sub("", text))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and _is_shallow(value, _DEEPEST_FIELD) else None


def _is_shallow(value: Any, depth: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(depth > 0 and _is_shallow(each, depth - 1) for each in inside)
