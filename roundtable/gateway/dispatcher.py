"""Where every way in meets the tools. Handlers block, so each call has a thread."""

import asyncio
import contextlib
import hmac
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from roundtable.core.errors import RoundtableError
from roundtable.store.tokens import TOKEN_VARIABLE, Bearer, bearer_of
from roundtable.tools import tool_for
from roundtable.tools.declaration import Context, Result
from roundtable_supervisor.workers import Workers

T = TypeVar("T")
MAX_CALLS = 1000  # at one time. Most only wait


class Unauthorized(RoundtableError):
    """The token is wrong, or its run has ended."""


class ToolDispatcher:
    def __init__(self, blank: Context) -> None:
        """`blank` is what all calls share."""
        self._blank, self._reader, self._redact, self.call = (
            blank,
            blank.root.reader,
            blank.redact,
            blank.call,
        )
        self._workers, self._room = Workers(), asyncio.Semaphore(MAX_CALLS)

    def seat_with(self, token: str) -> Bearer | None:
        """None for the operator's token."""
        operators = self._blank.env.get(TOKEN_VARIABLE)
        if operators and hmac.compare_digest(token.encode(errors="replace"), operators.encode()):
            return None
        if self._reader.has_tables():
            with self._reader.snapshot() as db:
                if seat := bearer_of(db, token):
                    return seat
        raise Unauthorized(f"this token is neither {TOKEN_VARIABLE} nor that of a seat at work")

    def context(self, **particulars: Any) -> Context:
        return replace(self._blank, abandoned=threading.Event(), on_delivery=[], **particulars)

    async def use(self, context: Context, name: str, arguments: Mapping[str, Any]) -> Result:
        """Raises `RoundtableError` and nothing else: one call's bug must not end the others."""
        try:
            return await self.in_thread(partial(tool_for(name, context.caller).use, context, arguments))
        except asyncio.CancelledError:
            context.abandoned.set()
            raise
        except RoundtableError as error:
            raise RoundtableError(self._redact(str(error))) from None
        except OSError as error:
            raise RoundtableError(
                self._redact(f"{error.filename or name}: {error.strerror or error}")
            ) from None
        except Exception as error:
            print(self._redact(traceback.format_exc()), file=sys.stderr)
            raise RoundtableError(
                f"{name} met a bug in Roundtable ({type(error).__name__}); see the log"
            ) from None

    def delivered(self, context: Context) -> None:
        if context.on_delivery and not context.abandoned.is_set():
            self._workers.run(partial(_quietly, context.delivered))

    async def in_thread(self, work: Callable[[], T]) -> T:
        """If the caller is cancelled, the work goes on, and keeps its room until it has ended."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def settle(report: Callable[[Any], None], value: object) -> None:
            self._room.release()
            if not outcome.cancelled():
                report(value)

        def run() -> None:
            try:
                loop.call_soon_threadsafe(settle, outcome.set_result, work())
            except BaseException as error:
                failure = (
                    RuntimeError(error) if isinstance(error, StopIteration) else error
                )  # as asyncio has it
                loop.call_soon_threadsafe(settle, outcome.set_exception, failure)

        await self._room.acquire()
        self._workers.run(run)
        return await outcome


def _quietly(work: Callable[[], None]) -> None:
    with contextlib.suppress(Exception):  # its caller has had the answer, so there is nobody to tell
        work()
