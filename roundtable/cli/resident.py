"""An owner that stays: it keeps the gateway up, picks up unfinished debates, and tells what happens."""

import contextlib
import os
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roundtable.calling import GATEWAY, conductor_name, seat_name, write
from roundtable.cli.common import Interrupts
from roundtable.cli.host import ENDED, Host, NoOwnerYet, tree
from roundtable.cli.log import Log
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config
from roundtable.config.root_schema import Address
from roundtable.debate.convening import Convener, secrets_of
from roundtable.debate.lookup import debates_in
from roundtable.debate.records import Debate
from roundtable.errors import ConfigError, RoundtableError
from roundtable.gateway.endpoints import Endpoints, endpoints_for
from roundtable.journal.commands import StopRun
from roundtable.keys import Redactor
from roundtable.project_folder import Owner
from roundtable.providers import module_of
from roundtable.root import Root
from roundtable.store.database import Reader
from roundtable_supervisor.locks import is_locked, try_lock
from roundtable_supervisor.spec import CrashReport

LAUNCH_S = 2.0  # for whoever opens a debate to start its conductor, with their own keys
FIRST_BRIDGE_S = 5.0  # for the bridge that started us, should it die before we are up


@dataclass(frozen=True)
class Residence:
    command: str = "start"
    interval_s: float = 1.0
    address: Address | None = None  # in place of the configured one
    socket_only: bool = False  # no HTTP, and no debate from before is picked up
    on_demand: bool = False  # any port will do, and it ends when no bridge and no run is left


class Resident:
    def __init__(self, root: Root, env: Mapping[str, str], residence: Residence) -> None:
        self._root, self._env, self._residence = root, env, residence
        self._config = load_root_config(root, env)[0]
        Reader(root.database).verify()
        redact = Redactor(secrets_of(self._config, env))
        self._log = Log(Reader(root.database), redact)
        providers = sorted({module_of(provider) for provider in self._config.providers.values()})
        preload = [*tree.FOR_RUNS, "roundtable_actors.gateway", *providers]
        self._host = Host(root.folder, env, redact, preload, lambda crash: self._log.say(str(crash)))
        self._interrupts = Interrupts()
        self._has_looked = False  # at the debates that earlier owners left

    def serve(self) -> None:
        """Until it is interrupted."""
        self._interrupts.listen()
        self._root.create()
        if not (endpoints := self._take_over()):
            return
        try:
            self._open(endpoints)
            self._keep_house()
        finally:
            self._log.say("stopping")
            while not self._host.close(when_idle=False, timeout=0.1) and self._interrupts.count < 2:
                pass
        self._log.catch_up()
        self._log.say("stopped")

    def _take_over(self) -> Endpoints | None:
        folder, residence, told = self._root.folder, self._residence, False
        while (lock := try_lock(folder.owner_lock, patience_s=0.2)) is None:
            owner = folder.owner()
            if owner and owner.resident:
                raise RoundtableError(f"{self._root.path} is already served by {owner}")
            if owner and not told:
                self._log.say(f"waiting for {owner} to finish")
                told = True
            if self._interrupts.count:
                return None
        endpoints = endpoints_for(
            self._config.mcp,
            self._env,
            residence.address,
            http=not residence.socket_only,
            any_port=residence.on_demand,
        )
        certificate = str(endpoints.certificate) if endpoints.certificate else None
        self._host.own(lock, Owner(os.getpid(), time.time(), residence.command, endpoints.url, certificate))
        return endpoints

    def _open(self, endpoints: Endpoints) -> None:
        specs = [tree.storage(self._root.folder), tree.gateway(self._root, endpoints, self._env)]
        children: dict[str, dict[str, Any]] = {}
        while not self._interrupts.count and not _all_run(children, [spec.name for spec in specs]):
            with contextlib.suppress(NoOwnerYet):
                if GATEWAY not in children:
                    self._host.start(specs)
                time.sleep(0.02)
                children = self._children()
        self._log.say(f"serving {self._root.path} (pid {os.getpid()})")
        if endpoints.url:
            self._log.say(f"MCP at {endpoints.url}")
        self._log.say(f"line-JSON socket at {endpoints.socket_path}")
        for warning in endpoints.warnings:
            self._log.say(f"warning: {warning}")
        try:
            load_settings(self._env, create=False)
        except ConfigError as error:
            self._log.say(f"warning: debates are refused until this is mended: {error}")

    def _keep_house(self) -> None:
        began = next_round = time.monotonic()
        while not self._interrupts.count:
            self._log.catch_up()
            if time.monotonic() >= next_round:
                next_round = time.monotonic() + self._residence.interval_s
                with contextlib.suppress(NoOwnerYet):
                    busy = self._look_after(self._children())
                    if not busy and self._is_unwanted() and time.monotonic() > began + FIRST_BRIDGE_S:
                        return
            self._host.wait_for_events(
                None, self._log.cursor, min(max(next_round - time.monotonic(), 0.01), 0.5)
            )

    def _children(self) -> dict[str, dict[str, Any]]:
        children = self._host.children()
        for name, child in children.items():
            if child["state"] == "failed" and not name.startswith((seat_name(""), conductor_name(""))):
                raise RoundtableError(self._host.obituary(CrashReport(**child["last_crash"])))
        return children

    def _look_after(self, children: Mapping[str, dict[str, Any]]) -> bool:
        """Returns whether any run is going."""
        for name, child in children.items():
            if name.startswith(seat_name("")) and child["state"] == "failed":
                self._host.start([tree.seat(name.removeprefix(seat_name("")))])  # conductors wait for it
        for debate in debates_in(self._root.folder, unfinished_only=True):
            conductor = children.get(conductor_name(debate.id))
            if is_locked(self._root.folder.tether(debate.id)):
                continue
            if conductor and conductor["state"] == "failed":
                self._stop(debate, "failed", self._host.obituary(CrashReport(**conductor["last_crash"])))
            elif (not conductor or conductor["state"] in ENDED) and self._is_adrift(debate):
                self._pick_up(debate)
        self._has_looked = True
        conductors = {name: child for name, child in children.items() if name.startswith(conductor_name(""))}
        for name, child in conductors.items():
            run_id = name.removeprefix(conductor_name(""))
            if child["state"] in ENDED and not is_locked(self._root.folder.tether(run_id)):
                self._host.forget(name)
        return any(child["state"] not in ENDED for child in conductors.values())

    def _is_adrift(self, debate: Debate) -> bool:
        """One that was set aside gets another chance from each new owner, who may have its keys."""
        is_being_launched = not debate.run.sitting and time.time() < debate.run.updated_at + LAUNCH_S
        return not self._has_looked or not (debate.is_over or is_being_launched)

    def _pick_up(self, debate: Debate) -> None:
        if self._residence.socket_only and not self._has_looked:
            self._stop(debate, "interrupted", "it was cut off; `roundtable start` picks it up")
            return
        try:
            spec = Convener(self._root, self._env, self._log.say).spec(debate.id, debate.agenda)
        except (RoundtableError, OSError) as error:
            self._stop(debate, "interrupted", f"it could not be picked up: {error}")
        else:
            self._host.start(tree.for_debate(spec, uuid.uuid4().hex, tethered=False))

    def _stop(self, debate: Debate, status: Any, problem: str) -> None:
        self._log.say(f"{debate.id}  {problem}")
        with contextlib.suppress(RoundtableError):  # it has just ended, or the store is broken and says so
            write(
                self._host.call, self._host.redact, StopRun(run_id=debate.id, status=status, problem=problem)
            )

    def _is_unwanted(self) -> bool:
        return self._residence.on_demand and not is_locked(self._root.bridges_lock, shared_too=True)


def _all_run(children: Mapping[str, Mapping[str, Any]], names: list[str]) -> bool:
    return all(children.get(name, {}).get("state") == "running" for name in names)
