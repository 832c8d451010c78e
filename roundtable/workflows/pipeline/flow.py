"""The order of a pipeline's steps.

It runs from the top at every start and resume, and finished steps are not repeated.
"""

from collections.abc import Iterator
from itertools import count, takewhile

from roundtable.config.schema import ProjectFile
from roundtable.journal.journal import Journal
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.spec import PipelineSpec


def run_pipeline(spec: PipelineSpec, journal: Journal, build: BuildSteps, agents: AgentSteps) -> None:
    config = spec.config
    build.prepare()

    plan = None if spec.skips_plan else _agree_on_a_plan(config, journal, agents)
    if not config.writes_code:
        return

    build.commit(agents.implement(plan))
    for round in _rounds(journal, "fix", config.budget.max_fix_rounds):
        if not build.goes_back_unchecked and build.check() and _review(plan, build, agents):
            return
        build.commit(agents.fix(plan, round))
        if build.has_question:
            break
    build.check()
    _review(plan, build, agents)


def _agree_on_a_plan(config: ProjectFile, journal: Journal, agents: AgentSteps) -> Plan:
    plan = agents.propose()
    if config.autonomy == 0:
        agents.critique(plan, 1)
        return plan
    for round in _rounds(journal, "critique", config.budget.max_rounds, settled_by="implement"):
        critique = agents.critique(plan, round)
        if critique.verdict == "accept":
            break
        plan = agents.revise(plan, critique, round)
    return plan


def _review(plan: Plan | None, build: BuildSteps, agents: AgentSteps) -> bool:
    """Run the experiments and ask the validator. Return whether the change is accepted."""
    build.sign_commit()
    if results := build.run_experiments():
        agents.review_interpretation(results, agents.interpret(results))
    return agents.validate(plan)


def _rounds(journal: Journal, step: str, limit: int, settled_by: str | None = None) -> Iterator[int]:
    """Yield the round numbers of a step, from 1 to `limit`.

    The user may change the limit at a resume. A round that has begun is still counted, and no round is
    added once the later step `settled_by` has built on the result.
    """

    def takes_place(round: int) -> bool:
        settled = settled_by and journal.attempts(settled_by)
        return bool(journal.attempts(f"{step}-{round}")) or (round <= limit and not settled)

    return takewhile(takes_place, count(1))
