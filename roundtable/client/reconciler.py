"""Starts a runner for each unfinished run that no command follows. A daemon does this regularly."""

import contextlib
import math
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Literal

from roundtable.client.supervisor import ENDED, SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.journal.records import running_ids
from roundtable.journal.run_commands import StopRun
from roundtable.store.rpc import notifier_name, runner_name, seat_name, write
from roundtable.table.runs import TableRunRecord, active_runs, branch_of, kept_gates
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.debate.lookup import current_debate
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.records import Debate, unfinished_debates
from roundtable.workflows.table.spec import TableSpec
from roundtable.workflows.team.preflight import TeamPreflight
from roundtable_supervisor.clock import settled_time
from roundtable_supervisor.locks import is_locked
from roundtable_supervisor.spec import CrashReport

LAUNCH_S = 2.0  # the time that whoever opens a debate has to start its runner, with their own keys

Children = Mapping[str, Mapping[str, Any]]


class Reconciler:
    """Compares the unfinished runs in the store with the actors that are up, and starts what is missing."""

    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        client: SupervisorClient,
        say: Callable[[str], None],
        *,
        table_spec: Callable[[str], TableSpec] | None,
        inherits_runs: bool,
    ) -> None:
        """`table_spec` builds a table run's spec from its id. If it is None, table runs get no runner."""
        self._root, self._env, self._client, self._say = root, env, client, say
        self._table_spec, self._inherits_runs = table_spec, inherits_runs
        self._is_first_pass = True  # the first pass finds the debates that earlier supervisors left

    def reconcile(self, children: Children) -> bool:
        """Start the missing runners, and return whether any run would be cut off if the daemon exited now."""
        for name, child in children.items():
            if name.startswith(seat_name("")) and child["state"] == "failed":
                self._client.start([tree.seat(name.removeprefix(seat_name("")))])  # runners wait for it
        with self._root.reader.snapshot(or_empty=True) as db:
            unfinished, table_runs = unfinished_debates(db), active_runs(db)
            idle = [run_id for run_id in unfinished if not _has_runner(run_id, children)]
            pipelines = running_ids(db, "pipeline", "review", updated_before=settled_time() - LAUNCH_S)
            has_pipelines = bool(running_ids(db, "pipeline", "review", updated_before=math.inf))
            debates = [each for run_id in idle if (each := current_debate(db, self._root.folder, run_id))]
        for debate in debates:
            if self._needs_runner(debate.id, children) and self._is_abandoned(debate):
                self._resume_debate(debate)
        self._is_first_pass = False
        for run_id in pipelines:  # or it would be shown as running for as long as this daemon does
            if self._needs_runner(run_id, children):
                self._stop(run_id, "interrupted", "it was cut off; `roundtable continue` goes on with it")
        for run in table_runs:
            if self._table_spec and self._needs_runner(run["id"], children):
                self._resume_table_run(run, self._table_spec(run["id"]))

        active_tables = {run["id"] for run in table_runs}
        is_busy = (
            has_pipelines or len(debates) < len(unfinished) or any(not debate.is_over for debate in debates)
        )
        for name, child in children.items():
            if name.startswith(runner_name("")):
                if self._is_followed(name.removeprefix(runner_name(""))):
                    is_busy = True
                elif child["state"] in ENDED:
                    self._client.forget(name)
            elif name.startswith(notifier_name("")):
                if child["state"] in ENDED:
                    self._client.forget(name)
                elif not any(name.startswith(notifier_name(run_id)) for run_id in active_tables):
                    is_busy = True  # its run has ended, and it is sending the last notice
        return is_busy

    def _is_followed(self, run_id: str) -> bool:
        return is_locked(self._root.folder.run_lock(run_id))

    def _needs_runner(self, run_id: str, children: Children) -> bool:
        """Return whether a run has neither a runner nor a command that follows it.

        If its runner keeps crashing, this marks the run as failed and returns False.
        """
        if _has_runner(run_id, children) or self._is_followed(run_id):
            return False
        if (runner := children.get(runner_name(run_id))) and runner["state"] == "failed":
            self._stop(run_id, "failed", self._client.describe_crash(CrashReport(**runner["last_crash"])))
            return False
        return True

    def _is_abandoned(self, debate: Debate) -> bool:
        """Return whether a debate that has no runner should be resumed.

        A new daemon also retries debates that could not be resumed before, since it may have the API keys
        that were missing.
        """
        is_being_launched = not debate.run.epoch and settled_time() < debate.run.updated_at + LAUNCH_S
        return self._is_first_pass or not (debate.is_over or is_being_launched)

    def _resume_debate(self, debate: Debate) -> None:
        if self._is_first_pass and not self._inherits_runs:
            self._stop(debate.id, "interrupted", "it was cut off; `roundtable start` picks it up")
            return
        try:
            spec = DebatePreflight(self._root, self._env, self._say).spec(debate.id, debate.params)
        except (RoundtableError, OSError) as error:
            self._stop(debate.id, "interrupted", f"it could not be picked up: {error}")
        else:
            self._start(spec, uuid.uuid4().hex)

    def _resume_table_run(self, run: TableRunRecord, spec: TableSpec) -> None:
        """Start a table run's runner.

        Only `roundtable start` restores a team. An interactive run can continue without its team.
        """
        is_auto = run["team"] == "auto"
        if run["team"] and self._inherits_runs:
            try:
                with self._root.reader.snapshot() as db:
                    branch, gates = branch_of(db, run["id"]) or None, kept_gates(db, run["id"])
                preflight = TeamPreflight(self._root, self._env, self._say, gates)
                team = preflight.spec(spec, run["goal"], is_auto, branch)
            except (RoundtableError, OSError) as error:
                if is_auto:
                    self._stop(run["id"], "interrupted", f"it could not be picked up: {error}")
                else:
                    self._say(f"{run['id']}: it goes on without its team: {error}")
            else:
                self._start(team, uuid.uuid4().hex)
                return
        if not is_auto:
            self._start(spec, "")

    def _start(self, spec: RunSpec, epoch: str) -> None:
        self._client.start(tree.for_run(spec, self._env, epoch, is_followed=False))

    def _stop(self, run_id: str, status: Literal["failed", "interrupted"], problem: str) -> None:
        self._say(f"{run_id}: {problem}")
        with contextlib.suppress(RoundtableError):  # it has just ended, or the store is broken and says so
            write(
                self._client.call, self._client.redact, StopRun(run_id=run_id, status=status, problem=problem)
            )


def _has_runner(run_id: str, children: Children) -> bool:
    runner = children.get(runner_name(run_id))
    return runner is not None and runner["state"] not in ENDED
