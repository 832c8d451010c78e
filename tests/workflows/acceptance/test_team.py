"""A team with a test writer."""

import pytest

from tests.support.model import Error
from tests.support.team import APPROVE, REVISE, makes, task, title_of
from tests.workflows.acceptance.helpers import (
    CHEAT,
    HIDDEN,
    MARK,
    RIGHT,
    UNITTEST,
    VISIBLE,
    WRONG,
    case,
    disputes,
    is_in_git,
    remarks,
    ruling,
    statuses,
    written,
)

LONG = pytest.mark.long


@pytest.fixture
def team(team, model):
    team.commit(VISIBLE | {"test_other.py": case("pass")})
    team.config["test_command"] = UNITTEST
    team.seat("test_writer", model="tester", retries=0)
    team.plan(task("add", "file:calc.py"))
    model.script("test writer", written())
    return team


def test_a_cheat_goes_back_and_the_test_lands_with_the_honest_patch(team, model):
    team.implement(add=[CHEAT, RIGHT])
    result = team.go()
    first, second = model.prompts("implementer")
    assert MARK not in first
    assert MARK in second
    assert "# The task: add" in model.prompts("test writer")[0]
    assert model.roles.count("reviewer") == 1
    assert statuses(result) == statuses(result["tasks"][0]) == {HIDDEN: "passed"}
    assert team.changed_on(result["branch"]) == ["calc.py", HIDDEN]
    assert team.subjects(result["branch"]) == ["add"]
    assert (result["evidence"], result["attention"]) == ("fail_to_pass", [])
    assert f"| 1 | Finish the project | `{HIDDEN}` | failed before" in result.report
    assert "and passes now" in team.cli("report", "--html").stdout


@LONG
def test_a_test_that_has_passed_stays_hidden_when_a_reviewer_objects(team, model):
    was_in_git = []
    team.implement(add=[RIGHT, lambda _: was_in_git.append(is_in_git(team, MARK)) or makes(notes="x\n")])
    model.script("reviewer", REVISE, APPROVE)
    result = team.go()
    assert was_in_git == [False]
    assert not any(MARK in each for each in model.prompts("implementer"))
    assert HIDDEN in team.changed_on(result["branch"])


@pytest.mark.parametrize(
    "decider", ["the user", pytest.param("reviewer-1", marks=LONG), pytest.param("an answer", marks=LONG)]
)
def test_a_dispute(team, model, decider):
    team.config["budget"]["max_fix_rounds"] = 3
    fits = makes(**{"calc.py": "def add(a, b):\n    return 22 if a == b else a + b\n"})
    team.implement(add=[RIGHT, disputes(), fits])
    model.script("test writer", written(**{HIDDEN: WRONG}))
    model.script("test judge", ruling("wrong" if decider == "reviewer-1" else "unclear"))
    result = team.go(expect=int(decider != "reviewer-1"))
    if decider != "reviewer-1":
        assert f"--allow-test-changes {HIDDEN}" in remarks(result, "question")
        result = team.go_on(
            "--trust", *(["--allow-test-changes", HIDDEN] if decider == "the user" else ["It is right"])
        )
    is_kept = decider == "an answer"
    decision = "the user: the test stands" if is_kept else f"{decider}: the test is dropped"
    assert f"Decided by {decision}" in remarks(result, "disputed_test")
    assert (HIDDEN in team.changed_on(result["branch"])) == is_kept
    assert (model.roles.count("implementer"), model.roles.count("test judge")) == (2 + is_kept, 1)


@LONG
def test_a_follow_up_gets_tests_and_a_task_without_any_is_named(team, model):
    subtracts = {"test_acceptance_sub.py": "import sub\n" + case("self.assertEqual(sub.sub(9, 4), 5)")}
    replies = {"add": written(), "sub": written(2, **subtracts), "notes": Error(400, "refused")}
    model.script("test writer", lambda request: replies[title_of(request)])
    team.implement(add=[RIGHT], sub=[makes(**{"sub.py": "def sub(a, b):\n    return a - b\n"})])
    team.go()
    team.plan(task("sub", "file:sub.py"), task("notes", "file:notes.txt"))
    result = team.go_on("Add sub", "--trust")
    assert [(it["requirement"], it["status"]) for it in result["acceptance_tests"]] == [
        (1, "passed"),
        (2, "passed"),
    ]
    assert "gave no usable answer" in remarks(result, "acceptance_test")
    assert result["untested_requirements"] == []


@LONG
def test_two_tasks_whose_tests_have_one_path(team, model):
    model.script(
        "test writer", lambda it: written(**{HIDDEN: case(f"assert os.path.exists('{title_of(it)}.txt')")})
    )
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt"))
    result = team.go()
    found = sorted(test["status"] for test in result["acceptance_tests"])
    assert found in (["passed", "set_aside"], ["dropped", "passed"])


@LONG
def test_the_tests_judge_each_attempt(team, model):
    attempts = [{"provider": "fake", "model": name} for name in ("cheat", "honest")]
    team.config["agents"]["implementers"] = {"attempts": attempts}
    longer = makes(**{"calc.py": "def add(a, b):\n    total = a + b\n    return total\n"})
    model.script("implementer", lambda request: CHEAT if request.body["model"] == "cheat" else longer)
    result = team.go()
    assert [(it["passed"], it["chosen"]) for it in result["attempts"]] == [(False, False), (True, True)]
    assert statuses(result) == {HIDDEN: "passed"}
