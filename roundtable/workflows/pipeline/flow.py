"""The pipeline. It runs from the top at every start, resume and restart; finished steps cost nothing."""

from collections.abc import Iterator
from itertools import count, takewhile

from roundtable.config.schema import ProjectFile
from roundtable.journal.journal import Journal
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps


def run_pipeline(config: ProjectFile, journal: Journal, bench: BuildSteps, panel: AgentSteps) -> None:
    bench.prepare()

    plan = panel.propose()
    if config.autonomy == 0:
        panel.critique(plan, 1)
        return
    for round in _rounds(journal, "critique", config.budget.max_rounds, settled_by="implement"):
        critique = panel.critique(plan, round)
        if critique.verdict == "accept":
            break
        plan = panel.revise(plan, critique, round)
    if not config.writes_code:
        return

    bench.take(panel.implement(plan))
    tests = bench.test()
    for round in _rounds(journal, "fix", config.budget.max_fix_rounds):
        if tests.passed:
            break
        bench.take(panel.fix(plan, tests, round))
        tests = bench.test()
    bench.sign_off()

    if results := bench.run_experiments():
        panel.review_reading(results, panel.interpret(results))
    panel.validate(plan, tests)


def _rounds(journal: Journal, step: str, limit: int, settled_by: str | None = None) -> Iterator[int]:
    """A limit that is changed at a resume neither undoes a round nor reopens what a later step built on."""

    def is_held(round: int) -> bool:
        settled = settled_by and journal.attempts(settled_by)
        return bool(journal.attempts(f"{step}-{round}")) or (round <= limit and not settled)

    return takewhile(is_held, count(1))
