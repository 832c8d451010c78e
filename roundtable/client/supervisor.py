"""Reaching a store's supervisor: connect to the process that owns the store, or become that process."""

import contextlib
import errno
import os
import resource
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from roundtable.client import prefork
from roundtable.client.prefork import tree as tree
from roundtable.client.verbose import VerboseLog
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.os_errors import FIXES
from roundtable.core.secrets import Redactor
from roundtable.store.database import require_sqlite
from roundtable.store.index import IndexEntry, StoreIndex
from roundtable.store.project_folder import Owner, ProjectFolder
from roundtable.store.rpc import PROTOCOL, STORAGE, WAIT_FOR_EVENTS, error_from_wire
from roundtable_supervisor.client import Client
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.log import Broadcast, log
from roundtable_supervisor.spec import ChildSpec, CrashReport
from roundtable_supervisor.wire import SUPERVISOR, CallError

if TYPE_CHECKING:
    from roundtable_supervisor.supervisor import Supervisor

OWNER_TIMEOUT_S = 60
MIN_OPEN_FILES = 64  # enough for a pipeline or a small team
ENDED = ("finished", "stopped", "failed")
_UNANSWERED = ("timeout", "busy", "closing")


class NoOwnerYet(Exception):
    """The owner of the store is starting, leaving or dead, so the caller should ask again."""


class SupervisorClient:
    """A connection to a store's actors. If no process supervises them, it starts a supervisor in this one.

    Callers make the same calls either way.
    """

    def __init__(
        self,
        folder: ProjectFolder,
        env: Mapping[str, str],
        redact: Redactor,
        preload: Sequence[str] = (),
        on_crash: Callable[[CrashReport], None] = lambda _: None,
        actors_for: Mapping[str, Sequence[ChildSpec]] = {},
    ) -> None:
        """`actors_for` says which actors, beside the writer, must be started for a call to each name."""
        self._actors_for = actors_for
        self.folder, self.redact, self._preload, self._on_crash = folder, redact, preload, on_crash
        self._env = prefork.actors_environment(env)
        self._index = StoreIndex(env)
        self._directory = socket_directory("roundtable", folder.database)
        self._client = Client(self._directory)
        self._supervisor: Supervisor | None = None
        self._answered_at = awake_time()
        self._is_compatible = False  # whether another process's supervisor is known to be of this release
        if VerboseLog.current:
            VerboseLog.current.listen(self._directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Close. If this process is the supervisor, first wait for the runs that other commands started."""
        self.close(when_idle=error_type is not KeyboardInterrupt, timeout=None)

    def own(self, lock: int, owner: Owner) -> None:
        """Start a supervisor in this process. `lock` is the store's owner lock, already taken."""
        from roundtable_supervisor.supervisor import Supervisor  # not needed by a command that only connects

        _require_a_fit_machine()
        log(f"supervising {self.folder.database}")
        self.folder.announce(owner)
        if self.folder.named_database:  # a project file's store is indexed with that file, at its launch
            self._index.add(IndexEntry.of_root(self.folder))
        self._supervisor = Supervisor(
            self._directory,
            lock,
            on_crash=self._log,
            preload=self._preload,
            env=self._env,
            fork_server=prefork.take(),
            protocol=PROTOCOL,
        )

    def children(self, timeout: float = 1) -> dict[str, dict[str, Any]]:
        """Return the state of each supervised actor, by name."""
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
        """Call an actor, starting it if need be. The call is retried if the supervisor is replaced.

        This is an `rpc.Call`.
        """
        log(f"asking {name} for {kind}")
        request_id, deadline, started = request_id or uuid.uuid4().hex, awake_time() + timeout, False
        while (left := deadline - awake_time()) > 0:
            try:
                if name == SUPERVISOR:
                    return self._ask(kind, body)
                child = self.children().get(name)
                if child and child["state"] == "failed" and started:
                    raise RoundtableError(self.describe_crash(CrashReport(**child["last_crash"])))
                if not child or child["state"] in ENDED:
                    self.start([tree.storage(self.folder), *self._actors_for.get(name, ())])
                    started = True
                if child and child["pid"]:
                    return self._client.call(name, kind, body, timeout=min(left, 2), request_id=request_id)
                time.sleep(0.01)  # a call made now would back off, and be up to a quarter of a second late
            except NoOwnerYet:
                continue
            except CallError as error:
                if error.code not in _UNANSWERED:
                    raise error_from_wire(error.code, str(error)) from None
        raise RoundtableError(f"{name} did not answer {kind} within {timeout:g} s")

    def try_call(self, name: str, kind: str, body: Any = None, timeout: float = 1) -> Any:
        """Call an actor without starting anything, and return None if it does not answer in time."""
        with contextlib.suppress(CallError):
            return self._client.call(name, kind, body, timeout=timeout)
        return None

    def wait_for_events(self, run_id: str | None, cursor: int, timeout: float) -> None:
        """Wait up to `timeout` for an event after `cursor`, of one run or, with None, of any."""
        self.try_call(STORAGE, WAIT_FOR_EVENTS, [run_id, cursor], timeout)

    def describe_crash(self, crash: CrashReport) -> str:
        """Return the message for the user about an actor that will not be restarted."""
        if crash.give_up_message is not None:  # its own words are meant for the user
            return self.redact(crash.give_up_message)
        file = self.folder.crash_log
        return self.redact(f"{crash.child} keeps crashing: it {crash.reason}. See {file}, then resume")

    def close(self, *, when_idle: bool, timeout: float | None) -> bool:
        """Stop this process's supervisor, if it has one, and return whether it stopped within `timeout`."""
        return not self._supervisor or self._supervisor.close(when_idle=when_idle, timeout=timeout)

    def hand_over(self) -> None:
        """Stop supervising once idle, so that another process can own the store. This client stays usable."""
        self.close(when_idle=True, timeout=None)
        self._supervisor = None

    def _ask(self, kind: str, body: Any = None, timeout: float = 1) -> Any:
        """Call the supervisor, after becoming it if the store has no owner. Raises `NoOwnerYet`."""
        if not self._supervisor and (lock := try_lock(self.folder.owner_lock)) is not None:
            self.own(lock, Owner(os.getpid(), time.time()))
        try:
            if not (self._supervisor or self._is_compatible):
                self._require_our_protocol(timeout)
            reply = self._client.call(SUPERVISOR, kind, body, timeout=timeout)
        except CallError as error:
            if error.code not in _UNANSWERED:
                raise RoundtableError(
                    f"the supervisor of {self.folder.path} refused {kind}: {error}"
                ) from None
            if awake_time() - self._answered_at > OWNER_TIMEOUT_S:
                raise RoundtableError(
                    f"the command that holds {self.folder.owner_lock} does not answer. If it is suspended, "
                    "bring it back or end it; then resume"
                ) from None
            time.sleep(0.05)
            raise NoOwnerYet from None
        self._answered_at = awake_time()
        prefork.dismiss()
        return reply

    def _require_our_protocol(self, timeout: float) -> None:
        """Refuse to use the actors of another release, such as a daemon started before an upgrade."""
        try:
            self._is_compatible = self._client.call(SUPERVISOR, "protocol", timeout=timeout) == PROTOCOL
        except CallError as error:
            if error.code != "bad_request":  # the first release does not know this request
                raise
        if not self._is_compatible:
            owner = self.folder.owner() or "another command"
            raise RoundtableError(
                f"{self.folder.path} is served by {owner}, which runs another version of Roundtable; "
                "stop that and restart the supervisor"
            )

    def _log(self, crash: CrashReport) -> None:
        with contextlib.suppress(OSError), self.folder.crash_log.open("a", errors="replace") as file:
            file.write(self.redact(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {crash}\n{crash.traceback}"))
        Broadcast(self._directory, SUPERVISOR).send(self.redact(str(crash)))
        self._on_crash(crash)


def _require_a_fit_machine() -> None:
    """Raise `ConfigError` for what would make the actors crash at every start."""
    require_sqlite()
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)  # the supervisor raises the soft limit itself
    if 0 <= limit < MIN_OPEN_FILES:
        raise ConfigError(
            f"a process may have only {limit} open files here, and Roundtable needs {MIN_OPEN_FILES} or more",
            fix=FIXES[errno.EMFILE],
        )
