"""The gateway's event loop: uvicorn for HTTP, and the line-JSON socket beside it."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

import uvicorn

from roundtable.gateway import lines
from roundtable.gateway.desk import Desk
from roundtable.gateway.endpoints import Endpoints, listen
from roundtable.gateway.guard import Guard
from roundtable.gateway.http import McpApp
from roundtable.gateway.names import MAX_BODY_BYTES
from roundtable.gateway.unix import listen_at
from roundtable.tools.declaring import Context


class Serving:
    def __init__(self, blank: Context, endpoints: Endpoints, unready: Callable[[], list[str]]) -> None:
        """Raises `RoundtableError` if it cannot listen. `unready` names the actors that do not answer."""
        self._root, self._endpoints, self._desk = blank.root, endpoints, Desk(blank)
        self._app = McpApp(self._desk, partial(self._desk.in_thread, unready))
        self._port = endpoints.address and listen(endpoints.address)
        self._socket = listen_at(endpoints.socket_path)
        self.loop = asyncio.new_event_loop()

    def run(self) -> None:
        self.loop.run_until_complete(self._serve())

    def close(self) -> None:
        """Calls in flight are cut off by the process's end, and their callers ask again."""
        with contextlib.suppress(OSError):
            self._endpoints.socket_path.unlink()

    async def _serve(self) -> None:
        converse = partial(lines.converse, self._desk)
        server = await asyncio.start_unix_server(
            converse, sock=self._socket, limit=MAX_BODY_BYTES, backlog=1024
        )
        if not self._port:
            await server.serve_forever()
            return
        config = uvicorn.Config(
            Guard(self._app, self._desk, self._endpoints, self._root.path),
            ssl_certfile=self._endpoints.certificate,
            ssl_keyfile=self._endpoints.key,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,  # longer than clients keep a connection, so that it is they who close it
        )
        async with self._app.sessions.run():
            await uvicorn.Server(config).serve([self._port])
