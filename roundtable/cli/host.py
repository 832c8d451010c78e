"""Reaching a store's supervisor: connect to its owner, or become the owner. Both then make the same calls."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from roundtable.calling import STORAGE, WAIT_FOR_EVENTS
from roundtable.errors import RoundtableError
from roundtable.keys import Redactor, basic_environment
from roundtable.project_folder import ProjectFolder
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.spec import ChildSpec, CrashReport
from roundtable_supervisor.supervisor import Supervisor
from roundtable_supervisor.wire import SUPERVISOR, CallError

SILENT_OWNER_S = 60


class NoOwnerYet(Exception):
    """The owner is starting, leaving or dead. Ask again."""


class Host:
    def __init__(
        self, folder: ProjectFolder, preload: Sequence[str], env: Mapping[str, str], redact: Redactor
    ) -> None:
        self._folder, self._preload, self._redact = folder, preload, redact
        # Actors serve other commands' runs too, so they get no keys: each run brings its own.
        self._env = basic_environment(env, also=r"PYTHON\w+")
        self._directory = socket_directory("roundtable", folder.database)
        self._client = Client(self._directory)
        self._supervisor: Supervisor | None = None
        self._heard_at = time.monotonic()

    def children(self, timeout: float = 1) -> dict[str, dict[str, Any]]:
        return {child["name"]: child for child in self._ask("children", timeout=timeout)}

    def start(self, specs: Sequence[ChildSpec]) -> None:
        self._ask("start_children", [asdict(spec) for spec in specs])

    def stop(self, name: str) -> None:
        self._ask("stop_child", name)

    def wait_for_events(self, cursor: int, timeout: float) -> None:
        with contextlib.suppress(CallError):
            self._client.call(STORAGE, WAIT_FOR_EVENTS, cursor, timeout=timeout)

    def close(self, *, when_idle: bool, timeout: float | None) -> bool:
        """True once nothing runs under this command any more."""
        return not self._supervisor or self._supervisor.close(when_idle=when_idle, timeout=timeout)

    def _ask(self, kind: str, body: Any = None, timeout: float = 1) -> Any:
        if not self._supervisor and (lock := try_lock(self._folder.owner_lock)) is not None:
            self._supervisor = Supervisor(
                self._directory, lock, on_crash=self._log, preload=self._preload, env=self._env
            )
        try:
            reply = self._client.call(SUPERVISOR, kind, body, timeout=timeout)
        except CallError as error:
            if error.code not in ("timeout", "busy", "closing"):
                raise RoundtableError(
                    f"the supervisor of {self._folder.path} refused {kind}: {error}"
                ) from None
            if time.monotonic() - self._heard_at > SILENT_OWNER_S:
                raise RoundtableError(
                    f"the command that holds {self._folder.owner_lock} does not answer. If it is suspended, "
                    "bring it back or end it; then resume"
                ) from None
            time.sleep(0.05)
            raise NoOwnerYet from None
        self._heard_at = time.monotonic()
        return reply

    def _log(self, crash: CrashReport) -> None:
        with contextlib.suppress(OSError), self._folder.crash_log.open("a", errors="replace") as log:
            log.write(self._redact(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {crash}\n{crash.traceback}"))
