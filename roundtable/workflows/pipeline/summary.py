"""The summary of a pipeline run."""

import sqlite3
from typing import ClassVar

from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.pipeline.facts import Facts


class PipelineSummary(RunSummary):
    """A pipeline's summary. Its `workspace` is set for as long as that folder exists."""

    omitted_keys: ClassVar[set[str]] = {"kind"}


def summarize(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> PipelineSummary:
    workspace = Facts.model_validate(run.facts).workspace.path
    return PipelineSummary.of(db, folder, run, workspace=workspace if workspace.exists() else None)
