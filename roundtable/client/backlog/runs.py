"""Starting and stopping the backlog's runs. They are pipelines under the daemon's own supervisor."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Sequence

from roundtable.client import actions
from roundtable.client.launch import Launch
from roundtable.client.supervisor import ENDED, tree
from roundtable.config.load import load_merged_config
from roundtable.config.notify import NotifySetup
from roundtable.core.errors import InputChanged, Interrupted, Refused, RoundtableError
from roundtable.journal.backlog import Entry, TakeIssue
from roundtable.journal.journal import Journal
from roundtable.journal.run_commands import StopRun
from roundtable.store.events import ApprovalRequested, ResumeRefused, RunResumed
from roundtable.store.rpc import SUPERVISOR, runner_name
from roundtable.views.events import latest_cursor, new_events
from roundtable.views.runs import find_named_run
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.pipeline.runner import PipelineRunner
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked, try_lock

START_TIMEOUT_S = 120


class Runs:
    """Each run is stored as running before its actors start.

    If a kill comes in between, the daemon marks it as interrupted, as it does any pipeline without a runner.
    """

    def __init__(self, table: actions.Connection) -> None:
        self._table, self._folder = table, table.root.folder
        self._first_cursor = latest_cursor(table.store)
        self._announced: set[str] = set()

    def take(self, entry: Entry, launch: Launch) -> None:
        """Start a new run for a queued entry."""
        runner, spec = self._runner_for(launch), launch.spec
        command = TakeIssue(
            **runner.journal.ids,
            entry_id=entry.id,
            run_kind=spec.kind,
            budget=spec.budget,
            roster=spec.roster,
            facts=runner.initial_facts(),
        )
        runner.journal.write(command)
        self._start(runner)

    def go_on(self, launch: Launch) -> None:
        """Resume a run, with the launch's follow-up if it has one. Return once it is going."""
        run_id = launch.spec.run_id
        self._require_no_refusal(run_id)
        self._wait(lambda: not self._has_runner(run_id), f"the last runner of run {run_id} has not left")
        (path := self._folder.run_lock(run_id)).parent.mkdir(exist_ok=True)
        if (lock := try_lock(path, timeout_s=0.5)) is None:
            raise Refused(f"run {run_id} is going under another command", code="run_still_running")
        try:
            if launch.follow_up:
                self._table.write(launch.follow_up)
            runner = self._runner_for(launch)
            runner.acquire()
        finally:
            os.close(lock)
        self._start(runner)

    def interrupt(self, run_id: str) -> None:
        """Stop a run's calls. It can be resumed."""
        self._table.call(SUPERVISOR, "stop_child", runner_name(run_id))

    def cancel(self, run_id: str, reason: str) -> None:
        with contextlib.suppress(Refused):  # it has already ended
            self._table.write(StopRun(run_id=run_id, status="cancelled", problem=reason))
        self.interrupt(run_id)

    def announce(self, request: ApprovalRequested) -> None:
        """Notify the user of a request for approval. It comes after the run's own notifier has ended."""
        if request.approval_id in self._announced:  # after a restart, the store keeps it from being repeated
            return
        root, env = self._table.root, self._table.env
        config = load_merged_config(root, env)[0]
        if config.notify.sends:
            spec = RunSpec(
                run_id=str(request.run_id),
                folder=self._folder,
                secrets=self._table.redact.secrets,
                notify=NotifySetup.of(config.notify, root.path, env, config.key_names),
            )
            notifier = tree.notifier(spec, request.approval_id, is_followed=False, cursor=request.id - 1)
            self._start_actors([notifier])
        self._announced.add(request.approval_id)

    def _runner_for(self, launch: Launch) -> PipelineRunner:
        """Return a runner that is used only to store the run's beginning."""
        spec = launch.spec
        assert isinstance(spec, PipelineSpec)
        reader, call = self._table.root.reader, self._table.call
        journal = Journal(spec.run_id, uuid.uuid4().hex, reader, call, spec.redact)
        return PipelineRunner(spec, journal, lambda _: None)

    def _start(self, runner: PipelineRunner) -> None:
        run_id, store = runner.spec.run_id, self._table.store

        def has_begun() -> bool:
            is_going = is_locked(self._folder.run_lock(run_id))
            return is_going or find_named_run(store, run_id).status != "running"

        self._start_actors(
            tree.for_run(runner.spec, self._table.env, runner.journal.epoch, is_followed=False)
        )
        self._wait(has_begun, f"run {run_id} has not begun")

    def _start_actors(self, actors: Sequence[object]) -> None:
        try:
            self._table.call(SUPERVISOR, "start_children", [vars(actor) for actor in actors])
        except RoundtableError as error:  # the supervisor refuses only while it is shutting down
            raise Interrupted(str(error)) from None

    def _has_runner(self, run_id: str) -> bool:
        children = self._table.call(SUPERVISOR, "children", None)
        return any(each["name"] == runner_name(run_id) and each["state"] not in ENDED for each in children)

    def _require_no_refusal(self, run_id: str) -> None:
        """Raise if the run's last resume under this `start` was refused, since the next would be too."""
        since = new_events(self._table.store, self._first_cursor, run_id).events
        resumes = [each for each in since if isinstance(each, RunResumed | ResumeRefused)]
        if resumes and isinstance(last := resumes[-1], ResumeRefused):
            fix = f"resume with `roundtable continue --run {run_id}`, or remove the label and set it again"
            raise InputChanged(last.problem, fix=fix)

    def _wait(self, is_over: Callable[[], bool], problem: str) -> None:
        give_up_at = awake_time() + START_TIMEOUT_S
        while not is_over():
            if awake_time() > give_up_at:
                raise RoundtableError(f"{problem} within {START_TIMEOUT_S} s")
            time.sleep(0.05)
