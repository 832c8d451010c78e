"""A plan survives being written as text and read back, and a faulty edit is refused with its line."""

import random

import pytest

from roundtable.core.errors import ConfigError
from roundtable.workflows.pipeline.plan_text import as_text, from_text
from roundtable.workflows.pipeline.replies import Plan

PIECES = [
    "word",
    "é 日本",
    "- dash",
    "2. two",
    "# Steps",
    "## Plan",
    "`code`",
    "a: b",
    "\n",
    "\n\n",
    "\n    in",
]


def test_any_plan_reads_back_as_it_was():
    choose = random.Random(1)

    def text():
        return f"{' '.join(choose.choices(PIECES, k=choose.randint(0, 5)))} end".replace(" \n", "\n").strip()

    for _ in range(300):
        plan = Plan(
            summary=text(),
            steps=[text() for _ in range(choose.randint(0, 3))],
            acceptance_criteria=[{"requirement": n, "text": text()} for n in range(1, choose.randint(1, 4))],
            test_changes=[{"test": "a.py::test_b[1]", "why": text()}] * choose.randint(0, 1),
        )
        assert from_text(as_text(plan), 3) == plan


def test_bullets_numbers_and_the_case_of_headings_are_the_users_choice():
    plan = from_text("Do it.\n\n### STEPS:\n* one\n\n7) two\n\tand more\nthree  ", 1)
    assert (plan.summary, plan.steps) == ("Do it.", ["one", "two\n\tand more", "three"])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# Plan\n\n## Steps\n", "the plan is empty"),
        ("Do it.\n## Acceptance criteria\n- Requirement 2: x", "line 3 names requirement 2"),
        ("Do it.\n## Existing tests that must change\n- test_a", "line 3 names no test"),
    ],
)
def test_a_faulty_edit(text, problem):
    with pytest.raises(ConfigError, match=problem):
        from_text(text, 1)
