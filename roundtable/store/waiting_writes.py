"""Writes that wait while the store's disk is full, so that an unattended run loses no result."""

import threading
from collections.abc import Callable
from typing import Any

from roundtable.core.errors import StoreError
from roundtable.store.rpc import Call
from roundtable_supervisor.clock import awake_time, new_call_id

RETRY_S = 1.0


class DiskWait:
    """How long the store has been refusing writes. Threads share one, so that they also share its limit."""

    def __init__(self) -> None:
        self._since: float | None = None

    def patient(self, call: Call, limit_s: Callable[[], float], stopping: threading.Event) -> Call:
        """Return a `Call` that sends a request again while the store cannot be written.

        It gives up, and raises the store's error, after `limit_s()` seconds or when `stopping` is set.
        """

        def patient_call(name: str, kind: str, body: Any, **options: Any) -> Any:
            options["request_id"] = options.get("request_id") or new_call_id()  # a failed sync may commit
            while True:
                try:
                    reply = call(name, kind, body, **options)
                except StoreError as error:
                    if error.code != "disk_full":
                        raise
                    self._since = since = self._since or awake_time()
                    if awake_time() - since >= limit_s() or stopping.wait(RETRY_S):
                        raise
                else:
                    self._since = None
                    return reply

        return patient_call
