from roundtable.workflows.base.summary import RunSummary


class SurveySummary(RunSummary):
    files_read: int


def summarize(db, folder, run):
    return SurveySummary.of(db, folder, run, files_read=run.facts["files_read"])
