"""Printing a run's events as lines on stderr and, on a terminal, a live line of what is being spent."""

import time
from collections.abc import Collection
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from roundtable.cli.output import Terminal
from roundtable.config.notify import Occasion
from roundtable.core.text import duration, one_line, printable
from roundtable.journal.records import title
from roundtable.notifications.occasions import OccasionFilter
from roundtable.store import events
from roundtable.views.events import latest_cursor
from roundtable.views.messages import describe_message_event
from roundtable.views.run_updates import RunUpdate, run_update
from roundtable.views.store import Store

_MARKS = {"done": ("✓ ", "green"), "failed": ("✗ ", "red"), "interrupted": ("» ", "cyan")}


class Progress:
    """Prints a run's new events. Inside a `with` block, it also shows a live status line on a terminal."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self.run_id = store, run_id
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._spinner = Spinner("dots")
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._current_step: events.StepBegan | None = None
        self._step_began_at = 0.0
        self._open_steps: dict[str, events.StepBegan] = {}  # by name; attempts run side by side
        self._bell = OccasionFilter(())
        self.cursor = latest_cursor(store)
        self.refusal = ""  # why the run could not be resumed
        self._is_cancelled = False

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def has_verdict(self, epoch: str) -> bool:
        """Print new events, and return whether the run ended in `epoch` (the id of one start or resume)."""
        return self.refresh().has_verdict(epoch) or bool(self.refusal) or self._is_cancelled

    def refresh(self) -> RunUpdate:
        """Print the events that have come since the last call, and redraw the live line."""
        update = run_update(self._store, self.run_id, self.cursor)
        self.cursor = update.cursor
        for event in update.events:
            self._print_event(event, update.spent)
            if self._bell.occasion_of(event) and self._console.file.isatty():
                self._console.bell()
        step = self._current_step
        doing = f"{self._label(step)} {duration(time.time() - self._step_began_at)}  " if step else ""
        self._spinner.text = Text.assemble(
            printable(doing), (update.spent, "dim"), no_wrap=True, overflow="ellipsis"
        )
        if self._live.is_started:
            self._draw(self._live_content())
        return update

    def ring_on(self, occasions: Collection[Occasion]) -> None:
        self._bell = OccasionFilter(occasions)

    def note(self, text: str) -> None:
        self._print((f"  {text}", "dim"))

    def warn(self, text: str) -> None:
        self._print(("warning: ", "yellow"), (text, ""))

    def _live_content(self) -> RenderableType:
        return self._spinner

    def _draw(self, content: RenderableType) -> None:
        self._live.update(content, refresh=self._live.is_started)

    def _print_event(self, event: events.Event, spent: str) -> None:
        match event:
            case events.RunStarted():
                self._print((f"Run {self.run_id}", "bold"))
            case events.ResumeRefused():
                self.refusal = event.problem
            case events.RunResumed():
                self._print((f"Resuming {self.run_id}", "bold"))
            case events.RunEnded():
                self._is_cancelled = event.status == "cancelled"
            case events.RunNote():
                (self.warn if event.level == "warning" else self.note)(event.text)
            case events.MessageSent() | events.MessageDelivered():
                self._print(("» ", "cyan"), (describe_message_event(event), ""))
            case events.ClockJumped():
                self._step_began_at += event.seconds
            case events.StepBegan():
                self._current_step, self._step_began_at = event, event.at
                self._open_steps[event.name] = event
                if event.seat and not self._console.is_terminal:
                    self._print((f"› {self._label(event)} so far: {spent}", ""))  # noqa: RUF001
            case events.StepEnded():
                label = self._label(self._end(event.name) or event)
                result = one_line(event.headline, 500) or (f"{event.tokens:,} tokens" if event.tokens else "")
                self._print(_MARKS[event.status], (f"{label} {duration(event.seconds):>6}  {result}", ""))
            case events.StepRejected():
                self._print(("✗ ", "red"), (f"{title(event.name)}: {one_line(event.problem)}", ""))
            case events.StepLost():
                self._end(event.name)
                self._print(("✗ ", "red"), (f"{title(event.name)}: cut off by a crash", ""))

    def _end(self, name: str) -> events.StepBegan | None:
        """Return the event with which a step began, and show another that is still open in its place."""
        began = self._open_steps.pop(name, None)
        self._current_step = next(reversed(self._open_steps.values()), None)
        self._step_began_at = self._current_step.at if self._current_step else 0
        return began

    def _label(self, step: events.StepEvent) -> str:
        seat = ""
        if isinstance(step, events.StepBegan) and step.seat:
            seat = f"{step.seat} ({step.provider}{', repair' if step.is_repair else ''})"
        return f"{title(step.name):<11} {seat}".ljust(36)

    def _print(self, *pieces: tuple[str, str]) -> None:
        """Print one line, from pieces of text that each have a style."""
        if Terminal.is_taken:
            return
        self._console.print(Text.assemble(*((printable(text), style) for text, style in pieces)))
