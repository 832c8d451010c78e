"""The actors of the claim manager and the session registry. They keep no state outside the store."""

import time
from functools import partial
from pathlib import Path

from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.store.rpc import STORAGE, WRITE_TIMEOUT_S
from roundtable.table.claim_manager import ClaimManager, TakeRequest
from roundtable.table.registry import SessionRegistry
from roundtable.table.rpc import TAKE
from roundtable_actors.calls import HandlerActor, answer, call_through, outcome_of, send_through
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request

CHECK_EVERY_S = 0.5
RESTART_GRACE_S = 2.0  # agents could not renew anything while this actor was down


class _Service(HandlerActor):
    """The base of the claims and sessions actors. Under a daemon, it also expires what is overdue."""

    def __init__(self, client: Client, root: Root, service: ClaimManager | SessionRegistry) -> None:
        super().__init__(client, service.handlers)
        self._service = service
        # Without the daemon, overdue records wait for `claims expire`, or for a request that they block.
        if root.folder.daemon():
            self.in_background(self._expire_periodically)

    def _expire_periodically(self) -> None:
        time.sleep(RESTART_GRACE_S)
        while True:
            outcome_of(self._service.expire_overdue)  # the next write will report a broken store
            time.sleep(CHECK_EVERY_S)


class Claims(_Service):
    """The claim manager's actor.

    The usual request, for a few small files, gets no thread of its own: switching between threads would cost
    more than its work. It is prepared as it arrives, and goes to the writer in a batch.
    """

    def __init__(self, client: Client, root: list[str]) -> None:
        project_root = Root(*map(Path, root))
        self._manager = ClaimManager(project_root.path, project_root.reader, call_through(client))
        super().__init__(client, project_root, self._manager)
        self._write = send_through(client, STORAGE, self.workers.run, WRITE_TIMEOUT_S)

    def on_request(self, request: Request) -> None:
        prepared = None
        if request.kind == TAKE:
            prepared = outcome_of(partial(self._manager.prepare_if_quick, request.parse(TakeRequest)))
        if prepared is None:
            super().on_request(request)
        elif isinstance(prepared, RoundtableError):
            answer(request, prepared)
        else:  # the writer recognises a request that is sent again
            self._write(prepared.kind, prepared.to_json(), request.id, partial(answer, request))


class Sessions(_Service):
    """The session registry's actor."""

    def __init__(self, client: Client, root: list[str]) -> None:
        project_root = Root(*map(Path, root))
        super().__init__(client, project_root, SessionRegistry(project_root.reader, call_through(client)))
