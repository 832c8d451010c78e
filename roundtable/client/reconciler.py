"""What an owner that stays does for the runs that no command attends: each gets a conductor."""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Literal

from roundtable.client.supervisor import ENDED, SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.journal.commands import StopRun
from roundtable.store.rows import Record
from roundtable.store.rpc import conductor_name, seat_name, write
from roundtable.table.runs import active_runs, branch_of
from roundtable.workflows.debate.lookup import debate_as_it_stands
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.records import Debate, unfinished_debates
from roundtable.workflows.table.runner import TableSpec
from roundtable.workflows.team.preflight import TeamPreflight
from roundtable_supervisor.locks import is_locked
from roundtable_supervisor.spec import CrashReport

LAUNCH_S = 2.0  # for whoever opens a debate to start its conductor, with their own keys
Children = Mapping[str, Mapping[str, Any]]


def _is_up(name: str, children: Children) -> bool:
    return name in children and children[name]["state"] not in ENDED


class Reconciler:
    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        host: SupervisorClient,
        say: Callable[[str], None],
        *,
        table_spec: Callable[[str], TableSpec] | None,
        inherits_runs: bool,
    ) -> None:
        """With no `table_spec`, table runs are left alone."""
        self._root, self._env, self._host, self._say = root, env, host, say
        self._table_spec, self._inherits_runs = table_spec, inherits_runs
        self._has_looked = False  # at the debates that earlier owners left

    def look_after(self, children: Children) -> bool:
        """Returns whether leaving now would cut anyone off."""
        for name, child in children.items():
            if name.startswith(seat_name("")) and child["state"] == "failed":
                self._host.start([tree.seat(name.removeprefix(seat_name("")))])  # conductors wait for it
        with self._root.reader.snapshot(or_empty=True) as db:
            unfinished, table_runs = unfinished_debates(db), active_runs(db)
            unconducted = [run_id for run_id in unfinished if not _is_up(conductor_name(run_id), children)]
            debates = [
                each for run_id in unconducted if (each := debate_as_it_stands(db, self._root.folder, run_id))
            ]
        for debate in debates:
            if self._lacks_a_conductor(debate.id, children) and self._is_adrift(debate):
                self._pick_up(debate)
        self._has_looked = True
        for run in table_runs:
            if self._table_spec and self._lacks_a_conductor(run["id"], children):
                self._conduct(run, self._table_spec(run["id"]))
        is_busy = len(debates) < len(unfinished) or any(not debate.is_over for debate in debates)
        for name, child in children.items():
            if name.startswith(conductor_name("")):
                if self._is_attended(name.removeprefix(conductor_name(""))):
                    is_busy = True
                elif child["state"] in ENDED:
                    self._host.forget(name)
        return is_busy

    def _is_attended(self, run_id: str) -> bool:
        return is_locked(self._root.folder.tether(run_id))

    def _lacks_a_conductor(self, run_id: str, children: Children) -> bool:
        """A run whose conductor keeps crashing fails here, and so lacks none."""
        conductor = children.get(conductor_name(run_id))
        if _is_up(conductor_name(run_id), children) or self._is_attended(run_id):
            return False
        if conductor and conductor["state"] == "failed":
            self._stop(run_id, "failed", self._host.describe_crash(CrashReport(**conductor["last_crash"])))
            return False
        return True

    def _is_adrift(self, debate: Debate) -> bool:
        """One that was set aside gets another chance from each new owner, who may have its keys."""
        is_being_launched = not debate.run.epoch and time.time() < debate.run.updated_at + LAUNCH_S
        return not self._has_looked or not (debate.is_over or is_being_launched)

    def _pick_up(self, debate: Debate) -> None:
        if not self._inherits_runs and not self._has_looked:
            self._stop(debate.id, "interrupted", "it was cut off; `roundtable start` picks it up")
            return
        try:
            spec = DebatePreflight(self._root, self._env, self._say).spec(debate.id, debate.agenda)
        except (RoundtableError, OSError) as error:
            self._stop(debate.id, "interrupted", f"it could not be picked up: {error}")
        else:
            self._host.start(tree.for_debate(spec, uuid.uuid4().hex, tethered=False))

    def _conduct(self, run: Record, spec: TableSpec) -> None:
        """Only `start` seats a team unasked. A run that somebody steers can go on without its own."""
        is_auto = run["team"] == "auto"
        if run["team"] and self._inherits_runs:
            try:
                with self._root.reader.snapshot() as db:
                    branch = branch_of(db, run["id"]) or None
                team = TeamPreflight(self._root, self._env, self._say).spec(
                    spec, run["goal"], is_auto, branch
                )
            except (RoundtableError, OSError) as error:
                if is_auto:
                    self._stop(run["id"], "interrupted", f"it could not be picked up: {error}")
                else:
                    self._say(f"{run['id']}: it goes on without its team: {error}")
            else:
                self._host.start(tree.for_team(team, self._root, self._env, uuid.uuid4().hex, tethered=False))
                return
        if not is_auto:
            self._host.start(tree.for_table(spec, "", tethered=False))

    def _stop(self, run_id: str, status: Literal["failed", "interrupted"], problem: str) -> None:
        self._say(f"{run_id}: {problem}")
        with contextlib.suppress(RoundtableError):  # it has just ended, or the store is broken and says so
            write(self._host.call, self._host.redact, StopRun(run_id=run_id, status=status, problem=problem))
