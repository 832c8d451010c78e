"""Dispatch of tool calls, for all transports. Handlers block, so a call with no `Shortcut` gets a thread."""

import asyncio
import hmac
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from roundtable.core.disk import disk_error
from roundtable.core.errors import Bug, RoundtableError
from roundtable.store.bugs import report_bug
from roundtable.store.rpc import GATEWAY, Send, redacting
from roundtable.store.tokens import TOKEN_VARIABLE, Bearer, bearer_of
from roundtable.tools import tool_for
from roundtable.tools.arguments import Result
from roundtable.tools.context import Context
from roundtable.tools.declaration import Shortcut
from roundtable_supervisor.log import log
from roundtable_supervisor.workers import Workers

T = TypeVar("T")
MAX_CALLS = 1000  # running at one time; most of them are only waiting


class Unauthorized(RoundtableError):
    """The token is wrong, or its run has ended."""


class ToolDispatcher:
    """Authenticates callers and runs their tool calls. `template` holds what all calls' contexts share."""

    def __init__(self, template: Context, send_to_claims: Send) -> None:
        """`send_to_claims` must give its outcomes on the event loop."""
        self._send_to_claims = send_to_claims
        self._template, self._reader, self._redact, self.call = (
            template,
            template.root.reader,
            template.redact,
            template.call,
        )
        self._workers, self._slots = Workers(), asyncio.Semaphore(MAX_CALLS)

    def seat_for_token(self, token: str) -> Bearer | None:
        """Return the seat that owns a token, or None if it is the operator's.

        Raises `Unauthorized` for any other token.
        """
        operators = self._template.env.get(TOKEN_VARIABLE)
        if operators and hmac.compare_digest(token.encode(errors="replace"), operators.encode()):
            return None
        if self._reader.has_tables():
            with self._reader.snapshot() as db:
                if seat := bearer_of(db, token):
                    return seat
        raise Unauthorized(f"this token is neither {TOKEN_VARIABLE} nor that of a seat at work")

    def context(self, **fields: Any) -> Context:
        """Return a new context for one call, with these fields set."""
        return replace(self._template, abandoned=threading.Event(), on_delivery=[], **fields)

    async def use(self, context: Context, name: str, arguments: Mapping[str, Any]) -> Result:
        """Run a tool and return its result.

        Every failure becomes a redacted `RoundtableError`, so that a bug in one call does not end the others.
        """
        log(f"tool {self._redact(name)}")
        try:
            tool = tool_for(name, context.caller)
            shortcut = tool.shortcut_for(context, arguments)
            if shortcut and (result := await self._take(shortcut)):
                return result
            return await self.in_thread(partial(tool.use, context, arguments))
        except asyncio.CancelledError:
            context.abandoned.set()
            raise
        except RoundtableError as error:
            raise RoundtableError(self._redact(str(error)), code=error.code) from None
        except OSError as error:
            plain = RoundtableError(f"{error.filename or name}: {error.strerror or error}")
            known = disk_error(error.errno, error.filename) or plain
            raise RoundtableError(self._redact(str(known)), code=known.code) from None
        except Exception as error:
            await self.in_thread(partial(self._report, error))
            raise Bug.in_request(name, error) from None

    async def _take(self, shortcut: Shortcut) -> Result | None:
        """Send a shortcut's request, and return its result. It counts towards MAX_CALLS until it ends."""
        answered = asyncio.get_running_loop().create_future()
        body = self._redact.everywhere(shortcut.body)
        await self._slots.acquire()
        self._send_to_claims(shortcut.kind, body, shortcut.request_id, partial(self._settle, answered))
        return shortcut.result(await answered)

    def delivered(self, context: Context) -> None:
        """Run a call's `on_delivery` callbacks in the background, now that its caller has the result."""
        if context.on_delivery and not context.abandoned.is_set():
            self._workers.run(partial(self._after_delivery, context))

    def _after_delivery(self, context: Context) -> None:
        try:
            context.delivered()
        except (RoundtableError, OSError):
            return  # its caller has had the answer, so there is nobody to tell
        except Exception as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        report_bug(redacting(self.call, self._redact), GATEWAY, error)

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Run blocking work on a thread, waiting first if MAX_CALLS are already running.

        If the caller is cancelled, the work continues, and counts towards the limit until it ends.
        """
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def run() -> None:
            try:
                loop.call_soon_threadsafe(self._settle, outcome, work())
            except BaseException as error:
                # A future refuses StopIteration as its exception.
                failure = RuntimeError(error) if isinstance(error, StopIteration) else error
                loop.call_soon_threadsafe(self._settle, outcome, failure)

        await self._slots.acquire()
        self._workers.run(run)
        return await outcome

    def _settle(self, future: asyncio.Future[Any], outcome: object) -> None:
        """Free a call's slot, and give its result or exception to its caller, if that still waits."""
        self._slots.release()
        if future.cancelled():
            return
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
