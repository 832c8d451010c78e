"""The summary of a table run that has no team."""

import sqlite3
from typing import ClassVar

from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.summary import RunSummary


class TableSummary(RunSummary):
    """A table run's summary. With no team, the run calls no model and leaves no branch or report."""

    omitted_keys: ClassVar[set[str]] = {
        "tokens",
        "cost_usd",
        "cost_partly_unknown",
        "cost_estimated",
        "over_budget",
    }

    goal: str


def summarize(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> TableSummary:
    nothing = {"branch": None, "report": None, "halted_by": None, "calls": 0}
    return TableSummary.of(db, folder, run, kind="table", goal=run.facts["goal"], **nothing)
