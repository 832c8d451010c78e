"""The layout of the timeline: who worked when. Positions and widths are percentages of the axis."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roundtable.core.text import duration, one_line

_THINNEST = 0.25  # a bar's least width; bars that begin this close, with one status, are merged
_MIN_FOLD_S, _MAX_FOLDS, _FOLD_SHARE = 60, 6, 0.08
_MAX_TICKS, _MAX_ROWS, _LETTERS_IN_A_PERCENT = 8, 4, 1.5
_TICK_STEPS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200)


class Activity(NamedTuple):
    """One stretch of work to draw."""

    seat: str | None  # None is Roundtable itself
    label: str
    began_at: float
    ended_at: float
    status: str = "done"
    anchor: str = ""


@dataclass
class Bar:
    """A bar on the timeline. `others` counts the activities merged into it for being too close to draw."""

    first: Activity
    x: float
    width: float
    others: int = 0

    @property
    def end(self) -> float:
        return self.x + self.width

    @property
    def caption(self) -> str:
        """As much of the label as fits inside the bar when the page has its full width."""
        room = int(self.width * _LETTERS_IN_A_PERCENT) - 1
        stage, _, subject = self.first.label.partition(": ")
        if self.others or len(stage) > room:
            return ""
        fitting = one_line(subject, max(room - len(stage) - 2, 1)).replace(" …", "…")
        return stage if fitting in ("", "…") else f"{stage}: {fitting}"


Lane = list[list[Bar]]  # its rows


class Mark(NamedTuple):
    """A tick on the axis, or a long pause that is drawn short."""

    x: float
    label: str
    width: float = 0


@dataclass(frozen=True)
class Timeline:
    """The lanes by seat, with the ticks and the folds (long pauses drawn short) of their common axis."""

    lanes: dict[str | None, Lane]
    ticks: list[Mark]
    folds: list[Mark]


class _Axis:
    """The time axis. Long pauses are drawn short, or a run that was resumed a day later could not be read."""

    def __init__(self, activities: Sequence[Activity]) -> None:
        self.start, self.end = activities[0].began_at, max(each.ended_at for each in activities)
        busy_until = itertools.accumulate((each.ended_at for each in activities), max)
        pauses = [(a, b.began_at) for a, b in zip(busy_until, activities[1:], strict=False) if b.began_at > a]
        busy_s = self.end - self.start - sum(b - a for a, b in pauses)
        long = [(a, b) for a, b in pauses if b - a > max(_MIN_FOLD_S, busy_s / 4)]
        self.folds = sorted(sorted(long, key=lambda pause: pause[0] - pause[1])[:_MAX_FOLDS])
        unfolded_s = max(self.end - self.start - sum(b - a for a, b in self.folds), _TICK_STEPS_S[0])
        self._fold_s = unfolded_s * _FOLD_SHARE
        self.length_s = unfolded_s + self._fold_s * len(self.folds)

    def place(self, moment: float) -> float:
        saved_s = sum(b - a - self._fold_s for a, b in self.folds if b <= moment)
        return 100 * (moment - self.start - saved_s) / self.length_s

    def ticks(self) -> Iterator[Mark]:
        least_s = self.length_s / _MAX_TICKS
        fitting = _TICK_STEPS_S[bisect.bisect_left(_TICK_STEPS_S, least_s) :]
        step_s = fitting[0] if fitting else math.ceil(least_s / 86400) * 86400
        edges = [self.start, *itertools.chain(*self.folds), self.end]
        last_x = -100.0
        for begin, end in zip(edges[::2], edges[1::2], strict=True):
            for count in range(int((end - begin) / step_s) + 1):
                moment = begin + count * step_s
                if last_x + 60 / _MAX_TICKS <= (x := self.place(moment)) <= 96:  # or the labels would touch
                    last_x = x
                    yield Mark(x, _elapsed(moment - self.start))


def lay_out(activities: Sequence[Activity]) -> Timeline | None:
    """Place activities in one lane for each seat. Return None if there are none."""
    if not activities:
        return None
    # The clock may have been set back during an activity.
    forwards = (each._replace(ended_at=max(each.began_at, each.ended_at)) for each in activities)
    in_order = sorted(forwards, key=lambda each: each.began_at)
    axis, lanes = _Axis(in_order), dict[str | None, Lane]()
    for each in in_order:
        x = min(axis.place(each.began_at), 100 - _THINNEST)
        bar = Bar(each, x, max(axis.place(each.ended_at) - x, _THINNEST))
        _add(bar, lanes.setdefault(each.seat, [[]]))
    folds = [Mark(axis.place(a), duration(b - a), axis.place(b) - axis.place(a)) for a, b in axis.folds]
    return Timeline(lanes, list(axis.ticks()), folds)


def _elapsed(seconds: float) -> str:
    return duration(round(seconds, 1)).replace(".0s", "s").replace("m00s", "m").replace("h00m", "h")


def _add(bar: Bar, lane: Lane) -> None:
    """Add a bar to the first free row of its lane. A seat can have several calls in flight."""
    row = next((row for row in lane if not row or row[-1].end <= bar.x + _THINNEST), None)
    if row is None and len(lane) < _MAX_ROWS:
        lane.append(row := [])
    elif row is None:
        row = min(lane, key=lambda row: row[-1].end)
    if row and bar.x - row[-1].x < _THINNEST and bar.first.status == row[-1].first.status:
        row[-1].width = max(row[-1].end, bar.end) - row[-1].x
        row[-1].others += 1
    else:
        row.append(bar)
