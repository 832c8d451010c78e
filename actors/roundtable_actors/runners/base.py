"""What a pipeline's conductor and a debate's share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from roundtable.core.errors import StoreError
from roundtable.journal.journal import Journal
from roundtable.store.database import Reader
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client

if TYPE_CHECKING:
    from roundtable.workflows.debate.spec import DebateSpec


class Conductor(Actor):
    def __init__(
        self, client: Client, run: "PipelineSpec | DebateSpec", epoch: str, conduct: Callable[[Journal], None]
    ) -> None:
        super().__init__(client)
        reader = Reader(run.folder.database)
        self._journal = Journal(run.run_id, epoch, reader, call_through(client), run.redact)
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
