"""The claim manager and the session registry. Both prepare writes and keep time, and hold nothing else."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from roundtable.errors import RoundtableError
from roundtable.root import Root
from roundtable.table.claim_manager import ClaimManager
from roundtable.table.registry import Registry
from roundtable_actors.calls import answer, call_through
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request

BEAT_S = 0.5
# Holders could not be heard while we were down or the machine slept, so they get time to speak up.
RESTART_GRACE_S, WAKING_GRACE_S = 2.0, 15.0


class _Service(Actor):
    def __init__(self, client: Client, root: Root, rules: ClaimManager | Registry) -> None:
        super().__init__(client)
        self._rules = rules
        # Under a passing command, what is due is left to `claims expire`, or to whoever needs it gone.
        if root.folder.resident():
            self.in_background(self._keep_time)

    def on_request(self, request: Request) -> None:
        if request.kind not in self._rules.handlers:
            return super().on_request(request)
        model, handler = self._rules.handlers[request.kind]
        body = request.parse(model)
        self.in_background(lambda: answer(request, _outcome(lambda: handler(body, request.id))))
        return None

    def _keep_time(self) -> None:
        pause_s = RESTART_GRACE_S
        while True:
            due_at = time.time() + pause_s
            time.sleep(pause_s)
            pause_s = WAKING_GRACE_S if time.time() > due_at + WAKING_GRACE_S else BEAT_S
            if pause_s == BEAT_S:
                _outcome(self._rules.keep_time)  # a broken store is reported to those who write to it


class Claims(_Service):
    def __init__(self, client: Client, root: list[str]) -> None:
        place = Root(*map(Path, root))
        super().__init__(client, place, ClaimManager(place.path, place.reader, call_through(client)))


class Sessions(_Service):
    def __init__(self, client: Client, root: list[str]) -> None:
        place = Root(*map(Path, root))
        super().__init__(client, place, Registry(place.reader, call_through(client)))


def _outcome(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except RoundtableError as error:
        return error
    except OSError as error:
        return RoundtableError(f"{error.filename}: {error.strerror}")
