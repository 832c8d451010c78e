"""Who tried a piece of work, how each fared and what each cost, read back from a run's steps."""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from roundtable.checks.evidence import Evidence
from roundtable.journal.records import Attempt, all_attempts
from roundtable.workflows.attempts.records import (
    CHOICE_STEP,
    HANDOVER_STEP,
    SWITCH_STEP,
    Candidate,
    Choice,
    Handover,
    Switch,
    name_of,
)
from roundtable.workspace.branch import ChangedFile

WRITING_STEP = re.compile(r"(?:^|/)(?:attempt-(\d+)/)?(?:implement|fix)(?:[-+]\d+)*$")
_HANDOVER = re.compile(rf"(?:^|/){HANDOVER_STEP.format('[0-9]+')}$")


class Author(BaseModel):
    """One model's work on a change. The field names are the keys of the public JSON output."""

    provider: str
    model: str
    passed: bool = False  # its last change passed every check that it was put to
    chosen: bool = False  # it wrote the result
    ref: str | None = None
    attempt: int | None = None  # its number, if it worked side by side with others
    escalation: int = 0  # its place under `escalate`, if it took over
    problem: str = ""  # why it has not passed
    tests: str = ""  # the counts of an attempt's own test run
    evidence: Evidence | None = None
    files: list[ChangedFile] = []
    failed_tests: dict[int, list[str]] = {}  # other attempts' new tests, by the number of their attempt
    rounds: int = 0  # how many times it answered
    calls: int = 0
    tokens: int = 0
    cost_usd: float | None = 0  # None if the price of a call is not known
    seconds: float = 0  # in its calls
    answers: list[Attempt] = Field(default=[], exclude=True)
    base: str = Field(default="", exclude=True)  # what `ref` started from; empty if that is the run's branch
    summary: str = Field(default="", exclude=True)  # of an attempt, in its own words

    @property
    def name(self) -> str:
        return name_of(self.provider, self.model)

    def add_call(self, call: Attempt) -> None:
        self.calls += 1
        self.tokens += call.usage.tokens
        self.seconds += (call.ended_at or call.began_at) - call.began_at
        is_known = self.cost_usd is not None and (call.usage.cost_usd is not None or not call.usage.tokens)
        self.cost_usd = (self.cost_usd or 0) + (call.usage.cost_usd or 0) if is_known else None
        if call.status == "done":
            self.provider, self.model = call.provider or "", call.model or ""  # it may be the fallback
            self.rounds += 1
            self.answers.append(call)


@dataclass
class Comparison:
    """The authors of one change: the attempts in their order, and then those that took over."""

    authors: list[Author] = field(default_factory=list)
    reason: str = ""  # why the chosen one wrote the result
    built_on: int | None = None  # the attempt that the result is, or has grown from

    @property
    def chosen(self) -> Author | None:
        return next((each for each in self.authors if each.chosen), None)

    @property
    def unused_calls(self) -> set[str]:
        """The steps in which the attempts that were set aside answered."""
        return {
            call.name
            for each in self.authors
            if each.attempt not in (None, self.built_on)
            for call in each.answers
        }


def has_comparison(db: sqlite3.Connection, run_id: str) -> bool:
    """Return whether a run has had attempts or an escalation."""
    query = "SELECT 1 FROM steps WHERE run_id = ? AND (name GLOB ? OR name GLOB ?) LIMIT 1"
    patterns = f"*{CHOICE_STEP}", f"*{HANDOVER_STEP.format('[0-9]*')}"
    return bool(db.execute(query, (run_id, *patterns)).fetchone())


def steps_to_compare(db: sqlite3.Connection, run_id: str) -> list[Attempt]:
    """Return a run's steps, or none if it has nothing to compare."""
    return all_attempts(db, run_id) if has_comparison(db, run_id) else []


def compare(steps: Iterable[Attempt], problem: str | None, branch: str | None) -> Comparison:
    """Return the authors of a pipeline's change or of one task, given its steps in the order of their start.

    `problem` is why the work failed in the end: "" if it was accepted, and None if that is still open. Work
    with neither attempts nor an escalation has one author.
    """
    reader = _Reader()
    for step in steps:
        reader.read(step)
    if last := reader.current:
        last.chosen, last.ref = True, last.ref or (branch and f"refs/heads/{branch}")
        if problem is not None:
            last.passed, last.problem = not problem, problem
    return Comparison(reader.authors, reader.reason, reader.built_on)


class _Reader:
    """Follows who is at work, step by step."""

    def __init__(self) -> None:
        self.authors: list[Author] = []
        self.current: Author | None = None
        self.reason = ""
        self.built_on: int | None = None
        self._attempts: dict[int, Author] = {}

    def read(self, step: Attempt) -> None:
        if step.seat and (found := WRITING_STEP.search(step.name)):
            self._author_of(step, int(found[1] or 0)).add_call(step)
        elif step.status != "done":
            return
        elif step.name.endswith(CHOICE_STEP):
            choice = Choice.model_validate(step.result)
            for candidate in choice.candidates:
                self._add_result(candidate)
            self.authors.sort(key=lambda each: each.attempt or 0)
            self.current, self.reason = self._attempts[choice.best.number], choice.reason
        elif step.name.endswith(SWITCH_STEP):
            switch = Switch.model_validate(step.result)
            self._replace(self._attempts[switch.number], switch.problem)
            self.reason = "the validator refused the attempts that were ranked above it"
            if self._attempts[switch.number].problem:
                self.reason = "the validator refused every attempt, and this one was ranked first"
        elif _HANDOVER.search(step.name):
            self._hand_over(Handover.model_validate(step.result))
        self.built_on = (self.current and self.current.attempt) or self.built_on

    def _author_of(self, call: Attempt, number: int) -> Author:
        if number:
            return self._attempt(number, call.provider or "", call.model or "")
        if not self.current:
            self.current = Author(provider=call.provider or "", model=call.model or "")
            self.authors.append(self.current)
        return self.current

    def _attempt(self, number: int, provider: str, model: str) -> Author:
        if number not in self._attempts:
            problem = "it gave no usable answer"  # until its result is known
            self._attempts[number] = Author(provider=provider, model=model, attempt=number, problem=problem)
            self.authors.append(self._attempts[number])
        return self._attempts[number]

    def _add_result(self, candidate: Candidate) -> None:
        author = self._attempt(candidate.number, candidate.provider, candidate.model)
        author.passed, author.problem, author.ref = not candidate.problem, candidate.problem, candidate.ref
        author.files, author.failed_tests = candidate.files, candidate.failed_tests
        author.base, author.summary = candidate.base, candidate.summary
        if candidate.tests:
            author.tests, author.evidence = candidate.tests.counts, candidate.tests.evidence

    def _hand_over(self, handover: Handover) -> None:
        before = self.current
        if before and handover.ref:
            before.ref, before.files, before.base = handover.ref, handover.files, handover.base
        level = before.escalation + 1 if before else 1
        self.authors.append(Author(provider=handover.provider, model=handover.model, escalation=level))
        self._replace(self.authors[-1], handover.problem)
        self.reason = f"it took over after {before.name if before else 'every attempt'} had failed"

    def _replace(self, author: Author, problem: str) -> None:
        if self.current:
            self.current.passed, self.current.problem = False, problem
        self.current = author
