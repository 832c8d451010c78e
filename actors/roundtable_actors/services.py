"""The actors of the claim manager and the session registry. They keep no state outside the store."""

import time
from pathlib import Path

from roundtable.config.root import Root
from roundtable.table.claim_manager import ClaimManager
from roundtable.table.registry import SessionRegistry
from roundtable_actors.calls import HandlerActor, call_through, outcome_of
from roundtable_supervisor.client import Client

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
    """The claim manager's actor."""

    def __init__(self, client: Client, root: list[str]) -> None:
        project_root = Root(*map(Path, root))
        super().__init__(
            client, project_root, ClaimManager(project_root.path, project_root.reader, call_through(client))
        )


class Sessions(_Service):
    """The session registry's actor."""

    def __init__(self, client: Client, root: list[str]) -> None:
        project_root = Root(*map(Path, root))
        super().__init__(client, project_root, SessionRegistry(project_root.reader, call_through(client)))
