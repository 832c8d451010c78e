"""Refusing an HTTP request so that its sender gets the reason, however large the request is."""

import asyncio
import contextlib

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roundtable.gateway.names import TOO_LARGE

DISCARD_S = 10  # how long the rest of a refused request is read
_INVALID_REQUEST = -32600


class LargeRequestMiddleware:
    """ASGI middleware that reads a refused request to its end, and states the limit if that was the reason.

    Most clients send the whole request before they read. If the server closed first, they would see only a
    reset connection.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_sending = "expect" not in Headers(scope=scope)  # with that header, the body waits for a read
        is_too_large = False

        async def receive_and_notice_the_end() -> Message:
            nonlocal is_sending
            message = await receive()
            is_sending = message.get("more_body", False)
            return message

        async def send_after_the_end(message: Message) -> None:
            nonlocal is_too_large
            if message.get("status", 0) >= 400:
                is_too_large = message["status"] == 413
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(DISCARD_S):
                        while is_sending:
                            await receive_and_notice_the_end()
            if not is_too_large:
                await send(message)

        await self._app(scope, receive_and_notice_the_end, send_after_the_end)
        if is_too_large:
            error = {"code": _INVALID_REQUEST, "message": TOO_LARGE}
            await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 413)(scope, receive, send)
