"""Sends one request through a vendor's SDK, with cancellation, a size limit and dropping of refused options.

The SDKs' async clients are used because a blocked read cannot be cancelled. They all run on one event loop,
so that a seat's turns share connections.
"""

import asyncio
import contextlib
import functools
import importlib
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from roundtable.providers.failures import ProviderError, classify, failure_code, retry_after
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn

MAX_RESPONSE_BYTES = 128 * 2**20
NO_KEY = "none"  # a placeholder, so that an SDK does not look for a key in the environment

H = TypeVar("H")
Send = Callable[[set[str]], Awaitable[None]]

_responses: ContextVar[list[Any]] = ContextVar("responses")
_rejected: dict[tuple[object, ...], set[str]] = {}
_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()


async def _record_response(response: Any) -> None:
    _responses.get().append(response)


def http_options() -> dict[str, Any]:
    """Return the options for an SDK's HTTP client: a response hook, and no timeout (`Stream` has one)."""
    return {"timeout": None, "event_hooks": {"response": [_record_response]}}


def shared_http(make: Callable[..., H]) -> Callable[[], H]:
    """Create an SDK's HTTP client now, and return a function that returns that client.

    Call this at import, so that it runs once in the fork server and not in each seat. Loading certificates
    and lazy imports takes a tenth of a second. No connection is opened yet.
    """
    http = functools.cache(lambda: make(**http_options()))
    with contextlib.suppress(Exception):  # such as a malformed proxy, which the first call will report
        http()
        importlib.import_module("anyio._backends._asyncio")
    return http


def api_key(turn: Turn) -> str:
    """Return the turn's API key, or a placeholder if the provider needs none."""
    return turn.env.get(turn.provider.api_key_env or "", "").strip() or NO_KEY


def exchange(turn: Turn, stream: Stream, send: Send, optional: Mapping[str, str]) -> None:
    """Run `send(rejected)` to its end. `send` makes the request without the options named in `rejected`.

    `optional` maps each option that a model may refuse to a pattern that matches the server's refusal. A
    refused request costs nothing, so it is sent again without that option, within the same attempt.
    """
    responses: list[Any] = []
    future = asyncio.run_coroutine_threadsafe(_negotiate(turn, send, optional, responses), _shared_loop())
    ended = threading.Lock()  # the cheapest thing to wait on, and every call in flight wakes often
    ended.acquire()
    future.add_done_callback(lambda _: ended.release())
    try:
        while not ended.acquire(timeout=0.1):
            stream.check()
            if responses and responses[-1].num_bytes_downloaded > MAX_RESPONSE_BYTES:
                raise ProviderError("rejected", f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
        future.result()
    finally:
        future.cancel()
    if not stream.complete:
        raise ProviderError("transient", "the reply broke off before its end")


async def _negotiate(turn: Turn, send: Send, optional: Mapping[str, str], responses: list[Any]) -> None:
    """Send the request until the server accepts it, dropping one refused option each time.

    The dropped options are remembered, and later requests to this model leave them out from the start.
    """
    _responses.set(responses)
    known = _rejected.setdefault((turn.provider.sdk, turn.provider.address, turn.model), set())
    rejected = set(known)
    while True:
        responses.clear()
        try:
            await send(rejected)
            known |= rejected - {"output_cap"}  # the model may accept another agent's lower max_tokens
            return
        except ProviderError:
            raise
        except Exception as error:  # each SDK has its own exceptions, and a bad reply can raise anything
            response = responses[-1] if responses else None
            named = [name for name in optional if re.search(optional[name], str(error), re.IGNORECASE)]
            untried = [name for name in named if name not in rejected]
            if not (untried and response is not None and response.status_code in (400, 422)):
                raise _failure(turn, error, response) from None
            rejected.add(untried[0])


def _failure(turn: Turn, error: Exception, response: Any) -> ProviderError:
    """Classify an SDK's exception. `response` is None if the server was never reached."""
    message = str(error) or type(error).__name__
    if response is None:
        where = turn.provider.shown_address or "the provider"
        return ProviderError("transient", f"cannot reach {where}: {error.__cause__ or message}")
    wait_s = retry_after(response.headers, message)
    kind = classify(response.status_code, message, wait_s)
    variable = turn.provider.api_key_env
    advice = f"Put a valid key in {variable or 'a variable, and name it in api_key_env'}"
    return ProviderError(
        kind,
        message if str(response.status_code) in message else f"HTTP {response.status_code}: {message}",
        advice=advice if kind == "no_login" else None,
        retry_at=None if wait_s is None else time.time() + wait_s,
        code=failure_code(message),
    )


def _shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, daemon=True).start()
        return _loop
