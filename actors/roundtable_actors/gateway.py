"""The actor that serves MCP. It keeps no state that matters, so a debate does not notice its restart."""

import uuid
from pathlib import Path
from typing import Any

from roundtable.client.endpoints import Endpoints
from roundtable.client.hand_over import HandOvers
from roundtable.config.load import secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.gateway.server import GatewayServer
from roundtable.store.rpc import AWAIT_GATEWAY, CLAIMS, GATEWAY, SUPERVISOR, notifier_name, runner_name
from roundtable.tools.context import Caller, Context
from roundtable.workflows.base.spec import RunSpec
from roundtable_actors import tree
from roundtable_actors.calls import call_through, send_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request
from roundtable_supervisor.wire import PING, CallError
from roundtable_supervisor.workers import Work


class Gateway(Actor):
    """Runs the gateway's event loop on a thread, and starts the runs that its tools ask for."""

    def __init__(
        self, client: Client, root: list[str], endpoints: dict[str, Any], env: dict[str, str]
    ) -> None:
        super().__init__(client)
        self._call = call_through(client)
        place = Root(*map(Path, root))
        redact, hand_overs = Redactor(secrets_at(place, env)), HandOvers(place, env, self._call, self._launch)
        context = Context(place, env, redact, self._call, self._launch, hand_overs, Caller())
        send = send_through(client, CLAIMS, self._run_on_loop)
        try:
            self._serving = GatewayServer(context, send, Endpoints.model_validate(endpoints), self._unready)
        except RoundtableError as error:
            raise GiveUp(str(error)) from None
        self.in_background(self._serving.run)

    def on_request(self, request: Request) -> None:
        if request.kind != AWAIT_GATEWAY:
            super().on_request(request)
        self.on_ping(request)

    def on_ping(self, request: Request) -> None:
        """Answer from the event loop, so that a stuck loop counts as a hung actor."""
        self._run_on_loop(self._serving.restore_seats_socket)
        self._run_on_loop(request.reply)

    def on_stop(self) -> None:
        self._serving.close()

    def _run_on_loop(self, work: Work) -> None:
        self._serving.loop.call_soon_threadsafe(work)

    def _launch(self, spec: RunSpec, epoch: str = "") -> None:
        children = tree.for_run(spec, {}, epoch or uuid.uuid4().hex, is_followed=False)
        self._call(SUPERVISOR, "start_children", [vars(child) for child in children])

    def _unready(self) -> list[str]:
        """Return the names of the actors that should be up and do not answer.

        Runners and notifiers come and go, and do not count.
        """
        try:
            children = self.client.call(SUPERVISOR, "children", timeout=2)
        except CallError:
            return [SUPERVISOR]
        wanted = [child["name"] for child in children if child["state"] not in ("finished", "stopped")]
        skipped = GATEWAY, runner_name(""), notifier_name("")
        return [name for name in wanted if not name.startswith(skipped) and self._is_unresponsive(name)]

    def _is_unresponsive(self, name: str) -> bool:
        try:
            self.client.call(name, PING, timeout=1)
        except CallError:
            return True
        return False
