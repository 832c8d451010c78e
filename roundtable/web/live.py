"""The stream of server-sent events that tells a browser when to refresh.

Each event holds the version of every store, and a page knows the version that it shows. So a page that
reconnects has nothing to replay, and cannot miss a change.
"""

import asyncio
import json
from collections.abc import AsyncIterator

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from roundtable.web.stores import Stores

POLL_S, POLLS_PER_SEARCH, RECONNECT_MS = 0.1, 10, 500


def event_stream(stores: Stores, _request: Request) -> EventSourceResponse:
    return EventSourceResponse(_changes(stores))


async def _changes(stores: Stores) -> AsyncIterator[ServerSentEvent]:
    sent: dict[str, str] = {}
    while True:
        await run_in_threadpool(stores.find_all)
        for _ in range(POLLS_PER_SEARCH):
            if (versions := await run_in_threadpool(stores.versions)) != sent:
                sent = versions
                yield ServerSentEvent(json.dumps(versions), retry=RECONNECT_MS)
            await asyncio.sleep(POLL_S)
