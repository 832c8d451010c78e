"""The Markdown report of a debate."""

from roundtable.reports.templates import REPORTS
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.debate.lookup import bill_of
from roundtable.workflows.debate.records import Debate, transcript


def report_of(folder: ProjectFolder, debate: Debate) -> str:
    with Reader(folder.database).snapshot() as db:
        remarks = transcript(db, debate.id)
    return REPORTS.text("debate.md", debate=debate, remarks=remarks, bill=bill_of(folder, debate))
