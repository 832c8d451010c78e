"""Passes the user's messages into a call that is under way, for an agent that can be steered."""

import threading
from collections.abc import Mapping
from pathlib import Path

from roundtable.agents.seat import Job
from roundtable.core.secrets import Redactor
from roundtable.core.templates import Templates
from roundtable.journal.message_commands import RecordSteering
from roundtable.providers.stream import Steering
from roundtable.store.rpc import Call, write

_PROMPTS = Templates(Path(__file__).with_name("prompts"))


class Inbox:
    """The messages that `say --now` has sent to one call. The seat puts them in, and the call takes them."""

    def __init__(self, job: Job, call: Call) -> None:
        self._job, self._call = job, call
        self._texts: dict[int, str] = {}
        self._taken: set[int] = set()
        self._lock = threading.Lock()

    def put(self, texts: Mapping[int, str]) -> None:
        with self._lock:
            self._texts |= texts

    def take(self) -> Steering | None:
        """Return the new messages, with no text if there are none, or None if the call may not take them."""
        job, redact = self._job, Redactor(self._job.secrets)
        if not job.delivery or job.delivery.reader != job.seat:  # the call only borrows the seat's provider
            return None
        with self._lock:
            numbers = sorted(self._texts.keys() - self._taken)
            self._taken.update(numbers)
            texts = [self._texts[number] for number in numbers]
        text = redact("".join(_PROMPTS.parts("steering.md", texts=texts))) if texts else ""
        record = RecordSteering(key=job.key, reader=job.seat, numbers=numbers)
        return Steering(text, lambda: write(self._call, redact, record))
