"""The gateway's event loop: uvicorn for HTTP, and the line-JSON socket beside it."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from functools import partial

import uvicorn

from roundtable.client.endpoints import Endpoints, listen
from roundtable.gateway import jsonl
from roundtable.gateway.auth import AuthMiddleware
from roundtable.gateway.dispatcher import ToolDispatcher
from roundtable.gateway.http import McpApp
from roundtable.gateway.names import MAX_BODY_BYTES
from roundtable.gateway.unix import listen_at
from roundtable.tools.declaration import Context


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second to see if it should exit. Ours ends with its process."""
        await self.on_tick(0)
        await asyncio.Future()


class GatewayServer:
    def __init__(self, blank: Context, endpoints: Endpoints, unready: Callable[[], list[str]]) -> None:
        """Raises `RoundtableError` if it cannot listen. `unready` names the actors that do not answer."""
        self._root, self._endpoints, self._desk = blank.root, endpoints, ToolDispatcher(blank)
        self._app = McpApp(self._desk, partial(self._desk.in_thread, unready))
        self._port = endpoints.address and listen(endpoints.address)
        self._lines = endpoints.socket_path and listen_at(endpoints.socket_path)
        self._seats = listen_at(blank.root.folder.seats_socket)
        self.loop = asyncio.new_event_loop()

    def run(self) -> None:
        self.loop.run_until_complete(self._serve())

    def close(self) -> None:
        """Calls in flight are cut off by the process's end, and their callers ask again."""
        for path in filter(None, (self._endpoints.socket_path, self._root.folder.seats_socket)):
            with contextlib.suppress(OSError):
                path.unlink()

    async def _serve(self) -> None:
        async with self._app.sessions.run(), asyncio.TaskGroup() as servers:
            servers.create_task(self._serve_http(self._seats, None))
            if self._port:
                servers.create_task(self._serve_http(self._port, self._endpoints))
            if self._lines:
                converse = partial(jsonl.converse, self._desk)
                server = await asyncio.start_unix_server(
                    converse, sock=self._lines, limit=MAX_BODY_BYTES, backlog=1024
                )
                await server.serve_forever()

    async def _serve_http(self, listener: socket.socket, endpoints: Endpoints | None) -> None:
        config = uvicorn.Config(
            AuthMiddleware(self._app, self._desk, endpoints, self._root.path),
            ssl_certfile=endpoints.certificate if endpoints else None,
            ssl_keyfile=endpoints.key if endpoints else None,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,  # nothing would keep it current
            timeout_keep_alive=120,  # longer than clients keep a connection, so that it is they who close it
        )
        await _Server(config).serve([listener])
