"""The supervisor's record of one child, and the restart policy. This module does no I/O."""

import signal
from dataclasses import dataclass, field

from roundtable_supervisor.spec import ChildSpec, CrashReport, State


@dataclass
class Child:
    """The state of one supervised child, across its restarts."""

    spec: ChildSpec
    state: State = "waiting"
    pid: int | None = None
    due: float = 0.0  # when to start it if it is waiting, or to kill it if it is stopping
    was_told_to_stop: bool = False
    silent_for_s: float = 0.0
    restarts: int = 0
    recent_restarts: list[float] = field(default_factory=list)
    cause: str = ""  # why it is dying, where that is known before it has died
    traceback: str = ""
    give_up_message: str | None = None  # set once it has asked not to be restarted
    last_crash: CrashReport | None = None

    @property
    def has_process(self) -> bool:
        return self.state in ("starting", "running", "stopping")

    @property
    def active(self) -> bool:
        """Whether the child has a process or is waiting for one."""
        return self.has_process or self.state == "waiting"

    def stop(self, now: float) -> None:
        """Mark the child as stopping, or as stopped if it is still waiting to start."""
        if self.state == "waiting":
            self.state = "stopped"
        elif self.state in ("starting", "running"):
            self.state, self.due = "stopping", now + self.spec.shutdown_grace_s

    def exited(self, code: int, now: float) -> CrashReport | None:
        """Record an exit and decide whether to restart. Return a crash report, or None if it was expected."""
        spec, pid, cause, traceback = self.spec, self.pid, self.cause, self.traceback
        self.pid, self.cause, self.traceback, self.silent_for_s = None, "", "", 0.0
        if self.state == "stopping":
            self.state = "stopped"
            return None
        if code == 0 and spec.restart != "permanent":
            self.state = "finished"
            return None
        self.recent_restarts = [at for at in self.recent_restarts if now - at < spec.window_s]
        gave_up = self.give_up_message is not None
        if gave_up or spec.restart == "temporary" or len(self.recent_restarts) >= spec.max_restarts:
            self.state, delay = "failed", None
        else:
            delay = min(spec.backoff_s * 2.0 ** min(len(self.recent_restarts), 64), spec.max_backoff_s)
            self.state, self.due = "waiting", now + delay
            self.recent_restarts.append(now)
            self.restarts += 1
        self.last_crash = CrashReport(
            spec.name, pid, cause or _describe(code), traceback, self.restarts, delay, self.give_up_message
        )
        return self.last_crash


def _describe(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, -code)}"
