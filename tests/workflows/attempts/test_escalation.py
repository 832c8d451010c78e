"""Escalation in a pipeline: when the next model takes over, and what it is told."""

from pathlib import Path

import pytest

from tests.support.model import Error
from tests.workflows.attempts.helpers import WRONG, asked, by_model, calc, models, outcomes
from tests.workflows.pipeline.follow_ups import all_met


def escalate(tasks, *flags, expect=0, **replies):
    first, *others = replies
    tasks.defaults["agents"]["engineer"] = tasks.agent(first, escalate=models(*others))
    tasks.model.script("engineer", by_model(**replies))
    return tasks.do("--quick", *flags, expect=expect)


def test_a_cheap_model_that_succeeds_is_the_only_one_paid(tasks, model):
    assert escalate(tasks, cheap=calc(), strong=calc())["attempts"] == []
    assert asked(model) == ["cheap"]


def test_the_next_model_takes_over_after_the_fix_rounds_and_keeps_the_seat(tasks, model):
    model.script("validator", all_met)
    cheap, strong = [calc(WRONG), calc(WRONG, "again")], [calc(WRONG, "nearly"), calc(), calc(note="more")]
    result = escalate(tasks, cheap=cheap, strong=strong, unused=calc())
    assert asked(model) == ["cheap", "cheap", "strong", "strong"]
    assert ["# You take over" in each for each in model.prompts("engineer")] == [False, False, True, False]
    assert "tests fail (exit status 1)" in model.prompts("engineer")[2]
    assert "# again" in model.prompts("engineer")[2]
    assert outcomes(result) == [("cheap", False, False), ("strong", True, True)]
    assert "# again" in tasks.git("show", result["attempts"][0]["ref"])
    assert "Result by fake (strong): it took over after fake (cheap)" in Path(result["report"]).read_text()

    assert "author   fake (strong)" in tasks.cli("continue", "Say more").stdout
    assert asked(model)[4:] == ["strong"]


@pytest.mark.parametrize("reply", ["not JSON", Error(400), {"summary": "I cannot do that."}])
def test_a_model_that_makes_no_change_is_replaced_at_once(tasks, model, reply):
    result = escalate(tasks, cheap=reply, strong=calc())
    assert outcomes(result) == [("cheap", False, False), ("strong", True, True)]
    assert result["attention"] == []
    assert "Make the change that the requirements ask for" in model.prompts("engineer")[-1]


def test_a_model_that_deletes_every_file_is_replaced_and_that_is_undone(tasks, model):
    files = tasks.git("ls-files").split()
    escalate(tasks, "--max-calls", "1", cheap={"delete": files, "summary": "Gone."}, strong=calc(), expect=3)
    result = tasks.go_on("--max-calls", "3")
    assert outcomes(result) == [("cheap", False, False), ("strong", True, True)]
    assert "deleted every file" in model.prompts("engineer")[1]
    assert tasks.git("ls-tree", "-r", "--name-only", result["branch"]).split() == files


def test_a_question_goes_to_the_user(tasks, model):
    result = escalate(tasks, cheap="Which add?", strong=calc(), expect=1)
    assert (asked(model), result["attention"][0]["code"]) == (["cheap"], "question")


@pytest.mark.long
def test_the_run_fails_when_the_last_model_has(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    result = escalate(tasks, cheap=calc(WRONG), strong=calc(WRONG, "too"), expect=1)
    assert outcomes(result) == [("cheap", False, False), ("strong", False, True)]
    assert model.roles == ["engineer", "engineer", "validator"]


@pytest.mark.parametrize("reply", ["not JSON", [calc(WRONG), calc(WRONG, "again")]])
def test_a_resume_never_goes_back_to_the_model_that_failed(tasks, model, reply):
    escalate(tasks, "--max-calls", "2", cheap=reply, strong=calc(), expect=3)
    tasks.defaults["budget"] = {"max_fix_rounds": 5}
    tasks.save()
    tasks.go_on("--max-calls", "9")
    assert asked(model) == ["cheap", "cheap", "strong"]


@pytest.mark.long
def test_it_follows_attempts_of_which_none_could_be_fixed(tasks, model):
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two"), "escalate": models("strong")}
    one = [calc(WRONG), calc(WRONG, "again")]
    model.script("engineer", by_model(one=one, two=calc(WRONG), strong=calc()))
    assert outcomes(tasks.do("--quick")) == [
        ("one", False, False),
        ("two", False, False),
        ("strong", True, True),
    ]
    assert asked(model)[2:] == ["one", "strong"]
