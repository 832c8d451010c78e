"""The actor that sends one run's notifications. Whatever happens to it, the run goes on."""

import threading
from functools import partial
from typing import Any

from roundtable.notifications.notifier import Notifier, NotifierSpec
from roundtable.notifications.targets import targets_of
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client


class NotifierActor(Actor):
    """Runs a `Notifier` for each target, on a thread of its own, and stops itself when all have finished."""

    def __init__(self, client: Client, **fields: Any) -> None:
        super().__init__(client)
        spec, call = NotifierSpec.model_validate(fields), call_through(client)
        self._notifiers = [Notifier(spec, *target, call) for target in targets_of(spec.notify).items()]
        self._stopping = threading.Event()

    def on_start(self) -> None:
        self._threads = [self.in_background(partial(each.follow, self._stopping)) for each in self._notifiers]
        self.in_background(self._stop_when_finished)

    def on_stop(self) -> None:
        self._stopping.set()
        self._join()

    def _stop_when_finished(self) -> None:
        self._join()
        if not self._stopping.is_set():
            self.stop()

    def _join(self) -> None:
        for thread in self._threads:
            thread.join()
