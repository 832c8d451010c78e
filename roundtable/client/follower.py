"""Following a run from a command: starting its actors, and waiting for its end.

If the process that supervises the actors exits, the command takes over from it.
"""

import contextlib
import os
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol, Self

from roundtable.client.interrupts import Interrupts
from roundtable.client.launch import Launch
from roundtable.client.supervisor import ENDED, NoOwnerYet, SupervisorClient, tree
from roundtable.config.notify import Occasion
from roundtable.core.errors import RoundtableError
from roundtable.journal.records import Run
from roundtable.journal.run_commands import StopRun
from roundtable.store.rpc import DISK_PROBLEM, STORAGE, SUPERVISOR, notifier_name, runner_name, write
from roundtable.views.runs import runs_with_ids
from roundtable.views.store import Store
from roundtable.workflows.base.spec import RunSpec
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked, try_lock
from roundtable_supervisor.spec import CrashReport

POLL_S = 0.25
DISK_POLL_S = 1.0


class Display(Protocol):
    """A view of a run's progress. It is a context manager, and stays open while a command follows the run."""

    cursor: int  # the id of the last event that it has seen

    def __enter__(self) -> object: ...

    def __exit__(self, *_: object) -> None: ...

    def refresh(self) -> object:
        """Show whatever has happened since the last call."""

    def has_verdict(self, epoch: str) -> bool:
        """Refresh, and return whether the runner of this epoch has finished."""

    def ring_on(self, occasions: Collection[Occasion]) -> None:
        """Ring the terminal's bell, if there is a terminal, at each of these from now on."""

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...


def client_for(spec: RunSpec, env: Mapping[str, str]) -> SupervisorClient:
    """Return a client of the run's supervisor. If it starts one, it preloads the run's modules."""
    return SupervisorClient(spec.folder, env, spec.redact, tree.modules_for(spec.kind))


class RunFollower:
    """Keeps one run of any kind going for as long as a command waits for it.

    Use it as a context manager, and print the result inside the block: on leaving it, a command that
    supervises other commands' runs stays until those have ended.
    """

    def __init__(
        self, launch: Launch, env: Mapping[str, str], client: SupervisorClient, display: Display
    ) -> None:
        self._launch, self._env, self._client, self._display = launch, env, client, display
        self._run_id, self._runner = launch.spec.run_id, runner_name(launch.spec.run_id)
        self._epoch = self._disk_problem = ""
        self._next_look_at_disk = awake_time() + DISK_POLL_S
        self._restarts: dict[str, int] = {}  # of each actor that this run needs
        self._notify, self._notifier = launch.spec.notify.settings, notifier_name(self._run_id)
        display.ring_on(self._notify.on if self._notify.bell else ())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        leave_at, has_told = min(Interrupts.count + 1, 2), False  # the next interrupt, or the second
        if self._notify.sends and self._epoch and not is_locked(self._client.folder.run_lock(self._run_id)):
            self._wait_for_notifications(leave_at)
        while not self._client.close(when_idle=Interrupts.count < leave_at, timeout=POLL_S):
            with contextlib.suppress(NoOwnerYet):
                if not has_told and self._supervises_others():
                    self._display.note(
                        "staying to supervise other runs of this project; Ctrl-C hands them over"
                    )
                    has_told = True

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Take the run's lock, open the display, and make the write that opens the run. Then call `wait`."""
        path = self._client.folder.run_lock(self._run_id)
        path.parent.mkdir(exist_ok=True)
        if (lock := try_lock(path, timeout_s=0.5)) is None:
            raise RoundtableError(f"run {self._run_id} is still going, under another command")
        try:
            Interrupts().listen()
            with self._display:
                if self._launch.opening:  # the seats' SDKs are imported while it is written
                    with contextlib.suppress(NoOwnerYet):
                        self._client.start(
                            [tree.storage(self._client.folder), *tree.seats(self._launch.spec)]
                        )
                for command in filter(None, [self._launch.follow_up, self._launch.opening]):
                    write(self._client.call, self._client.redact, command)
                yield
        finally:
            os.close(lock)

    def wait(self) -> bool:
        """Wait for the run. Return True when it has ended, or False once an interrupt has stopped it."""
        while not Interrupts.count and not self._has_ended():
            with contextlib.suppress(NoOwnerYet):
                self._keep_running()
                self._client.wait_for_events(self._run_id, self._display.cursor, timeout=POLL_S)
                self._warn_of_the_disk()
        if not (has_ended := self._has_ended()) or self._is_a_cancelled_pipeline():
            self._stop()
        return has_ended

    def cancel(self, reason: str) -> None:
        """End the run for good, unless it has ended already."""
        with contextlib.suppress(RoundtableError):
            stop = StopRun(run_id=self._run_id, status="cancelled", problem=reason)
            write(self._client.call, self._client.redact, stop)

    def run(self) -> Run | None:
        """Return the run's current record, or None if it was interrupted before anything was stored."""
        return next(iter(runs_with_ids(Store(self._client.folder), [self._run_id])), None)

    def _has_ended(self) -> bool:
        return self._display.has_verdict(self._epoch)

    def _is_a_cancelled_pipeline(self) -> bool:
        """Unlike a team's or a debate's, a pipeline's runner does not learn of a cancel in mid-call."""
        run = self.run()
        return bool(run and (run.kind, run.status) == ("pipeline", "cancelled"))

    def _warn_of_the_disk(self) -> None:
        """Say so if the store cannot be written. No event can tell of that, so the writer is asked."""
        if awake_time() < self._next_look_at_disk:
            return
        self._next_look_at_disk = awake_time() + DISK_POLL_S
        problem = self._client.try_call(STORAGE, DISK_PROBLEM, timeout=POLL_S)
        if problem and problem != self._disk_problem:
            self._display.warn(f"nothing can be stored: {problem}")
        self._disk_problem = self._disk_problem if problem is None else problem

    def _wait_for_notifications(self, leave_at: int) -> None:
        """Have the notifier send what is due and stop, and show its warnings. Its grace limits the wait."""
        self._client.try_call(SUPERVISOR, "stop_child", self._notifier)
        while Interrupts.count < leave_at and self._notifier_state() == "stopping":
            time.sleep(0.05)
        with contextlib.suppress(RoundtableError):  # the run's own result has been shown, and stands
            self._display.has_verdict(self._epoch)

    def _notifier_state(self) -> str | None:
        children = self._client.try_call(SUPERVISOR, "children") or []
        return next((child["state"] for child in children if child["name"] == self._notifier), None)

    def _supervises_others(self) -> bool:
        return any(
            name.startswith(runner_name("")) and name != self._runner and child["state"] == "running"
            for name, child in self._client.children(timeout=0.05).items()
        )

    def _keep_running(self) -> None:
        """Report the crashes of the run's actors, and start the run if no runner is up for it."""
        children = self._client.children()
        for name, known in self._restarts.items():
            if (child := children.get(name)) and child["last_crash"]:
                crash = CrashReport(**child["last_crash"])
                if child["state"] == "failed":
                    raise RoundtableError(self._client.describe_crash(crash))
                if child["restarts"] > known:
                    self._restarts[name] = child["restarts"]
                    self._display.warn(self._client.redact(str(crash)))
        runner = children.get(self._runner)
        if (not self._restarts or not runner or runner["state"] in ENDED) and not self._has_ended():
            self._start(children)

    def _start(self, present: Mapping[str, Mapping[str, Any]]) -> None:
        self._epoch, self._restarts = uuid.uuid4().hex, {}
        specs = tree.for_run(self._launch.spec, self._env, self._epoch, is_followed=True)
        self._client.start(specs)
        self._restarts = {spec.name: present.get(spec.name, {}).get("restarts", 0) for spec in specs}
        self._restarts.pop(self._notifier, None)  # the run can do without it

    def _stop(self) -> None:
        """Stop the runner and wait until it has, unless the user interrupts a second time."""
        self._display.note("stopping")
        with contextlib.suppress(NoOwnerYet):  # then nothing of ours is running
            self._client.stop(self._runner)
            while (
                Interrupts.count < 2
                and self._client.children().get(self._runner, {}).get("state") == "stopping"
            ):
                self._client.wait_for_events(self._run_id, self._display.cursor, timeout=0.05)
                self._display.refresh()
