"""A test writer together with attempts and escalation, and the resumes of such a run."""

import pytest

from tests.support.model import Error
from tests.support.team import task
from tests.workflows.acceptance.helpers import (
    CHEAT,
    HIDDEN,
    MARK,
    RIGHT,
    UNITTEST,
    VISIBLE,
    case,
    is_in_git,
    statuses,
    with_a_test_writer,
    written,
)
from tests.workflows.attempts.helpers import SPECIAL_CASED, asked, by_model, calc, models, outcomes
from tests.workflows.attempts.test_crashes import finished_calls, with_a_kill_after_every_step

LONG = pytest.mark.long
CHEATS_AGAIN = calc(SPECIAL_CASED, "again")


@pytest.fixture
def tasks(tasks):
    return with_a_test_writer(tasks)


def test_a_writer_that_has_failed_with_the_engineer_is_asked_again(tasks, model):
    tasks.defaults["agents"]["engineer"]["retries"] = 0
    model.script("test writer", Error(503), written())
    model.script("engineer", Error(503), RIGHT)
    tasks.do("--quick", expect=1)
    assert statuses(tasks.go_on()) == {HIDDEN: "passed"}


@LONG
@pytest.mark.parametrize("cap", range(1, 6))
def test_a_cap_at_each_call_from_the_attempts_to_the_stronger_model(tasks, model, cap):
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two"), "escalate": models("strong")}
    was_in_git = []

    def strong(_):
        was_in_git.append(is_in_git(tasks, MARK))
        return RIGHT

    model.script("engineer", by_model(one=[CHEAT, CHEATS_AGAIN], two=CHEAT, strong=strong))
    tasks.do("--quick", "--max-calls", str(cap), expect=3)
    assert len(model.requests) == cap
    result = tasks.go_on("--max-calls", "6")
    assert outcomes(result) == [("one", False, False), ("two", False, False), ("strong", True, True)]
    assert [MARK in each for each in model.prompts("engineer")] == [False, False, True, True]
    assert (statuses(result), was_in_git) == ({HIDDEN: "passed"}, [False])


@LONG
def test_a_follow_up_after_attempts_gets_tests_and_can_escalate(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two"), "escalate": models("strong")}
    subs = [calc(**{"sub.py": f"def sub(a, b):\n    return {value}\n"}) for value in ("0", "a - b")]
    model.script("engineer", by_model(one=CHEAT, two=[RIGHT, subs[0]], strong=subs[1]))
    subtracts = VISIBLE["test_calc.py"].replace("calc.add(2, 3)", "__import__('sub').sub(9, 4)")
    model.script("test writer", written(), written(2, **{"test_sub.py": subtracts}))
    tasks.do("--quick")
    result = tasks.go_on("Add sub")
    assert asked(model)[2:] == ["two", "strong"]
    assert statuses(result) == {HIDDEN: "passed", "test_sub.py": "passed"}


@LONG
def test_a_team_halts_at_a_cap_and_then_escalates_with_the_test_that_failed(team, model):
    team.commit(VISIBLE | {"test_other.py": case("pass")})
    team.config |= {"test_command": UNITTEST, "budget": {"max_calls": 3}}
    team.seat("test_writer", model="tester")
    team.seat("implementers", attempts=models("one", "two"), escalate=models("strong"))
    team.plan(task("add", "file:calc.py"))
    model.script("test writer", written())
    model.script("implementer", by_model(one=[CHEAT, CHEATS_AGAIN], two=CHEAT, strong=RIGHT))
    team.go(expect=3)
    team.config["budget"] = {"max_calls": 7}
    result = team.go("--resume")
    assert outcomes(result) == [("one", False, False), ("two", False, False), ("strong", True, True)]
    assert [MARK in each for each in model.prompts("implementer")] == [False, False, True, True]
    assert statuses(result) == {HIDDEN: "passed"}


@LONG
@pytest.mark.real_processes
def test_a_kill_after_every_step(tasks, model):
    tasks.defaults["budget"] = {"max_calls": 100, "max_fix_rounds": 0}
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two"), "escalate": models("strong")}
    model.script("engineer", by_model(one=CHEAT, two=CHEAT, strong=RIGHT))
    model.script("validator", last := model.hold())
    running = tasks.begin("--quick")
    result = with_a_kill_after_every_step(tasks, running, lambda: tasks.launch("continue", "--json"), last)
    assert statuses(result) == {HIDDEN: "passed"}
    attempts = ["attempt-1/implement", "attempt-2/implement"]
    assert finished_calls(tasks) == [*attempts, "fix-1", "validate", "write-tests"]
