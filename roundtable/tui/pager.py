"""A widget for text of any length. It wraps off the UI's thread, and draws only the visible lines."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from roundtable.tui.content import STYLES, Line, Span, wrapped


class Pager(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "scroll_up", show=False),
        Binding("j", "scroll_down", show=False),
        Binding("space", "page_down", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]

    def __init__(self, *, follows: bool = False, id: str | None = None) -> None:
        """Create a pager. With `follows`, it keeps its last line visible until the user scrolls away."""
        super().__init__(id=id)
        self.lines: list[Line] = []
        self._follows, self._wrapping = follows, asyncio.Lock()
        self._blocks: Sequence[Span] = []
        self._wrapped: dict[tuple[Span, int], list[Line]] = {}  # by block and width

    async def show(self, blocks: Sequence[Span]) -> None:
        self._blocks = blocks
        await self._lay_out()

    def on_resize(self) -> None:
        self.run_worker(self._lay_out)  # type: ignore[arg-type]

    async def _lay_out(self) -> None:
        if not self.size:  # it is wrapped once its width is known
            return
        async with self._wrapping:
            width = max(self.scrollable_content_region.width - 2, 10)
            lines = await asyncio.to_thread(self._wrap, self._blocks, width)
            was_at_the_end = self.scroll_target_y >= self.max_scroll_y
            self.lines, self.virtual_size = lines, Size(0, len(lines))
            if self._follows and was_at_the_end:
                # Textual drops a scroll that comes before the scrollbar shows, unless it is forced.
                self.scroll_end(animate=False, x_axis=False, immediate=True, force=True)
                self.vertical_scrollbar.position = self.scroll_y
            self.refresh()

    def render_line(self, y: int) -> Strip:
        at = y + self.scroll_offset.y
        text, tone = self.lines[at] if at < len(self.lines) else Span("")
        strip = Strip([Segment(f" {text}", STYLES[tone])])
        return strip.adjust_cell_length(self.scrollable_content_region.width, Style()).apply_style(
            self.rich_style
        )

    def _wrap(self, blocks: Sequence[Span], width: int) -> list[Line]:
        known = self._wrapped
        self._wrapped = {
            (each, width): known.get((each, width)) or list(wrapped(each, width)) for each in blocks
        }
        lines: list[Line] = []
        for block in blocks:
            lines += self._wrapped[block, width]
        return lines
