"""Sends one request through a vendor's SDK, with cancellation, a size limit and dropping of refused options.

The SDKs' async clients are used because a blocked read cannot be cancelled. They all run on one event loop,
so that a seat's turns share connections.
"""

import asyncio
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping

from roundtable.config.provider import without_secrets
from roundtable.providers.api.limits import require_whole_prompt
from roundtable.providers.api.transport import HttpCall, current_call
from roundtable.providers.failures import ProviderError, classify, codes_in, failure_code, retry_after
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn

MAX_RESPONSE_BYTES = 128 * 2**20
NO_KEY = "none"  # a placeholder, so that an SDK does not look for a key in the environment
_STATUS_BY_TYPE = {"invalid_request_error": 400, "permission_error": 403, "not_found_error": 404}

Send = Callable[[set[str]], Awaitable[None]]

_rejected: dict[tuple[object, ...], set[str]] = {}
_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()


def base_url(turn: Turn) -> str:
    """Return the provider's address without its query, which the transport adds. It may be empty."""
    return turn.provider.address.partition("?")[0].rstrip("/")


def api_key(turn: Turn) -> str:
    """Return the turn's API key, or a placeholder if the provider needs none."""
    return turn.env.get(turn.provider.api_key_env or "", "").strip() or NO_KEY


def exchange(turn: Turn, stream: Stream, send: Send, optional: Mapping[str, str]) -> None:
    """Run `send(rejected)` to its end. `send` makes the request without the options named in `rejected`.

    `optional` maps each option that a model may refuse to a pattern that matches the server's refusal. A
    refused request costs nothing, so it is sent again without that option, within the same attempt.
    "temperature", "effort" and "schema" are in `rejected` from the start if the turn does not set them.
    """
    call = HttpCall(query=turn.provider.address.partition("?")[2])
    future = asyncio.run_coroutine_threadsafe(_negotiate(turn, send, optional, call), _shared_loop())
    ended = threading.Lock()  # the cheapest thing to wait on, and every call in flight wakes often
    ended.acquire()
    future.add_done_callback(lambda _: ended.release())
    try:
        while not ended.acquire(timeout=0.1):
            stream.awaits_server = call.response is None
            stream.check()
            if (response := call.response) and response.num_bytes_downloaded > MAX_RESPONSE_BYTES:
                raise ProviderError("rejected", f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
        future.result()
    finally:
        future.cancel()
    if not stream.complete:
        raise ProviderError("transient", "the reply broke off before its end")
    require_whole_prompt(turn, stream)


async def _negotiate(turn: Turn, send: Send, optional: Mapping[str, str], call: HttpCall) -> None:
    """Send the request until the server accepts it, dropping one refused option each time.

    The dropped options are remembered, and later requests to this model leave them out from the start.
    """
    current_call.set(call)
    # A model may refuse one effort or max_tokens, and accept another.
    key = (turn.provider.sdk, turn.provider.address, turn.model, turn.effort, turn.agent.max_tokens)
    known = _rejected.setdefault(key, set())
    settings = {"temperature": turn.temperature, "effort": turn.effort, "schema": turn.reply_schema}
    unset = {name for name, value in settings.items() if value is None}
    rejected = known | unset
    while True:
        call.response = None
        try:
            await send(rejected)
            known |= rejected - unset - {"estimated_window"}  # which may do for another prompt
            return
        except ProviderError:
            raise
        except Exception as error:  # each SDK has its own exceptions, and a bad reply can raise anything
            response = call.response
            named = [name for name in optional if re.search(optional[name], str(error), re.IGNORECASE)]
            untried = [name for name in named if name not in rejected]
            if not (untried and response is not None and response.status_code in (400, 422)):
                raise _failure(turn, error, call) from None
            rejected.add(untried[0])


def _failure(turn: Turn, error: Exception, call: HttpCall) -> ProviderError:
    """Classify an SDK's exception."""
    message, response = str(error) or type(error).__name__, call.response
    if response is None:
        where = turn.provider.shown_address or "the provider"
        where += f" through the proxy {without_secrets(call.proxy)}" if call.proxy else ""
        return ProviderError("transient", f"cannot reach {where}: {_cause_of(error) or message}")
    wait_s = retry_after(response.headers, message)
    codes = codes_in(str(getattr(error, "body", "")))  # an error in mid-stream leaves them out of its message
    status = _status_inside(error) if response.is_success else response.status_code
    kind = classify(status, message, wait_s, codes)
    variable = turn.provider.api_key_env
    advice = f"Put a valid key in {variable or 'a variable, and name it in api_key_env'}"
    return ProviderError(
        kind,
        message if str(response.status_code) in message else f"HTTP {response.status_code}: {message}",
        advice=advice if kind == "no_login" else None,
        retry_at=None if wait_s is None else time.time() + wait_s,
        code=failure_code(message, codes),
        status=status,
    )


def _cause_of(error: BaseException) -> str:
    """Return the first message among an error's causes. The layers around a reset connection have none."""
    cause = error.__cause__ or error.__context__
    return (str(cause) or _cause_of(cause)) if cause else ""


def _status_inside(error: Exception) -> int | None:
    """Return the HTTP status that an error stands for, if it came after the server had already sent 200."""
    if re.fullmatch(r"[45][0-9]{2}", code := str(getattr(error, "code", ""))):
        return int(code)
    return _STATUS_BY_TYPE.get(str(getattr(error, "type", "")))


def _shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, daemon=True).start()
        return _loop
