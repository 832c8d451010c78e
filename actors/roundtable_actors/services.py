"""The claim manager and the session registry. Both prepare writes and keep time, and hold nothing else."""

import time
from pathlib import Path

from roundtable.config.root import Root
from roundtable.table.claim_manager import ClaimManager
from roundtable.table.registry import Registry
from roundtable_actors.calls import Answering, call_through, outcome_of
from roundtable_supervisor.client import Client

BEAT_S = 0.5
# Holders could not be heard while we were down or the machine slept, so they get time to speak up.
RESTART_GRACE_S, WAKING_GRACE_S = 2.0, 15.0


class _Service(Answering):
    def __init__(self, client: Client, root: Root, rules: ClaimManager | Registry) -> None:
        super().__init__(client, rules.handlers)
        self._rules = rules
        # Under a passing command, what is due is left to `claims expire`, or to whoever needs it gone.
        if root.folder.resident():
            self.in_background(self._keep_time)

    def _keep_time(self) -> None:
        pause_s = RESTART_GRACE_S
        while True:
            due_at = time.time() + pause_s
            time.sleep(pause_s)
            pause_s = WAKING_GRACE_S if time.time() > due_at + WAKING_GRACE_S else BEAT_S
            if pause_s == BEAT_S:
                outcome_of(self._rules.keep_time)  # a broken store is reported to those who write to it


class Claims(_Service):
    def __init__(self, client: Client, root: list[str]) -> None:
        place = Root(*map(Path, root))
        super().__init__(client, place, ClaimManager(place.path, place.reader, call_through(client)))


class Sessions(_Service):
    def __init__(self, client: Client, root: list[str]) -> None:
        place = Root(*map(Path, root))
        super().__init__(client, place, Registry(place.reader, call_through(client)))
