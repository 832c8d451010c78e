"""A table that draws only the visible rows, so that a long one is as quick as a short one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from roundtable.tui.content import STYLES, Cell, Row, Span, Subject, single_line

GAP, MEASURED_ROWS, MAX_ROW_WIDTH = 2, 200, 160
_CURSOR = Style(reverse=True)  # reverse video works without colour too
_MOVES = {
    "up,k": "move(-1)",
    "down,j": "move(1)",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "home,g": "move(-1_000_000_000)",
    "end,G": "move(1_000_000_000)",
}


@dataclass(frozen=True)
class Column:
    """A column of a `Listing`."""

    title: str
    max_width: int = 0  # in cells. The column with 0 takes the room that the others leave
    min_table_width: int = 0  # in a narrower table, the column is left out
    right: bool = False


class Listing(ScrollView, can_focus=True):
    """A scrolling table with a cursor."""

    # These have priority, like the app's keys, or an action could overtake the moves that chose its row.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "app.open_chosen", "Open", priority=True),
        *(Binding(keys, move, show=False, priority=True) for keys, move in _MOVES.items()),
    ]

    @dataclass
    class Opened(Message):
        subject: Subject

    def __init__(self, title: str, *columns: Column, empty: str, id: str, has_header: bool = True) -> None:
        super().__init__(id=id)
        self._title, self._columns, self._empty, self._top = title, columns, empty, int(has_header)
        self.rows: Sequence[Row] = []
        self.cursor, self.border_title = 0, title
        self._widths: dict[int, int] = {}  # by column

    @property
    def subject(self) -> Subject | None:
        return self.rows[self.cursor].subject if self.rows else None

    def show(self, rows: Sequence[Row], total: int | None = None, *, follow: bool = False) -> None:
        """Replace the rows, keeping the cursor on the same record.

        With `follow`, a cursor on the first row stays on the first row. `total` is the number of records,
        if `rows` leaves some out.
        """
        was, keeps_to_the_top = self.subject, follow and self.cursor == 0
        places = (at for at, row in enumerate(rows) if was and row.subject.is_same_as(was))
        cursor = 0 if keeps_to_the_top else next(places, max(min(self.cursor, len(rows) - 1), 0))
        self.rows, self.virtual_size = rows, Size(0, max(len(rows), 1) + self._top)
        self.scroll_to(y=self.scroll_y + cursor - self.cursor, animate=False)
        self.cursor = cursor
        count = f"{len(rows):,} of {total:,}" if total and total > len(rows) else f"{len(rows):,}"
        self.border_title = f"{self._title} ({count})" if rows else self._title
        self._measure()
        self.refresh()
        if self.subject != was:
            self.refresh_bindings()

    def on_resize(self) -> None:
        self._measure()

    def on_click(self, event: events.Click) -> None:
        """Select the clicked row. Open it on a double click, or on a click on a link."""
        offset = event.get_content_offset(self)
        at = offset.y - self._top + self.scroll_offset.y if offset and offset.y >= self._top else -1
        if 0 <= at < len(self.rows):
            self.action_move(at - self.cursor)
            if event.chain > 1 or event.style.underline:
                self.post_message(self.Opened(self.rows[at].subject))

    def action_move(self, rows: int) -> None:
        self.cursor = max(min(self.cursor + rows, len(self.rows) - 1), 0)
        self.scroll_to_region(Region(0, self.cursor, 1, 1 + self._top), animate=False, immediate=True)
        self.refresh()
        self.refresh_bindings()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - self._top, 1))

    def render_line(self, y: int) -> Strip:
        width, at = self.scrollable_content_region.width, y - self._top + self.scroll_offset.y
        if not self.rows:
            segments = [Segment(f" {self._empty}", STYLES["dim"])] if y == 0 else []
        elif y < self._top:
            segments = self._segments([Span(column.title, "dim") for column in self._columns])
        else:
            segments = self._segments(self.rows[at].cells) if at < len(self.rows) else []
        strip = Strip(segments).adjust_cell_length(width, Style())
        if self.rows and y >= self._top and at == self.cursor and self.has_focus:
            plain = (
                Segment(text, Style(underline=style.underline if style else None)) for text, style, _ in strip
            )
            strip = Strip(plain).apply_style(_CURSOR)
        return strip.apply_style(self.rich_style)

    def _segments(self, cells: Sequence[Cell]) -> list[Segment]:
        segments = [Segment(" ", Style())]
        for at, width in self._widths.items():
            text, tone = _span_of(cells[at])
            text = text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"
            padding = " " * (width - cell_len(text))
            left, right = (padding, "") if self._columns[at].right else ("", padding)
            segments += [
                Segment(left, Style()),
                Segment(text, STYLES[tone]),
                Segment(right + " " * GAP, Style()),
            ]
        return segments

    def _measure(self) -> None:
        room = self.scrollable_content_region.width
        shown = {at: column for at, column in enumerate(self._columns) if column.min_table_width <= room}

        def width_of(at: int) -> int:
            texts = (_span_of(row.cells[at]).text for row in self.rows[:MEASURED_ROWS])
            longest = max(map(cell_len, [shown[at].title * self._top, *texts]))
            if not shown[at].max_width:
                return longest
            is_ticking = any(callable(row.cells[at]) for row in self.rows[:MEASURED_ROWS])
            return shown[at].max_width if is_ticking else max(min(longest, shown[at].max_width), 1)

        fixed = {at: width_of(at) for at in shown if shown[at].max_width}
        left = room - 2 - sum(fixed.values()) - GAP * (len(shown) - 1)
        usual = left - max(room - MAX_ROW_WIDTH, 0)  # a wider row is hard to read across
        self._widths = {at: fixed.get(at) or max(min(left, width_of(at)), usual, 4) for at in shown}


def _span_of(cell: Cell) -> Span:
    span = Span(cell) if isinstance(cell, str) else cell() if callable(cell) else cell
    return Span(single_line(span.text), span.tone)
