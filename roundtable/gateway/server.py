"""The gateway's event loop, which serves HTTP with uvicorn, and the JSON-lines socket."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from functools import partial

import uvicorn

from roundtable.client.endpoints import Endpoints, listen
from roundtable.gateway import jsonl
from roundtable.gateway.auth import AuthMiddleware, new_bridges_key
from roundtable.gateway.dispatcher import ToolDispatcher
from roundtable.gateway.http import McpApp
from roundtable.gateway.large_requests import LargeRequestMiddleware
from roundtable.gateway.names import MAX_BODY_BYTES
from roundtable.gateway.unix import listen_at
from roundtable.store.rpc import Send
from roundtable.tools.context import Context


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Wait for ever. uvicorn's own loop wakes ten times a second to see whether it should exit."""
        await self.on_tick(0)
        await asyncio.Future()


class GatewayServer:
    """Serves the tools on the configured HTTP port and JSON-lines socket, and on the seats' socket."""

    def __init__(
        self, template: Context, send_to_claims: Send, endpoints: Endpoints, unready: Callable[[], list[str]]
    ) -> None:
        """Bind the sockets, or raise `RoundtableError`. `unready` returns the actors that do not answer."""
        self._root, self._endpoints = template.root, endpoints
        self._dispatcher = ToolDispatcher(template, send_to_claims)
        self._app = McpApp(self._dispatcher, partial(self._dispatcher.in_thread, unready))
        self._key = new_bridges_key(self._root.bridges_key)  # before any bridge can connect
        self._port = endpoints.address and listen(endpoints.address)
        self._jsonl = endpoints.socket_path and listen_at(endpoints.socket_path)
        self._seats_path = template.root.folder.seats_socket
        self._seats = listen_at(self._seats_path)
        self._servers: asyncio.TaskGroup | None = None
        self.loop = asyncio.new_event_loop()

    def run(self) -> None:
        """Serve on this thread until the process ends."""
        self.loop.run_until_complete(self._serve())

    def close(self) -> None:
        """Remove the socket files. Calls in flight end with the process, and their callers retry."""
        for path in filter(None, (self._endpoints.socket_path, self._seats_path)):
            with contextlib.suppress(OSError):
                path.unlink()

    def restore_seats_socket(self) -> None:
        """Listen for seats again if their socket's file has been removed. Call it on the event loop."""
        if self._servers and not self._seats_path.exists() and self._seats_path.parent.exists():
            self._servers.create_task(self._serve_http(listen_at(self._seats_path), None))

    async def _serve(self) -> None:
        async with self._app.sessions.run(), asyncio.TaskGroup() as servers:
            self._servers = servers
            servers.create_task(self._serve_http(self._seats, None))
            if self._port:
                servers.create_task(self._serve_http(self._port, self._endpoints))
            if self._jsonl:
                serve_connection = partial(jsonl.serve_connection, self._dispatcher)
                server = await asyncio.start_unix_server(
                    serve_connection, sock=self._jsonl, limit=MAX_BODY_BYTES, backlog=1024
                )
                await server.serve_forever()

    async def _serve_http(self, listener: socket.socket, endpoints: Endpoints | None) -> None:
        app = AuthMiddleware(self._app, self._dispatcher, endpoints, self._root.path, self._key)
        config = uvicorn.Config(
            LargeRequestMiddleware(app),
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
