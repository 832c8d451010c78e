"""The runner of a pipeline. It runs the flow, and leaves a branch and a summary even after an error."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from roundtable.core.errors import GitError, InputChanged, StoreError
from roundtable.core.os_errors import explain
from roundtable.journal.journal import Journal
from roundtable.journal.records import Run
from roundtable.journal.run_commands import EndRun, RefuseResume
from roundtable.workflows.base.runner import FAILED, INTERRUPTED, RUN_ERRORS, Ending, Runner
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.flow import run_pipeline
from roundtable.workflows.pipeline.spec import PipelineSpec


class PipelineRunner(Runner[PipelineSpec]):
    spec_type = PipelineSpec
    facts_from_flags = ("allowed_by_flag", "caps_by_flag")

    def __init__(self, spec: PipelineSpec, journal: Journal, write_report: Callable[[Run], None]) -> None:
        super().__init__(spec, journal, write_report)
        project = spec.config.project
        self._facts = Facts(
            project=project.name,
            objective=project.objective,
            requirements=project.requirements,
            test_command=project.test_command,
            workspace=spec.workspace.model_copy(update={"env": {}}),
            allowed_by_flag=spec.allowed_by_flag,
            caps_by_flag=spec.caps_by_flag,
            task=spec.task,
            project_file=spec.project_file,
        )
        self._build = BuildSteps(spec, journal, self._facts)
        self._agents = AgentSteps(spec, journal, self._build, self._facts)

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
        return replace(ending, facts=self.journal.redact.everywhere(self._facts.model_dump(mode="json")))

    def release(self, ending: EndRun) -> None:
        if ending.status == "succeeded":  # it is never resumed, so git may collect its other commits
            with contextlib.suppress(GitError):
                self.spec.workspace.release_kept()
        super().release(ending)

    def _run_flow(self) -> Ending:
        facts = self._facts
        try:
            run_pipeline(self.spec, self.journal, self._build, self._agents)
        except (InputChanged, StoreError):
            raise
        except RUN_ERRORS as error:
            if self.journal.stopping.is_set():
                return INTERRUPTED
            ending = Ending.caused_by(error)
            facts.problems = [explain(error), *([] if ending.halted_by else facts.shortfalls())]
            return ending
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
        if not self._facts.plan or ending == INTERRUPTED or "synthesizer" not in self.spec.seats:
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


RUNNER = PipelineRunner
