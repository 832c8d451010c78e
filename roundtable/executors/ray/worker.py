"""The Ray actor that does one job on a node. It lives no longer than whoever asked for it."""

import os
import threading
from typing import Any

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.executors.ray.messages import CacheState, Job, Payload, Progress, Result, release
from roundtable.executors.ray.node import NodeJob

POLL_S = 0.25


class Worker:
    """Asked in turn, and not a task that streams, because Ray Client has no streaming."""

    def identify(self) -> tuple[str, str]:
        """The node's address, and its Roundtable. This much must stay the same in every release."""
        from ray.util import get_node_ip_address

        self._node: str = get_node_ip_address()
        return self._node, release()

    def accept(self, job: dict[str, Any]) -> CacheState | Result:
        try:
            self._shift = NodeJob(Job.model_validate(job), os.environ)
            return self._shift.holdings(self._node)
        except (RoundtableError, OSError) as error:
            return Result(problem=str(error))

    def begin(self, parcel: Payload) -> None:
        self._result: Result | None = None
        self._thread = threading.Thread(target=self._work, args=(parcel,), daemon=True)
        self._thread.start()

    def poll(self, stop: bool) -> Progress | Result:
        if stop:
            self._shift.stopping.set()
        self._thread.join(POLL_S)
        return self._result or self._shift.progress()

    def _work(self, parcel: Payload) -> None:
        try:
            result = self._shift.work(parcel)
        except Exception as error:  # whatever it is, the coordinator is waiting
            problem = str(error) if isinstance(error, RoundtableError | OSError) else repr(error)
            result = Result(problem=problem, is_misconfigured=isinstance(error, ConfigError))
        redact = self._shift.machine.redact
        result.value, result.problem = redact.everywhere(result.value), redact(result.problem)
        self._result = result
