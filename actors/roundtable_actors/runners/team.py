"""A table run, with its team."""

from typing import Any

from roundtable.core.errors import RoundtableError
from roundtable.journal.journal import Journal
from roundtable.store.database import Reader
from roundtable.workflows.team.runner import TeamRunner
from roundtable.workflows.team.spec import TeamSpec
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client


class TeamConductor(Actor):
    def __init__(self, client: Client, spec: dict[str, Any], epoch: str, tethered: bool) -> None:
        super().__init__(client)
        run = TeamSpec.model_validate(spec)
        journal = Journal(run.run_id, epoch, Reader(run.folder.database), call_through(client), run.redact)
        self._epoch, self._stopping = TeamRunner(run, journal), journal.stopping
        # Or a `start` beside it would take the run up, and spend what its user has just stopped.
        self._ends_with_us = run.auto and tethered

    def on_start(self) -> None:
        self._thread = self.in_background(self._see_through)

    def on_stop(self) -> None:
        if not self._stopping.is_set():
            self._epoch.stop(ends_the_run=self._ends_with_us)
            self._thread.join()

    def _see_through(self) -> None:
        try:
            self._epoch.conduct()
        except (RoundtableError, OSError) as error:
            raise GiveUp(str(error)) from None
        if not self._stopping.is_set():
            self._stopping.set()
            self.stop()
