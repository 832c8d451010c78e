"""The fields that set a run's limits, which it takes at any start."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from roundtable.client.launch import RunChanges
from roundtable.web.actions.declaration import Form

_Dollars = Annotated[
    float, Field(ge=0, allow_inf_nan=False), BeforeValidator(lambda text: text.strip().removeprefix("$"))
]


class Limits(Form):
    """The flags --max-cost, --max-calls and --allow-test-changes."""

    max_cost_usd: _Dollars | None = Field(None, title="The cap on cost")
    max_calls: int | None = Field(None, title="The cap on calls", ge=0, le=10**9)
    allow_test_changes: str = ""  # one glob or test on each line

    @property
    def changes(self) -> RunChanges:
        allowed = [line.strip() for line in self.allow_test_changes.split("\n") if line.strip()]
        return RunChanges(self.max_calls, self.max_cost_usd, allowed)
