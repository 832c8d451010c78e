"""Dispatch of tool calls, for all transports. Handlers block, so each call runs on a thread."""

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
from roundtable.store.rpc import GATEWAY, redacting
from roundtable.store.tokens import TOKEN_VARIABLE, Bearer, bearer_of
from roundtable.tools import tool_for
from roundtable.tools.declaration import Context, Result
from roundtable_supervisor.log import log
from roundtable_supervisor.workers import Workers

T = TypeVar("T")
MAX_CALLS = 1000  # running at one time; most of them are only waiting


class Unauthorized(RoundtableError):
    """The token is wrong, or its run has ended."""


class ToolDispatcher:
    """Authenticates callers and runs their tool calls. `template` holds what all calls' contexts share."""

    def __init__(self, template: Context) -> None:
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
            return await self.in_thread(partial(tool_for(name, context.caller).use, context, arguments))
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

        def settle(report: Callable[[Any], None], value: object) -> None:
            self._slots.release()
            if not outcome.cancelled():
                report(value)

        def run() -> None:
            try:
                loop.call_soon_threadsafe(settle, outcome.set_result, work())
            except BaseException as error:
                # A future refuses StopIteration as its exception.
                failure = RuntimeError(error) if isinstance(error, StopIteration) else error
                loop.call_soon_threadsafe(settle, outcome.set_exception, failure)

        await self._slots.acquire()
        self._workers.run(run)
        return await outcome
