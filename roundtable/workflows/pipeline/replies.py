"""The JSON replies of the pipeline's roles. Unknown fields are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from roundtable.agents.replies import AnyCase, MayBeNull
from roundtable.checks.acceptance import JudgedTestChange, PlannedTestChange
from roundtable.core.errors import InvalidReply

Number = Annotated[int, Field(ge=0, lt=10**6)]


class Criterion(BaseModel):
    """How a plan proposes to check one requirement."""

    requirement: Number
    text: str


class Plan(BaseModel):
    summary: str
    steps: list[str]
    acceptance_criteria: list[Criterion]
    test_changes: Annotated[list[PlannedTestChange], MayBeNull] = []


class Issue(BaseModel):
    severity: Annotated[Literal["blocker", "major", "minor"], AnyCase]
    text: str


class Critique(BaseModel):
    verdict: Annotated[Literal["accept", "revise", "reject"], AnyCase]
    issues: Annotated[list[Issue], MayBeNull] = []

    @property
    def objections(self) -> list[str]:
        """The issues that should stop the plan: a blocker, and a major one unless the plan is accepted."""
        texts = [f"{issue.severity}: {issue.text}" for issue in self.issues if self._is_serious(issue)]
        return texts or (["the plan is rejected"] if self.verdict == "reject" else [])

    @property
    def remarks(self) -> list[Issue]:
        """The other issues."""
        return [issue for issue in self.issues if not self._is_serious(issue)]

    def _is_serious(self, issue: Issue) -> bool:
        return issue.severity == "blocker" or (issue.severity == "major" and self.verdict != "accept")


class Check(BaseModel):
    """The validator's judgement of one requirement."""

    requirement: Number
    met: bool
    evidence: Annotated[
        str, BeforeValidator(lambda said: "; ".join(map(str, said)) if isinstance(said, list) else said)
    ]


class Validation(BaseModel):
    checks: list[Check]
    test_changes: Annotated[list[JudgedTestChange], MayBeNull] = []


class Summary(BaseModel):
    summary: str


def merged(parts: list[Validation]) -> Validation:
    """Join the replies on a change's parts. A requirement is met only if no part finds it unmet."""
    if len(parts) == 1:
        return parts[0]
    checks = []
    for number in sorted({check.requirement for part in parts for check in part.checks}):
        said = [check for part in parts for check in part.checks if check.requirement == number]
        met = all(check.met for check in said)
        evidence = dict.fromkeys(check.evidence for check in said if check.met == met)
        checks.append(Check(requirement=number, met=met, evidence="; ".join(evidence)))
    return Validation(checks=checks, test_changes=[each for part in parts for each in part.test_changes])


def require_coverage(items: list[Criterion] | list[Check], requirements: list[Any], field: str) -> None:
    """Raise `InvalidReply` unless `items` name every requirement by its number, and no other number."""
    if not requirements:
        return
    wanted, given = set(range(1, len(requirements) + 1)), {item.requirement for item in items}
    if missing := sorted(wanted - given):
        raise InvalidReply(f"`{field}` has no entry for requirement {', '.join(map(str, missing))}")
    if unknown := sorted(given - wanted):
        raise InvalidReply(f"`{field}` names requirement {unknown[0]}, but they run from 1 to {len(wanted)}")
