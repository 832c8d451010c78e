"""A runner's access to its run's journal."""

import contextlib
import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, TypeVar

from pydantic import BaseModel

from roundtable.core.errors import Interrupted, RoundtableError, StoreError
from roundtable.core.secrets import Redactor
from roundtable.journal.records import Attempt, Run, attempts_at, find_run
from roundtable.journal.run_commands import AddNote, EndRun
from roundtable.journal.step_commands import BeginStep, DropStep, FinishStep, StepKey
from roundtable.store.database import Reader
from roundtable.store.deferred import DeferredWrite, after
from roundtable.store.rpc import CANCEL_TURNS, Call, ReturnsReply, seat_name, write
from roundtable.store.waiting_writes import DiskWait


class StepResult(BaseModel):
    """The stored result of a step that calls no model."""

    @property
    def headline(self) -> str:
        """A few words about the result, for the progress display."""
        return ""


class RunIds(TypedDict):
    run_id: str
    epoch: str


R = TypeVar("R", bound=StepResult)
T = TypeVar("T")


def fingerprint(*inputs: Any) -> str:
    """Return a short hash of the inputs. Values that are not JSON are hashed by their `str`."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:32]


def keyed_step(step: str, *subject: Any) -> str:
    """Return a step name that includes a hash of its subject.

    When the subject differs at a resume, the name does too, so the step is done again.
    """
    return f"{step}@{fingerprint(*subject)[:8]}"


@dataclass(frozen=True)
class Journal:
    """A runner's handle on one run in one epoch. It reads the run's steps, and sends writes to the writer.

    An epoch is a random id for one start or resume. The store refuses writes from any earlier epoch.
    """

    run_id: str
    epoch: str
    reader: Reader
    call: Call
    redact: Redactor
    stopping: threading.Event = field(default_factory=threading.Event)
    # Set when the run is going to end as soon as its work in flight has, so that no thread stays paused.
    ending: threading.Event = field(default_factory=threading.Event)
    # For each step that `once` has returned, when the attempt that gave its result began.
    used_results: dict[str, float] = field(default_factory=dict)
    # By request id, the writes that are not yet known to be committed. See `defer`.
    deferred: dict[str, DeferredWrite] = field(default_factory=dict)
    _disk_wait: DiskWait = field(default_factory=DiskWait)
    _prefix: str = ""  # see `within`

    def within(self, name: str) -> "Journal":
        """Return a journal whose steps are stored as NAME/STEP, for work that runs side by side."""
        return replace(self, _prefix=f"{self.stored_name(name)}/", used_results=dict(self.used_results))

    def stored_name(self, step: str) -> str:
        """Return a step's name in the store. A name that was read from the store is returned as it is."""
        return self._prefix + step.removeprefix(self._prefix)

    @property
    def ids(self) -> RunIds:
        """The fields by which a command names this run and this epoch."""
        return {"run_id": self.run_id, "epoch": self.epoch}

    def write(self, command: ReturnsReply[T], request_id: str | None = None) -> T:
        """Have the writer apply a command, and return its reply. An unattended run waits for a full disk."""
        deferred = list(self.deferred.values())
        try:
            return write(after(deferred, self._patient_call), self.redact, command, request_id)
        finally:
            self.forget(each.request_id for each in deferred)

    def defer(self, command: ReturnsReply[object]) -> None:
        """Put a write off, so that it shares a commit with the next write or the start of the next call.

        A crash loses it, so it must be a write that a replay makes again.
        """
        later = DeferredWrite.of(command, self.redact)
        self.deferred[later.request_id] = later

    def flush(self) -> None:
        """Commit the deferred writes now."""
        if deferred := list(self.deferred.values()):
            try:
                deferred[-1].send(after(deferred[:-1], self._patient_call))
            finally:
                self.forget(each.request_id for each in deferred)

    def forget(self, request_ids: Iterable[str]) -> None:
        """Drop deferred writes that the writer has had."""
        for request_id in request_ids:
            self.deferred.pop(request_id, None)

    @property
    def _patient_call(self) -> Call:
        return self._disk_wait.patient(self.call, self.max_wait_for_disk_s, self.stopping)

    def max_wait_for_disk_s(self) -> float:
        """Return how long this run's writes wait while the store cannot be written."""
        with self.reader.snapshot(or_empty=True) as db:
            return self.max_wait_for_disk_in(find_run(db, self.run_id))

    def max_wait_for_disk_in(self, run: Run | None) -> float:
        """Return the same, for a caller that has read the run already."""
        # A runner that takes over a live run, after its supervisor's death, has not yet stored its epoch.
        if run and run.is_unattended and (run.epoch == self.epoch or run.status == "running"):
            return run.budget.max_pause_s
        return 0

    def run(self) -> Run:
        with self.reader.snapshot() as db:
            run = find_run(db, self.run_id)
        assert run, "a run is opened before it is read"
        return run

    def is_current(self) -> bool:
        """Return whether the run is still running in this epoch, and has not been ended or taken over."""
        run = self.run()
        return (run.status, run.epoch) == ("running", self.epoch)

    def attempts(self, name: str) -> list[Attempt]:
        """Return the attempts at one step, oldest first."""
        with self.reader.snapshot() as db:
            return attempts_at(db, self.run_id, self.stored_name(name))

    def stored(self, name: str, result_type: type[R]) -> R | None:
        """Return the newest result of a step that calls no model, or None if it has not finished."""
        done = [each for each in self.attempts(name) if each.status == "done"]
        return result_type.model_validate(done[-1].result) if done else None

    def key(self, name: str, attempt: int) -> StepKey:
        return StepKey(run_id=self.run_id, name=self.stored_name(name), attempt=attempt)

    def once(
        self,
        name: str,
        inputs: Any,
        result_type: type[R],
        work: Callable[[], R],
        *,
        shows_settings: bool = True,
    ) -> R:
        """Do a step that calls no model, or return its stored result if it was done with the same inputs.

        `work` may be cut short by a crash and begun again, so it must be safe to repeat. With
        `shows_settings`, doing the step anew at a resume means that the user has changed one of its settings.
        """
        used_results = self.used_results if shows_settings else {}
        input_hash, history = fingerprint(inputs), self.attempts(name)
        for attempt in history:
            if (attempt.status, attempt.input_hash) == ("done", input_hash):
                used_results[name] = attempt.began_at
                return result_type.model_validate(attempt.result)
        self.check()
        key = self.key(name, len(history) + 1)
        if not self.write(BeginStep(key=key, epoch=self.epoch, input_hash=input_hash)).allowance:
            # A dead runner's last write came in late.
            return self.once(name, inputs, result_type, work, shows_settings=shows_settings)
        used_results[name] = time.time()
        try:
            result = work()
        except StoreError:
            raise
        except (RoundtableError, OSError):
            with contextlib.suppress(RoundtableError):  # left open, it would later be taken for a crash
                self.write(DropStep(key=key))
            raise
        stored = self.redact.everywhere(result.model_dump(mode="json"))
        self.write(FinishStep(key=key, result=stored, headline=result.headline))
        return result_type.model_validate(stored)  # exactly what a replay would read

    def note(self, text: str, level: Literal["info", "warning"] = "info") -> None:
        """Show a line to the user. The same text is shown once per epoch, even if the runner restarts."""
        self.write(AddNote(run_id=self.run_id, level=level, text=text), fingerprint(self.epoch, text))

    def check(self, pause_s: float = 0) -> None:
        """Wait for `pause_s`, and raise `Interrupted` as soon as the run is told to stop."""
        if self.stopping.wait(min(pause_s, threading.TIMEOUT_MAX)):
            raise Interrupted("the run was interrupted")

    def interrupt(self, seats: Iterable[str]) -> None:
        """Stop the run, from another thread.

        The ending is recorded first, so that no new call can begin after the seats' calls are cancelled.
        """
        self.stopping.set()
        status = Interrupted.exit_status
        with contextlib.suppress(RoundtableError):
            self.write(EndRun(run_id=self.run_id, epoch=self.epoch, status="interrupted", exit_status=status))
        self.cancel_turns(seats)

    def cancel_turns(self, seats: Iterable[str]) -> None:
        """Have these seats stop the model calls that they are making for this run."""
        for seat in seats:
            with contextlib.suppress(RoundtableError):  # a dead seat has nothing to cancel
                self.call(seat_name(seat), CANCEL_TURNS, self.run_id, timeout=1)
