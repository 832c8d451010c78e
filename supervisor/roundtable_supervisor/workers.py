"""A pool of reusable threads, because starting a thread costs more than most requests do."""

import queue
import threading
from collections.abc import Callable

MAX_IDLE = 32
Work = Callable[[], object]


class Workers:
    """An unbounded thread pool: work starts at once, on a new thread if none is idle.

    An exception ends its thread, and so reaches `threading.excepthook`.
    """

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Work]] = []

    def run(self, work: Work) -> None:
        """Start `work` on an idle thread, or on a new one."""
        try:
            inbox = self._idle.pop()  # the last to have worked, whose caches are warm
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), daemon=True).start()
        inbox.put(work)

    def _serve(self, inbox: queue.SimpleQueue[Work]) -> None:
        while True:
            inbox.get()()
            if len(self._idle) >= MAX_IDLE:
                return
            self._idle.append(inbox)
