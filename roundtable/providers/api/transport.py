"""The HTTP layer under every SDK. It picks each request's proxy, and keeps what the SDKs do not pass on."""

import contextlib
import functools
import importlib
import socket
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from roundtable.providers.proxies import proxy_for

# A model may think in silence for minutes, and some routers drop a connection that is idle for that long.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
if hasattr(socket, "TCP_KEEPIDLE"):
    _KEEP_ALIVE.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60))


@dataclass
class HttpCall:
    """What is known about the request that an SDK is making, with any redirects."""

    query: str  # from the provider's address. The SDKs would drop it, or add their path after it
    proxy: str | None = None
    response: Any = None  # None until the server answers


current_call: ContextVar[HttpCall] = ContextVar("current_call")


class Transport:
    """An asynchronous transport for a client of `library`, which is httpx or httpx2.

    Create it at import, so that the work is done once in the fork server and not in each seat. Loading
    certificates and lazy imports takes a tenth of a second. No connection is opened yet.
    """

    def __init__(self, library: ModuleType) -> None:
        self._library = library
        self._pool_for = functools.cache(self._new_pool)
        with contextlib.suppress(OSError):  # such as a missing SSL_CERT_FILE, which the first call reports
            self._pool_for(None)
        importlib.import_module("anyio._backends._asyncio")

    def client_options(self) -> dict[str, Any]:
        """Return the options for an SDK's HTTP client. It needs no timeout, since `Stream` has one."""
        return {"transport": self, "timeout": None}

    async def handle_async_request(self, request: Any) -> Any:
        call = current_call.get()
        if call.query and call.response is None:  # a redirect says for itself what its query is
            request.url = request.url.copy_merge_params(call.query)
        call.proxy = proxy_for(str(request.url))
        call.response = await self._pool_for(call.proxy).handle_async_request(request)
        return call.response

    async def aclose(self) -> None:
        """Keep the connections open, since other clients share them."""

    def _new_pool(self, proxy: str | None) -> Any:
        return self._library.AsyncHTTPTransport(
            proxy=proxy,
            # The provider's `max_concurrent` is the limit on connections.
            limits=self._library.Limits(max_connections=None, max_keepalive_connections=100),
            socket_options=_KEEP_ALIVE,
        )
