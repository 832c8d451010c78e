"""Attempts and escalation in a team."""

from pathlib import Path

import pytest

from tests.support.model import Error
from tests.support.team import APPROVE, REVISE, makes, task
from tests.workflows.attempts.helpers import asked, by_model, models, outcomes, prefers

BAD, WORSE, GOOD = (makes(**{"one.txt": f"{word}\n"}) for word in ("bad", "bad again", "good"))


@pytest.fixture
def team(team):
    team.config["test_command"] = "! grep -s bad one.txt"
    return team


def test_only_the_best_attempt_is_proposed_and_its_author_revises_it(team, model):
    team.seat("implementers", attempts=models("wrong", "down", "plain", "fancy"), retries=0)
    fancy = [makes(**{"one.txt": "shiny\n"}), makes(**{"one.txt": "shiny and named\n"})]
    model.script("implementer", by_model(wrong=BAD, down=Error(503), plain=GOOD, fancy=fancy))
    model.script("judge", prefers("shiny"))
    model.script("reviewer", REVISE, APPROVE)
    result = team.go()
    expected = [
        ("wrong", False, False),
        ("down", False, False),
        ("plain", True, False),
        ("fancy", True, True),
    ]
    assert outcomes(result) == outcomes(result["tasks"][0]) == expected
    assert asked(model, "implementer")[4:] == ["fancy"]
    assert team.query("SELECT count(*) FROM proposals") == [(1,)]
    assert team.git("show", f"{result['branch']}:one.txt") == "shiny and named\n"
    assert team.git("show", f"{result['attempts'][2]['ref']}:one.txt") == "good\n"
    report = Path(result["report"]).read_text()
    assert "Written by implementer-1 (fancy, via fake)" in report
    assert "attempt 4 of 4: the judge chose it" in report
    assert result["attempts"][0]["ref"] in team.cli("report", "--html").stdout


@pytest.mark.slow
def test_the_next_model_takes_over_a_task_and_the_next_task_starts_cheap(team, model):
    team.seat("implementers", model="cheap", escalate=models("strong"))
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    model.script("implementer", by_model(cheap=[BAD, WORSE, makes(**{"two.txt": "2\n"})], strong=GOOD))
    result = team.go()
    assert asked(model, "implementer") == ["cheap", "cheap", "strong", "cheap"]
    assert "# You take over" in team.asked("implementer")[2].prompt
    assert [outcomes(each) for each in result["tasks"]] == [
        [("cheap", False, False), ("strong", True, True)],
        [],
    ]


@pytest.mark.long
def test_a_resume_goes_on_with_the_model_that_took_over_from_silent_attempts(team, model):
    team.seat("implementers", attempts=models("one", "two"), escalate=models("strong"))
    team.config["budget"] = {"max_calls": 5}
    model.script("implementer", by_model(one=Error(400), two=Error(400), strong=GOOD))
    team.go(expect=3)
    team.config["budget"] = {"max_calls": 9}
    assert outcomes(team.go("--resume"))[-1] == ("strong", True, True)
    assert asked(model, "implementer")[2:] == ["one", "strong"]
