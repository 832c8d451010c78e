"""The JSON replies of the pipeline's roles. Unknown fields are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from roundtable.agents.replies import AnyCase, MayBeNull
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


class Issue(BaseModel):
    severity: Annotated[Literal["blocker", "major", "minor"], AnyCase]
    text: str


class Critique(BaseModel):
    verdict: Annotated[Literal["accept", "revise", "reject"], AnyCase]
    issues: Annotated[list[Issue], MayBeNull] = []


class Check(BaseModel):
    """The validator's judgement of one requirement."""

    requirement: Number
    met: bool
    evidence: Annotated[
        str, BeforeValidator(lambda said: "; ".join(map(str, said)) if isinstance(said, list) else said)
    ]


class Validation(BaseModel):
    checks: list[Check]


class Summary(BaseModel):
    summary: str


def require_coverage(items: list[Criterion] | list[Check], requirements: list[Any], field: str) -> None:
    """Raise `InvalidReply` unless `items` name every requirement by its number, and no other number."""
    if not requirements:
        return
    wanted, given = set(range(1, len(requirements) + 1)), {item.requirement for item in items}
    if missing := sorted(wanted - given):
        raise InvalidReply(f"`{field}` has no entry for requirement {', '.join(map(str, missing))}")
    if unknown := sorted(given - wanted):
        raise InvalidReply(f"`{field}` names requirement {unknown[0]}, but they run from 1 to {len(wanted)}")
