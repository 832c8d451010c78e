"""The order of a pipeline's steps.

It runs from the top at every start and resume, and finished steps are not repeated. After a follow-up it
starts with the plan that the run had, and works only on the newest part (see `user_input`).
"""

from collections.abc import Callable, Iterator
from itertools import count, takewhile

from roundtable.config.schema import ProjectFile
from roundtable.workflows.pipeline.acceptance_steps import AcceptanceSteps
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.engineers import Engineers
from roundtable.workflows.pipeline.plan_steps import PlanSteps
from roundtable.workflows.pipeline.replies import Plan


def run_pipeline(
    config: ProjectFile,
    part: int,
    build: BuildSteps,
    plans: PlanSteps,
    agents: AgentSteps,
    engineers: Engineers,
    acceptance: AcceptanceSteps,
) -> None:
    if plans.is_needed:
        build.prepare(part=0)
        _agree_on_a_plan(config, plans)
    build.prepare(part)
    plan = plans.with_users_changes()
    if not config.writes_code or plans.awaits_approval:
        return

    with acceptance.being_written(plan):
        build.commit(engineers.first_change(plan))
    while engineers.can_try_again:
        if not engineers.goes_back_unchecked and build.check() and _review(plan, build, agents):
            return
        if build.has_open_dispute:
            break
        build.commit(engineers.next_change(plan))
    build.check()
    _review(plan, build, agents)


def _agree_on_a_plan(config: ProjectFile, plans: PlanSteps) -> None:
    plan = plans.propose()
    if config.autonomy == 0:
        plans.critique(plan, 1)
        return
    for round in _rounds(0 if plans.is_built_on else config.budget.max_rounds, plans.has_begun_critique):
        critique = plans.critique(plan, round)
        if critique.verdict == "accept":
            break
        plan = plans.revise(plan, critique, round)


def _review(plan: Plan | None, build: BuildSteps, agents: AgentSteps) -> bool:
    """Run the experiments and ask the validator. Return whether the change is accepted."""
    build.sign_commit()
    if results := build.run_experiments():
        agents.review_interpretation(results, agents.interpret(results))
    if not agents.validate(plan):
        return False
    if build.rebase():
        return build.check() and _review(plan, build, agents)
    build.add_acceptance_tests()
    return True


def _rounds(limit: int, has_begun: Callable[[int], bool]) -> Iterator[int]:
    """Yield the round numbers from 1 to `limit`, and any more that began before the user lowered it."""
    return takewhile(lambda round: round <= limit or has_begun(round), count(1))
