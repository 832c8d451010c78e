"""A run as one HTML page to share. Like report.md, it is a function of the store.

`pipeline`, `debate` and `table` each read their kind of run into a `Story`, and `page` draws it.
"""

from collections.abc import Mapping
from pathlib import Path

from roundtable.journal.records import Run
from roundtable.reports.html import debate, pipeline, table
from roundtable.reports.html.page import draw
from roundtable.reports.html.redactor import ReportRedactor
from roundtable.store.project_folder import ProjectFolder

_STORY_OF = {"pipeline": pipeline.story, "debate": debate.story, "table": table.story}


def html_report(folder: ProjectFolder, run: Run, project: Path, env: Mapping[str, str]) -> str:
    story = _STORY_OF["table" if run.is_at_a_table else run.kind](folder, run, env)
    return draw(story, ReportRedactor({project: "<project>", folder.path: "<runs>", **story.places}, env))
