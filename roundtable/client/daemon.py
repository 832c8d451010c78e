"""The daemon: a long-lived process that owns a root's store, and keeps its gateway and other actors up."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from roundtable.client.endpoints import Endpoints, endpoints_for
from roundtable.client.interrupts import Interrupts
from roundtable.client.reconciler import Children, Reconciler
from roundtable.client.supervisor import NoOwnerYet, SupervisorClient, tree
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import backlog_label, load_root_config, secrets_of
from roundtable.config.notify import NotifySetup
from roundtable.config.root import Root
from roundtable.config.root_schema import Address
from roundtable.core.errors import ConfigError, Interrupted, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.providers import module_of
from roundtable.store.database import Watched
from roundtable.store.project_folder import Owner
from roundtable.store.rpc import BACKLOG, GATEWAY, GATHER_S, SUPERVISOR, notifier_name, runner_name, seat_name
from roundtable.workflows.table.spec import TableSpec
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked, try_lock
from roundtable_supervisor.spec import CrashReport

POLL_S = 0.5
QUIET_POLL_S = 3.0  # while no run is going and nothing is written
MIGRATION_S = 10.0  # after that, it serves anyway, and the writes wait
FIRST_BRIDGE_S = 3.0  # an on-demand daemon stays at least this long, so that it sees its first bridge


class AlreadyServed(RoundtableError):
    """Another daemon is serving this root."""


class DaemonLog(Protocol):
    """Where a daemon tells the user what happens."""

    cursor: int  # the id of the last event that it has logged

    def say(self, text: str) -> None: ...

    def catch_up(self) -> None:
        """Log the events that have happened since the last call."""


@dataclass(frozen=True)
class DaemonOptions:
    """How a daemon differs between `start`, `mcp serve` and an interactive `run`."""

    command: str = "start"
    tick_s: float | None = 1.0  # None: table runs get no runner
    address: Address | None = None  # in place of the configured one
    any_port: bool = False  # use any free port if the address's own is taken
    http: bool = True
    inherits_runs: bool = True  # resume the debates and teams that an earlier supervisor left unfinished
    takes_issues: bool = False  # those with `forge.label`, if that is set


class Daemon:
    """Supervises a root's actors in this process, and gives each unfinished run a runner."""

    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        options: DaemonOptions,
        make_log: Callable[[Redactor], DaemonLog],
    ) -> None:
        self._root, self._env, self._options = root, env, options
        self._config = load_root_config(root, env)[0]
        root.reader.verify()
        redact = Redactor(secrets_of(self._config, env))
        self.log = make_log(redact)
        providers = sorted({module_of(provider) for provider in self._config.providers.values()})
        preload = [*tree.modules_for_daemon(), *providers]
        self._client = SupervisorClient(
            root.folder, env, redact, preload, lambda crash: self.log.say(str(crash))
        )
        self._reconciler = Reconciler(
            root,
            env,
            self._client,
            self.log.say,
            table_spec=self._table_spec if options.tick_s else None,
            inherits_runs=options.inherits_runs,
        )
        self._polled_at, self._polled_up_to, self.is_busy = -math.inf, 0, True
        self._files = Watched(root.database, root.folder.owner_lock)

    def serve(self, *, on_demand: bool = False) -> None:
        """Serve until interrupted or, with `on_demand`, only while a bridge or a run needs it."""
        with contextlib.suppress(Interrupted), self.serving():
            earliest_end = awake_time() + FIRST_BRIDGE_S
            self.stay_while(
                lambda: not on_demand or self.is_busy or awake_time() < earliest_end or self.has_bridges()
            )

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Own the store and keep its actors up inside the block. Call `poll` often meanwhile."""
        Interrupts().listen()
        self._root.create()
        endpoints = self._become_owner()
        try:
            self._start_actors(endpoints)
            yield
        finally:
            self.log.say("stopping")
            while not self._client.close(when_idle=False, timeout=0.1) and Interrupts.count < 2:
                pass
        self.log.catch_up()
        self.log.say("stopped")

    def stay_while(self, is_needed: Callable[[], bool]) -> None:
        """Keep polling until `is_needed` returns False or the user interrupts."""
        while not Interrupts.count:
            self.poll()
            if not is_needed():
                return
            time.sleep(GATHER_S)
            self._client.wait_for_events(None, self.log.cursor, POLL_S)

    def poll(self, *, now: bool = False) -> None:
        """Log new events and, if it is time or `now` is set, start a runner for each run that lacks one."""
        self._files.require_unchanged()  # or the next command would become a second owner
        self.log.catch_up()
        is_quiet = not self.is_busy and self._polled_up_to == self.log.cursor
        if now or awake_time() >= self._polled_at + (QUIET_POLL_S if is_quiet else POLL_S):
            self._polled_at, self._polled_up_to = awake_time(), self.log.cursor
            with contextlib.suppress(NoOwnerYet):
                self.is_busy = self._reconciler.reconcile(self._children())

    def has_bridges(self) -> bool:
        """Return whether any stdio bridge is running for this root."""
        return is_locked(self._root.bridges_lock, shared_too=True)

    def _become_owner(self) -> Endpoints:
        """Take the store's owner lock, once no other command holds it, and choose the gateway's endpoints."""
        folder, options, has_told = self._root.folder, self._options, False
        while (lock := try_lock(folder.owner_lock, timeout_s=0.2)) is None:
            owner = folder.owner()
            if owner and owner.resident:
                raise AlreadyServed(f"{self._root.path} is already served by {owner}")
            if owner and not has_told:
                self.log.say(f"waiting for {owner} to finish")
                has_told = True
            if Interrupts.count:
                raise Interrupted("interrupted")
        endpoints = endpoints_for(
            self._config.mcp, self._env, options.address, http=options.http, any_port=options.any_port
        )
        certificate = str(endpoints.certificate) if endpoints.certificate else None
        self._client.own(lock, Owner(os.getpid(), time.time(), options.command, endpoints.url, certificate))
        return endpoints

    def _start_actors(self, endpoints: Endpoints) -> None:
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
                    self._client.start(specs)
                time.sleep(0.02)
                children = self._children()
        self._client.wait_for_events(None, -1, MIGRATION_S)  # answered once the store's tables are there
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
            self.log.say(f"warning: debates are refused until this is fixed: {error}")
        if self._options.takes_issues:
            self._start_backlog()

    def _start_backlog(self) -> None:
        try:
            label = backlog_label(self._root, self._env)
        except ConfigError as error:
            self.log.say(f"warning: no issue is taken: {error}")
            return
        if label:
            self._client.call(SUPERVISOR, "start_children", [vars(tree.backlog(self._root, self._env))])

    def _children(self) -> Children:
        """Return the supervised actors. Raises if one that all runs depend on has failed for good."""
        children = self._client.children()
        dispensable = seat_name(""), runner_name(""), notifier_name(""), BACKLOG
        for name, child in children.items():
            if child["state"] == "failed" and not name.startswith(dispensable):
                raise RoundtableError(self._client.describe_crash(CrashReport(**child["last_crash"])))
        return children

    def _table_spec(self, run_id: str) -> TableSpec:
        config = self._config
        return TableSpec(
            run_id=run_id,
            folder=self._root.folder,
            secrets=self._client.redact.secrets,
            notify=NotifySetup.of(config.notify, self._root.path, self._env, config.key_names),
            turn_timeout_s=config.turn_timeout_s,
            interval_s=self._options.tick_s or 1,
        )
