"""What is known of the acceptance tests. It is stored, so the names of the fields are part of the format."""

import shlex
from collections import Counter
from typing import Literal, Self

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.model_tests import ModelTest
from roundtable.checks.verdict import TestVerdict
from roundtable.core.text import clip, listing, one_line
from roundtable.journal.journal import StepResult
from roundtable.workflows.acceptance.prompts import PROMPTS

RESULT_STEP = "acceptance-result"
THE_USER = "the user"
MAX_FAILURES_CHARS = 24_000

Status = Literal[
    "frozen",  # it failed at the start, and has not been run on the latest change
    "passed",
    "failed",
    "set_aside",  # it shows nothing about the latest change, and does not land with it
    "dropped",  # for good: at the start, or after a dispute
]


class Dispute(BaseModel):
    """An author's claim that a test is wrong, and the decision on it."""

    why: str  # empty if the user has dropped a test that nobody disputed
    decided_by: str | None = None  # a seat or THE_USER; None while it waits for the user
    is_test_wrong: bool = False
    reason: str = ""  # the judge's, or why there is no decision
    requirements: int = 0  # how many the run had then; one more is the user's answer

    @property
    def in_words(self) -> str:
        claim = f"The author of the change says: {one_line(self.why, 600)}" if self.why else ""
        decision = "It is not decided"
        if self.decided_by:
            decision = (
                f"Decided by {self.decided_by}: the test {'is dropped' if self.is_test_wrong else 'stands'}"
            )
        sentences = (claim, decision, one_line(self.reason, 600))
        return " ".join(f"{each.rstrip('.')}." for each in sentences if each)


class AcceptanceTest(ModelTest):
    """One file from the test writer."""

    requirement: int
    status: Status = "frozen"
    before: str = ""  # what happened on the starting commit
    reason: str = ""  # what happened on the change, or why it is dropped
    output: str = ""  # of a failure on the change
    tests: list[str] = []  # the ids of the file's tests, once it has passed
    dispute: Dispute | None = None
    replaces_a_file: bool = False  # the change had a file of its own at this path
    has_landed: bool = False  # with an earlier part of the run, so it is now one of the project's tests

    def now(self, status: Status, reason: str, **fields: object) -> Self:
        return self.model_copy(update={"status": status, "reason": reason, "output": "", **fields})

    @property
    def waits_for_the_user(self) -> bool:
        return self.status == "failed" and bool(self.dispute and not self.dispute.decided_by)

    @property
    def attention(self) -> list[Attention]:
        name, items = f"The acceptance test {one_line(self.path, 200)}", []
        if self.dispute:
            text = f"{name} {'is disputed' if self.dispute.why else 'failed'}. {self.dispute.in_words}"
            items.append(Attention(code="disputed_test", text=text))
        if self.status == "set_aside":
            text = f"{name} shows nothing about the change, and is left out: {self.reason}."
            items.append(Attention(code="acceptance_test", text=text))
        if self.replaces_a_file and self.status == "passed":
            text = f"{name} replaces a file that the change had at the same path."
            items.append(Attention(code="acceptance_test", text=text))
        return items


class ReportedTest(BaseModel):
    """A test without its text, for reports. The field names are keys of the public JSON."""

    requirement: int
    path: str
    status: Status
    before: str
    reason: str
    tests: list[str]
    dispute: Dispute | None

    @property
    def in_words(self) -> str:
        if self.status in ("dropped", "set_aside"):
            return f"{self.status.replace('_', ' ')}: {self.reason}"
        now = {"passed": "passes now", "failed": f"still fails ({self.reason})"}
        return f"failed before ({self.before}), and {now.get(self.status, 'has not been run on the change')}"


class AcceptanceResult(StepResult):
    """The acceptance tests of a pipeline or of a team's task, as they stand."""

    requirements: list[str]  # numbered from 1
    tests: list[AcceptanceTest] = []
    lack: str = ""  # why the test writer gave no tests
    obstacle: str = ""  # why the tests could not be run on the change

    @property
    def headline(self) -> str:
        counts = Counter(test.status.replace("_", " ") for test in self.tests)
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "no tests"

    def having(self, status: Status) -> list[AcceptanceTest]:
        return [test for test in self.tests if test.status == status]

    @property
    def reported(self) -> list[ReportedTest]:
        return [ReportedTest(**dict(test)) for test in self.tests]

    @property
    def by_requirement(self) -> list[tuple[int, str, list[ReportedTest]]]:
        """Each requirement's number and text, with its tests."""
        return [
            (number, text, [test for test in self.reported if test.requirement == number])
            for number, text in enumerate(self.requirements, start=1)
        ]

    @property
    def untested(self) -> list[int]:
        """The numbers of the requirements that have no test which counts."""
        tested = {test.requirement for test in self.tests if test.status not in ("dropped", "set_aside")}
        return [number for number in range(1, len(self.requirements) + 1) if number not in tested]

    @property
    def about_untested(self) -> list[Attention]:
        text = f"No acceptance test covers requirement {listing(map(str, self.untested), 20)}."
        return [Attention(code="acceptance_test", text=text)] if self.untested else []

    @property
    def to_land(self) -> list[AcceptanceTest]:
        return [test for test in self.having("passed") if not test.has_landed]

    @property
    def problem(self) -> str:
        """Why the change is not accepted, or "". It names only tests that have failed."""
        failed = dict.fromkeys(test.path for test in self.having("failed"))
        return f"acceptance tests fail: {listing(failed, 5)}" if failed else self.obstacle

    @property
    def failures(self) -> str:
        """The tests that have failed, with their output. It is all that the change's author is shown."""
        failed = self.having("failed")
        return PROMPTS.text("failures.md", tests=failed, room=MAX_FAILURES_CHARS // max(len(failed), 1))

    @property
    def question(self) -> str:
        """What the user must decide, or ""."""
        asked = {
            test.path: f"The acceptance test {test.path} fails, and is disputed. {test.dispute.in_words}\n\n"
            f"{clip(test.content.strip(), 4000)}\n\nIs this test right? If it is, answer so. To drop it, "
            f"continue with --allow-test-changes {shlex.quote(test.path)}"
            for test in self.tests
            if test.dispute and test.waits_for_the_user
        }
        return "\n\n".join(asked.values())

    @property
    def attention(self) -> list[Attention]:
        lack = [Attention(code="acceptance_test", text=f"There are no new acceptance tests: {self.lack}.")]
        return [*(lack if self.lack else []), *(item for test in self.tests for item in test.attention)]

    def with_evidence(self, verdict: TestVerdict) -> TestVerdict:
        """Return the verdict of the project's tests, with what these tests add to its evidence."""
        is_shown = self.to_land and verdict.passed and not self.problem
        return verdict.model_copy(update={"evidence": "fail_to_pass"}) if is_shown else verdict

    def for_a_new_change(self) -> Self:
        """Return these tests without their results on the last change."""
        tests = [
            test if test.has_landed or test.status == "dropped" else test.now("frozen", "", tests=[])
            for test in self.tests
        ]
        return self.model_copy(update={"tests": tests, "obstacle": ""})

    def after_landing(self) -> Self:
        """Return these tests as a later part finds them, once the change has been accepted."""
        tests = [
            test.model_copy(update={"has_landed": True} if test.status == "passed" else {"status": "dropped"})
            for test in self.tests
        ]
        return self.model_copy(update={"tests": tests})
