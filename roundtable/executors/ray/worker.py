"""The Ray actor that does one job on a node. It ends when the process that started it does."""

import os
import threading
from typing import Any

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.executors.ray.messages import CacheState, Job, Payload, Progress, Result, release
from roundtable.executors.ray.node import NodeJob

POLL_S = 0.25


class Worker:
    """A Ray actor for one job. The coordinator calls `identify`, `accept`, `begin` and then `poll`.

    It is polled, not a streaming task, because Ray Client does not support streaming.
    """

    def identify(self) -> tuple[str, str]:
        """Return the node's address and its Roundtable release. Never change this method's signature.

        It is how two different releases find out that they differ.
        """
        from ray.util import get_node_ip_address

        self._node: str = get_node_ip_address()
        return self._node, release()

    def accept(self, job: dict[str, Any]) -> CacheState | Result:
        """Take a job. Return what the node has cached for it, or a result that says what went wrong."""
        try:
            self._job = NodeJob(Job.model_validate(job), os.environ)
            return self._job.cache_state(self._node)
        except (RoundtableError, OSError) as error:
            return Result(problem=str(error))

    def begin(self, payload: Payload) -> None:
        """Start the job on a thread."""
        self._result: Result | None = None
        self._thread = threading.Thread(target=self._work, args=(payload,), daemon=True)
        self._thread.start()

    def poll(self, stop: bool) -> Progress | Result:
        """Wait briefly, and return the job's result or else its progress. With `stop`, interrupt it."""
        if stop:
            self._job.stopping.set()
        self._thread.join(POLL_S)
        return self._result or self._job.progress()

    def steer(self, text: str) -> None:
        """Pass the user's messages to the agent in mid-turn."""
        self._job.steer(text)

    def _work(self, payload: Payload) -> None:
        try:
            result = self._job.work(payload)
        except Exception as error:  # the coordinator needs a result, whatever went wrong
            problem = str(error) if isinstance(error, RoundtableError | OSError) else repr(error)
            code = error.code if isinstance(error, RoundtableError) else None
            result = Result(problem=problem, is_misconfigured=isinstance(error, ConfigError), code=code)
        redact = self._job.machine.redact
        result.value, result.problem = redact.everywhere(result.value), redact(result.problem)
        self._result = result
