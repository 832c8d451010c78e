"""`run --allow-test-changes`, for a team."""

import pytest

from tests.support.team import makes

WEAKENED = makes(**{"calc.txt": "2\n", "tests/check.sh": "grep -q 2 calc.txt\n"})


@pytest.fixture(autouse=True)
def a_patch_that_changes_a_passing_test(team):
    team.commit({"calc.txt": "1\n", "tests/check.sh": "grep -q 1 calc.txt\n"})
    team.config |= {
        "test_command": "sh tests/check.sh",
        "budget": {"max_calls": 9, "max_rounds": 0, "max_fix_rounds": 0},
        "allow_test_changes": ["other/"],
    }
    team.implement(one=[WEAKENED])


@pytest.mark.slow
def test_with_no_value_it_allows_every_test(team):
    assert "allow_test_changes covers it" in team.go("--allow-test-changes")["attention"][0]["text"]


def test_a_resume_lands_the_refused_patch_with_no_new_call(team):
    assert "no judge has accepted it" in team.go(expect=1)["tasks"][0]["problem"]
    team.go("--resume", "--allow-test-changes", "tests/*.py", expect=1)
    result = team.go_on("--trust", "--allow-test-changes", "./tests/*.sh")
    assert team.model.roles == ["chair", "implementer", "reviewer"]
    assert team.git("show", f"{result['branch']}:calc.txt") == "2\n"
