from roundtable.workflows.base.summary import RunSummary


class PollSummary(RunSummary):
    answers: dict[str, str]


def summarize(db, folder, run):
    return PollSummary.of(db, folder, run, answers=run.facts.get("answers", {}))
