"""The data that describes a child: how to start, restart and stop it, and how it crashed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Restart = Literal[
    "permanent",  # always restarted
    "transient",  # restarted unless it finished
    "temporary",  # never restarted
]
State = Literal["waiting", "starting", "running", "stopping", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class ChildSpec:
    """Which actor a child runs, and its policy for restarts, health checks and shutdown."""

    name: str
    actor: str  # "package.module:Class"
    args: dict[str, Any] = field(default_factory=dict, repr=False)  # may carry API keys
    restart: Restart = "permanent"
    backoff_s: float = 0.01  # doubles with each restart in the window
    max_backoff_s: float = 2.0
    max_restarts: int = 10  # one more within the window, and the child has failed
    window_s: float = 60.0
    shutdown_grace_s: float = 5.0
    hang_after_s: float = 15.0
    mailbox_size: int = 1024
    stage: int = 0  # higher stages stop first, each all at once; stage 0 stops one by one, newest first
    while_locked: str | None = None  # a lock file: the child is stopped once nobody holds it
    preload: Sequence[str] = ()  # modules that the fork server imports first, for this child and later ones


@dataclass(frozen=True)
class CrashReport:
    """The supervisor's report of a child's unexpected exit, and of whether it will be restarted."""

    child: str
    pid: int | None
    reason: str
    traceback: str
    restarts: int
    restart_in_s: float | None  # None: it will not be restarted
    give_up_message: str | None = None  # the message of `GiveUp`, if the child raised that

    def __str__(self) -> str:
        then = "not restarted" if self.restart_in_s is None else f"restart {self.restarts}"
        return f"{self.child} (pid {self.pid}) {self.reason}; {then}"


@dataclass(frozen=True)
class BugReport(CrashReport):
    """A child's report of an unexpected exception that failed one request. The child goes on running."""

    restarts: int = 0
    restart_in_s: float | None = None

    def __str__(self) -> str:
        return f"{self.child} (pid {self.pid}) {self.reason}; still running"


@dataclass(frozen=True)
class CrashNotice:
    """What a child sends to its supervisor just before an exception ends it."""

    pid: int
    reason: str
    traceback: str
    give_up_message: str | None  # set if the child asks not to be restarted
