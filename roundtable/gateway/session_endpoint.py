"""The gateway's side of a bridge's session.

The session lasts as long as one open request, so the kernel tells us at once if the bridge dies.
"""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from roundtable.core.errors import RoundtableError
from roundtable.gateway.auth import CALLER
from roundtable.gateway.dispatcher import ToolDispatcher
from roundtable.store.rpc import Call
from roundtable.table import rpc

HEARTBEAT_S = 10
STALE_AFTER_S = 45  # for when the gateway dies along with the bridge


class Registration(BaseModel):
    """What a bridge says about itself when it opens its session."""

    adapter: Annotated[str, Field(pattern=r"^[\w.-]{1,50}$")]
    cwd: Annotated[str, Field(max_length=4096)]
    pid: Annotated[int | None, Field(gt=0, lt=2**31)] = None


class SessionEndpoint:
    """The ASGI endpoint for sessions: a POST holds one open, and a DELETE ends it."""

    def __init__(self, dispatcher: ToolDispatcher) -> None:
        self._dispatcher = dispatcher
        self._latest: dict[str, object] = {}  # a request that has been replaced must not end its session

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        session = scope[CALLER].session
        try:
            if not session or scope["method"] not in ("POST", "DELETE"):
                raise RoundtableError("this is for `roundtable mcp stdio`")
            if scope["method"] == "POST":
                registration = Registration.model_validate_json(await _body(receive))
                return await self._keep_alive(session, registration, receive, send)
            self._latest.pop(session, None)
            await self._call_sessions(
                lambda call: rpc.end_session(call, session, is_final=True, release_all=True)
            )
            reply = JSONResponse({})
        except (RoundtableError, ValidationError) as error:
            reply = JSONResponse({"error": str(error)}, 400)
        return await reply(scope, receive, send)

    async def _keep_alive(
        self, session: str, registration: Registration, receive: Receive, send: Send
    ) -> None:
        """Register the session, send its heartbeats, and mark it as lost when the bridge disconnects."""
        self._latest[session] = this = object()
        new = rpc.NewSession(
            id=session,
            agent_id=session,
            adapter=registration.adapter,
            cwd=registration.cwd,
            pid=registration.pid,
            stale_after_s=STALE_AFTER_S,
        )
        await self._call_sessions(lambda call: rpc.register_session(call, new))
        await send({"type": "http.response.start", "status": 200, "headers": []})
        hang_up = asyncio.ensure_future(receive())
        with contextlib.suppress(RoundtableError):  # the operator has ended it, and the bridge registers anew
            while not hang_up.done():
                await send({"type": "http.response.body", "body": b"\n", "more_body": True})
                if not (await asyncio.wait([hang_up], timeout=HEARTBEAT_S))[0]:
                    await self._call_sessions(lambda call: rpc.send_heartbeat(call, session))
            if self._latest.get(session) is this:
                del self._latest[session]
                await self._call_sessions(lambda call: rpc.end_session(call, session, "lost", is_final=True))
        hang_up.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def _call_sessions(self, request: Callable[[Call], object]) -> None:
        await self._dispatcher.in_thread(partial(request, self._dispatcher.call))


async def _body(receive: Receive) -> bytes:
    body, more = b"", True
    while more and len(body) < 2**16:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body", False)
    return body
