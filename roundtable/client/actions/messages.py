"""Saying something to the agents of a run of any kind, while it works."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.config.document import Document
from roundtable.config.load import load_project, secrets_at, secrets_of
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import well_formed
from roundtable.journal.message_commands import (
    MAX_MESSAGE_CHARS,
    AddUserMessage,
    Interruption,
    OpenCall,
    require_listener,
    require_message,
)
from roundtable.journal.messages import user_messages
from roundtable.journal.step_commands import StepKey
from roundtable.store.rpc import INTERRUPT_TURN, seat_name, write
from roundtable.table.messages import AddTableMessage
from roundtable.views.locate import FoundRun
from roundtable.views.messages import MessageView, message_views
from roundtable.views.runs import runs_with_ids
from roundtable.workflows.debate import nesting
from roundtable.workflows.debate.commands import Interject
from roundtable.workflows.debate.requests import MAX_PROMPT_CHARS
from roundtable_supervisor.clock import awake_time

POLL_S = 0.1


@dataclass(frozen=True)
class Sent:
    """A message that has been stored."""

    number: int
    interrupted: list[str]  # the seats that were told to stop their turn and read it


def send_message(
    found: FoundRun, env: Mapping[str, str], text: str, *, to: str | None = None, now: bool = False
) -> Sent:
    """Store a message for the next turn of the seat `to`, or of every seat.

    With `now`, their turns in flight are interrupted, and go on with the message. An agent that can be
    steered takes it without stopping. The message is stored first, so it still reaches the next turn if this
    process is killed in between.
    """
    if nesting.is_inside_a_debate(env):
        raise RoundtableError("a speaker may not steer a run; answer in your own turn", code="not_permitted")
    command = _command(found, well_formed(text), to)
    redact = Redactor(_secrets(found, env))
    now = now and found.store.folder.owner() is not None  # without one, the open calls are a crash's
    with SupervisorClient(found.store.folder, env, redact, tree.TABLE_MODULES) as client:
        stored = write(client.call, redact, command)
        interrupted = [call.seat for call in stored.calls if now and _interrupt(client, found, call)]
    return Sent(stored.number, list(dict.fromkeys(interrupted)))


def wait_until_read(found: FoundRun, sent: Sent, timeout_s: float) -> MessageView:
    """Return a message as soon as it has been read, its run has stopped, or the time is up.

    If seats were interrupted for it, it waits for all of those to read it.
    """
    deadline = awake_time() + timeout_s
    while True:
        (run,) = runs_with_ids(found.store, [found.run.id])
        view = message_views(found.store, run)[sent.number - 1]
        message = view.message
        has_arrived = set(sent.interrupted) <= set(message.read_by) if sent.interrupted else message.is_read
        if has_arrived or not view.can_be_read or awake_time() >= deadline:
            return view
        time.sleep(POLL_S)


def _command(found: FoundRun, text: str, to: str | None) -> AddUserMessage:
    run = found.run
    require_message(text, MAX_PROMPT_CHARS if run.kind == "debate" and to is None else MAX_MESSAGE_CHARS)
    if run.kind == "debate":
        return Interject(run_id=run.id, text=text, to=to)
    require_listener(run)  # the writer checks again, but need not be started for a run that has ended
    return (AddTableMessage if run.kind == "table" else AddUserMessage)(run_id=run.id, text=text, to=to)


def _secrets(found: FoundRun, env: Mapping[str, str]) -> dict[str, str]:
    """Return the secrets to keep out of the store, as the run's configuration names them."""
    if found.project_file:
        with contextlib.suppress(ConfigError):
            return secrets_of(load_project(Document(found.project_file, env), env), env)
    return secrets_at(found.root, env)


def _interrupt(client: SupervisorClient, found: FoundRun, call: OpenCall) -> bool:
    """Tell a seat to stop a call, and return whether that call was still in flight."""
    with found.store.snapshot() as db:
        own = (each for each in user_messages(db, found.run.id) if each.to in (None, call.seat))
        unread = {each.number: each.text for each in own if call.seat not in each.read_by}
    key = StepKey(run_id=found.run.id, name=call.step, attempt=call.attempt)
    request = Interruption(key=key, unread=unread).model_dump(mode="json")
    return bool(client.try_call(seat_name(call.seat), INTERRUPT_TURN, request, timeout=5))
