"""An owner that stays: it keeps the gateway and the table's actors up, and tells what happens."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from roundtable.cli.log import Log
from roundtable.client.endpoints import Endpoints, endpoints_for
from roundtable.client.interrupts import Interrupts
from roundtable.client.reconciler import Children, Reconciler
from roundtable.client.supervisor import NoOwnerYet, SupervisorClient, tree
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config, secrets_of
from roundtable.config.root import Root
from roundtable.config.root_schema import Address
from roundtable.core.errors import ConfigError, Interrupted, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.providers import module_of
from roundtable.store.database import Watched
from roundtable.store.project_folder import Owner
from roundtable.store.rpc import GATEWAY, GATHER_S, conductor_name, seat_name
from roundtable.views.store import Store
from roundtable.workflows.table.runner import TableSpec
from roundtable_supervisor.locks import is_locked, try_lock
from roundtable_supervisor.spec import CrashReport

LOOK_AROUND_S = 0.5
QUIET_LOOK_S = 3.0  # while no run is going and nothing is written
FIRST_BRIDGE_S = 3.0  # for the bridge that started us to be seen


class AlreadyServed(RoundtableError):
    """Another resident holds the root."""


@dataclass(frozen=True)
class DaemonOptions:
    command: str = "start"
    tick_s: float | None = 1.0  # None: table runs get no conductor
    address: Address | None = None  # in place of the configured one
    any_port: bool = False  # if that one is taken
    http: bool = True
    inherits_runs: bool = True  # the debates and teams that an earlier owner left unfinished
    logs_to_stderr: bool = False


class Daemon:
    def __init__(self, root: Root, env: Mapping[str, str], residence: DaemonOptions) -> None:
        self._root, self._env, self._residence = root, env, residence
        self._config = load_root_config(root, env)[0]
        root.reader.verify()
        redact = Redactor(secrets_of(self._config, env))
        self.log = Log(Store.of(root), redact, residence.logs_to_stderr)
        providers = sorted({module_of(provider) for provider in self._config.providers.values()})
        preload = [*tree.FOR_A_RESIDENT, *providers]
        self._host = SupervisorClient(
            root.folder, env, redact, preload, lambda crash: self.log.say(str(crash))
        )
        self._housekeeping = Reconciler(
            root,
            env,
            self._host,
            self.log.say,
            table_spec=self._table_spec if residence.tick_s else None,
            inherits_runs=residence.inherits_runs,
        )
        self._looked_at, self._looked_up_to, self.is_busy = -math.inf, 0, True
        self._files = Watched(root.database, root.folder.owner_lock)

    def serve(self, *, on_demand: bool = False) -> None:
        """Until it is interrupted; `on_demand`, only while a bridge or a run needs it."""
        with contextlib.suppress(Interrupted), self.serving():
            earliest_end = time.monotonic() + FIRST_BRIDGE_S
            self.stay_while(
                lambda: not on_demand or self.is_busy or time.monotonic() < earliest_end or self.has_bridges()
            )

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Call `look_around` often while inside."""
        Interrupts().listen()
        self._root.create()
        endpoints = self._take_over()
        try:
            self._open(endpoints)
            yield
        finally:
            self.log.say("stopping")
            while not self._host.close(when_idle=False, timeout=0.1) and Interrupts.count < 2:
                pass
        self.log.catch_up()
        self.log.say("stopped")

    def stay_while(self, is_needed: Callable[[], bool]) -> None:
        while not Interrupts.count:
            self.look_around()
            if not is_needed():
                return
            time.sleep(GATHER_S)
            self._host.wait_for_events(None, self.log.cursor, LOOK_AROUND_S)

    def look_around(self, *, now: bool = False) -> None:
        self._files.require_unchanged()  # or the next command would become a second owner
        self.log.catch_up()
        is_quiet = not self.is_busy and self._looked_up_to == self.log.cursor
        if now or time.monotonic() >= self._looked_at + (QUIET_LOOK_S if is_quiet else LOOK_AROUND_S):
            self._looked_at, self._looked_up_to = time.monotonic(), self.log.cursor
            with contextlib.suppress(NoOwnerYet):
                self.is_busy = self._housekeeping.look_after(self._children())

    def has_bridges(self) -> bool:
        return is_locked(self._root.bridges_lock, shared_too=True)

    def _take_over(self) -> Endpoints:
        folder, residence, told = self._root.folder, self._residence, False
        while (lock := try_lock(folder.owner_lock, timeout_s=0.2)) is None:
            owner = folder.owner()
            if owner and owner.resident:
                raise AlreadyServed(f"{self._root.path} is already served by {owner}")
            if owner and not told:
                self.log.say(f"waiting for {owner} to finish")
                told = True
            if Interrupts.count:
                raise Interrupted("interrupted")
        endpoints = endpoints_for(
            self._config.mcp, self._env, residence.address, http=residence.http, any_port=residence.any_port
        )
        certificate = str(endpoints.certificate) if endpoints.certificate else None
        self._host.own(lock, Owner(os.getpid(), time.time(), residence.command, endpoints.url, certificate))
        return endpoints

    def _open(self, endpoints: Endpoints) -> None:
        specs = [
            *tree.table(self._root),
            tree.integrator(self._root, self._env),
            tree.gateway(self._root, endpoints, self._env),
        ]
        children: Children = {}
        while any(children.get(spec.name, {}).get("state") != "running" for spec in specs):
            if Interrupts.count:
                raise Interrupted("interrupted")
            with contextlib.suppress(NoOwnerYet):
                if GATEWAY not in children:
                    self._host.start(specs)
                time.sleep(0.02)
                children = self._children()
        self._files.require_unchanged()
        self.log.say(f"serving {self._root.path} (pid {os.getpid()})")
        if endpoints.url:
            self.log.say(f"MCP at {endpoints.url}")
        self.log.say(f"line-JSON socket at {endpoints.socket_path}")
        for warning in endpoints.warnings:
            self.log.say(f"warning: {warning}")
        try:
            load_settings(self._env, create=False)
        except ConfigError as error:
            self.log.say(f"warning: debates are refused until this is mended: {error}")

    def _children(self) -> Children:
        children = self._host.children()
        for name, child in children.items():
            if child["state"] == "failed" and not name.startswith((seat_name(""), conductor_name(""))):
                raise RoundtableError(self._host.describe_crash(CrashReport(**child["last_crash"])))
        return children

    def _table_spec(self, run_id: str) -> TableSpec:
        timeout_s, tick_s = self._config.turn_timeout_s, self._residence.tick_s
        return TableSpec(
            run_id=run_id, folder=self._root.folder, turn_timeout_s=timeout_s, interval_s=tick_s or 1
        )
