"""Reading a reviewer's findings, and merging the duplicates among them."""

import random

import pytest

from roundtable.checks.findings import CheckedFinding, Finding, merge_duplicates


def found(agent, text="mean divides by zero", line=2, test=None, **more):
    reply = {
        "path": "calc.py",
        "line": line,
        "text": text,
        "test": test and {"path": "t.py", "content": test},
    }
    return CheckedFinding.of(Finding.model_validate(reply | more), agent)


@pytest.mark.parametrize(("said", "line"), [("12", 12), ("12-15", 12), (None, 0), (-3, 0), ("top", 0)])
def test_a_line_is_read_however_a_model_writes_it(said, line):
    assert found("a", line=said).line == line


def test_duplicates_become_one_with_the_test_and_the_highest_severity():
    first = found("a", "For an empty list, mean divides by zero", severity="High", path="./calc.py")
    (merged,) = merge_duplicates([first, found("b", line=3, test="assert 0", severity="low")])
    assert (merged.agents, merged.severity, merged.test.content) == (["b", "a"], "high", "assert 0")
    assert merged.other_texts == [first.text]


@pytest.mark.parametrize(
    "other",
    [found("b", "the name is unclear"), found("b", line=40), found("b", path="other.py"), found("a", line=3)],
)
def test_different_findings_stay_apart(other):
    assert len(merge_duplicates([found("a"), other])) == 2


def test_merging_loses_no_test_no_text_and_no_agent():
    pick = random.Random(1).choice
    for _ in range(200):
        texts = ["mean divides by zero", "divides by zero here", "bad name"]
        findings = [
            found(pick("abc"), pick(texts), pick([1, 2, 9]), pick([None, "x", "y"])) for _ in range(6)
        ]
        merged = merge_duplicates(findings)
        for each in findings:
            assert any(
                each.text in (it.text, *it.other_texts)
                and each.agents[0] in it.agents
                and each.test in (None, it.test)
                for it in merged
            )
