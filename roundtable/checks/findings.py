"""A reviewer's findings: what a model replies, what its test makes of one, and the merging of duplicates."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, computed_field

from roundtable.checks.model_tests import ModelTest, TestCheck, Text
from roundtable.core.text import plural

MAX_TESTS = 20  # of one reply

Status = Literal["confirmed", "unverified", "refuted"]
STATUSES: tuple[Status, ...] = ("confirmed", "unverified", "refuted")  # in the order in which they are shown

# Prompts ask for high, medium or low, but models use other words too.
_RANKS = {"critical": 0, "blocker": 0, "high": 1, "major": 1, "low": 3, "minor": 3, "nit": 4, "info": 4}
_MIDDLE_RANK = 2
_NEARBY_LINES = 3
_ON_THE_BASE = {
    True: "It also fails on the base.",
    False: "It passes on the base.",
    None: "It gives no result on the base, which may lack the code that it tests.",
}


def _first_number(said: Any) -> int:
    """Return the line in a value such as 12, "12" or "12-15", or 0 if there is none."""
    found = re.search(r"(?<![-\d])\d{1,9}", str(said))
    return int(found[0]) if found else 0


class Finding(BaseModel):
    """One finding, as a model replies it."""

    severity: Annotated[str, BeforeValidator(lambda said: str(said or "medium").strip().lower()[:20])] = (
        "medium"
    )
    path: Text = ""
    line: Annotated[int, BeforeValidator(_first_number)] = 0  # 0 if it is about no one line
    text: str
    # Empty if there is none, since a vendor's strict schema has no optional fields.
    test: Annotated[ModelTest, BeforeValidator(lambda said: said or {})] = ModelTest()


class FindingsReply(BaseModel):
    findings: Annotated[list[Finding], BeforeValidator(lambda said: [] if said is None else said)]


class CheckedFinding(BaseModel):
    """A finding with those who made it, and with what its test has shown."""

    severity: str
    path: str
    line: int
    text: str
    agents: list[str]
    test: ModelTest | None = None
    other_texts: list[str] = []  # how its duplicates were worded
    check: TestCheck | None = None  # None if no test has been run
    fails_on_base: bool | None = None  # None if the test gave no result there, or was not run there

    @classmethod
    def of(cls, finding: Finding, agent: str) -> Self:
        """Return an agent's finding, with its test not yet run."""
        return cls(
            severity=finding.severity,
            path=posixpath.normpath(finding.path) if finding.path else "",
            line=finding.line,
            text=finding.text.strip(),
            agents=[agent],
            test=finding.test if finding.test.content.strip() else None,
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        if self.check and self.check.shows_a_bug:
            return "confirmed"
        return "refuted" if self.check and self.check.outcome == "passed" else "unverified"

    @property
    def reason(self) -> str:
        """A phrase that says why the finding has its status."""
        return self.check.reason if self.check else "its test was not run" if self.test else "it has no test"

    @property
    def evidence(self) -> str:
        """A sentence or two on what its test has shown."""
        if not self.test:
            return "It has no test."
        on_the_base = f" {_ON_THE_BASE[self.fails_on_base]}" if self.status == "confirmed" else ""
        return f"Its test: {self.reason}.{on_the_base}"

    @property
    def place(self) -> str:
        """`path:line`, as editors and terminals follow it."""
        return f"{self.path}:{self.line}" if self.path and self.line else self.path or "(no file)"


def counts_of(findings: Sequence[CheckedFinding]) -> str:
    """Return a phrase such as "3 findings: 1 confirmed, 2 refuted"."""
    statuses = [each.status for each in findings]
    counts = [f"{statuses.count(status)} {status}" for status in STATUSES if status in statuses]
    return f"{plural(len(findings), 'finding')}: {', '.join(counts)}" if findings else "no findings"


def mended_tests(broken: Sequence[CheckedFinding], reply: Sequence[Finding]) -> list[ModelTest | None]:
    """Return the new test that a reviewer's reply gives for each of these findings, or None."""
    replied = [CheckedFinding.of(each, "") for each in reply]

    def answer_to(at: int, finding: CheckedFinding) -> ModelTest | None:
        same_text = [each for each in replied if each.text == finding.text]
        same_place = [each for each in replied if each.place == finding.place]
        if len(same_text) == 1:
            return same_text[0].test
        if len(same_place) == 1 == sum(each.place == finding.place for each in broken):
            return same_place[0].test
        return replied[at].test if len(replied) == len(broken) else None

    return [answer_to(at, finding) for at, finding in enumerate(broken)]


def merge_duplicates(findings: Iterable[CheckedFinding]) -> list[CheckedFinding]:
    """Return the findings with each set of duplicates as one. Two with different tests stay apart."""
    merged: list[CheckedFinding] = []
    for finding in sorted(findings, key=lambda each: each.test is None):  # one with a test leads
        at = next((at for at, other in enumerate(merged) if _are_duplicates(other, finding)), None)
        if at is None:
            merged.append(finding)
        else:
            merged[at] = _joined(merged[at], finding)
    return merged


def in_order(findings: Iterable[CheckedFinding]) -> list[CheckedFinding]:
    """Return the findings with the confirmed first and the refuted last, each by severity and then place."""
    return sorted(findings, key=lambda it: (STATUSES.index(it.status), _rank(it.severity), it.path, it.line))


def _rank(severity: str) -> int:
    return _RANKS.get(severity, _MIDDLE_RANK)


def _are_duplicates(one: CheckedFinding, other: CheckedFinding) -> bool:
    is_near = abs(one.line - other.line) <= _NEARBY_LINES
    if one.path != other.path:
        return False
    if one.test and other.test:
        is_same_test = one.test.content.strip().splitlines() == other.test.content.strip().splitlines()
        return is_same_test and (is_near or _are_alike(one.text, other.text))
    if set(one.agents) & set(other.agents):  # a reviewer's two findings are two, unless it repeats itself
        return (one.line, one.text) == (other.line, other.text)
    return is_near and _are_alike(one.text, other.text)


def _are_alike(one: str, other: str) -> bool:
    """Return whether more than half of the shorter text's words are in the other."""
    ours, theirs = (set(re.findall(r"\w{3,}", text.lower())) - {"the", "and", "for"} for text in (one, other))
    return one == other or 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _joined(kept: CheckedFinding, duplicate: CheckedFinding) -> CheckedFinding:
    texts = dict.fromkeys([kept.text, *kept.other_texts, duplicate.text, *duplicate.other_texts])
    update = {
        "severity": min(kept.severity, duplicate.severity, key=_rank),
        "agents": list(dict.fromkeys(kept.agents + duplicate.agents)),
        "other_texts": list(texts)[1:],
    }
    return kept.model_copy(update=update)
