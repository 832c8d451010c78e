"""The actor that carries out one run of any kind. After a restart, it replays the journal and goes on."""

from functools import partial
from typing import Any

from roundtable.core.os_errors import explain
from roundtable.journal.journal import Journal
from roundtable.reports import write_report
from roundtable.store.database import Reader
from roundtable.workflows import registry
from roundtable.workflows.base.runner import Runner
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import try_lock


class RunnerActor(Actor):
    """Runs a `Runner` on a thread, and stops itself when the run has ended."""

    def __init__(
        self, client: Client, kind: str, spec: dict[str, Any], epoch: str, is_followed: bool
    ) -> None:
        super().__init__(client)
        runner_type: type[Runner[Any]] = registry.load(kind, "runner").RUNNER
        run = runner_type.spec_type.model_validate(spec)
        if not is_followed and registry.KINDS[kind].locks_itself:
            (lock := run.folder.run_lock(run.run_id)).parent.mkdir(exist_ok=True)
            if try_lock(lock, timeout_s=2) is None:  # it is held until this process ends
                raise GiveUp(f"run {run.run_id} is still going, under another command")
        reader = Reader(run.folder.database)
        journal = Journal(run.run_id, epoch, reader, call_through(client), run.redact)
        self._runner = runner_type(run, journal, partial(write_report, run.folder, reader))
        self._is_followed, self._has_finished = is_followed, False

    def on_start(self) -> None:
        self._thread = self.in_background(self._run)

    def on_stop(self) -> None:
        if not self._has_finished:
            self._runner.stop(is_followed=self._is_followed)
            self._thread.join()

    def _run(self) -> None:
        try:
            self._runner.run()
        except self._runner.fatal_errors as error:
            raise GiveUp(explain(error)) from None
        self._has_finished = True
        if not self._runner.journal.stopping.is_set():
            self.stop()
