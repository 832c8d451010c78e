"""Who may accept a changed test: the user always, and a judge unless it failed and no plan named it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from roundtable.checks.attention import Attention
from roundtable.checks.changed_tests import ChangedTest, describe
from roundtable.core import globs
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line

_SEPARATOR = re.compile(r"::| [>›] ")  # noqa: RUF001 (jest prints this character)
REFUSAL = "changed tests are not accepted"  # stored messages are searched for this and for `_NOT_ACCEPTED`
_NOT_ACCEPTED = "Not accepted"
_Reason = Annotated[str, BeforeValidator(lambda said: said or "")]  # null counts as empty


class PlannedTestChange(BaseModel):
    """An existing test that a plan or a task says must change."""

    test: str  # a test's id, or one file
    why: _Reason = ""


class JudgedTestChange(BaseModel):
    """A validator's or reviewer's decision on a changed test."""

    test: str  # a test's id, or one file
    justified: bool
    why: _Reason = ""


@dataclass(frozen=True)
class Acceptance:
    """What the user, the plan and the judges have said about changing tests."""

    allowed: Sequence[str] = ()  # `allow_test_changes`: globs and test ids
    planned: Sequence[PlannedTestChange] = ()  # from before any code was written
    judged: Sequence[JudgedTestChange] = ()
    is_for_a_human: bool = False  # an outside agent's change has no plan and no judge
    by_human: bool = False  # a human has approved this very change

    def needs_no_judge(self, changed: Sequence[ChangedTest]) -> bool:
        """Return whether the user has allowed all of these changes."""
        return all(map(self._is_allowed, changed))

    def hopeless(self, changed: Sequence[ChangedTest]) -> list[ChangedTest]:
        """Return the changes that no judge can accept: the test failed at the start, and was not planned."""
        return [test for test in changed if self._is_hopeless(test)]

    def problem(self, changed: Sequence[ChangedTest]) -> str:
        """Return a message that names the changes that are not accepted, or "" if there are none."""
        refused: dict[str, list[ChangedTest]] = defaultdict(list)
        for test in changed:
            accepted, why = self._decide(test)
            if not accepted:
                refused[why].append(test)
        reasons = [f"{describe(tests)} ({why})" for why, tests in list(refused.items())[:5]]
        return f"{REFUSAL}: {'; '.join(reasons)}" if refused else ""

    def attention(self, changed: Sequence[ChangedTest]) -> list[Attention]:
        """Return one item for the changed tests of each file that were accepted, or not, for one reason."""
        groups: dict[tuple[tuple[str, ...], str], list[ChangedTest]] = defaultdict(list)
        for test in changed:
            accepted, why = self._decide(test)
            decision = f"Accepted: {why}" if accepted else f"{_NOT_ACCEPTED}: {why}"
            groups[(test.file,) if test.file else tuple(test.touched), decision].append(test)
        return [
            Attention(code="test_changed", text=f"{describe(tests)}. {decision}.", paths=paths)
            for (paths, decision), tests in groups.items()
        ]

    def _decide(self, test: ChangedTest) -> tuple[bool, str]:
        """Return whether the change is accepted, and why."""
        if self._is_allowed(test):
            return True, "a human approved it" if self.by_human else "allow_test_changes covers it"
        if self.is_for_a_human:
            return False, "no human has approved it"
        if self._is_hopeless(test):
            return False, "it failed before the change, and the plan did not say that it must change"
        if refusal := next((it for it in self.judged if not it.justified and _names(it.test, test)), None):
            return False, _quoting("the judge finds it not justified", refusal.why)
        approvals = [it for it in self.judged if it.justified]
        if _covers([it.test for it in approvals], test):
            why = next((it.why for it in approvals if _names(it.test, test)), approvals[0].why)
            return True, _quoting("the judge finds it justified", why)
        return False, "no judge has accepted it"

    def _is_hopeless(self, test: ChangedTest) -> bool:
        is_planned = _covers([it.test for it in self.planned], test)
        return test.failed_before and not is_planned and not self._is_allowed(test)

    def _is_allowed(self, test: ChangedTest) -> bool:
        def matches(path: str) -> bool:
            return any(_glob_matches(pattern, path.removeprefix(test.folder)) for pattern in self.allowed)

        return (
            self.by_human
            or _covers(self.allowed, test)
            or any(map(matches, filter(None, (test.test, test.file))))
            or (bool(test.touched) and all(map(matches, test.touched)))
        )


def is_a_refusal(item: Attention) -> bool:
    """Return whether an item is about changed tests that were not accepted."""
    return item.code == "test_changed" and f". {_NOT_ACCEPTED}: " in item.text


def _quoting(decision: str, why: str) -> str:
    return f"{decision}: {one_line(why, 200).rstrip('.')}" if why.strip() else decision


def _glob_matches(pattern: str, path: str) -> bool:
    try:
        return bool(globs.matching([path], [pattern]))
    except ConfigError:  # a test's id, such as `test_sort[9-1]`, need not be a valid glob
        return False


def _covers(names: Sequence[str], test: ChangedTest) -> bool:
    """Return whether one name is the test or its file. With no known file, all touched files will do."""
    if any(_names(name, test) for name in names):
        return True
    files = [] if test.file else test.touched
    return bool(files) and all(any(_is_file(name, file) for name in names) for file in files)


def _names(said: str, test: ChangedTest) -> bool:
    """Return whether a text is the test's id or file, or the id as its runner prints it.

    An id without its parameters or subtests stands for all of them.
    """
    said = said.strip().strip("`")
    if said == test.test or (said and test.test.startswith((f"{said}[", f"{said}/")) and "::" in said):
        return True
    parts = _SEPARATOR.split(said)
    if any(_is_file(parts[0], file) for file in ([test.file] if test.file else test.touched)):
        if len(parts) == 1:
            return bool(test.file)
        parts = parts[1:]
    *outer, last = parts
    is_the_name = bool(last) and (last == test.name or _SEPARATOR.split(test.test)[-1] == last)
    return is_the_name and all(re.search(rf"(?<!\w){re.escape(it)}(?!\w)", test.test) for it in outer)


def _is_file(said: str, file: str) -> bool:
    return f"/{file}".endswith(f"/{said.strip().removeprefix('./')}")
