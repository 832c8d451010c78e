"""Reaching a store's supervisor: connect to its owner, or become the owner. Both then make the same calls."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from roundtable.client import prefork
from roundtable.client.prefork import tree as tree
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.store.project_folder import Owner, ProjectFolder
from roundtable.store.rpc import STORAGE, WAIT_FOR_EVENTS, refusal
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.spec import ChildSpec, CrashReport
from roundtable_supervisor.wire import SUPERVISOR, CallError

if TYPE_CHECKING:
    from roundtable_supervisor.supervisor import Supervisor

SILENT_OWNER_S = 60
ENDED = ("finished", "stopped", "failed")
_UNANSWERED = ("timeout", "busy", "closing")


class NoOwnerYet(Exception):
    """The owner is starting, leaving or dead. Ask again."""


class SupervisorClient:
    def __init__(
        self,
        folder: ProjectFolder,
        env: Mapping[str, str],
        redact: Redactor,
        preload: Sequence[str] = (),
        on_crash: Callable[[CrashReport], None] = lambda _: None,
        on_call: Mapping[str, Sequence[ChildSpec]] = {},
    ) -> None:
        """`on_call` says which actors a call to each name needs, beside the writer."""
        self._on_call = on_call
        self.folder, self.redact, self._preload, self._on_crash = folder, redact, preload, on_crash
        self._env = prefork.actors_environment(env)
        self._directory = socket_directory("roundtable", folder.database)
        self._client = Client(self._directory)
        self._supervisor: Supervisor | None = None
        self._heard_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """A temporary owner stays for the runs that other commands have begun under it."""
        self.close(when_idle=error_type is not KeyboardInterrupt, timeout=None)

    def own(self, lock: int, owner: Owner) -> None:
        from roundtable_supervisor.supervisor import Supervisor  # a command that only connects does without

        self.folder.announce(owner)
        self._supervisor = Supervisor(
            self._directory,
            lock,
            on_crash=self._log,
            preload=self._preload,
            env=self._env,
            fork_server=prefork.take(),
        )

    def children(self, timeout: float = 1) -> dict[str, dict[str, Any]]:
        return {child["name"]: child for child in self._ask("children", timeout=timeout)}

    def start(self, specs: Sequence[ChildSpec]) -> None:
        self._ask("start_children", [vars(spec) for spec in specs])

    def stop(self, name: str) -> None:
        self._ask("stop_child", name)

    def forget(self, name: str) -> None:
        self._ask("forget_child", name)

    def call(
        self, name: str, kind: str, body: Any, *, timeout: float = 60, request_id: str | None = None
    ) -> Any:
        """A `Call` that starts the actor if need be, and rides out a change of owner."""
        request_id, deadline, started = request_id or uuid.uuid4().hex, time.monotonic() + timeout, False
        while (left := deadline - time.monotonic()) > 0:
            try:
                if name == SUPERVISOR:
                    return self._ask(kind, body)
                child = self.children().get(name)
                if child and child["state"] == "failed" and started:
                    raise RoundtableError(self.describe_crash(CrashReport(**child["last_crash"])))
                if not child or child["state"] in ENDED:
                    self.start([tree.storage(self.folder), *self._on_call.get(name, ())])
                    started = True
                if child and child["pid"]:
                    return self._client.call(name, kind, body, timeout=min(left, 2), request_id=request_id)
                time.sleep(0.01)  # a call made now would back off, and be up to a quarter of a second late
            except NoOwnerYet:
                continue
            except CallError as error:
                if error.code not in _UNANSWERED:
                    raise refusal(error.code, str(error)) from None
        raise RoundtableError(f"{name} did not answer {kind} within {timeout:g} s")

    def try_call(self, name: str, kind: str, body: Any = None, timeout: float = 1) -> Any:
        """None if nobody answers in time. It starts nothing."""
        with contextlib.suppress(CallError):
            return self._client.call(name, kind, body, timeout=timeout)
        return None

    def wait_for_events(self, run_id: str | None, cursor: int, timeout: float) -> None:
        self.try_call(STORAGE, WAIT_FOR_EVENTS, [run_id, cursor], timeout)

    def describe_crash(self, crash: CrashReport) -> str:
        if crash.give_up_message is not None:  # its own words are meant for the user
            return self.redact(crash.give_up_message)
        log = self.folder.crash_log
        return self.redact(f"{crash.child} keeps crashing: it {crash.reason}. See {log}, then resume")

    def close(self, *, when_idle: bool, timeout: float | None) -> bool:
        """True once nothing runs under this command any more."""
        return not self._supervisor or self._supervisor.close(when_idle=when_idle, timeout=timeout)

    def hand_over(self) -> None:
        """Leave, so that another `SupervisorClient` can own the store. This one can still be used."""
        self.close(when_idle=True, timeout=None)
        self._supervisor = None

    def _ask(self, kind: str, body: Any = None, timeout: float = 1) -> Any:
        if not self._supervisor and (lock := try_lock(self.folder.owner_lock)) is not None:
            self.own(lock, Owner(os.getpid(), time.time()))
        try:
            reply = self._client.call(SUPERVISOR, kind, body, timeout=timeout)
        except CallError as error:
            if error.code not in _UNANSWERED:
                raise RoundtableError(
                    f"the supervisor of {self.folder.path} refused {kind}: {error}"
                ) from None
            if time.monotonic() - self._heard_at > SILENT_OWNER_S:
                raise RoundtableError(
                    f"the command that holds {self.folder.owner_lock} does not answer. If it is suspended, "
                    "bring it back or end it; then resume"
                ) from None
            time.sleep(0.05)
            raise NoOwnerYet from None
        self._heard_at = time.monotonic()
        prefork.dismiss()
        return reply

    def _log(self, crash: CrashReport) -> None:
        with contextlib.suppress(OSError), self.folder.crash_log.open("a", errors="replace") as log:
            log.write(self.redact(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {crash}\n{crash.traceback}"))
        self._on_crash(crash)
