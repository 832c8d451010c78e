"""The merge queue, and the only writer of the project's files and branches."""

from functools import partial
from pathlib import Path

from roundtable.config.root import Root
from roundtable.landing import integrator
from roundtable_actors.calls import Answering, call_through
from roundtable_supervisor.client import Client


class Integrator(Answering):
    def __init__(self, client: Client, root: list[str], env: dict[str, str]) -> None:
        place = Root(*map(Path, root))
        self._rules = integrator.Integrator(place, env, call_through(client))
        super().__init__(client, self._rules.handlers)
        self.in_background(partial(self._rules.work, unasked=bool(place.folder.resident())))

    def on_stop(self) -> None:
        self._rules.stop()
