"""A conductor's handle on its run's journal."""

import contextlib
import hashlib
import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.journal.commands import BeginStep, EndRun, FinishStep, Note, StepKey
from roundtable.journal.records import Attempt, Run, attempts_at, find_run
from roundtable.store.database import Reader
from roundtable.store.rpc import CANCEL_TURNS, Call, ReturnsReply, seat_name, write


class StepResult(BaseModel):
    @property
    def headline(self) -> str:
        """A few words for the progress display."""
        return ""


R = TypeVar("R", bound=StepResult)
T = TypeVar("T")


def fingerprint(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:32]


def keyed_step(step: str, *subject: Any) -> str:
    """The name of a step that is taken anew, not refused, when its subject differs at a resume."""
    return f"{step}@{fingerprint(*subject)[:8]}"


@dataclass(frozen=True)
class Journal:
    run_id: str
    epoch: str
    reader: Reader
    call: Call
    redact: Redactor
    stopping: threading.Event = field(default_factory=threading.Event)

    def write(self, command: ReturnsReply[T], request_id: str | None = None) -> T:
        return write(self.call, self.redact, command, request_id)

    def run(self) -> Run:
        with self.reader.snapshot() as db:
            run = find_run(db, self.run_id)
        assert run, "a run is opened before it is read"
        return run

    def attempts(self, name: str) -> list[Attempt]:
        with self.reader.snapshot() as db:
            return attempts_at(db, self.run_id, name)

    def key(self, name: str, attempt: int) -> StepKey:
        return StepKey(run_id=self.run_id, name=name, attempt=attempt)

    def once(self, name: str, inputs: Any, result_type: type[R], work: Callable[[], R]) -> R:
        """Do work that calls no model, unless it has been done with these inputs. It may be cut short
        and begun again."""
        input_hash, history = fingerprint(inputs), self.attempts(name)
        for attempt in history:
            if (attempt.status, attempt.input_hash) == ("done", input_hash):
                return result_type.model_validate(attempt.result)
        self.check()
        key = self.key(name, len(history) + 1)
        if not self.write(BeginStep(key=key, epoch=self.epoch, input_hash=input_hash)).allowance:
            return self.once(name, inputs, result_type, work)  # a dead conductor's last write came in late
        result = work()
        stored = self.redact.everywhere(result.model_dump(mode="json"))
        self.write(FinishStep(key=key, result=stored, headline=result.headline))
        return result_type.model_validate(stored)  # just what a replay would see

    def note(self, text: str, level: Literal["info", "warning"] = "info") -> None:
        """Tell the user. The request id keeps a restarted conductor from saying it again."""
        self.write(Note(run_id=self.run_id, level=level, text=text), fingerprint(self.epoch, text))

    def check(self, pause_s: float = 0) -> None:
        if self.stopping.wait(min(pause_s, threading.TIMEOUT_MAX)):
            raise Interrupted("the run was interrupted")

    def interrupt(self, seats: Iterable[str]) -> None:
        """From another thread. The record is closed first, so that no call can begin after the cancelling."""
        self.stopping.set()
        status = Interrupted.exit_status
        with contextlib.suppress(RoundtableError):
            self.write(EndRun(run_id=self.run_id, epoch=self.epoch, status="interrupted", exit_status=status))
        self.cancel_turns(seats)

    def cancel_turns(self, seats: Iterable[str]) -> None:
        for seat in seats:
            with contextlib.suppress(RoundtableError):  # a dead seat has nothing to cancel
                self.call(seat_name(seat), CANCEL_TURNS, self.run_id, timeout=1)
