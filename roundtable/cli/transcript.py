"""Printing a debate as it happens: each message and, on a terminal, the reply that is streaming in."""

import textwrap

import click
from rich.console import Group
from rich.text import Text

from roundtable.cli.progress import Progress
from roundtable.client.supervisor import SupervisorClient
from roundtable.core.text import one_line, printable
from roundtable.journal.records import title
from roundtable.store import events
from roundtable.store.rpc import PEEK_AT_TURN, seat_name
from roundtable.views.debates import has_part_ended, messages
from roundtable.views.run_updates import RunUpdate
from roundtable.views.store import Store
from roundtable.workflows.debate.records import Message
from roundtable.workflows.debate.spec import DebateSpec

LIVE_LINES = 6


class TranscriptPrinter(Progress):
    """Prints a debate's new messages. Those that an earlier command has shown are not shown again."""

    def __init__(self, supervisor: SupervisorClient, spec: DebateSpec, *, on_stderr: bool) -> None:
        super().__init__(Store(spec.folder), spec.run_id)
        self._supervisor, self._params, self._on_stderr = supervisor, spec.params, on_stderr
        self._messages_read = len(messages(self._store, spec.run_id)) if self._store.exists() else 0
        self._open_steps: dict[str, events.StepBegan] = {}  # by name

    def has_verdict(self, epoch: str) -> bool:
        """Print new messages, and return whether this part of the debate has ended.

        `epoch` is ignored, since another command may cancel or extend the debate.
        """
        has_ended = has_part_ended(self._store, self.run_id, self._params.part)
        self.refresh()
        return has_ended

    def refresh(self) -> RunUpdate:
        for message in messages(self._store, self.run_id, self._messages_read):
            self._messages_read += 1
            self._print_message(message)
        return super().refresh()

    def _print_message(self, message: Message) -> None:
        if message.kind == "skipped":
            self.warn(f"{message.heading}: {message.text}")
        elif message.kind not in ("topic", "summary"):  # the user gave the topic; the summary comes last
            calls = (one_line(f"{tool.name} {tool.input}", 100) for tool in message.tools)
            tools = "".join(f"  › {call}\n" for call in calls)  # noqa: RUF001
            self._draw(Text())
            click.secho(printable(f"── {message.heading}"), bold=True, err=self._on_stderr)
            click.echo(printable(f"{tools}{message.text.strip()}\n"), err=self._on_stderr)
        for note in message.notes:
            self.note(f"{message.agent or 'the observer'}: {note}")

    def _print_event(self, event: events.Event, spent: str) -> None:
        match event:
            case events.DebateOpened() | events.RunResumed():
                self._print((f"Debate {self.run_id}: {self._supervisor.redact(self._params.title)}", "bold"))
            case events.StepBegan():
                self._open_steps[event.name] = event
            case events.StepEnded(status="done"):
                pass  # its message is shown
            case _:
                super()._print_event(event, spent)
        if isinstance(event, events.StepEnded | events.StepLost):
            self._open_steps.pop(event.name, None)
        # When several speak at once, follow the one whose turn will be shown next.
        order = {agent: place for place, agent in enumerate(self._params.agents)}
        self._current_step = min(
            self._open_steps.values(), key=lambda step: order.get(step.seat or "", 0), default=None
        )

    def _label(self, step: events.StepEvent) -> str:
        return title(step.name)

    def _live_content(self) -> Group:
        seat = self._current_step.seat if self._current_step else None
        reply = seat and self._supervisor.try_call(seat_name(seat), PEEK_AT_TURN, self.run_id, timeout=0.05)
        lines = textwrap.wrap(printable(" ".join((reply or "").split())), max(self._console.width - 1, 1))
        return Group(*(Text(line, "dim") for line in lines[-LIVE_LINES:]), super()._live_content())
