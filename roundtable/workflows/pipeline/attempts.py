"""A pipeline's attempts. Each goes through the engineer's usual steps, in a workspace of its own."""

from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import Trial
from roundtable.journal.journal import Journal
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts.judge import Judge
from roundtable.workflows.attempts.records import Candidate
from roundtable.workflows.attempts.side_by_side import NO_CHANGE, SideBySide
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.roles import Engineer, Roles
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workflows.pipeline.user_input import UserInput, in_part
from roundtable.workspace.branch import copy_changes
from roundtable.workspace.workspace import Workspace


def journal_of_attempts(journal: Journal, part: int) -> Journal:
    """Return the journal that holds the attempts of one part of the run."""
    return journal.within(in_part("part", part)) if part else journal


class PipelineAttempts(SideBySide):
    def __init__(
        self,
        spec: PipelineSpec,
        journal: Journal,
        build: BuildSteps,
        facts: Facts,
        user: UserInput,
        plan: Plan | None,
    ) -> None:
        self._spec, self._build, self._facts, self._user, self._plan = spec, build, facts, user, plan
        self.journal = journal_of_attempts(journal, user.part)
        self.lineup, self.workspace, self.base = spec.lineup, spec.workspace, build.base
        self.test_command, self.ref_names = build.tests.tooling.test_command, (spec.run_id,)
        project, validator = spec.config.project, spec.seats.get("validator")
        task = "\n".join(dict.fromkeys([project.objective, *project.requirements]))
        self.judge = Judge("validator", validator, task) if validator else None

    def make(self, journal: Journal, workspace: Workspace, templates: list[Turn]) -> Candidate:
        spec, facts = (
            self._spec.model_copy(update={"workspace": workspace}),
            self._facts.model_copy(deep=True),
        )
        build = self._build.in_own_workspace(spec, journal, facts)
        roles = Roles(spec, journal, build, facts, self._user)
        roles.engineer = Engineer(templates, parallel_calls=len(self.lineup.attempts))
        work = AgentSteps(roles, journal, build, facts, self._user.part).implement(self._plan)
        build.commit(work)
        if build.has_change:
            build.check()
        return Candidate(
            problem="; ".join(facts.shortfalls()) if build.has_change else NO_CHANGE,
            commit=build.deliverable,
            summary=work.summary,
            left_out=work.left_out,
            tests=facts.tests,
            has_secret=bool(facts.secrets),
        )

    def run_tests(self, trial: Trial) -> SuiteRun:
        self._build.ensure_workspace()
        return self._build.tests.run_trial(
            trial._replace(commit=with_set_up(self._build, self.workspace, trial.commit))
        )


def with_set_up(build: BuildSteps, workspace: Workspace, commit: str) -> str:
    """Return an attempt's change on top of what set-up changed in the run's own workspace."""
    return copy_changes(workspace.objects, build.base, commit, build.prepared, "Engineer's edits")
