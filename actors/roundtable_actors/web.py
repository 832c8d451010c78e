"""The actor that serves the web page. It keeps no state that matters, so a browser only has to reconnect."""

from pathlib import Path
from typing import Any

from roundtable.client.endpoints import Endpoints
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.web.server import WebServer
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request


class Web(Actor):
    """Runs the web server's event loop on a thread."""

    def __init__(
        self, client: Client, root: list[str], endpoints: dict[str, Any], env: dict[str, str]
    ) -> None:
        super().__init__(client)
        place, listening = Root(*map(Path, root)), Endpoints.model_validate(endpoints)
        try:
            self._server = WebServer(place, listening, env, call_through(client))
        except RoundtableError as error:
            raise GiveUp(str(error)) from None
        self.in_background(self._server.run)

    def on_ping(self, request: Request) -> None:
        """Answer from the event loop, so that a stuck loop counts as a hung actor."""
        self._server.loop.call_soon_threadsafe(request.reply)
