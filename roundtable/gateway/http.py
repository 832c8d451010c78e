"""MCP over Streamable HTTP, on the official SDK. It is stateless, so a restart costs a client nothing."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from roundtable.core.errors import RoundtableError
from roundtable.gateway.auth import CALLER, HEALTH
from roundtable.gateway.dispatcher import ToolDispatcher
from roundtable.gateway.names import CALL_HEADER, MAX_BODY_BYTES, NAMES_HEADER, SESSION_PATH
from roundtable.gateway.session_endpoint import SessionEndpoint
from roundtable.tools import tools_for
from roundtable.tools.arguments import Result
from roundtable.tools.context import Context

_EXCHANGE = "roundtable.exchange"  # in the ASGI scope
INSTRUCTIONS = (
    "Other coding agents may be at work here. Before you edit a file or a symbol, claim it with "
    "resource.claim, and release it afterwards; table.get_state shows the tasks and who holds what. For a "
    "second opinion, call available_agents and then roundtable."
)


@dataclass(eq=False)
class _Exchange:
    """The state of one POST. A result counts as delivered only if the caller was still connected."""

    context: Context | None = None
    request_id: str | None = None
    abandoned: bool = False


class McpApp:
    """The gateway's ASGI application: MCP at /mcp, the health check, and bridges' sessions."""

    def __init__(self, dispatcher: ToolDispatcher, unready: Callable[[], Awaitable[list[str]]]) -> None:
        self._dispatcher, self._unready, self._session_endpoint = (
            dispatcher,
            unready,
            SessionEndpoint(dispatcher),
        )
        self._exchanges: set[_Exchange] = set()
        server: Server[Any] = Server(
            "roundtable",
            version=version("roundtable"),
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            get_tool_input_schema=lambda _: {"type": "object"},  # or each call would list the tools first
        )
        server.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self._on_cancelled
        )
        # Replies are event streams, because plain JSON ones would drop progress.
        self.sessions = StreamableHTTPSessionManager(
            server, stateless=True, max_request_body_size=MAX_BODY_BYTES
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == HEALTH:
            unready = await self._unready()
            health = {"status": "waiting", "for": unready} if unready else {"status": "ok"}
            await JSONResponse(health, 503 if unready else 200)(scope, receive, send)
        elif scope["path"] == SESSION_PATH:
            await self._session_endpoint(scope, receive, send)
        elif scope["path"].rstrip("/") == "/mcp":
            await self._exchange(scope, receive, send)
        else:
            await JSONResponse({"error": "MCP is at /mcp"}, 404)(scope, receive, send)

    async def _exchange(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[_EXCHANGE] = exchange = _Exchange()
        is_answered = False

        async def receive_or_notice_a_hang_up() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect" and not is_answered:
                exchange.abandoned = True
            return message

        async def send_and_notice_the_answer(message: Message) -> None:
            nonlocal is_answered
            is_answered |= bool(exchange.context and message.get("body") and not exchange.abandoned)
            await send(message)

        self._exchanges.add(exchange)
        try:
            await self.sessions.handle_request(scope, receive_or_notice_a_hang_up, send_and_notice_the_answer)
        finally:
            self._exchanges.discard(exchange)
        if exchange.context and is_answered and not exchange.abandoned:
            self._dispatcher.delivered(exchange.context)

    async def _on_cancelled(
        self, _: ServerRequestContext[Any], params: types.CancelledNotificationParams
    ) -> None:
        """Mark a cancelled request's result as undelivered, so that it is kept for a retry.

        The call is not stopped: the server is stateless, so the request id may be another client's.
        """
        for exchange in self._exchanges:
            exchange.abandoned |= exchange.request_id == str(params.request_id)

    async def _list_tools(self, ctx: ServerRequestContext[Any], _: Any) -> types.ListToolsResult:
        assert ctx.request
        is_plain = ctx.request.headers.get(NAMES_HEADER) == "plain"
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name.replace(".", "_") if is_plain else tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    annotations=types.ToolAnnotations(read_only_hint=tool.only_reads),
                )
                for tool in tools_for(ctx.request.scope[CALLER])
            ]
        )

    async def _call_tool(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        assert ctx.request
        loop, steps, exchange = asyncio.get_running_loop(), itertools.count(1), ctx.request.scope[_EXCHANGE]

        def report(message: str) -> None:
            sending = asyncio.run_coroutine_threadsafe(
                ctx.session.report_progress(next(steps), None, message), loop
            )
            # A caller that has gone, or does not read, misses this progress report.
            with contextlib.suppress(Exception):
                sending.result(timeout=5)

        caller, call_id = ctx.request.scope[CALLER], ctx.request.headers.get(CALL_HEADER)
        context = self._dispatcher.context(caller=caller, call_id=call_id, report=report)
        exchange.request_id = str(ctx.request_id)
        try:
            result = await self._dispatcher.use(context, params.name, params.arguments or {})
        except RoundtableError as error:
            return types.CallToolResult(
                content=[types.TextContent(type="text", text=str(error))],
                is_error=True,
                _meta={"code": error.code},
            )
        finally:
            exchange.context = context
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=_as_text(result))], structured_content=result
        )


def _as_text(result: Result) -> str:
    return result["text"] if "text" in result else json.dumps(result, ensure_ascii=False)
