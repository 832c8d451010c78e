"""One run. It holds nothing that matters: restarted, it replays the journal and goes on."""

from typing import Any

from roundtable.errors import StoreError
from roundtable.journal.journal import Journal
from roundtable.pipeline.conduct import conduct, interrupt
from roundtable.pipeline.spec import RunSpec
from roundtable.store.database import Reader
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client


class PipelineConductor(Actor):
    def __init__(self, client: Client, spec: dict[str, Any], sitting: str) -> None:
        super().__init__(client)
        self._spec = run = RunSpec.model_validate(spec)
        reader = Reader(run.folder.database)
        self._journal = Journal(run.run_id, sitting, reader, call_through(client), run.redact)
        self._finished = False

    def on_start(self) -> None:
        self._thread = self.in_background(self._conduct)

    def on_stop(self) -> None:
        if not self._finished:
            interrupt(self._spec, self._journal)
            self._thread.join()

    def _conduct(self) -> None:
        try:
            conduct(self._spec, self._journal)
        except (StoreError, OSError) as error:  # each restart could pay for a reply that cannot be stored
            raise GiveUp(str(error)) from None
        self._finished = True
        if not self._journal.stopping.is_set():
            self.stop()
