"""The pipeline's steps that call a model: what each role is asked, and how its reply is used."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel

from roundtable.agents.client import AgentClient
from roundtable.agents.continuation import has_unfinished_edits, limit_reached
from roundtable.agents.grammar import tightened
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.replies import Implementation, is_plain_question
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.checks.left_out import left_out_advice
from roundtable.config.schema import Role
from roundtable.core.errors import RoundtableError
from roundtable.core.text import one_line, plural
from roundtable.executors.agent_env import how_to_test
from roundtable.journal.journal import Journal, keyed_step
from roundtable.patches.review import diff_for_review
from roundtable.providers.cli.sessions import session_file
from roundtable.providers.turn import Place, Turn
from roundtable.workflows.pipeline.build_steps import BuildSteps, Work
from roundtable.workflows.pipeline.facts import ExperimentResult, Facts
from roundtable.workflows.pipeline.prompt_settings import settings_for, settings_in_old_prompt
from roundtable.workflows.pipeline.prompts import PROMPTS
from roundtable.workflows.pipeline.replies import (
    Critique,
    Plan,
    Summary,
    Validation,
    merged,
    require_coverage,
)
from roundtable.workflows.pipeline.spec import ENGINEERS_SESSION, PipelineSpec
from roundtable.workspace.edits import require_within
from roundtable.workspace.view import Snapshot, View

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

# Step names hash these fields of the test result. Changing the list would make a resume repeat those steps.
_TEST_FIELDS = ("problem", "counts", "output", "failing", "vanished", "newly_skipped", "flaky")
_IMPLEMENTATION_KEY = re.compile(r'"(summary|files|edits|delete)"\s*:')


class AgentSteps:
    """Asks each role of the pipeline, and adds what it says to the run's facts."""

    def __init__(self, spec: PipelineSpec, journal: Journal, build: BuildSteps, facts: Facts) -> None:
        self._spec, self._journal, self._build, self._facts = spec, journal, build, facts
        self._project, self._permission = spec.config.project, spec.config.engineer_permission
        self._client = AgentClient(journal)
        self._task = "\n".join([self._project.objective, *self._project.requirements])
        self._snapshot = lru_cache(2)(lambda commit: Snapshot(spec.workspace, commit, self._task))

    def propose(self) -> Plan:
        return self._ask_for_plan("proposer", "propose", "propose.md")

    def critique(self, plan: Plan, round: int) -> Critique:
        critique = self._ask_for(Critique, "critic", f"critique-{round}", "critique.md", plan=plan)
        self._facts.record_critique(critique)
        self._journal.note(f"round {round}: {critique.verdict}, {plural(len(critique.issues), 'issue')}")
        return critique

    def revise(self, plan: Plan, critique: Critique, round: int) -> Plan:
        return self._ask_for_plan("reviser", f"revise-{round}", "revise.md", plan=plan, critique=critique)

    def implement(self, plan: Plan | None) -> Work:
        return self._ask_for_work("implement", plan=plan, tests=None, left_out="", is_fix=False)

    def fix(self, plan: Plan | None, round: int) -> Work:
        """Send the change back to the engineer, with the reasons why it is not accepted."""
        tests, left_out = self._facts.tests, left_out_advice(self._build.newly_left_out)
        return self._ask_for_work(f"fix-{round}", plan=plan, tests=tests, left_out=left_out, is_fix=True)

    def interpret(self, results: list[ExperimentResult]) -> str:
        """Return what the interpreter concludes from the experiments, or "" if there is no such seat."""
        if self._spec.config.seat_for("interpreter"):
            step = self._step_for_this_change("interpret")
            reply = self._ask_for(Summary, "interpreter", step, "interpret.md", results=results)
            self._facts.reading = reply.summary
        return self._facts.reading

    def review_interpretation(self, results: list[ExperimentResult], reading: str) -> None:
        if reading:
            step, values = self._step_for_this_change("review"), {"results": results, "reading": reading}
            critique = self._ask_for(Critique, "experiment_critic", step, "review_reading.md", **values)
            self._facts.reading_critique = critique

    def validate(self, plan: Plan | None) -> bool:
        """Have the validator judge each requirement and changed test. Return whether the change is accepted.

        A change that is too long for one call is shown in parts, each with what was said of those before.
        """
        facts, build = self._facts, self._build
        assert facts.tests

        def accept(answer: Answer) -> Validation:
            validation = parse_reply(answer.text, Validation)
            require_coverage(validation.checks, self._project.requirements, "checks")
            return validation

        room = min(turn.context_chars for turn in self._spec.seats[self._seat_for("validator")])
        diff = diff_for_review(self._spec.workspace.objects, build.base, build.deliverable, max(room, 2000))
        replies: list[Validation] = []
        for number in range(1, len(diff.parts) + 1):
            # The last part's step has the name that a change of one part has.
            step = self._step_for_this_change(
                "validate" if number == len(diff.parts) else f"validate-{number}"
            )
            values = {
                "plan": plan,
                "tests": facts.tests,
                "diff": diff,
                "part": number,
                "earlier": merged(replies),
            }
            replies.append(self._ask(Validation, "validator", step, "validate.md", accept, values))

        validation = merged(replies)
        facts.checks = validation.checks
        facts.record_tests(facts.tests, self._project.allow_test_changes, validation.test_changes)
        facts.add_attention(*diff.attention)
        if not facts.checks:
            build.warn("there are no requirements and the validator checked nothing: only the tests speak")
        return not facts.shortfalls()

    def summarise(self, halted_by: str | None) -> None:
        """Ask for the closing summary. A resumed run that has found out more gets a new one."""
        findings = PROMPTS.text("findings.md", facts=self._facts, halted_by=halted_by)
        # The store's first format named this step after the rendered text, so look for that name first.
        step = keyed_step("summarise", findings)
        if not self._journal.attempts(step):
            step = keyed_step("summarise", self._facts.findings(halted_by))
        reply = self._ask_for(Summary, "synthesizer", step, "summarise.md", findings=findings)
        self._facts.summary = reply.summary

    def _step_for_this_change(self, step: str) -> str:
        """Name a step after the change and its test result, so that a resume with new ones asks again."""
        result = " ".join(f"{name}={getattr(self._facts.tests, name)!r}" for name in _TEST_FIELDS)
        return keyed_step(step, self._build.latest, result)

    def _ask_for_plan(self, role: Role, step: str, template: str, **values: Any) -> Plan:
        def accept(answer: Answer) -> Plan:
            plan = parse_reply(answer.text, Plan)
            require_coverage(plan.acceptance_criteria, self._project.requirements, "acceptance_criteria")
            return plan

        self._facts.plan = plan = self._ask(Plan, role, step, template, accept, values)
        self._journal.note(f"plan: {one_line(plan.summary, 100)}")
        return plan

    def _ask_for_work(self, step: str, **values: Any) -> Work:
        workspace, latest, is_replaced = (
            self._spec.workspace,
            self._build.latest,
            self._build.has_later_change,
        )

        def accept(answer: Answer) -> Work:
            text, outcome = answer.text, answer.outcome
            if commit := outcome.commit:  # the seat edited the files itself
                work = Work(commit, text, outcome.left_out, declines=commit == latest)
            elif is_plain_question(text):
                work = Work(latest, text, {}, declines=True)
            else:
                reply = parse_reply(text, Implementation)
                # A replay lacks the test output that chose the excerpts. The reply was checked then.
                excerpted = [] if is_replaced else self._view(values, answer.turn.context_chars).excerpted
                commit = reply.commit(workspace, latest, excerpted, self._journal.redact, outcome)
                is_empty = not (reply.files or reply.edits or reply.delete)
                work = Work(commit, reply.summary, outcome.left_out, declines=is_empty)
            require_within(workspace, latest, work.commit, self._permission.paths)
            return work

        if self._permission.workspace != "write":
            raise RoundtableError("the engineer may not write: set permissions.engineer.workspace to `write`")
        try:
            return self._ask(Implementation, "engineer", step, "implement.md", accept, values)
        except RoundtableError:
            self._facts.record_question(self._prose_reply(step))
            self._facts.has_unfinished_edits = has_unfinished_edits(attempts := self._journal.attempts(step))
            self._facts.limit_to_raise = limit_reached(attempts)
            raise

    def _prose_reply(self, step: str) -> str:
        """Return the first refused reply that is no attempt at JSON, or "". It may be meant for the user."""
        attempts = [each for each in self._journal.attempts(step) if not each.ignored_for_retry]
        refused = (each for each in attempts if each.failure and each.failure.kind == "invalid_output")
        with self._journal.reader.snapshot() as db:
            texts = [each.reply_text(db) for each in refused if each.reply and not each.result.get("commit")]
        return next((text for text in texts if not _IMPLEMENTATION_KEY.search(text)), "")

    def _ask_for(self, shape: type[M], role: Role, step: str, template: str, **values: Any) -> M:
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
        self._build.ensure_workspace()
        seat = self._seat_for(role)
        question = Question(
            step,
            seat,
            self._spec.seats[seat],
            partial(self._prompt, shape, template, values, step if role == "engineer" else ""),
            may_pass_caps=role == "synthesizer",
            settings_in_old_prompt=partial(settings_in_old_prompt, role),
        )
        try:
            return self._client.ask(question, accept)
        finally:
            for attempt in self._journal.attempts(step):
                self._build.warn(*attempt.result.get("warnings", ()))

    def _seat_for(self, role: Role) -> str:
        if not (seat := self._spec.config.seat_for(role)):
            raise RoundtableError(f"the run needs a seat for the {role}: add one under `agents`, and resume")
        return seat

    def _prompt(
        self, shape: type[BaseModel], template: str, values: dict[str, Any], work: str, turn: Turn
    ) -> Prompt:
        """`work` is the step's name if it is the engineer's, whose steps all share one CLI session."""
        spec, build, writable = self._spec, self._build, self._permission.paths
        setup = spec.test_setup.model_copy(update={"tooling": build.tests.tooling})
        parts = PROMPTS.parts(
            template,
            project=self._project,
            documents=spec.context_files,
            instructions=self._snapshot(build.prepared).instructions,
            view=partial(self._view, values),
            facts=self._facts,
            baseline=build.tests.baseline,
            how_to_test=how_to_test(setup.tooling, spec.redact),
            writable=writable,
            mode=turn.mode,
            room=turn.context_chars,
            asks_about_test_changes=self._asks_about_test_changes(shape),
            **values,
        )
        schema = strict_schema(shape)
        if not self._asks_about_test_changes(shape):  # a model fills every field that its schema has
            schema["properties"].pop("test_changes", None)
            schema["required"] = list(schema["properties"])
        if turn.provider.is_embedded:
            excerpted = self._view(values, turn.context_chars).excerpted
            schema = tightened(schema, len(self._project.requirements), writable, excerpted)
        checkout = spec.workspace.source.folder if self._project.read_in_place else None
        place = Place(workspace=spec.workspace, commit=build.latest, live_checkout=checkout, work=work)
        session = session_file(spec.workspace, ENGINEERS_SESSION, turn) if work else None
        return Prompt(parts, schema, setup.given_to(place, turn), session, settings=settings_for(spec, turn))

    def _asks_about_test_changes(self, shape: type[BaseModel]) -> bool:
        if shape is Plan:  # only a failing test needs to be named in advance
            baseline = self._build.tests.baseline
            return bool(baseline and (baseline.exit_status != 0 or baseline.named("failed")))
        return bool(self._facts.tests and self._facts.tests.changed)

    def _view(self, values: dict[str, Any], max_chars: int) -> View:
        """Return the files that a seat without tools is shown, chosen by the task, the plan and the tests."""
        plan, tests, baseline = values.get("plan"), values.get("tests"), self._build.tests.baseline
        clues = [self._task, *([plan.summary, *plan.steps] if plan else [])]
        if tests:
            clues.append(tests.output)
        elif baseline and baseline.failure_output:
            clues.append(baseline.failure_output)
        return self._snapshot(self._build.latest).view(
            "\n".join(clues), max_chars, first=self._permission.paths
        )
