"""The application: tabs, pages on top of them, keys, and the thread that follows the event cursor."""

import asyncio
import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Label

from roundtable.core.escape import escape_controls
from roundtable.store.events import (
    ApprovalRequested,
    Event,
    MessageDelivered,
    ResumeRefused,
    RunEnded,
    RunPaused,
)
from roundtable.tui import forms, run_forms, tabs
from roundtable.tui.content import Subject, Verb, error_text, single_line
from roundtable.tui.data_source import WAIT_S, DataSource, Update
from roundtable.tui.dialogs import CommandLine, Done, Form, FormDialog, Help
from roundtable.tui.listing import Listing
from roundtable.tui.tabs import Page, Pane
from roundtable.views.messages import describe_message_event

TABS = ("overview", "tasks", "proposals", "debates", "actors", "events", "runs")
COMMANDS = {
    "/roundtables": "tab('debates')",
    "/debate": "new('debate')",
    "/task": "new('task')",
    "/do": "new('run')",
    "/quit": "quit",
}
_VERB_KEYS = {  # verbs that share a key are never offered together
    "accept": "a",
    "approve": "a",
    "deny": "d",
    "revoke": "r",
    "interject": "i",
    "extend": "e",
    "edit": "e",
    "comment": "u",
    "continue": "u",
    "say": "s",
    "say_now": "S",
    "plan": "p",
    "diff": "v",
    "merge": "m",
    "cancel": "c",
    "reopen": "o",
}
_NEW_KEYS = {"run": ("D", "Do"), "task": ("t", "Task"), "debate": ("n", "Debate")}
_OTHER_KEYS_WIDTH = 45  # of the bottom line without any verb
PAUSE_S = 0.05  # between two updates


class Updated(Message):
    """A message that the store has changed, or that its supervisor has started or stopped."""

    def __init__(self, update: Update) -> None:
        super().__init__()
        self.update = update


class RoundtableApp(App[None]):
    """The terminal UI of one project."""

    TITLE = "Roundtable"
    CSS_PATH, ENABLE_COMMAND_PALETTE, AUTO_FOCUS = "app.tcss", False, None
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (90, "wide")]
    # With priority, a key has had its effect before the next is read, so typing ahead is safe.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back", priority=True),
        Binding("tab", "focus_next", show=False, priority=True),
        Binding("shift+tab", "focus_previous", show=False, priority=True),
        *(
            Binding(key, f"steer('{verb}')", verb.capitalize(), show=verb != "say_now", priority=True)
            for verb, key in _VERB_KEYS.items()
        ),
        # These always work, but the bottom line lists them only while it has room.
        *(Binding(key, f"new('{it}', True)", name, priority=True) for it, (key, name) in _NEW_KEYS.items()),
        *(Binding(key, f"new('{it}')", show=False, priority=True) for it, (key, _) in _NEW_KEYS.items()),
        Binding("slash", "command", show=False, priority=True),
        Binding("question_mark", "help", "Keys", priority=True),
        Binding("q", "quit", "Leave", priority=True),
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        *(
            Binding(str(key), f"tab('{tab}')", show=False, priority=True)
            for key, tab in enumerate(TABS, start=1)
        ),
    ]

    def __init__(self, source: DataSource, first_page: Subject | None = None) -> None:
        super().__init__()
        self._first_page = first_page
        self.animation_level = "none"
        self._source, self._tabs = source, dict(zip(TABS, tabs.all_tabs(source), strict=True))
        self._tab, self._pages = "overview", list[Page]()
        self._auto_opened: Page | None = None  # by `navigation: auto`, which keeps one such page at a time
        self._body, self._status = Container(*self._tabs.values(), id="body"), Label(id="status")
        self._keys = Footer(compact=True)
        self._waiting, self._warning = Label(id="waiting-count"), Label(id="warning")
        self._leaving, self._update = threading.Event(), Update(None, None, [])

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            for key, tab in enumerate(TABS, start=1):
                yield Label(
                    f"[@click=app.tab('{tab}')]{key} {tab.capitalize()}[/]", id=f"to-{tab}", classes="tab"
                )
            yield self._waiting
            yield self._status
        yield self._warning
        yield self._body
        yield self._keys

    async def on_mount(self) -> None:
        self._show_current_pane()
        if self._first_page:
            await self.open(self._first_page)
        self.set_interval(1, self._on_second)
        self.screen_change_signal.subscribe(self, self._on_screen_change)
        threading.Thread(target=self._follow, daemon=True).start()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and self._is_exiting:
            return
        if isinstance(event, events.Paste):  # a field would pass pasted escape codes to the terminal
            event.text = "\t".join(map(escape_controls, re.sub(r"\r\n?", "\n", event.text).split("\t")))
        await super().on_event(event)

    def on_unmount(self) -> None:
        self._leaving.set()

    def leave(self) -> None:
        """Ask the app to exit. Any thread may call this, at any time."""
        self._leaving.set()

    @property
    def _is_exiting(self) -> bool:
        """Whether the app is exiting. Keys and updates may still be queued, but nothing can be opened."""
        return self.return_code is not None

    @property
    def pane(self) -> Pane[Any]:
        """The tab or page that is visible."""
        return self._pages[-1] if self._pages else self._tabs[self._tab]

    @property
    def subject(self) -> Subject | None:
        if self._pages:
            return self._pages[-1].subject
        return self.focused.subject if isinstance(self.focused, Listing) else None

    def subject_of(self, verb: object) -> Subject | None:
        """Return the record that the key for `verb` would act on now, or None if there is none.

        A waiting approval can be answered from any panel, unless the selected row is a proposal, a claim or
        a plan, which the user could think they were answering.
        """
        candidates = [chosen := self.subject]
        could_be_meant = chosen and (chosen.kind in ("proposal", "claim") or "accept" in chosen.verbs)
        if verb in ("approve", "deny") and not could_be_meant:
            candidates += [each.subject for each in self.pane.query("#waiting").results(Listing)]
        return next((each for each in candidates if each and verb in each.verbs), None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if isinstance(self.screen, ModalScreen):
            return action in ("focus_next", "focus_previous", "interrupt")
        if action == "steer":
            return bool(self.subject_of(parameters[0]))
        if action == "new" and parameters[1:]:
            offered = (verb for verb in _VERB_KEYS if verb != "say_now" and self.subject_of(verb))
            return _OTHER_KEYS_WIDTH + sum(len(f"k {verb} ") for verb in offered) <= self.size.width
        return action != "back" or bool(self._pages)

    async def action_tab(self, tab: str) -> None:
        while self._pages:
            await self._pages.pop().remove()
        self._tab = tab
        self._show_current_pane()

    def action_interrupt(self) -> None:
        """Exit at Ctrl-C. Unlike `q`, that works in a dialog too."""
        self.exit()

    async def action_back(self) -> None:
        await self._pages.pop().remove()
        self._show_current_pane()

    async def action_steer(self, verb: Verb) -> None:
        if not (subject := self.subject_of(verb)):
            return
        if verb in ("plan", "diff"):
            await self.open(replace(subject, kind=verb, verbs={}))
        else:
            await self._open_form(partial(forms.FORM_FOR[verb], self._source.holding(subject), subject))

    async def action_new(self, kind: str, _is_listed: bool = False) -> None:
        makers: dict[str, Callable[[DataSource], Form]] = {
            "run": run_forms.start_task,
            "task": partial(forms.new_task, selected=self.subject),
            "debate": forms.new_debate,
        }
        await self._open_form(partial(makers[kind], self._source))

    async def action_help(self) -> None:
        await self.push_screen(Help())

    async def action_command(self) -> None:
        await self.push_screen(CommandLine(list(COMMANDS)), self._run_command)

    async def action_open_debate(self, run_id: str) -> None:
        await self.open(Subject("debate", run_id))

    async def action_open_chosen(self) -> None:
        if self.subject:
            await self.open(self.subject)

    async def on_listing_opened(self, opened: Listing.Opened) -> None:
        if not self._pages:  # otherwise an earlier click has already opened it
            await self.open(opened.subject)

    async def open(self, subject: Subject) -> None:
        self._pages.append(page := Page(self._source, subject))
        await self._body.mount(page)
        self._show_current_pane()

    async def on_updated(self, message: Updated) -> None:
        if self._is_exiting:
            return
        self._update = message.update
        self._show_status()
        self.pane.reload()
        for event in message.update.events:
            await self._announce(event, message.update.caveats.get(event.run_id or "", ""))

    def on_reloaded(self) -> None:
        self._show_status()

    def _follow(self) -> None:
        """Post an update whenever there are new events, or a supervisor starts or stops."""
        last: Update | None = None
        while not self._leaving.wait(PAUSE_S if last else 0):
            try:
                update = self._source.next_update(last.cursor if last else None)
            except Exception as error:
                update = Update(last.cursor if last else None, None, [], error=error_text(error))
            if not last or update != last._replace(events=[], caveats={}):
                self.post_message(Updated(update))
            if update.error:
                self._leaving.wait(WAIT_S)
            last = update
        self.call_later(self.exit)

    def _on_screen_change(self, _: object) -> None:
        self._keys.visible = not isinstance(self.screen, ModalScreen)

    def _on_second(self) -> None:
        """Redraw the times in the rows, and reload the actors, whose changes cause no events."""
        for listing in self.pane.query(Listing):
            listing.refresh()
        if self._tab == "actors":
            self.pane.reload()

    async def _announce(self, event: Event, caveats: str) -> None:
        """Tell the user of an approval to give, a message that is read, a run that stops, or a new debate."""
        navigation, run_id = self._source.navigation, event.run_id or ""
        is_visible = bool(self._pages) and self._pages[-1].subject.id == run_id
        is_filtering = isinstance(self._body.screen.focused, Input)  # on a new page, keys are commands
        if isinstance(event, ApprovalRequested):
            self._toast(f"Waiting for you: {single_line(event.title, 200)}")
        elif isinstance(event, RunPaused):
            self._toast(f"Paused: {single_line(event.text, 200)}")
        elif isinstance(event, MessageDelivered):
            self._toast(describe_message_event(event))
        elif isinstance(event, ResumeRefused):
            self._toast(event.problem, is_error=True)
        elif isinstance(event, RunEnded):
            if is_visible and self.pane is self._auto_opened and not isinstance(self.screen, ModalScreen):
                await self.action_back()
            self._toast(f"{run_id}: {event.status}" + (f", {caveats}" if caveats else ""))
        elif is_visible or navigation == "none":
            return
        elif navigation == "auto" and not is_filtering:
            if self.pane is self._auto_opened:
                await self.action_back()
            await self.action_open_debate(run_id)
            self._auto_opened = self._pages[-1]
        elif run_id.isidentifier():
            self.notify(f"A debate has begun: [@click=app.open_debate('{run_id}')]#{run_id}[/]", timeout=10)

    async def _run_command(self, typed: str | None) -> None:
        if not typed or typed == "/":
            return
        matches = [typed] if typed in COMMANDS else [each for each in COMMANDS if each.startswith(typed)]
        if len(matches) == 1:
            await self.run_action(COMMANDS[matches[0]])
        else:
            self._toast(f"There is no command {typed}. There are {', '.join(COMMANDS)}.", is_error=True)

    async def _open_form(self, make: Callable[[], Form]) -> None:
        try:
            form = await asyncio.to_thread(make)
        except Exception as error:
            self._toast(error_text(error), is_error=True)
        else:
            await self.push_screen(FormDialog(form), self._on_form_closed)

    async def _on_form_closed(self, outcome: str | Done | None) -> None:
        if isinstance(outcome, Done):
            while self._pages and self._pages[-1].subject.is_same_as(outcome.opens):
                await self._pages.pop().remove()
            await self.open(outcome.opens)
            if outcome.message:
                self._toast(outcome.message, seconds=8)
        elif outcome:
            self._toast(outcome)

    def _toast(self, text: str, is_error: bool = False, seconds: float = 3) -> None:
        self.notify(
            escape_controls(text[:600]),
            severity="error" if is_error else "information",
            markup=False,
            timeout=8 if is_error else seconds,
        )

    def _show_current_pane(self) -> None:
        for pane in (*self._tabs.values(), *self._pages):
            pane.display = pane is self.pane
        for label in self._body.screen.query(".tab"):
            label.set_class(label.id == f"to-{self._tab}", "chosen")
        self.pane.take_focus()
        self.pane.reload()
        self._show_status()
        self.refresh_bindings()

    def _show_status(self) -> None:
        """Update the top line, and the warning, which stays while the screen may be out of date."""
        is_live = self._source.is_live or any(owner for _, owner in self._update.elsewhere.values())
        warning = self._update.error or self.pane.error or escape_controls(self._source.config_error)
        waiting = f"! {self._update.waiting_approvals}" if self._update.waiting_approvals else ""
        state = "● live" if is_live else "○ offline"
        for label, text in ((self._waiting, waiting), (self._status, state), (self._warning, warning)):
            if str(label.content) != text:  # skipping an equal text saves a layout pass
                label.update(Content(text))
        self._status.set_class(is_live, "live")
        self._warning.display = bool(warning)
