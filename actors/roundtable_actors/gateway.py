"""The way in for MCP clients. It holds nothing that matters: a debate does not notice its death."""

import uuid
from pathlib import Path
from typing import Any

from roundtable.client.endpoints import Endpoints
from roundtable.config.load import secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.gateway.server import GatewayServer
from roundtable.store.rpc import AWAIT_GATEWAY, GATEWAY, SUPERVISOR, conductor_name
from roundtable.tools.declaration import Caller, Context
from roundtable.workflows.debate.spec import DebateSpec
from roundtable_actors import tree
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request
from roundtable_supervisor.wire import PING, CallError


class Gateway(Actor):
    def __init__(
        self, client: Client, root: list[str], endpoints: dict[str, Any], env: dict[str, str]
    ) -> None:
        super().__init__(client)
        self._call = call_through(client)
        place = Root(*map(Path, root))
        blank = Context(place, env, Redactor(secrets_at(place, env)), self._call, self._launch, Caller())
        try:
            self._serving = GatewayServer(blank, Endpoints.model_validate(endpoints), self._unready)
        except RoundtableError as error:
            raise GiveUp(str(error)) from None
        self.in_background(self._serving.run)

    def on_request(self, request: Request) -> None:
        if request.kind != AWAIT_GATEWAY:
            super().on_request(request)
        self.on_ping(request)

    def on_ping(self, request: Request) -> None:
        self._serving.loop.call_soon_threadsafe(request.reply)

    def on_stop(self) -> None:
        self._serving.close()

    def _launch(self, spec: DebateSpec) -> None:
        children = tree.for_debate(spec, uuid.uuid4().hex, tethered=False)
        self._call(SUPERVISOR, "start_children", [vars(child) for child in children])

    def _unready(self) -> list[str]:
        """Conductors come and go with their runs, and do not count."""
        try:
            children = self.client.call(SUPERVISOR, "children", timeout=2)
        except CallError:
            return [SUPERVISOR]
        wanted = [child["name"] for child in children if child["state"] not in ("finished", "stopped")]
        return [
            name
            for name in wanted
            if name != GATEWAY and not name.startswith(conductor_name("")) and self._is_silent(name)
        ]

    def _is_silent(self, name: str) -> bool:
        try:
            self.client.call(name, PING, timeout=1)
        except CallError:
            return True
        return False
