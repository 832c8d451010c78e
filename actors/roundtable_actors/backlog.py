"""The actor that works through the issues with `forge.label`. It keeps no state outside the store."""

import threading
from pathlib import Path

from roundtable.client.backlog.watcher import Watcher
from roundtable.config.root import Root
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client

FINISH_LOOK_S = 3  # a look that takes longer is cut off, which is as safe as a kill


class Backlog(Actor):
    """Runs a `Watcher` on a thread."""

    def __init__(self, client: Client, root: list[str], env: dict[str, str]) -> None:
        super().__init__(client)
        self._stopping = threading.Event()
        self._watcher = Watcher(Root(*map(Path, root)), env, call_through(client), self._stopping)

    def on_start(self) -> None:
        self._thread = self.in_background(self._watcher.watch)

    def on_stop(self) -> None:
        self._stopping.set()
        self._thread.join(FINISH_LOOK_S)
