"""A table run that has no team."""

from typing import Any

from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.journal.journal import Journal
from roundtable.store.database import Reader
from roundtable.workflows.table import runner as table
from roundtable_actors.calls import call_through
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client


class TableConductor(Actor):
    """Stopping it ends nothing: the run stays active for the next conductor."""

    def __init__(self, client: Client, spec: dict[str, Any], epoch: str) -> None:
        super().__init__(client)
        self._run = run = table.TableSpec.model_validate(spec)
        self._journal = Journal(
            run.run_id, epoch, Reader(run.folder.database), call_through(client), Redactor({})
        )

    def on_start(self) -> None:
        self.in_background(self._see_through)

    def _see_through(self) -> None:
        try:
            table.conduct(self._run, self._journal)
        except RoundtableError as error:
            raise GiveUp(str(error)) from None
        self.stop()
