"""A run as one HTML page to share.

The module of each kind of run arranges its views as a `ReportModel`, and `page` renders that. A kind that
has no module here gets `generic`.
"""

from collections.abc import Mapping
from pathlib import Path

from roundtable.journal.records import Run
from roundtable.reports.html import debate, generic, pipeline, review, table
from roundtable.reports.html.page import render
from roundtable.reports.html.redactor import ReportRedactor
from roundtable.views.store import Store

_BUILDERS = {
    "pipeline": pipeline.build,
    "debate": debate.build,
    "team": table.build,
    "table": table.build,
    "review": review.build,
}


def html_report(store: Store, run: Run, project: Path, env: Mapping[str, str]) -> str:
    """Return the page. The path of `project`, other local paths, and the secrets in `env` are hidden."""
    report = _BUILDERS.get(run.kind, generic.build)(store, run, env)
    folders = {project: "<project>", store.folder.path: "<runs>", **report.folder_names}
    return render(report, ReportRedactor(folders, env))
