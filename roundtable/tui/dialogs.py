"""The UI's dialogs. A form stays open until its action succeeds, so an error loses nothing that was typed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Input, Label, TextArea

from roundtable.core.escape import escape_controls
from roundtable.tui.content import Span, Subject, error_text
from roundtable.tui.pager import Pager

T = TypeVar("T")
Answers = dict[str, str]  # by field. A switch that is on is "yes"


@dataclass(frozen=True)
class Field:
    """One input of a form."""

    name: str
    label: str
    value: str = ""
    kind: Literal["line", "text", "document", "switch"] = "line"  # in a document, Enter starts a line


@dataclass(frozen=True)
class Done:
    """The result of an action after which a page opens."""

    message: str
    opens: Subject


@dataclass(frozen=True)
class Form:
    """What a form asks, and what it does with the answers."""

    title: str
    about: str
    fields: Sequence[Field]
    button: str
    submit: Callable[[Answers], "Outcome"]
    details: str = ""  # shown whole, unlike `about`
    is_risky: bool = False  # Enter then means Back, so that a key typed ahead cannot agree to it


Outcome = str | Done | Form  # a message for the user, or one with a page, or a further question


class _TextField(TextArea):
    """A field of several lines. Enter sends the form, as in a chat, and pasted text keeps its lines."""

    class Sent(Message):
        pass

    async def _on_key(self, event: events.Key) -> None:
        if event.key in ("enter", "ctrl+j"):
            event.stop().prevent_default()
            self.post_message(self.Sent()) if event.key == "enter" else self.insert("\n")


class _Switch(Checkbox):
    """A checkbox that is drawn as [x] or [ ]. Textual's own shows its state by colour alone."""

    @property
    def _button(self) -> Content:
        return Content("[x]" if self.value else "[ ]")


class _Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "leave", show=False)]

    def close(self, outcome: T | None = None) -> None:
        """Close the dialog if it is still on top. A second key or click must not close the screen below."""
        if self.app.screen is self:
            self.dismiss(outcome)

    def action_leave(self) -> None:
        self.close()


class FormDialog(_Dialog[str | Done]):
    """The dialog that shows a `Form` and submits it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "send", show=False)]

    def __init__(self, form: Form) -> None:
        super().__init__()
        self._form, self._is_submitting = form, False

    def compose(self) -> ComposeResult:
        form = self._form
        is_an_editor = any(field.kind == "document" for field in form.fields)
        with VerticalScroll(classes="dialog", can_focus=False).set_class(is_an_editor, "editor") as frame:
            frame.border_title = form.title
            sends = "ctrl+s saves · " if is_an_editor else "" if form.is_risky else "enter sends · "
            frame.border_subtitle = f"{sends}tab moves · esc leaves"
            if form.about:
                yield Label(Content(escape_controls(form.about[:600])), classes="about")
            if form.details:
                yield Pager(id="details")
            for field in form.fields:
                if field.label and field.kind != "switch":
                    yield Label(Content(escape_controls(field.label)), classes="label")
                yield _widget_for(field)
            yield Label(id="refusal")
            with Horizontal(classes="buttons"):
                yield Button(form.button, "primary", id="confirm", compact=True)
                yield Button("Back", id="back", compact=True)

    async def on_mount(self) -> None:
        first = self.query("#back" if self._form.is_risky else "Input, TextArea, Button").first()
        self.set_focus(first)  # at once, in case the user types ahead
        for pager in self.query(Pager):
            await pager.show([Span(self._form.details.rstrip())])

    def action_send(self) -> None:
        self._send()

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self._send() if pressed.button.id == "confirm" else self.action_leave()

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        self._send()

    def on__text_field_sent(self) -> None:
        self._send()

    def action_leave(self) -> None:
        if not self._is_submitting:
            self.close()

    def _send(self) -> None:
        if not self._is_submitting and self.app.screen is self:
            self._is_submitting = True
            self.run_worker(self._submit({field.name: self._answer_to(field) for field in self._form.fields}))

    def _answer_to(self, field: Field) -> str:
        match self.query_one(f"#{field.name}"):
            case Checkbox(value=is_on):
                return "yes" if is_on else ""
            case TextArea(text=text) | Input(value=text):
                return text.strip()
        raise AssertionError(field)

    async def _submit(self, answers: Answers) -> None:
        refusal, button = self.query_one("#refusal", Label), self.query_one("#confirm", Button)
        refusal.display, button.label = False, f"{self._form.button} …"
        try:
            outcome = await asyncio.to_thread(self._form.submit, answers)
        except Exception as error:
            refusal.update(Content(error_text(error)))
            refusal.display, button.label = True, self._form.button
            refusal.call_after_refresh(refusal.scroll_visible, animate=False)
        else:
            if not isinstance(outcome, Form):
                self.close(outcome)
            elif (answered := await self.app.push_screen_wait(FormDialog(outcome))) is not None:
                self.close(answered)
            else:  # the user has gone back to this form, which still has what they typed
                button.label = self._form.button
        self._is_submitting = False


def _widget_for(field: Field) -> Widget:
    if field.kind == "switch":
        return _Switch(field.label, bool(field.value), id=field.name, compact=True)
    if field.kind == "line":
        return Input(field.value, id=field.name, compact=True)
    return (_TextField if field.kind == "text" else TextArea)(field.value, id=field.name, compact=True)


class CommandLine(_Dialog[str]):
    """The line on which a slash command is typed."""

    def __init__(self, commands: Sequence[str]) -> None:
        super().__init__()
        self._commands = commands

    def compose(self) -> ComposeResult:
        yield Label("  ".join(self._commands), classes="label")
        yield Input("/", suggester=SuggestFromList(self._commands), select_on_focus=False, compact=True)

    def on_mount(self) -> None:
        self.set_focus(self.query_one(Input))

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        self.close(submitted.value.strip())


class Help(_Dialog[None]):
    """The list of keys."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q", "leave", show=False)]
    KEYS: ClassVar[dict[str, dict[str, str]]] = {
        "Look": {
            "1 to 7": "Overview, tasks, proposals, debates, actors, events, runs",
            "tab": "The next panel",
            "j k ↑ ↓ g G": "Move; to the first or the last",
            "enter, esc": "Open what is chosen; go back",
            "f": "Filter the events",
            "/roundtables": "List the debates. / shows the other commands",
        },
        "Runs": {
            "D, u": "Do a task; continue a run, or answer its question",
            "p, v, m": "See its plan; see its diff; merge it",
            "a, e, u": "Accept, edit or comment on a plan that waits",
            "s, S": "Say something to its agents; say it now",
        },
        "Steer": {
            "a, d": "Approve or deny",
            "r": "Revoke a claim",
            "t, o": "Add a task; open a blocked one again",
            "n, e, i": "Start a debate; extend it; interject in it",
            "c": "Cancel a debate, a run or a task",
        },
        "Also": {
            "mouse": "Click a tab, a row or a key below. A double click opens",
            "q, ctrl+c": "Leave. No run stops",
        },
    }

    def compose(self) -> ComposeResult:
        yield (pager := Pager())
        pager.border_title, pager.border_subtitle = "Keys", "esc leaves"

    async def on_mount(self) -> None:
        blocks = []
        for group, keys in self.KEYS.items():
            blocks += [Span(group, "heading"), *(Span(f"  {key:<14}{does}") for key, does in keys.items())]
        await self.query_one(Pager).show(blocks)

    def on_click(self) -> None:
        self.close()
