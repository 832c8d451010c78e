"""The integrator's actor, which is the only writer of the project's files and branches."""

from functools import partial
from pathlib import Path

from roundtable.config.root import Root
from roundtable.landing import integrator
from roundtable_actors.calls import HandlerActor, call_through
from roundtable_supervisor.client import Client


class Integrator(HandlerActor):
    """Serves the integrator's requests, and works through the merge queue in a background thread."""

    def __init__(self, client: Client, root: list[str], env: dict[str, str]) -> None:
        project_root = Root(*map(Path, root))
        self._integrator = integrator.Integrator(project_root, env, call_through(client))
        super().__init__(client, self._integrator.handlers)
        self.in_background(partial(self._integrator.work, eagerly=bool(project_root.folder.daemon())))

    def on_stop(self) -> None:
        self._integrator.stop()
