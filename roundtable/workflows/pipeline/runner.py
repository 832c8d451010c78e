"""The runner of a pipeline. It runs the flow, and leaves a branch and a summary even after an error."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from roundtable.core.errors import GitError, InputChanged, StoreError
from roundtable.core.os_errors import explain
from roundtable.executors.shared_folder import SharedFolder
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.journal import Journal
from roundtable.journal.records import Run
from roundtable.journal.run_commands import EndRun, RecordCancelledWork, RefuseResume
from roundtable.workflows.base.runner import FAILED, INTERRUPTED, RUN_ERRORS, WAITING, Ending, Runner
from roundtable.workflows.pipeline.acceptance_steps import AcceptanceSteps
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.engineers import Engineers
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.flow import run_pipeline
from roundtable.workflows.pipeline.plan_steps import PlanSteps
from roundtable.workflows.pipeline.roles import Roles
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workflows.pipeline.user_input import UserInput


class PipelineRunner(Runner[PipelineSpec]):
    spec_type = PipelineSpec
    facts_from_flags: tuple[str, ...] = ("allowed_by_flag", "caps_by_flag")

    def __init__(self, spec: PipelineSpec, journal: Journal, write_report: Callable[[Run], None]) -> None:
        self._user = user = _user_input(spec, journal)
        first, spec = user.first_spec(spec), user.current_spec(spec)
        super().__init__(spec, journal, write_report)
        project = spec.config.project
        self._facts = facts = Facts(
            project=project.name,
            objective=project.objective,
            requirements=project.requirements,
            test_command=project.test_command,
            workspace=spec.workspace.model_copy(update={"env": {}}),
            allowed_by_flag=spec.allowed_by_flag,
            caps_by_flag=spec.caps_by_flag,
            task=spec.task,
            project_file=spec.project_file,
            is_audit=project.read_in_place,
        )
        if user.facts_before:
            facts.take_over(user.facts_before, project.allow_test_changes)
            self.facts_from_flags += ("requirements",)
        self._build = build = BuildSteps(spec, journal, facts, user)
        roles = Roles(spec, journal, build, facts, user)
        self._plans = PlanSteps(Roles(first, journal, build, facts, user), roles, journal, facts, user)
        self._agents = AgentSteps(roles, journal, build, facts, user.part)
        self._engineers = Engineers(roles, self._agents, journal, build, facts, user)
        self._acceptance = AcceptanceSteps(roles, journal, build, facts, user)

    def initial_facts(self) -> dict[str, Any]:
        return self._facts.model_dump(mode="json")

    def work(self) -> Ending | None:
        try:
            ending = self._run_flow()
        except InputChanged as refusal:
            self._refuse_resume(refusal)
            return None
        ending = self._summarise(self._publish(ending))
        if ending.status == "succeeded":  # the user may have deleted or reset the branch during the summary
            ending = self._publish(ending)
        self._build.tidy_workspace()
        self._acceptance.remove_workspace()
        return replace(ending, facts=self.journal.redact.everywhere(self._facts.model_dump(mode="json")))

    def end(self, ending: Ending) -> None:
        if (run := self.journal.run()).status == "cancelled":
            self.journal.write(RecordCancelledWork(run_id=run.id, facts=ending.facts or run.facts))
            self.write_report(self.journal.run())
        else:
            super().end(ending)

    def release(self, ending: EndRun) -> None:
        # A follow-up needs only the branch, so git may collect the other commits. A plan needs its start.
        if ending.status == "succeeded" and not self._facts.may_be_built:
            with contextlib.suppress(GitError):
                self.spec.workspace.release_kept()
            if shared := self.spec.workspace.shared_folder:  # it starts at a new commit, with a new set-up
                SharedFolder(shared, self.journal.check).remove_set_ups()
        super().release(ending)

    def _run_flow(self) -> Ending:
        facts = self._facts
        try:
            steps = self._build, self._plans, self._agents, self._engineers, self._acceptance
            run_pipeline(self.spec.config, self._user.part, *steps)
        except (InputChanged, StoreError):
            raise
        except RUN_ERRORS as error:
            if self.journal.stopping.is_set():
                return INTERRUPTED
            ending = Ending.caused_by(error)
            facts.problems = [explain(error), *([] if ending.halted_by else facts.shortfalls())]
            return ending
        if self._plans.awaits_approval:
            return WAITING
        facts.problems = facts.shortfalls()
        return FAILED if facts.problems else Ending()

    def _refuse_resume(self, refusal: InputChanged) -> None:
        """Leave the run's record, its report and its branch as the last start left them."""
        if before := self.spec.before_resume:
            self.journal.write(RefuseResume(**self.journal.ids, before=before, problem=str(refusal)))
        else:  # a new run, whose runner was restarted after a crash
            facts = self.journal.run().facts | {"problems": [str(refusal)]}
            self.release(self.end_command(Ending("interrupted", refusal.exit_status, facts=facts)))

    def _publish(self, ending: Ending) -> Ending:
        try:
            self._build.publish()
        except RUN_ERRORS as error:
            self._facts.problems.append(explain(error))
            return FAILED if ending.status == "succeeded" else ending
        return ending

    def _summarise(self, ending: Ending) -> Ending:
        """Ask for the closing summary. The verdict does not depend on it, so a failure is only a warning."""
        if not self._facts.plan or ending in (INTERRUPTED, WAITING) or "synthesizer" not in self.spec.seats:
            return ending
        try:
            self._agents.summarise(ending.halted_by)
        except StoreError:
            raise
        except RUN_ERRORS as error:
            if self.journal.stopping.is_set():
                return INTERRUPTED
            self._build.warn(f"the report has no summary: {error}")
        return ending


def _user_input(spec: PipelineSpec, journal: Journal) -> UserInput:
    if not spec.before_resume:  # a new run, whose store may not exist yet
        return UserInput([])
    with journal.reader.snapshot() as db:
        return UserInput(follow_ups(db, spec.run_id))


RUNNER = PipelineRunner
