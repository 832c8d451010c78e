"""A run's events as lines on stderr and, on a terminal, a live line of what is being spent."""

import contextlib
import time
from typing import Any, Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from roundtable.cli.common import Terminal
from roundtable.core.errors import Interrupted
from roundtable.core.text import duration, one_line, printable
from roundtable.journal.budget import bill, spend
from roundtable.journal.records import Run, find_run, title
from roundtable.store.database import Reader
from roundtable.store.events import Event, events_after, last_event_id


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # a run does not end because nobody is watching


class Progress:
    def __init__(self, reader: Reader, run_id: str) -> None:
        self._reader, self.run_id = reader, run_id
        self._console = _Console(stderr=True, highlight=False, soft_wrap=True)
        self._spinner = Spinner("dots")
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._latest: Event | None = None  # the beginning of the step under way
        self.cursor = 0
        if reader.has_tables():  # earlier sittings are not told again
            with reader.snapshot() as db:
                self.cursor = last_event_id(db)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def has_verdict(self, epoch: str) -> bool:
        run = self.refresh()
        return bool(run and run.epoch == epoch and run.exit_status not in (None, Interrupted.exit_status))

    def refresh(self) -> Run | None:
        if not self._reader.has_tables():
            return None
        with self._reader.snapshot() as db:
            events, self.cursor = events_after(db, self.run_id, self.cursor), last_event_id(db)
            run = find_run(db, self.run_id)
            spent = bill(run, spend(db, self.run_id, open_too=False)) if run else ""
        for event in events:
            self._tell(event, spent)
        doing = (
            f"{self._label(self._latest.data)} {duration(time.time() - self._latest.at)}  "
            if self._latest
            else ""
        )
        self._spinner.text = Text.assemble(
            printable(doing), (spent, "dim"), no_wrap=True, overflow="ellipsis"
        )
        if self._live.is_started:
            self._draw(self._display())
        return run

    def note(self, text: str) -> None:
        self._print((f"  {text}", "dim"))

    def warn(self, text: str) -> None:
        self._print(("warning: ", "yellow"), (text, ""))

    def _display(self) -> RenderableType:
        return self._spinner

    def _draw(self, display: RenderableType) -> None:
        with contextlib.suppress(OSError):
            self._live.update(display, refresh=self._live.is_started)

    def _tell(self, event: Event, spent: str) -> None:
        data = event.data
        match event.type:
            case "run.started" | "run.resumed":
                self._print((f"{'Run' if event.type == 'run.started' else 'Resuming'} {self.run_id}", "bold"))
            case "run.note":
                (self.warn if data["level"] == "warning" else self.note)(data["text"])
            case "step.began":
                self._latest = event
                if "seat" in data and not self._console.is_terminal:
                    self._print((f"› {self._label(data)} so far: {spent}", ""))  # noqa: RUF001
            case "step.ended":
                began, self._latest = self._latest, None
                label = self._label(began.data if began and began.data["name"] == data["name"] else data)
                tokens = f"{data['tokens']:,} tokens" if data["tokens"] else ""
                gist = one_line(data["headline"], 500) or tokens
                self._print(
                    ("✓ ", "green") if data["status"] == "done" else ("✗ ", "red"),
                    (
                        f"{label} {duration(data['seconds']):>6}  {gist}",
                        "",
                    ),
                )
            case "step.rejected":
                self._print(("✗ ", "red"), (f"{title(data['name'])}: {one_line(data['problem'])}", ""))
            case "step.lost":
                self._print(("✗ ", "red"), (f"{title(data['name'])}: cut off by a crash", ""))

    def _label(self, step: dict[str, Any]) -> str:
        who = (
            f"{step['seat']} ({step['provider']}{', repair' if step['is_repair'] else ''})"
            if "seat" in step
            else ""
        )
        return f"{title(step['name']):<11} {who:<24}"

    def _print(self, *pieces: tuple[str, str]) -> None:
        if Terminal.is_taken:
            return
        with contextlib.suppress(OSError):  # the terminal may be gone
            self._console.print(Text.assemble(*((printable(text), style) for text, style in pieces)))
