"""A pipeline's plan as Markdown that the user can edit, and back."""

import re
import textwrap

from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.workflows.base.plan_text import parse_test_change
from roundtable.workflows.pipeline.replies import Criterion, Plan

_SUMMARY, _CRITERIA = "Plan", "Acceptance criteria"
_TESTS, _STEPS = "Existing tests that must change", "Steps"
_HEADING = re.compile(rf"#+ *({_SUMMARY}|{_CRITERIA}|{_TESTS}|{_STEPS}):?", re.IGNORECASE)
_BULLET = re.compile(r"(?:[-*+]|\d+[.)])(?: +|$)")
_CRITERION = re.compile(r"Requirement (\d{1,6}):\s*(.*)", re.IGNORECASE | re.DOTALL | re.ASCII)
_INDENT = "   "

_Lines = list[tuple[int, str]]  # each with its number in the text


def as_text(plan: Plan) -> str:
    """Return the plan's text. The steps come last, so that a line added at the end is a new step."""
    lists = {
        _CRITERIA: [f"- Requirement {each.requirement}: {each.text}" for each in plan.acceptance_criteria],
        _TESTS: [f"- `{each.test}`: {each.why}" for each in plan.test_changes],
        _STEPS: [f"{number}. {step}" for number, step in enumerate(plan.steps, start=1)],
    }
    summary = re.sub(r"(?m)^#", r"\\#", plan.summary.strip())  # or a line of it could be read as a heading
    blocks = [f"# {_SUMMARY}", summary]
    for heading, items in lists.items():
        if items or heading == _STEPS:
            blocks += [f"## {heading}", "\n".join(textwrap.indent(each, _INDENT).strip() for each in items)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def from_text(text: str, requirement_count: int) -> Plan:
    """Read a plan that the user has edited. Raise `ConfigError` with the line that cannot be read."""
    sections: dict[str, _Lines] = {each.lower(): [] for each in (_SUMMARY, _CRITERIA, _TESTS, _STEPS)}
    summary, criteria, tests, steps = sections.values()
    current = summary
    for number, line in enumerate(text.split("\n"), start=1):
        if heading := _HEADING.fullmatch(line.rstrip()):
            current = sections[heading[1].casefold()]
        else:
            current.append((number, line.rstrip()))
    plan = Plan(
        summary="\n".join(re.sub(r"^\\#", "#", line) for _, line in summary).strip(),
        steps=[item for _, item in _items(steps)],
        acceptance_criteria=[_criterion(*each, requirement_count) for each in _items(criteria)],
        test_changes=[parse_test_change(*each) for each in _items(tests)],
    )
    if not (plan.summary or plan.steps):
        raise ConfigError("the plan is empty", fix="write a summary or a step")
    return plan


def _items(lines: _Lines) -> _Lines:
    """Return the items of a list, without their bullets. An indented line belongs to the item above it."""
    items: list[tuple[int, list[str]]] = []
    for number, line in lines:
        if items and not line[:1].strip():
            items[-1][1].append(line.removeprefix(_INDENT))
        elif line := line.strip():
            items.append((number, [line[bullet.end() :] if (bullet := _BULLET.match(line)) else line]))
    return [(number, text) for number, item in items if (text := "\n".join(item).strip())]


def _criterion(line: int, item: str, requirement_count: int) -> Criterion:
    if not (found := _CRITERION.fullmatch(item)):
        raise ConfigError(
            f"line {line} is no acceptance criterion: {one_line(item, 60)}",
            fix="write `- Requirement 1: how to check it`",
        )
    if not 1 <= int(found[1]) <= requirement_count:
        raise ConfigError(f"line {line} names requirement {found[1]}", fix=f"use 1 to {requirement_count}")
    return Criterion(requirement=int(found[1]), text=found[2])
