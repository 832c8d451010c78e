"""The only SQLite writer. Whatever arrives during one commit shares the next."""

import queue
from pathlib import Path

from roundtable.calling import WAIT_FOR_EVENTS
from roundtable.journal.commands import COMMANDS
from roundtable.store.writer import Command, Writer
from roundtable_actors.calls import answer
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request


class Storage(Actor):
    def __init__(self, client: Client, path: str) -> None:
        super().__init__(client)
        self._writer = Writer(Path(path))
        self._queue: queue.SimpleQueue[tuple[Request, Command | int] | None] = queue.SimpleQueue()
        self._thread = self.in_background(self._commit_batches)

    def on_request(self, request: Request) -> None:
        if request.kind in COMMANDS:
            self._queue.put((request, request.parse(COMMANDS[request.kind])))
        elif request.kind == WAIT_FOR_EVENTS:  # answered once there is an event past this cursor
            self._queue.put((request, request.parse(int)))
        else:
            super().on_request(request)

    def on_stop(self) -> None:
        self._queue.put(None)
        self._thread.join()
        self._writer.close()

    def _commit_batches(self) -> None:
        watchers: list[tuple[Request, int]] = []
        self._writer.commit([])  # migrates the file for its readers
        while True:
            taken = [self._queue.get(), *(self._queue.get() for _ in range(self._queue.qsize()))]
            arrived = list(filter(None, taken))
            if batch := [(request, body) for request, body in arrived if isinstance(body, Command)]:
                outcomes = self._writer.commit([(request.id, command) for request, command in batch])
                for (request, _), outcome in zip(batch, outcomes, strict=True):
                    answer(request, outcome)
            watchers += [(request, body) for request, body in arrived if isinstance(body, int)]
            watchers = [(request, cursor) for request, cursor in watchers if not self._wake(request, cursor)]
            if None in taken:
                return

    def _wake(self, watcher: Request, cursor: int) -> bool:
        if due := cursor < self._writer.last_event_id or watcher.expired:
            watcher.reply()
        return due
