"""One run. It holds nothing that matters: restarted, it replays the journal and goes on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from roundtable.debate import conduct as debate
from roundtable.debate.spec import DebateSpec
from roundtable.errors import RoundtableError, StoreError
from roundtable.journal.journal import Journal
from roundtable.keys import Redactor
from roundtable.pipeline import conduct as pipeline
from roundtable.pipeline.spec import RunSpec
from roundtable.store.database import Reader
from roundtable.table import conduct as table
from roundtable.team.conduct import Sitting
from roundtable.team.spec import TeamSpec
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client


class _Conductor(Actor):
    def __init__(
        self, client: Client, run: RunSpec | DebateSpec, sitting: str, conduct: Callable[[Journal], None]
    ) -> None:
        super().__init__(client)
        reader = Reader(run.folder.database)
        self._journal = Journal(run.run_id, sitting, reader, call_through(client), run.redact)
        self._seats, self._conduct = list(run.seats), conduct
        self._finished = False

    def on_start(self) -> None:
        self._thread = self.in_background(self._see_through)

    def on_stop(self) -> None:
        if not self._finished:
            self._journal.interrupt(self._seats)
            self._thread.join()

    def _see_through(self) -> None:
        try:
            self._conduct(self._journal)
        except (StoreError, OSError) as error:  # each restart could pay for a reply that cannot be stored
            raise GiveUp(str(error)) from None
        self._finished = True
        if not self._journal.stopping.is_set():
            self.stop()


class PipelineConductor(_Conductor):
    def __init__(self, client: Client, spec: dict[str, Any], sitting: str) -> None:
        run = RunSpec.model_validate(spec)
        super().__init__(client, run, sitting, partial(pipeline.conduct, run))


class DebateConductor(_Conductor):
    def __init__(self, client: Client, spec: dict[str, Any], sitting: str) -> None:
        run = DebateSpec.model_validate(spec)
        super().__init__(client, run, sitting, partial(debate.conduct, run))


class TableConductor(Actor):
    """Stopping it ends nothing: the run stays active for the next conductor."""

    def __init__(self, client: Client, spec: dict[str, Any], sitting: str) -> None:
        super().__init__(client)
        self._run = run = table.TableSpec.model_validate(spec)
        self._journal = Journal(
            run.run_id, sitting, Reader(run.folder.database), call_through(client), Redactor({})
        )

    def on_start(self) -> None:
        self.in_background(self._see_through)

    def _see_through(self) -> None:
        try:
            table.conduct(self._run, self._journal)
        except RoundtableError as error:
            raise GiveUp(str(error)) from None
        self.stop()


class TeamConductor(Actor):
    def __init__(self, client: Client, spec: dict[str, Any], sitting: str, tethered: bool) -> None:
        super().__init__(client)
        run = TeamSpec.model_validate(spec)
        journal = Journal(run.run_id, sitting, Reader(run.folder.database), call_through(client), run.redact)
        self._sitting, self._stopping = Sitting(run, journal), journal.stopping
        # Or a `start` beside it would take the run up, and spend what its user has just stopped.
        self._ends_with_us = run.auto and tethered

    def on_start(self) -> None:
        self._thread = self.in_background(self._see_through)

    def on_stop(self) -> None:
        if not self._stopping.is_set():
            self._sitting.stop(ends_the_run=self._ends_with_us)
            self._thread.join()

    def _see_through(self) -> None:
        try:
            self._sitting.conduct()
        except (RoundtableError, OSError) as error:
            raise GiveUp(str(error)) from None
        if not self._stopping.is_set():
            self._stopping.set()
            self.stop()
