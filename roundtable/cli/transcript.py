"""A debate as it happens: each remark once it is made and, on a terminal, the words that are being said."""

import contextlib
import textwrap
from typing import Any

import click
from rich.console import Group
from rich.text import Text

from roundtable.cli.progress import Progress
from roundtable.client.supervisor import SupervisorClient
from roundtable.core.text import one_line, printable
from roundtable.journal.records import Run, title
from roundtable.store.database import Reader
from roundtable.store.events import Event
from roundtable.store.rpc import PEEK_AT_TURN, seat_name
from roundtable.workflows.debate.records import Message, find_debate, transcript
from roundtable.workflows.debate.spec import DebateSpec

LIVE_LINES = 6


class TranscriptPrinter(Progress):
    def __init__(self, host: SupervisorClient, spec: DebateSpec, *, on_stderr: bool) -> None:
        super().__init__(Reader(spec.folder.database), spec.run_id)
        self._host, self._agenda, self._on_stderr = host, spec.agenda, on_stderr
        self._heard = 0
        self._open: dict[str, Event] = {}  # the beginnings of the steps under way, by name
        if self._reader.has_tables():  # what earlier commands have shown is not shown again
            with self._reader.snapshot() as db:
                self._heard = len(transcript(db, spec.run_id))

    def has_verdict(self, epoch: str) -> bool:
        """Whoever ends it: any command may cancel a debate, or extend it."""
        with self._reader.snapshot() as db:
            debate = find_debate(db, self.run_id)
        self.refresh()
        return bool(debate and (debate.is_over or debate.agenda.part != self._agenda.part))

    def refresh(self) -> Run | None:
        with self._reader.snapshot() as db:
            remarks = transcript(db, self.run_id, self._heard)
        self._heard += len(remarks)
        for remark in remarks:
            self._show(remark)
        return super().refresh()

    def _show(self, remark: Message) -> None:
        if remark.kind == "skipped":
            self.warn(f"{remark.heading}: {remark.text}")
        elif remark.kind not in ("topic", "summary"):  # one is known, and one comes with the verdict
            tools = "".join(f"  › {one_line(f'{tool.name} {tool.input}', 100)}\n" for tool in remark.tools)  # noqa: RUF001
            with contextlib.suppress(OSError):  # a debate does not end because nobody is reading
                self._draw(Text())
                click.secho(printable(f"── {remark.heading}"), bold=True, err=self._on_stderr)
                click.echo(printable(f"{tools}{remark.text.strip()}\n"), err=self._on_stderr)
        for note in remark.notes:
            self.note(f"{remark.agent or 'the observer'}: {note}")

    def _tell(self, event: Event, spent: str) -> None:
        match event.type:
            case "debate.opened" | "run.resumed":
                self._print((f"Debate {self.run_id}: {self._host.redact(self._agenda.title)}", "bold"))
            case "step.began":
                self._open[event.data["name"]] = event
            case "step.ended" if event.data["status"] == "done":
                pass  # its remark is shown
            case _:
                super()._tell(event, spent)
        if event.type in ("step.ended", "step.lost"):
            self._open.pop(event.data["name"], None)
        # Of those that speak at once, the one whose turn is shown next.
        order = {agent: at for at, agent in enumerate(self._agenda.agents)}
        self._latest = min(
            self._open.values(), key=lambda e: order.get(e.data.get("seat", ""), 0), default=None
        )

    def _label(self, step: dict[str, Any]) -> str:
        return title(step["name"])

    def _display(self) -> Group:
        seat = self._latest and self._latest.data.get("seat")
        words = seat and self._host.try_call(seat_name(seat), PEEK_AT_TURN, self.run_id, timeout=0.05)
        lines = textwrap.wrap(printable(" ".join((words or "").split())), max(self._console.width - 1, 1))
        return Group(*(Text(line, "dim") for line in lines[-LIVE_LINES:]), super()._display())
