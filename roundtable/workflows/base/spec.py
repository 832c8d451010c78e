"""The input of a run."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from roundtable.config.notify import NotifySetup
from roundtable.config.root import Root
from roundtable.config.schema import Budget
from roundtable.core.secrets import Redactor
from roundtable.journal.messages import Roster
from roundtable.providers.turn import Turn
from roundtable.store.project_folder import ProjectFolder


class RunSpec(BaseModel):
    """Everything that a runner needs, checked by the kind's preflight before the run starts.

    The command sends it to the runner's process. It holds API keys, so it is never stored: a resume builds
    it again from the configuration.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    kind: ClassVar[str]  # a key of `registry.KINDS`

    run_id: str
    folder: ProjectFolder
    budget: Budget = Budget()
    secrets: dict[str, str] = {}  # each secret value, with the name that is shown in its place
    warnings: list[str] = []  # from the preflight, for the runner to show
    notify: NotifySetup = NotifySetup()

    @property
    def templates(self) -> Mapping[str, Sequence[Turn]]:
        """Each seat's requests without a prompt: one for its provider, then one for its fallback."""
        return {}

    @property
    def roster(self) -> Roster:
        """The seats that the user can send messages to. By default, each is an author and none a judge."""
        return Roster(seats=list(self.templates), authors=list(self.templates))

    @property
    def table_root(self) -> Root | None:
        """The root whose claims and merge queue the run uses, or None if its kind has no `uses_table`."""
        return None

    @property
    def redact(self) -> Redactor:
        return Redactor(self.secrets)

    def require_able_to_build(self) -> None:
        """Raise `ConfigError` if the run could not carry out the plan that the user is accepting."""

    def token_of(self, seat: str) -> str | None:
        """Return the token with which a seat calls the gateway's tools, if it has any."""
        return next((turn.mcp.token for turn in self.templates[seat] if turn.mcp), None)
