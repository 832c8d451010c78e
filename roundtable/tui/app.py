"""The application: tabs, pages on top of them, keys, and the thread that follows the event cursor."""

import asyncio
import re
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, cast

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Label

from roundtable.core.escape import escape_controls
from roundtable.store.events import Event
from roundtable.tui import actions, tabs
from roundtable.tui.content import Subject, Verb, in_a_line, in_words
from roundtable.tui.data_source import WAIT_S, DataSource, Update
from roundtable.tui.dialogs import CommandLine, Form, Help, Request
from roundtable.tui.listing import Listing
from roundtable.tui.tabs import Page, View

TABS = ("overview", "tasks", "proposals", "debates", "actors", "events")
COMMANDS = {"/roundtables": "tab('debates')", "/debate": "new_debate", "/task": "new_task", "/quit": "quit"}
_VERB_KEYS = {
    "approve": "a",
    "deny": "d",
    "revoke": "r",
    "interject": "i",
    "extend": "e",
    "cancel": "c",
    "reopen": "o",
}
QUIET_S = 0.05  # between two reads of the news


class Heard(Message):
    def __init__(self, news: Update) -> None:
        super().__init__()
        self.news = news


class RoundtableApp(App[None]):
    TITLE = "Roundtable"
    CSS_PATH, ENABLE_COMMAND_PALETTE, AUTO_FOCUS = "app.tcss", False, None
    # With priority, a key has had its effect before the next is read, so typing ahead cannot go astray.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back", priority=True),
        Binding("tab", "focus_next", show=False, priority=True),
        Binding("shift+tab", "focus_previous", show=False, priority=True),
        *(
            Binding(key, f"steer('{verb}')", verb.capitalize(), priority=True)
            for verb, key in _VERB_KEYS.items()
        ),
        Binding("t", "new_task", "Task", priority=True),
        Binding("n", "new_debate", "Debate", priority=True),
        Binding("slash", "command", show=False, priority=True),
        Binding("question_mark", "help", "Keys", priority=True),
        Binding("q", "quit", "Leave", priority=True),
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        *(
            Binding(str(key), f"tab('{tab}')", show=False, priority=True)
            for key, tab in enumerate(TABS, start=1)
        ),
    ]

    def __init__(self, link: DataSource, debate: str | None = None) -> None:
        """It opens on `debate`, if one is given."""
        super().__init__()
        self._first_debate = debate
        self.animation_level = "none"
        self._link, self._tabs = link, dict(zip(TABS, tabs.tabs(link), strict=True))
        self._tab, self._pages = "overview", list[Page]()
        self._led_to: Page | None = None  # by `navigation: auto`, which keeps one such page at a time
        self._body, self._status = Container(*self._tabs.values(), id="body"), Label(id="status")
        self._keys = Footer(compact=True)
        self._asked, self._warning = Label(id="asked"), Label(id="warning")
        self._leaving, self._news = threading.Event(), Update(None, None, [])

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            for key, tab in enumerate(TABS, start=1):
                yield Label(
                    f"[@click=app.tab('{tab}')]{key} {tab.capitalize()}[/]", id=f"to-{tab}", classes="tab"
                )
            yield self._asked
            yield self._status
        yield self._warning
        yield self._body
        yield self._keys

    async def on_mount(self) -> None:
        self._bring_forward()
        if self._first_debate:
            await self.action_open_debate(self._first_debate)
        self.set_interval(1, self._on_second)
        self.screen_change_signal.subscribe(self, self._on_screen_change)
        threading.Thread(target=self._follow, daemon=True).start()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and self._has_left:
            return
        if isinstance(event, events.Paste):  # a field would draw its escapes as they are
            event.text = "\t".join(map(escape_controls, re.sub(r"\r\n?", "\n", event.text).split("\t")))
        await super().on_event(event)

    def on_unmount(self) -> None:
        self._leaving.set()

    def leave(self) -> None:
        """From any thread, at any time."""
        self._leaving.set()

    @property
    def _has_left(self) -> bool:
        """Keys and news may still be in the queue, but nothing can be opened any more."""
        return self.return_code is not None

    @property
    def view(self) -> View[Any]:
        """The one in sight."""
        return self._pages[-1] if self._pages else self._tabs[self._tab]

    @property
    def subject(self) -> Subject | None:
        if self._pages:
            return self._pages[-1].subject
        return self.focused.subject if isinstance(self.focused, Listing) else None

    def subject_of(self, verb: object) -> Subject | None:
        """What waits can be answered from any panel, unless the chosen row could be taken for it."""
        near = [self.subject]
        if verb in ("approve", "deny") and not (self.subject and self.subject.kind in ("proposal", "claim")):
            near += [each.subject for each in self.view.query("#waiting").results(Listing)]
        return next((each for each in near if each and verb in each.verbs), None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if isinstance(self.screen, ModalScreen):
            return action in ("focus_next", "focus_previous", "interrupt")
        if action == "steer":
            return bool(self.subject_of(parameters[0]))
        return action != "back" or bool(self._pages)

    async def action_tab(self, tab: str) -> None:
        while self._pages:
            await self._pages.pop().remove()
        self._tab = tab
        self._bring_forward()

    def action_interrupt(self) -> None:
        """Unlike `q`, it leaves from a dialog too."""
        self.exit()

    async def action_back(self) -> None:
        await self._pages.pop().remove()
        self._bring_forward()

    async def action_steer(self, verb: str) -> None:
        if subject := self.subject_of(verb):
            await self._ask(partial(actions.VERBS[cast(Verb, verb)], self._link, subject))

    async def action_new_task(self) -> None:
        await self._ask(partial(actions.new_task, self._link, self.subject))

    async def action_new_debate(self) -> None:
        await self._ask(partial(actions.new_debate, self._link))

    async def action_help(self) -> None:
        await self.push_screen(Help())

    async def action_command(self) -> None:
        await self.push_screen(CommandLine(list(COMMANDS)), self._obey)

    async def action_open_debate(self, run_id: str) -> None:
        await self.open(Subject("debate", run_id))

    async def action_open_chosen(self) -> None:
        if self.subject:
            await self.open(self.subject)

    async def on_listing_opened(self, opened: Listing.Opened) -> None:
        if not self._pages:  # which an earlier click has opened
            await self.open(opened.subject)

    async def open(self, subject: Subject) -> None:
        self._pages.append(page := Page(self._link, subject))
        await self._body.mount(page)
        self._bring_forward()

    async def on_heard(self, heard: Heard) -> None:
        if self._has_left:
            return
        self._news = heard.news
        self._show_status()
        self.view.look()
        for event in heard.news.events:
            await self._announce(event)

    def on_looked(self) -> None:
        self._show_status()

    def _follow(self) -> None:
        """Each look at the store is set off by an event, or by the supervisor's coming or going."""
        last: Update | None = None
        while not self._leaving.wait(QUIET_S if last else 0):
            try:
                news = self._link.news_after(last.cursor if last else None)
            except Exception as error:
                news = Update(last.cursor if last else None, None, [], trouble=in_words(error))
            if not last or news != last._replace(events=[]):
                self.post_message(Heard(news))
            if news.trouble:
                self._leaving.wait(WAIT_S)
            last = news
        self.call_later(self.exit)

    def _on_screen_change(self, _: object) -> None:
        self._keys.visible = not isinstance(self.screen, ModalScreen)

    def _on_second(self) -> None:
        """For the clocks in the rows. The supervision tree is in no table, and has no events."""
        for listing in self.view.query(Listing):
            listing.refresh()
        if self._tab == "actors":
            self.view.look()

    async def _announce(self, event: Event) -> None:
        navigation, run_id = self._link.navigation, event.run_id or ""
        is_in_sight = bool(self._pages) and self._pages[-1].subject.id == run_id
        is_filtering = isinstance(self._body.screen.focused, Input)  # whose next letters would be commands
        if event.type == "approval.requested":
            self._tell(f"Waiting for you: {in_a_line(event.data['title'], 200)}")
        elif event.type == "run.ended":
            if is_in_sight and self.view is self._led_to and not isinstance(self.screen, ModalScreen):
                await self.action_back()
            self._tell(f"{run_id}: {event.data['status']}")
        elif is_in_sight or navigation == "none":
            return
        elif navigation == "auto" and not is_filtering:
            if self.view is self._led_to:
                await self.action_back()
            await self.action_open_debate(run_id)
            self._led_to = self._pages[-1]
        elif run_id.isidentifier():
            self.notify(f"A debate has begun: [@click=app.open_debate('{run_id}')]#{run_id}[/]", timeout=10)

    async def _obey(self, typed: str | None) -> None:
        if not typed or typed == "/":
            return
        meant = [typed] if typed in COMMANDS else [each for each in COMMANDS if each.startswith(typed)]
        if len(meant) == 1:
            await self.run_action(COMMANDS[meant[0]])
        else:
            self._tell(f"There is no command {typed}. There are {', '.join(COMMANDS)}.", is_bad=True)

    async def _ask(self, make: Callable[[], Request]) -> None:
        try:
            request = await asyncio.to_thread(make)
        except Exception as error:
            self._tell(in_words(error), is_bad=True)
        else:
            await self.push_screen(Form(request), lambda outcome: self._tell(outcome) if outcome else None)

    def _tell(self, text: str, is_bad: bool = False) -> None:
        self.notify(
            escape_controls(text[:600]),
            severity="error" if is_bad else "information",
            markup=False,
            timeout=8 if is_bad else 3,
        )

    def _bring_forward(self) -> None:
        for view in (*self._tabs.values(), *self._pages):
            view.display = view is self.view
        for label in self._body.screen.query(".tab"):
            label.set_class(label.id == f"to-{self._tab}", "chosen")
        self.view.take_focus()
        self.view.look()
        self._show_status()
        self.refresh_bindings()

    def _show_status(self) -> None:
        """A warning stays for as long as what is in sight may be wrong."""
        is_live = bool(self._link.owner)
        trouble = self._news.trouble or self.view.trouble or escape_controls(self._link.misconfigured)
        asked = f"! {self._news.asked}" if self._news.asked else ""
        state = "● live" if is_live else "○ offline"
        for label, text in ((self._asked, asked), (self._status, state), (self._warning, trouble)):
            if str(label.content) != text:  # which spares a layout
                label.update(Content(text))
        self._status.set_class(is_live, "live")
        self._warning.display = bool(trouble)
