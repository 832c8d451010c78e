"""The storage actor, which is the only SQLite writer.

Commands that arrive during one commit share the next.
"""

import contextlib
import functools
import queue
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from roundtable.core.errors import Bug, Refused, RoundtableError
from roundtable.journal import (
    follow_ups,
    hand_overs,
    message_commands,
    pause_commands,
    pruning,
    pull_requests,
    run_commands,
    step_commands,
)
from roundtable.store.bugs import report_bug
from roundtable.store.deferred import WriteAfter
from roundtable.store.project_folder import Owner
from roundtable.store.rpc import DISK_PROBLEM, STORAGE, WAIT_FOR_EVENTS, WRITE_AFTER
from roundtable.store.writer import Batch, Command, NotYet, Writer
from roundtable.workflows import registry
from roundtable_actors.calls import answer, call_through
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client
from roundtable_supervisor.log import Broadcast
from roundtable_supervisor.mailbox import Request
from roundtable_supervisor.wire import CallError

CHECK_CLOCK_EVERY_S = 1.0


def _by_kind(*modules: ModuleType) -> dict[str, type[Command]]:
    return {command.kind: command for module in modules for command in module.COMMANDS}


@functools.cache
def _table_commands() -> dict[str, type[Command]]:
    """Return the table's and landing's commands. A debate or pipeline starts without importing them."""
    from roundtable.landing import proposal_commands, queue_commands, review_commands, transaction_commands
    from roundtable.table import claim_commands, memory, messages, session_commands, tasks, tick, turns

    return _by_kind(
        claim_commands,
        session_commands,
        tasks,
        turns,
        memory,
        messages,
        tick,
        proposal_commands,
        review_commands,
        queue_commands,
        transaction_commands,
    )


@functools.cache
def _command_class(kind: str) -> type[Command] | None:
    """Return the class of the command with this `kind`, or None if there is none.

    The journal's commands are searched first, then those of the kind of run, then the table's.
    """
    run_kind = kind.partition(".")[0]
    own = [registry.load(run_kind, "commands")] if registry.has(run_kind, "commands") else []
    if run_kind == "backlog":  # a `start` with no backlog does not import them
        from roundtable.journal import backlog

        own = [backlog]
    known = _by_kind(
        run_commands,
        step_commands,
        pause_commands,
        follow_ups,
        hand_overs,
        message_commands,
        pull_requests,
        pruning,
        *own,
    )
    return known.get(kind) or _table_commands().get(kind)


def _parse_command(request: Request, kind: str, body: Any) -> Command:
    if not (command := _command_class(kind)):
        raise CallError("bad_request", f"unknown kind of request: {kind}")
    return replace(request, kind=kind, body=body).parse(command)


class Write(NamedTuple):
    """A command, and the deferred ones that came with it."""

    command: Command
    deferred: Batch = ()


class Watch(NamedTuple):
    """A request to be told when a run has an event after `cursor`. A `run_id` of None means any run."""

    run_id: str | None
    cursor: int


class Storage(Actor):
    """Commits commands in batches, keeps the queue for providers' slots, and wakes those who watch events."""

    def __init__(self, client: Client, path: str, owner_lock: str) -> None:
        super().__init__(client)
        owner = Owner.of(Path(owner_lock))
        self._writer, self._owned_since = Writer(Path(path)), owner.since if owner else 0
        self._log = Broadcast(client.directory, STORAGE)
        self._inbox: queue.SimpleQueue[tuple[Request, Write | Watch] | None] = queue.SimpleQueue()
        # A crash loses these two, which is safe because callers send their requests again.
        self._slot_queue: dict[str, tuple[Request, Command]] = {}  # first come, first served
        self._watchers: list[tuple[Request, Watch]] = []
        self._thread = self.in_background(self._commit_batches)

    def on_request(self, request: Request) -> None:
        if request.kind == WAIT_FOR_EVENTS:
            self._inbox.put((request, request.parse(Watch)))
        elif request.kind == DISK_PROBLEM:
            request.reply(self._writer.disk_problem)
        elif request.kind == WRITE_AFTER:
            deferred, kind, body = request.parse(WriteAfter)
            first = [(each.request_id, _parse_command(request, each.kind, each.body)) for each in deferred]
            self._inbox.put((request, Write(_parse_command(request, kind, body), first)))
        elif command := _command_class(request.kind):
            self._inbox.put((request, Write(request.parse(command))))
        else:
            super().on_request(request)

    def on_stop(self) -> None:
        self._inbox.put(None)
        self._thread.join()
        self._writer.close()

    def _commit_batches(self) -> None:
        # This also migrates the file for its readers.
        self._apply([(uuid.uuid4().hex, step_commands.LoseOrphans(begun_before=self._owned_since))])
        while True:
            taken = [self._wait_for_request(), *(self._inbox.get() for _ in range(self._inbox.qsize()))]
            arrived = list(filter(None, taken))
            if writes := [(request, body) for request, body in arrived if isinstance(body, Write)]:
                self._commit(writes)
            self._watchers += [(request, body) for request, body in arrived if isinstance(body, Watch)]
            self._wake_watchers()
            if None in taken:
                return

    def _wait_for_request(self) -> tuple[Request, Write | Watch] | None:
        """Return the inbox's next item. Meanwhile, record any jump of the clock, for the store's readers."""
        while True:
            if self._writer.has_clock_jumped():
                self._apply([])
                self._wake_watchers()
            with contextlib.suppress(queue.Empty):
                return self._inbox.get(timeout=CHECK_CLOCK_EVERY_S)

    def _wake_watchers(self) -> None:
        latest = self._writer.last_event_ids({watch.run_id for _, watch in self._watchers})
        self._watchers = [watcher for watcher in self._watchers if not self._wake(*watcher, latest)]

    def _commit(self, writes: list[tuple[Request, Write]]) -> None:
        """Commit new commands and the whole slot queue, and answer those that need not wait.

        The slot queue goes last, in order, so that it finds the slots that the other commands have freed.
        """
        batch = []
        for request, (command, _) in writes:
            if (key := command.queue_key) is None:
                batch.append((request, command))
                continue
            if earlier := self._slot_queue.get(key):
                answer(earlier[0], Refused("it was asked for again", code="superseded"))
            self._slot_queue[key] = request, command
        batch += self._slot_queue.values()
        deferred = {request.id: write.deferred for request, write in writes if write.deferred}
        outcomes = self._apply([(request.id, command) for request, command in batch], deferred)
        for (request, command), outcome in zip(batch, outcomes, strict=True):
            if not isinstance(outcome, NotYet):
                self._slot_queue.pop(command.queue_key or "", None)
                answer(request, outcome)

    def _apply(self, batch: Batch, deferred: Mapping[str, Batch] = {}) -> list[Any]:
        """Commit a batch and return its outcomes, after logging its events and reporting any bug."""
        cursor = self._writer.last_event_ids([None]).get(None) if self._log.has_listeners() else None
        outcomes = self._writer.commit(batch, deferred)
        if cursor is not None:
            for event in self._writer.events_after(cursor):
                fields = (f"{key}={value!r}" for key, value in event.data.items() if value is not None)
                self._log.send(" ".join([event.type, *fields, f"run={event.run_id}" if event.run_id else ""]))
        for (_, command), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Bug):
                report_bug(call_through(self.client), STORAGE, outcome.__cause__ or outcome)
            elif isinstance(outcome, RoundtableError) and not isinstance(outcome, NotYet):
                self._log.send(f"{command.kind} failed with {outcome.code}: {outcome}")
        return outcomes

    def _wake(self, request: Request, watch: Watch, latest: Mapping[str | None, int]) -> bool:
        """Answer a watcher if it has a new event or has timed out, and return whether it was answered."""
        if due := request.expired or watch.cursor < latest.get(watch.run_id, 0):
            request.reply()
        return due
