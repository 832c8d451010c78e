"""The tabs, and the page that opens over them. Each reloads when the store changes, if it is visible."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from roundtable.tui import lists, overview
from roundtable.tui.content import Document, Subject, error_text, single_line
from roundtable.tui.data_source import DataSource
from roundtable.tui.listing import Column, Listing
from roundtable.tui.pager import Pager
from roundtable.tui.pages import page_loader

T = TypeVar("T")
Loader = Callable[[DataSource], T]
STREAMING_S = 0.25
# These pages cost more to load: they ask the integrator to check the gates, run git, or read many steps.
_PAGE_PAUSES_S = {"proposal": 1.0, "approval": 1.0, "task": 1.0, "diff": 1.0, "run": 0.5, "plan": 0.5}


class Reloaded(Message):
    """A message that a pane has finished loading its content, with or without an error."""


class Pane(Widget, Generic[T]):
    """A tab or a page. Its `loader` runs in a thread, and `show` draws what that returns."""

    pause_s = 0.1  # between two loads, however fast the events come

    def __init__(self, source: DataSource, loader: Loader[T], id: str | None = None) -> None:
        super().__init__(id=id)
        self._source, self.loader = source, loader
        self._is_stale = self._is_loading = False
        self.error = ""  # why the last load failed

    def reload(self) -> None:
        """Load the content again soon. Any number of calls during a load cause just one more load."""
        self._is_stale = True
        if not self._is_loading:
            self._is_loading = True
            # The function is passed, since a coroutine that is cancelled before it begins leaves a warning.
            self.run_worker(self._load_while_stale)  # type: ignore[arg-type]

    async def show(self, content: T) -> None:
        raise NotImplementedError

    def take_focus(self) -> None:
        self.screen.set_focus(self.query(Listing).first())

    async def _load_while_stale(self) -> None:
        while self._is_stale:
            self._is_stale = False
            try:
                await self.show(await asyncio.to_thread(self.loader, self._source))
                self.error = ""
            except Exception as error:
                self.error = error_text(error)
            self.post_message(Reloaded())
            await asyncio.sleep(self.pause_s)
        self._is_loading = False


class Overview(Pane[overview.Panels]):
    """The first tab: what waits for the user, the runs, the seats, the claims and the merge queue."""

    def __init__(self, source: DataSource) -> None:
        super().__init__(source, overview.panels, "overview")
        self._has_shown = False

    def compose(self) -> ComposeResult:
        def panel(id: str, title: str, empty: str, *columns: Column) -> Listing:
            return Listing(title, *columns, empty=empty, id=id, has_header=False)

        rest, age, asker = Column(""), Column("", 4, right=True), Column("", 16, min_table_width=60)
        yield panel("waiting", "Waiting for you", "Nothing.", Column("", 8), rest, asker, age)
        names = Column("", 8, min_table_width=90), rest, Column("", 24, min_table_width=105), Column("", 26)
        money = Column("", 9, right=True)
        yield panel(
            "runs",
            "Runs, and spend against the budget",
            "None yet. Press D to do a task, or n to start a debate.",
            *names,
            Column("", 24, min_table_width=60),
            money,
        )
        who, tokens = (
            (Column("", 18), Column("", 12, min_table_width=70)),
            Column("", 10, min_table_width=95, right=True),
        )
        yield panel("seats", "Seats", "No agent is configured or connected.", *who, rest, age, tokens, money)
        with Horizontal():
            yield panel(
                "claims",
                "Claims",
                "None is held.",
                rest,
                Column("", 9, min_table_width=55),
                Column("", 14, min_table_width=30),
            )
            yield panel("queue", "Merge queue", "Empty.", Column("", 11), rest)

    async def show(self, content: overview.Panels) -> None:
        for name in ("waiting", "runs", "seats", "queue"):
            self.query_one(f"#{name}", Listing).show(getattr(content, name))
        self.query_one("#claims", Listing).show(content.claims, content.claim_count)
        self.query_one("#waiting").set_class(bool(content.waiting), "urgent")
        self.query_one("#waiting").styles.height = min(len(content.waiting) or 1, 3) + 2
        self.query_one("#runs").styles.height = min(len(content.runs) or 1, max(self.size.height // 7, 2)) + 2
        if not self._has_shown and not content.waiting and self.query_one("#waiting").has_focus:
            self.query_one("#runs").focus()
        self._has_shown = True

    def on_resize(self) -> None:
        self.reload()


class Tab(Pane[lists.Rows]):
    """A tab that is one list."""

    def __init__(
        self, source: DataSource, loader: Loader[lists.Rows], title: str, empty: str, *columns: Column
    ) -> None:
        super().__init__(source, loader, f"{title.lower()}-tab")
        self.listing = Listing(title, *columns, empty=empty, id=f"{title.lower()}-list")

    def compose(self) -> ComposeResult:
        yield self.listing

    async def show(self, content: lists.Rows) -> None:
        self.listing.show(content.shown, content.total)


class Events(Tab):
    """The event log, with a filter."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "filter", "Filter", priority=True),
        Binding("escape", "clear", show=False, priority=True),
    ]

    def __init__(self, source: DataSource) -> None:
        columns = Column("TIME", 8), Column("TYPE", 18), Column("WHO", 14), Column("WHAT")
        super().__init__(
            source, lists.EventRows(), "Events", "None, or none that holds those words.", *columns
        )
        self._filter = Input(placeholder="f filters by words, such as: claim implementer-1", compact=True)

    def compose(self) -> ComposeResult:
        yield self.listing
        yield self._filter

    async def show(self, content: lists.Rows) -> None:
        self.listing.show(content.shown, follow=True)

    def action_filter(self) -> None:
        self.screen.set_focus(self._filter)

    def action_clear(self) -> None:
        self._filter.value = ""
        self.take_focus()

    def on_input_changed(self, changed: Input.Changed) -> None:
        self.loader = lists.EventRows(changed.value)
        self.reload()

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        self.take_focus()


class Runs(Tab):
    """Every run about the repository."""

    pause_s = 1.0  # each reload reads every store

    def __init__(self, source: DataSource) -> None:
        names = Column("KIND", 8), Column("TITLE"), Column("ID", 24, min_table_width=95)
        numbers = Column("COST", 9, right=True), Column("AGE", 4, right=True)
        empty = "None yet. Press D to do a task."
        super().__init__(source, lists.runs, "Runs", empty, *names, Column("STATE", 26), *numbers)


class Page(Pane[Document]):
    """The page of one record."""

    def __init__(self, source: DataSource, subject: Subject) -> None:
        super().__init__(source.holding(subject), page_loader(subject))
        self.subject, self._is_streaming = subject, False
        self.pager = Pager(follows=subject.kind in ("debate", "seat"))
        self.pause_s = _PAGE_PAUSES_S.get(subject.kind, self.pause_s)

    def compose(self) -> ComposeResult:
        yield self.pager

    def on_mount(self) -> None:
        self._show_title()
        self.set_interval(STREAMING_S, self._poll_reply)

    async def show(self, content: Document) -> None:
        self.subject = replace(content.subject, store=self.subject.store)
        self._show_title()
        first, *rest = content.blocks
        await self.pager.show([first._replace(text=first.text.lstrip("\n")), *rest])
        self._is_streaming = any(block.tone == "busy" for block in content.blocks)
        self.refresh_bindings()

    def take_focus(self) -> None:
        self.screen.set_focus(self.pager)

    def _poll_reply(self) -> None:
        """Reload while a step is under way, since its time and its reply change with no event."""
        if self._is_streaming and self.display:
            self.reload()

    def _show_title(self) -> None:
        name = f"{self.subject.kind.capitalize()}: {self.subject.title or self.subject.id}"
        self.pager.border_title = Content(single_line(name, 200))


def all_tabs(source: DataSource) -> list[Tab | Overview]:
    age, state = Column("AGE", 4, right=True), Column("STATUS", 14)
    return [
        Overview(source),
        Tab(
            source,
            lists.tasks,
            "Tasks",
            "None yet. Press t to add one.",
            state,
            Column("TITLE"),
            Column("OWNER", 16),
            Column("ID", 16, min_table_width=100),
            age,
        ),
        Tab(
            source,
            lists.proposals,
            "Proposals",
            "None yet.",
            state,
            Column("TITLE"),
            Column("AUTHOR", 16),
            Column("REV", 3, right=True),
            Column("VOTES", 7),
            age,
        ),
        Tab(
            source,
            lists.debates,
            "Debates",
            "None yet. Press n to start one.",
            Column("ID", 17),
            Column("TITLE"),
            Column("AGENTS", 30, min_table_width=90),
            Column("STATE", 18),
            Column("COST", 9, right=True),
        ),
        Tab(
            source,
            lists.actors,
            "Actors",
            "No supervisor is running. `roundtable start` runs one.",
            Column("NAME", 34),
            Column("PID", 8, right=True),
            Column("STATE", 13),
            Column("RESTARTS", 8, right=True),
            Column("LAST CRASH"),
        ),
        Events(source),
        Runs(source),
    ]
