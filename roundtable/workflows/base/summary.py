"""The summary of a run: what `--json` prints for it. Each kind of run adds its own keys in a subclass."""

import sqlite3
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from roundtable.journal.budget import exceeded_caps, spend
from roundtable.journal.messages import UserMessage, user_messages
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rows import timestamp

_FIRST_KEYS = ("run_id", "kind", "status", "outcome", "evidence", "attention")


class RunSummary(BaseModel):
    """A run's status, output and spending. The field names are the keys of the public JSON output."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    omitted_keys: ClassVar[set[str]] = set()  # the fields that are left out of this kind's JSON

    run_id: str
    kind: str
    status: str  # a run that works through tasks is "active", not "running"
    branch: str | None
    workspace: Path | None = None
    report: Path | None  # None until the file is written
    calls: int
    halted_by: str | None
    tokens: int
    cost_usd: float  # of the calls whose price is known
    cost_partly_unknown: bool
    cost_estimated: bool  # some of the cost comes from list prices
    over_budget: list[str]  # the caps that the run has gone beyond
    problems: list[str]
    pauses: list[dict[str, str]]  # the outages that it is waiting out now
    messages: list[UserMessage]  # from `roundtable say`
    pruned_at: str | None

    @classmethod
    def of(cls, db: sqlite3.Connection, folder: ProjectFolder, run: Run, **own_fields: Any) -> Self:
        """Summarize a run. `own_fields` are those that the subclass adds, and any that it overrides."""
        spent, report = spend(db, run.id), folder.report(run.id)
        common_fields = {
            "run_id": run.id,
            "kind": run.kind,
            "status": "active" if run.is_at_a_table and run.status == "running" else run.status,
            "branch": run.facts.get("branch"),
            "report": report if report.exists() else None,
            "calls": spent.calls,
            "halted_by": run.halted_by,
            "tokens": spent.tokens,
            "cost_usd": spent.known_cost_usd,
            "cost_partly_unknown": spent.unpriced_calls > 0,
            "cost_estimated": spent.estimated_calls > 0,
            "over_budget": [halt.cap for halt in exceeded_caps(db, run)],
            "problems": run.facts.get("problems", []),
            "pauses": [pause.model_dump() | {"since": timestamp(pause.since)} for pause in run.pauses],
            "messages": user_messages(db, run.id),
            "pruned_at": timestamp(run.pruned_at) if run.pruned_at else None,
        }
        return cls.model_validate(common_fields | own_fields)

    def as_json(self, *, in_full: bool = False) -> dict[str, Any]:
        """Return the JSON object. `in_full` adds long fields, such as a transcript, for `report --json`."""
        values = self.model_dump(mode="json", exclude=self.omitted_keys)
        return {key: values[key] for key in _FIRST_KEYS if key in values} | values

    def own_fields(self) -> dict[str, Any]:
        """Return the fields that this kind adds, as JSON values. A generic report lists them."""
        return self.model_dump(mode="json", exclude=set(RunSummary.model_fields), exclude_none=True)
