"""The tabs and the page. Each reads the store when it is told of news, and only while it is in sight."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from roundtable.tui import lists, overview
from roundtable.tui.content import Document, Row, Subject, in_a_line, in_words
from roundtable.tui.data_source import DataSource
from roundtable.tui.listing import Column, Listing
from roundtable.tui.pager import Pager
from roundtable.tui.pages import page_for

T = TypeVar("T")
Source = Callable[[DataSource, sqlite3.Connection], T]
STREAMING_S = 0.25


class Looked(Message):
    """A view has read the store, or has failed to."""


class View(Widget, Generic[T]):
    rest_s = 0.1  # between two looks, however fast the events come

    def __init__(self, link: DataSource, source: Source[T], id: str | None = None) -> None:
        super().__init__(id=id)
        self._link, self.source = link, source
        self._is_stale = self._is_looking = False
        self.trouble = ""  # why its last look failed

    def look(self) -> None:
        self._is_stale = True
        if not self._is_looking:
            self._is_looking = True
            # Not yet called: a coroutine that is cancelled before it begins leaves a warning.
            self.run_worker(self._keep_up)  # type: ignore[arg-type]

    async def show(self, found: T) -> None:
        raise NotImplementedError

    def read(self, db: sqlite3.Connection) -> T:
        return self.source(self._link, db)

    def take_focus(self) -> None:
        self.screen.set_focus(self.query(Listing).first())

    async def _keep_up(self) -> None:
        while self._is_stale:
            self._is_stale = False
            try:
                await self.show(await asyncio.to_thread(self._read))
                self.trouble = ""
            except Exception as error:
                self.trouble = in_words(error)
            self.post_message(Looked())
            await asyncio.sleep(self.rest_s)
        self._is_looking = False

    def _read(self) -> T:
        with self._link.snapshot() as db:
            return self.read(db)


class Overview(View[overview.Board]):
    def __init__(self, link: DataSource) -> None:
        super().__init__(link, overview.read, "overview")
        self._has_shown = False

    def compose(self) -> ComposeResult:
        def panel(id: str, title: str, empty: str, *columns: Column) -> Listing:
            return Listing(title, *columns, empty=empty, id=id, headed=False)

        rest, age, asker = Column(""), Column("", 4, right=True), Column("", 16, needs=60)
        yield panel("waiting", "Waiting for you", "Nothing.", Column("", 8), rest, asker, age)
        names = Column("", 6, needs=70), rest, Column("", 24, needs=105), Column("", 18)
        money = Column("", 9, right=True)
        yield panel(
            "runs",
            "Runs, and spend against the budget",
            "None yet. Press n to start a debate.",
            *names,
            Column("", 24, needs=60),
            money,
        )
        who, tokens = (Column("", 18), Column("", 12, needs=70)), Column("", 10, needs=95, right=True)
        yield panel("seats", "Seats", "No agent is configured or connected.", *who, rest, age, tokens, money)
        with Horizontal():
            yield panel(
                "claims", "Claims", "None is held.", rest, Column("", 9, needs=55), Column("", 14, needs=30)
            )
            yield panel("queue", "Merge queue", "Empty.", Column("", 11), rest)

    async def show(self, found: overview.Board) -> None:
        for name in ("waiting", "runs", "seats", "queue"):
            self.query_one(f"#{name}", Listing).show(getattr(found, name))
        self.query_one("#claims", Listing).show(found.claims, found.claim_count)
        self.query_one("#waiting").set_class(bool(found.waiting), "urgent")
        self.query_one("#waiting").styles.height = min(len(found.waiting) or 1, 3) + 2
        self.query_one("#runs").styles.height = min(len(found.runs) or 1, max(self.size.height // 7, 2)) + 2
        if not self._has_shown and not found.waiting and self.query_one("#waiting").has_focus:
            self.query_one("#runs").focus()
        self._has_shown = True

    def on_resize(self) -> None:
        self.look()


class Tab(View[list[Row]]):
    """One list. If it has a `table`, it says how many rows of that it leaves out."""

    def __init__(
        self,
        link: DataSource,
        source: Source[list[Row]],
        title: str,
        empty: str,
        *columns: Column,
        table: str = "",
    ) -> None:
        super().__init__(link, source, title.lower())
        self._table, self._total = table, 0
        self.listing = Listing(title, *columns, empty=empty, id=f"{title.lower()}-list")

    def compose(self) -> ComposeResult:
        yield self.listing

    async def show(self, found: list[Row]) -> None:
        self.listing.show(found, self._total)

    def read(self, db: sqlite3.Connection) -> list[Row]:
        self._total = lists.count_of(self._table, db) if self._table else 0
        return super().read(db)


class Events(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "filter", "Filter", priority=True),
        Binding("escape", "clear", show=False, priority=True),
    ]

    def __init__(self, link: DataSource) -> None:
        columns = Column("TIME", 8), Column("TYPE", 18), Column("WHO", 14), Column("WHAT")
        super().__init__(link, lists.EventLog(), "Events", "None, or none that holds those words.", *columns)
        self._filter = Input(placeholder="f filters by words, such as: claim implementer-1", compact=True)

    def compose(self) -> ComposeResult:
        yield self.listing
        yield self._filter

    async def show(self, found: list[Row]) -> None:
        self.listing.show(found, follow=True)

    def action_filter(self) -> None:
        self.screen.set_focus(self._filter)

    def action_clear(self) -> None:
        self._filter.value = ""
        self.take_focus()

    def on_input_changed(self, changed: Input.Changed) -> None:
        self.source = lists.EventLog(changed.value)
        self.look()

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        self.take_focus()


class Page(View[Document]):
    """One record."""

    def __init__(self, link: DataSource, subject: Subject) -> None:
        super().__init__(link, page_for(subject))
        self.subject, self._streams = subject, subject.kind in ("debate", "seat")
        self.pager, self._is_being_said = Pager(follows=self._streams), False
        if subject.kind in ("proposal", "approval", "task"):
            self.rest_s = 1.0  # their gates cost the integrator some work

    def compose(self) -> ComposeResult:
        yield self.pager

    def on_mount(self) -> None:
        self._entitle()
        if self._streams:
            self.set_interval(STREAMING_S, self._listen)

    async def show(self, found: Document) -> None:
        self.subject = found.subject
        self._entitle()
        first, *rest = found.blocks
        await self.pager.show([first._replace(text=first.text.lstrip("\n")), *rest])
        self._is_being_said = any(block.tone == "busy" for block in found.blocks)
        self.refresh_bindings()

    def take_focus(self) -> None:
        self.screen.set_focus(self.pager)

    def _listen(self) -> None:
        """Words in mid-turn are in no event."""
        if self._is_being_said and self.display:
            self.look()

    def _entitle(self) -> None:
        name = f"{self.subject.kind.capitalize()}: {self.subject.title or self.subject.id}"
        self.pager.border_title = Content(in_a_line(name, 200))


def tabs(link: DataSource) -> list[View[list[Row]] | Overview]:
    age, state = Column("AGE", 4, right=True), Column("STATUS", 14)
    return [
        Overview(link),
        Tab(
            link,
            lists.tasks,
            "Tasks",
            "None yet. Press t to add one.",
            state,
            Column("TITLE"),
            Column("OWNER", 16),
            Column("ID", 16, needs=100),
            age,
            table="tasks",
        ),
        Tab(
            link,
            lists.proposals,
            "Proposals",
            "None yet.",
            state,
            Column("TITLE"),
            Column("AUTHOR", 16),
            Column("REV", 3, right=True),
            Column("VOTES", 7),
            age,
            table="proposals",
        ),
        Tab(
            link,
            lists.debates,
            "Debates",
            "None yet. Press n to start one.",
            Column("ID", 17),
            Column("TITLE"),
            Column("AGENTS", 30, needs=90),
            Column("STATE", 18),
            Column("COST", 9, right=True),
            table="debates",
        ),
        Tab(
            link,
            lists.actors,
            "Actors",
            "No supervisor is running. `roundtable start` runs one.",
            Column("NAME", 34),
            Column("PID", 8, right=True),
            Column("STATE", 13),
            Column("RESTARTS", 8, right=True),
            Column("LAST CRASH"),
        ),
        Events(link),
    ]
