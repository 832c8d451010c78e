"""What a tool's handler knows about a call: the project, the actors and the caller."""

import sqlite3
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.journal.journal import fingerprint
from roundtable.store.rpc import Call, R, ReturnsReply, redacting, write
from roundtable.store.tokens import Bearer, is_running_seat
from roundtable.table.claims import Holder
from roundtable.tools.arguments import Mutation

if TYPE_CHECKING:
    from roundtable.workflows.debate.spec import DebateSpec


@dataclass(frozen=True)
class Caller:
    """Who is calling a tool: a run's agent (a seat) with its token, or the user's own agent CLI."""

    seat: Bearer | None = None  # None for the user's own agent CLI, which is called the operator
    # Whether the caller is a speaker in a debate. A function, because finding out is slow.
    is_debating: Callable[[], bool] = bool
    session: str | None = None  # of its stdio bridge
    is_inside_a_run: Callable[[], bool] = bool  # whether one of Roundtable's actors started its process
    is_the_user: bool = False  # as opposed to anyone who can reach the loopback port

    @property
    def name(self) -> str | None:
        return self.seat.agent_id if self.seat else self.session


@dataclass(frozen=True)
class RunCall:
    """What identifies a call that starts or continues a run, so that a retry of it can be recognised."""

    caller: str | None
    request: str | None  # a hash of its id, if it has one
    arguments: str  # a hash of its arguments


class RunStarter(Protocol):
    """Starts and continues runs for an outside agent. `client.hand_over` provides it."""

    def start(self, call: RunCall, text: str, *, quick: bool, include_uncommitted: bool) -> str: ...

    def review(
        self, call: RunCall, ref: str | None, base: str | None, agents: list[str], *, uncommitted: bool
    ) -> str: ...

    def continue_run(self, call: RunCall, run_id: str, text: str | None) -> None: ...


@dataclass(frozen=True)
class Context:
    """What a handler needs for one call of a tool: the project, the actors and the caller."""

    root: Root
    env: Mapping[str, str]
    redact: Redactor
    call: Call
    launch: Callable[["DebateSpec"], None]
    hand_overs: RunStarter
    caller: Caller
    call_id: str | None = None  # stays the same when a stdio bridge resends this call
    report: Callable[[str], None] = lambda _: None  # sends the caller a progress message
    abandoned: threading.Event = field(default_factory=threading.Event)  # set once the caller has gone
    on_delivery: list[Callable[[], object]] = field(default_factory=list)

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.root.reader.snapshot(or_empty=True)

    def write(self, command: ReturnsReply[R], args: Mutation) -> R:
        """Apply a command and return its reply. A retry of the same tool call applies it only once."""
        return write(self.call, self.redact, command, self.request_id(command.kind, args))

    @property
    def redacted_call(self) -> Call:
        """`call`, with secrets removed from each request."""
        return redacting(self.call, self.redact)

    def request_id(self, kind: str, args: Mutation) -> str | None:
        """Return the id that makes a retry of this tool call safe, or None if the call has no id.

        It includes the caller and the arguments, so two agents that both count from 1 do not collide.
        """
        key = args.request_id or self.call_id
        return key and fingerprint(kind, key, self.caller.name, args.model_dump(exclude={"wait_seconds"}))

    def acting_as(self, agent_id: str | None) -> Holder:
        """Return the caller's identity under the name `agent_id`, or else its own name.

        Raise an error if it has no name, or may not use that name.
        """
        seat, name = self.caller.seat, agent_id or self.caller.name
        if not name:
            raise ConfigError("agent_id is missing: say who you are, with a name that no other agent uses")
        if seat and name != seat.agent_id:
            raise RoundtableError(
                f"your token is {seat.agent_id}'s, so you cannot act as {name}", code="not_permitted"
            )
        if agent_id and not seat:
            with self.snapshot() as db:
                if is_running_seat(db, agent_id):
                    raise RoundtableError(
                        f"{agent_id} is a seat at work, which only its token speaks for; use another name",
                        code="not_permitted",
                    )
        return Holder.seat(seat.run_id, name) if seat else Holder(name, self.caller.session)

    def author(self, agent_id: str | None) -> str | None:
        """Return `agent_id` if the caller may use it. Without one, return the caller's name, or None."""
        return self.acting_as(agent_id).agent_id if agent_id else self.caller.name

    def delivered(self) -> None:
        """Run the `on_delivery` actions. Call it once the caller has received the result."""
        for action in self.on_delivery:
            action()
