"""A run as one HTML page to share. Like report.md, it is a function of the store.

`pipeline`, `debate` and `table` each read their kind of run into a `Story`, and `page` draws it.
"""

from collections.abc import Mapping
from pathlib import Path

from roundtable.html_report import debate, pipeline, table
from roundtable.html_report.censor import Censor
from roundtable.html_report.page import draw
from roundtable.journal.records import Run
from roundtable.project_folder import ProjectFolder

_STORY_OF = {"pipeline": pipeline.story, "debate": debate.story, "table": table.story}


def html_report(folder: ProjectFolder, run: Run, project: Path, env: Mapping[str, str]) -> str:
    story = _STORY_OF[run.kind](folder, run, env)
    return draw(story, Censor({project: "<project>", folder.path: "<runs>", **story.places}, env))
