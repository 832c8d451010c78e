"""The pipeline's steps that call a model: what each role is asked, and what is made of its reply."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from roundtable.agents.answers import Answer, Question, ask
from roundtable.agents.grammar import tightened
from roundtable.agents.replies import Implementation
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.checks.gate import TestVerdict
from roundtable.config.schema import Role
from roundtable.core.errors import RoundtableError
from roundtable.core.text import one_line, plural
from roundtable.journal.journal import Journal, keyed_step
from roundtable.providers.turn import Place, Turn
from roundtable.workflows.pipeline.build_steps import BuildSteps, Work
from roundtable.workflows.pipeline.facts import ExperimentResult, Facts
from roundtable.workflows.pipeline.prompts import PROMPTS
from roundtable.workflows.pipeline.replies import Critique, Plan, Summary, Validation, require_coverage
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace import branch
from roundtable.workspace.edits import require_within
from roundtable.workspace.view import Snapshot, View

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class AgentSteps:
    def __init__(self, spec: PipelineSpec, journal: Journal, bench: BuildSteps, facts: Facts) -> None:
        self._spec, self._journal, self._bench, self._facts = spec, journal, bench, facts
        self._project, self._permission = spec.config.project, spec.config.engineer_permission
        self._task = "\n".join([self._project.objective, *self._project.requirements])
        self._snapshot = functools.lru_cache(2)(lambda commit: Snapshot(spec.workspace, commit, self._task))

    def propose(self) -> Plan:
        return self._plan("proposer", "propose", "propose.md")

    def critique(self, plan: Plan, round: int) -> Critique:
        critique = self._reply(Critique, "critic", f"critique-{round}", "critique.md", plan=plan)
        self._facts.critiques.append(critique)
        self._facts.plan_accepted = critique.verdict == "accept"
        self._journal.note(f"round {round}: {critique.verdict}, {plural(len(critique.issues), 'issue')}")
        return critique

    def revise(self, plan: Plan, critique: Critique, round: int) -> Plan:
        return self._plan("reviser", f"revise-{round}", "revise.md", plan=plan, critique=critique)

    def implement(self, plan: Plan) -> Work:
        return self._work("implement", plan=plan, tests=None)

    def fix(self, plan: Plan, tests: TestVerdict, round: int) -> Work:
        return self._work(f"fix-{round}", plan=plan, tests=tests)

    def interpret(self, results: list[ExperimentResult]) -> str:
        if self._spec.config.seat_for("interpreter"):
            step = self._of_this_change("interpret")
            self._facts.reading = self._reply(
                Summary, "interpreter", step, "interpret.md", results=results
            ).summary
        return self._facts.reading

    def review_reading(self, results: list[ExperimentResult], reading: str) -> None:
        if reading:
            self._facts.reading_critique = self._reply(
                Critique,
                "experiment_critic",
                self._of_this_change("review"),
                "review_reading.md",
                results=results,
                reading=reading,
            )

    def validate(self, plan: Plan, tests: TestVerdict) -> None:
        def accept(answer: Answer) -> Validation:
            validation = parse_reply(answer.text, Validation)
            require_coverage(validation.checks, self._project.requirements, "checks")
            return validation

        diff = branch.diff(self._spec.workspace.objects, self._bench.base, self._bench.deliverable)
        values = {"plan": plan, "tests": tests, "diff": diff, "results": self._facts.experiments}
        step = self._of_this_change("validate")
        self._facts.checks = self._ask(Validation, "validator", step, "validate.md", accept, values).checks
        if not self._facts.checks:
            self._bench.warn(
                "there are no requirements and the validator checked nothing: only the tests speak"
            )

    def summarise(self, halted_by: str | None) -> None:
        """The closing call. Other facts make another step, so a resumed run gets a summary of its own."""
        findings = PROMPTS.text("findings.md", facts=self._facts, halted_by=halted_by)
        step = keyed_step("summarise", findings)
        self._facts.summary = self._reply(
            Summary, "synthesizer", step, "summarise.md", findings=findings
        ).summary

    def _of_this_change(self, step: str) -> str:
        """A resume can bring a new change or a new test result, which is judged afresh."""
        return keyed_step(step, self._bench.latest, self._facts.tests)

    def _plan(self, role: Role, step: str, template: str, **values: Any) -> Plan:
        def accept(answer: Answer) -> Plan:
            plan = parse_reply(answer.text, Plan)
            require_coverage(plan.acceptance_criteria, self._project.requirements, "acceptance_criteria")
            return plan

        self._facts.plan = plan = self._ask(Plan, role, step, template, accept, values)
        self._journal.note(f"plan: {one_line(plan.summary, 100)}")
        return plan

    def _work(self, step: str, **values: Any) -> Work:
        def accept(answer: Answer) -> Work:
            work = (
                Work(answer.outcome.commit, answer.text)
                if answer.outcome.commit
                else self._drafted(answer, values)
            )
            require_within(self._spec.workspace, self._bench.latest, work.commit, self._permission.paths)
            return work

        if self._permission.workspace != "write":
            raise RoundtableError("the engineer may not write: set permissions.engineer.workspace to `write`")
        return self._ask(Implementation, "engineer", step, "implement.md", accept, values)

    def _drafted(self, answer: Answer, values: dict[str, Any]) -> Work:
        reply = parse_reply(answer.text, Implementation)
        excerpted = self._view(values, answer.turn.context_chars).excerpted
        commit = reply.committed(self._spec.workspace, self._bench.latest, excerpted, self._journal.redact)
        return Work(commit, reply.summary)

    def _reply(self, shape: type[M], role: Role, step: str, template: str, **values: Any) -> M:
        return self._ask(shape, role, step, template, lambda answer: parse_reply(answer.text, shape), values)

    def _ask(
        self,
        shape: type[BaseModel],
        role: Role,
        step: str,
        template: str,
        accept: Callable[[Answer], T],
        values: dict[str, Any],
    ) -> T:
        self._bench.mend_workspace()
        if not (seat := self._spec.config.seat_for(role)):
            raise RoundtableError(f"the run needs a seat for the {role}: add one under `agents`, and resume")
        turns = [self._turn(blank, shape, template, values) for blank in self._spec.seats[seat]]
        try:
            return ask(self._journal, Question(step, seat, turns, closing=role == "synthesizer"), accept)
        finally:
            for attempt in self._journal.attempts(step):
                self._bench.warn(*attempt.result.get("warnings", ()))

    def _view(self, values: dict[str, Any], room: int) -> View:
        baseline = self._bench.baseline
        clues = [values.get("plan"), values.get("tests") or (baseline and baseline.failure_output)]
        query = "\n".join([self._task, *(_clue(clue) for clue in clues if clue)])
        return self._snapshot(self._bench.latest).view(query, room, first=self._permission.paths)

    def _turn(self, blank: Turn, shape: type[BaseModel], template: str, values: dict[str, Any]) -> Turn:
        spec, bench = self._spec, self._bench
        prompt = PROMPTS.parts(
            template,
            project=self._project,
            documents=spec.documents,
            instructions=self._snapshot(bench.prepared).instructions,
            view=functools.partial(self._view, values),
            baseline=bench.baseline,
            writable=self._permission.paths,
            mode=blank.mode,
            room=blank.context_chars,
            **values,
        )
        schema = strict_schema(shape)
        if blank.provider.is_embedded:
            excerpted = self._view(values, blank.context_chars).excerpted
            schema = tightened(schema, len(self._project.requirements), self._permission.paths, excerpted)
        live = spec.workspace.source.folder if self._project.read_in_place else None
        place = Place(workspace=spec.workspace, commit=bench.latest, live_checkout=live)
        return blank.model_copy(
            update={
                "prompt": self._journal.redact.everywhere(prompt),
                "reply_schema": None if blank.mode == "agent" else schema,
                "place": None if blank.mode == "answer" else place,
            }
        )


def _clue(source: Plan | TestVerdict | str) -> str:
    """Text that hints at which files matter."""
    if isinstance(source, Plan):
        return "\n".join([source.summary, *source.steps])
    return source if isinstance(source, str) else source.output
