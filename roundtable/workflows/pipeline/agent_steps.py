"""The pipeline's steps that call a model once there is a plan, and how each reply is used."""

import re
from typing import Any

from roundtable.agents.continuation import has_unfinished_edits, limit_reached
from roundtable.agents.question import Answer
from roundtable.agents.replies import Implementation, is_plain_question
from roundtable.agents.structured import parse_reply
from roundtable.checks.left_out import left_out_advice
from roundtable.core.errors import RoundtableError
from roundtable.journal.journal import Journal, keyed_step
from roundtable.patches.review import diff_for_review
from roundtable.workflows.pipeline.build_steps import BuildSteps, Work
from roundtable.workflows.pipeline.facts import ExperimentResult, Facts
from roundtable.workflows.pipeline.prompts import PROMPTS
from roundtable.workflows.pipeline.replies import (
    Critique,
    Plan,
    Summary,
    Validation,
    merged,
    require_coverage,
)
from roundtable.workflows.pipeline.roles import Roles
from roundtable.workflows.pipeline.user_input import in_part
from roundtable.workspace.edits import require_within

# Step names hash these fields of the test result. Changing the list would make a resume repeat those steps.
_TEST_FIELDS = ("problem", "counts", "output", "failing", "vanished", "newly_skipped", "flaky")
_IMPLEMENTATION_KEY = re.compile(r'"(summary|files|edits|delete)"\s*:')


class AgentSteps:
    """Asks the engineer and those who judge its work, and adds what they say to the run's facts."""

    def __init__(self, roles: Roles, journal: Journal, build: BuildSteps, facts: Facts, part: int) -> None:
        self._roles, self._journal, self._build, self._facts, self._part = roles, journal, build, facts, part
        self._spec = spec = roles.spec
        self._project, self._permission = spec.config.project, spec.config.engineer_permission

    def implement(self, plan: Plan | None) -> Work:
        """Ask for the change. After a part that failed, the engineer is also told why it did."""
        tests = self._facts.tests if self._facts.tests and self._facts.tests.problem else None
        step = in_part("implement", self._part)
        return self._ask_for_work(step, plan=plan, tests=tests, left_out="", is_fix=False)

    def fix(self, plan: Plan | None, round: int) -> Work:
        """Send the change back to the engineer, with the reasons why it is not accepted."""
        tests, left_out = self._facts.tests, left_out_advice(self._build.newly_left_out)
        step = in_part(f"fix-{round}", self._part)
        is_first_change = self._roles.engineer.takes_over_from and not self._build.has_change
        return self._ask_for_work(step, plan=plan, tests=tests, left_out=left_out, is_fix=not is_first_change)

    def has_begun_fix(self, round: int) -> bool:
        return bool(self._journal.attempts(in_part(f"fix-{round}", self._part)))

    def interpret(self, results: list[ExperimentResult]) -> str:
        """Return what the interpreter concludes from the experiments, or "" if there is no such seat."""
        if self._spec.config.seat_for("interpreter"):
            step = self._step_for_this_change("interpret")
            reply = self._roles.ask_for(Summary, "interpreter", step, "interpret.md", results=results)
            self._facts.reading = reply.summary
        return self._facts.reading

    def review_interpretation(self, results: list[ExperimentResult], reading: str) -> None:
        if reading:
            step, values = self._step_for_this_change("review"), {"results": results, "reading": reading}
            critique = self._roles.ask_for(Critique, "experiment_critic", step, "review_reading.md", **values)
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

        room = min(turn.context_chars for turn in self._spec.seats[self._roles.seat_for("validator")])
        git = self._spec.workspace.objects
        diff = diff_for_review(git, build.without_own_work, build.deliverable, max(room, 2000))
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
            replies.append(self._roles.ask(Validation, "validator", step, "validate.md", accept, values))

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
        name = in_part("summarise", self._part)
        step = keyed_step(name, findings)
        if not self._journal.attempts(step):
            step = keyed_step(name, self._facts.findings(halted_by))
        reply = self._roles.ask_for(Summary, "synthesizer", step, "summarise.md", findings=findings)
        self._facts.summary = reply.summary

    def _step_for_this_change(self, step: str) -> str:
        """Name a step after the change and its test result, so that a resume with new ones asks again."""
        result = " ".join(f"{name}={getattr(self._facts.tests, name)!r}" for name in _TEST_FIELDS)
        return keyed_step(in_part(step, self._part), self._build.latest, result)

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
                excerpted = [] if is_replaced else self._roles.view("engineer", values, answer.turn).excerpted
                commit = reply.commit(workspace, latest, excerpted, self._journal.redact, outcome)
                is_empty = not (reply.files or reply.edits or reply.delete)
                work = Work(commit, reply.summary, outcome.left_out, declines=is_empty)
            require_within(workspace, latest, work.commit, self._permission.paths)
            return work

        if self._permission.workspace != "write":
            raise RoundtableError("the engineer may not write: set permissions.engineer.workspace to `write`")
        try:
            return self._roles.ask(Implementation, "engineer", step, "implement.md", accept, values)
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
