"""Asking the test writer for tests, and a third seat for its decision on a disputed one.

Both work without tools. A workspace would let them find the change among git's objects.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel

from roundtable.agents.client import AgentClient
from roundtable.agents.opening import Opening
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.replies import AnyCase, MayBeNull
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.checks.model_tests import ModelTest
from roundtable.core.errors import InvalidReply, SeatFailed
from roundtable.core.text import one_line
from roundtable.journal.journal import Journal, keyed_step
from roundtable.providers.turn import Turn
from roundtable.workflows.acceptance.prompts import PROMPTS
from roundtable.workflows.acceptance.records import AcceptanceTest, Dispute
from roundtable.workspace.workspace import Workspace

M = TypeVar("M", bound=BaseModel)

MAX_TESTS = 20
MAX_DISPUTE_CHARS = 2000


class WrittenTest(ModelTest):
    requirement: int


class WrittenTests(BaseModel):
    """The test writer's reply."""

    tests: Annotated[list[WrittenTest], MayBeNull]


class Ruling(BaseModel):
    """The reply of the seat that decides a dispute."""

    why: str = ""
    test_is: Annotated[Literal["right", "wrong", "unclear"], AnyCase]


@dataclass(frozen=True)
class Task:
    """What the tests are written from. None of it comes from the author of the change."""

    requirements: list[str]
    wanted: Sequence[int] = ()  # the numbers of those that need tests; a team's task has a title instead
    title: str = ""
    objective: str = ""
    plan: str = ""
    has_additions: bool = False  # the user has added requirements since the plan was made

    @property
    def text(self) -> str:
        return "\n".join([self.objective, *self.requirements, self.title, self.plan])


@dataclass(frozen=True)
class Seat:
    id: str
    templates: Sequence[Turn]
    persona: str = ""


def third_seat(candidates: Sequence[Seat], authors: Sequence[Turn]) -> Seat | None:
    """Return the seat that decides disputes: the first on another model than the authors', or the first."""
    models = {(turn.provider_name, turn.model) for turn in authors}
    return min(
        candidates,
        key=lambda it: (it.templates[0].provider_name, it.templates[0].model) in models,
        default=None,
    )


def dispute_of(path: str, said: str) -> str:
    """Return the reason from the last line `Dispute: PATH: REASON` in an author's words, or ""."""
    line = rf"\bdispute\W{{1,8}}{re.escape(path)}[`*'\"]*(?:::\S+)?[:,\s]\W{{0,8}}(\w.*)"
    return "".join(re.findall(line, said, re.IGNORECASE)[-1:])[:MAX_DISPUTE_CHARS]


@dataclass(frozen=True)
class Seats:
    """The two seats, and the task and the files that they are shown."""

    journal: Journal
    task: Task
    workspace: Workspace
    opening: Callable[[Turn], Opening]  # with the files of the starting commit
    writer: Seat
    judge: Seat | None
    parallel_calls: int  # how many calls the run may be making while the writer works

    def write(self, step: str, test_command: str, taken: Collection[str]) -> list[AcceptanceTest]:
        """Return the writer's tests. Raises `SeatFailed`."""
        last = len(self.task.requirements)

        def require_valid(reply: WrittenTests) -> None:
            if len(reply.tests) > MAX_TESTS:
                raise InvalidReply(f"`tests` has {len(reply.tests)} files, and may have at most {MAX_TESTS}")
            for test in (each for each in reply.tests if not 1 <= each.requirement <= last):
                raise InvalidReply(
                    f"`tests` names requirement {test.requirement}, but they run from 1 to {last}"
                )

        values = {"test_command": test_command, "taken": taken, "max_tests": MAX_TESTS}
        reply = self._ask(step, self.writer, "write.md", values, WrittenTests, require_valid)
        return [AcceptanceTest(**dict(test)) for test in reply.tests]

    def decide(self, test: AcceptanceTest, why: str) -> Dispute:
        """Have the third seat decide. It is asked once for each test, until the user adds a requirement."""
        if not self.judge:
            return Dispute(why=why, reason="The run has no third seat")
        step = keyed_step("dispute", test.path, test.content, len(self.task.requirements))
        try:
            ruling = self._ask(step, self.judge, "rule.md", {"test": test, "why": why}, Ruling)
        except SeatFailed as failure:
            return Dispute(why=why, reason=f"{self.judge.id} gave no answer: {one_line(failure.reasons)}")
        if ruling.test_is == "unclear":
            return Dispute(why=why, reason=f"{self.judge.id} leaves it to you: {ruling.why}")
        is_wrong = ruling.test_is == "wrong"
        return Dispute(why=why, decided_by=self.judge.id, is_test_wrong=is_wrong, reason=ruling.why)

    def _ask(
        self,
        step: str,
        seat: Seat,
        template: str,
        values: dict[str, Any],
        shape: type[M],
        require_valid: Callable[[M], None] = lambda _: None,
    ) -> M:
        def build_prompt(turn: Turn) -> Prompt:
            start, parts = self.opening(turn), PROMPTS.parts(template, seat=seat, task=self.task, **values)
            return Prompt(start.parts + parts, strict_schema(shape), cache_points=start.cache_points)

        def accept(answer: Answer) -> M:
            require_valid(reply := parse_reply(answer.text, shape))
            return reply

        templates = [turn.without_tools() for turn in seat.templates]
        question = Question(step, seat.id, templates, build_prompt, parallel_calls=self.parallel_calls)
        return AgentClient(self.journal).ask(question, accept)
