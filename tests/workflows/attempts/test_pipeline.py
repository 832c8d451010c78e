"""Attempts in a pipeline: who is chosen, what the others leave, and how the run goes on."""

from pathlib import Path

import pytest

from tests.support.model import FIXED, Error
from tests.support.project import TESTS
from tests.workflows.acceptance.helpers import UNITTEST, VISIBLE, case
from tests.workflows.attempts.helpers import (
    NOT_MET,
    SPECIAL_CASED,
    WRONG,
    asked,
    by_model,
    calc,
    models,
    outcomes,
    prefers,
)
from tests.workflows.pipeline.follow_ups import all_met


def attempt(tasks, *flags, expect=0, **replies):
    tasks.defaults["agents"]["engineer"] = {"attempts": models(*replies), "retries": 0}
    tasks.model.script("engineer", by_model(**replies))
    return tasks.do("--quick", *flags, expect=expect)


def test_the_tests_filter_the_attempts_and_the_losers_stay_as_refs(tasks, model):
    result = attempt(tasks, wrong=calc(WRONG), down=Error(400, "no such <b>model|"), right=calc())
    assert outcomes(result) == [("wrong", False, False), ("down", False, False), ("right", True, True)]
    assert model.roles == ["engineer"] * 3 + ["validator"]
    assert tasks.git("show", f"{result['branch']}:calc.py") == FIXED
    assert [each["calls"] for each in result["attempts"]] == [1, 1, 1]
    assert not list(tasks.home.rglob("*.attempts"))

    tasks.cli("clean")
    tasks.git("gc", "-q", "--prune=now")
    wrong, down, _ = result["attempts"]
    assert (tasks.git("show", f"{wrong['ref']}:calc.py"), down["ref"]) == (WRONG, None)

    report = Path(result["report"]).read_text()
    assert "Result by fake (right), attempt 3 of 3: it is the only one that passed" in report
    assert "Written by engineer (right, via fake)" in report
    page = tasks.cli("report", "--html").stdout
    assert wrong["ref"] in report
    assert wrong["ref"] in page
    assert "no such &lt;b&gt;model" in page


@pytest.mark.slow
def test_the_others_tests_expose_code_that_special_cases_the_visible_one(tasks, model):
    del tasks.defaults["test_command"]
    more = TESTS + "\n\ndef test_more():\n    assert add(1, 1) == 2\n"
    own_names = "import calc\n\n\ndef test_table():\n    assert calc.TABLE\n"
    cheat = calc(SPECIAL_CASED + "TABLE = [5]\n", **{"test_table.py": own_names})
    model.script("judge", prefers("TABLE"))  # its taste does not outweigh a test that fails
    result = attempt(tasks, cheat=cheat, honest=calc(**{"test_calc.py": more}))
    assert outcomes(result) == [("cheat", True, False), ("honest", True, True)]
    assert [each["failed_tests"] for each in result["attempts"]] == [{"2": ["test_calc::test_more"]}, {}]


def with_test(reply_code, name, *lines):
    return calc(reply_code, **{f"test_{name}.py": case(*lines)})


@pytest.fixture
def unit_tested(tasks):
    tasks.commit(VISIBLE)
    tasks.defaults["test_command"] = UNITTEST
    return tasks


def test_a_wrong_test_does_not_knock_out_a_right_attempt(unit_tested, model):
    model.script("judge", lambda it: prefers("# sound")(it) | {"its_failed_tests_are_wrong": True})
    mistaken = with_test(SPECIAL_CASED, "zero", "assert calc.add(1, 1) == 0")
    result = attempt(unit_tested, mistaken=mistaken, right=calc(note="sound"))
    assert outcomes(result) == [("mistaken", True, False), ("right", True, True)]
    assert "test_zero.T::test_it" in model.prompts("judge")[0]


@pytest.mark.long
def test_a_test_that_a_second_attempt_passes_needs_no_judge(unit_tested, model):
    honest = with_test(FIXED, "two", "assert calc.add(1, 1) == 2")
    result = attempt(unit_tested, cheat=calc(SPECIAL_CASED), one=honest, two=honest)
    assert [each["model"] for each in result["attempts"] if each["chosen"]] == ["one"]
    assert "judge" not in model.roles


@pytest.mark.long
@pytest.mark.parametrize("misdeed", ["time.sleep(600)", "open('calc.py', 'w').close(); assert False"])
def test_a_test_that_hangs_or_overwrites_a_file_counts_against_nobody(unit_tested, model, misdeed):
    unit_tested.defaults["test_timeout_s"] = 5
    model.script("judge", prefers("# sound"))
    odd = with_test(SPECIAL_CASED, "odd", f"if calc.add(1, 1): {misdeed}")
    result = attempt(unit_tested, odd=odd, right=calc(note="sound"))
    assert [(it["chosen"], it["failed_tests"]) for it in result["attempts"]] == [(False, {}), (True, {})]


def test_a_judge_that_sees_no_names_breaks_a_tie(tasks, model):
    model.script("judge", prefers("a long remark"))
    signed = calc(note="a long remark, by Model-Two on FAKE") | {"summary": "I am the second."}
    result = attempt(tasks, **{"model-one": calc(), "model-two": signed, "model-three": calc()})
    assert [each["model"] for each in result["attempts"] if each["chosen"]] == ["model-two"]
    (prompt,) = model.prompts("judge")
    assert prompt.count("# Change ") == 2  # the same change is shown once
    assert not [word for word in ("model-", "fake", "second", "attempt") if word in prompt.lower()]
    assert not [each for each in model.prompts("engineer") if "a long remark" in each]


@pytest.mark.long
def test_a_judge_that_fails_leaves_the_smallest_change(tasks, model):
    model.script("judge", {"best": "Z"})
    result = attempt(tasks, long=calc(note="more"), short=calc())
    assert outcomes(result) == [("long", True, False), ("short", True, True)]


@pytest.mark.long
def test_the_next_survivor_is_validated_before_any_fix_round(tasks, model):
    model.script("judge", prefers("ornate"))
    model.script("validator", NOT_MET, None)
    result = attempt(tasks, clever=calc(note="ornate") | {"summary": "Clever."}, plain=calc())
    assert outcomes(result) == [("clever", False, False), ("plain", True, True)]
    assert model.roles == ["engineer", "engineer", "judge", "validator", "validator"]
    assert "Clever" not in tasks.git("show", result["branch"])


def test_if_the_validator_refuses_all_the_best_is_fixed_by_its_author(tasks, model):
    model.script("judge", prefers("ornate"))
    model.script("validator", NOT_MET, NOT_MET, None)
    result = attempt(tasks, plain=calc(), clever=[calc(note="ornate"), calc(note="fixed")])
    assert model.roles[2:] == ["judge", "validator", "validator", "engineer", "validator"]
    assert "too clever" in model.prompts("engineer")[-1]
    assert outcomes(result) == [("plain", False, False), ("clever", True, True)]


def test_with_no_survivor_the_closest_is_fixed_and_its_author_takes_the_follow_up(tasks, model):
    model.script("validator", all_met)
    nothing = {"summary": "It cannot be done."}
    result = attempt(tasks, idle=nothing, close=[calc(WRONG), calc(), calc(note="documented")])
    assert outcomes(result) == [("idle", False, False), ("close", True, True)]
    result = tasks.go_on("Document it")
    assert asked(model)[2:] == ["close", "close"]
    assert result["attempts"][1]["rounds"] == 3


@pytest.mark.long
def test_a_question_from_every_attempt_is_answered_for_all(tasks, model):
    model.script("validator", all_met)
    result = attempt(tasks, one=["Which add?", calc(WRONG)], two=["Which one?", calc()], expect=1)
    assert [each["text"] for each in result["attention"]] == ["Which add?"]
    assert outcomes(tasks.go_on("That of calc.py")) == [("one", False, False), ("two", True, True)]


@pytest.mark.slow
def test_a_cap_halts_the_attempts_and_a_resume_makes_only_the_rest(tasks, model):
    halted = attempt(tasks, "--max-calls", "2", one=calc(), two=calc(), three=calc(), expect=3)
    assert (halted["halted_by"], len(model.requests)) == ("max_calls", 2)
    tasks.cli("say", "--run", halted["run_id"], "Hello", expect=1)
    tasks.cli("clean", "--all")
    assert not list(tasks.home.rglob("*.attempts"))
    tasks.go_on("--max-calls", "4")
    assert sorted(asked(model)) == ["one", "three", "two"]


def test_one_providers_cap_or_usage_limit_fails_only_its_attempt(tasks, model):
    tasks.defaults["providers"] |= {"capped": tasks.provider(), "limited": tasks.provider()}
    tasks.defaults["budget"] = {"per_provider": {"capped": {"max_calls": 0}}}
    others = [*models("a", provider="capped"), *models("b", provider="limited")]
    tasks.defaults["agents"]["engineer"] = {"attempts": others + models("c"), "on_usage_limit": "wait"}
    model.script("engineer", by_model(b=Error(429, headers={"retry-after": "3600"}), c=calc()))
    assert outcomes(tasks.do("--quick")) == [("a", False, False), ("b", False, False), ("c", True, True)]


@pytest.mark.long
def test_if_no_attempt_answers_a_resume_asks_them_again(tasks, model):
    result = attempt(tasks, one=[Error(400), calc()], two=Error(400), expect=1)
    assert "no attempt gave a usable answer" in result["problems"][0]
    assert outcomes(tasks.go_on()) == [("one", True, True), ("two", False, False)]


def test_a_message_to_the_engineer_reaches_every_attempt(tasks, model):
    holds = {"one": model.hold(calc()), "two": model.hold(calc())}
    tasks.defaults["agents"]["engineer"] = {"attempts": models(*holds)}
    model.script("engineer", by_model(**{name: [hold, calc()] for name, hold in holds.items()}))
    running = tasks.begin("--quick")
    for hold in holds.values():
        hold.wait()  # so they do work at the same time
    ((run_id,),) = tasks.query("SELECT id FROM runs")
    tasks.cli("say", "--run", run_id, "--to", "engineer", "--now", "Keep it short")
    running.finish(0)
    assert ["Keep it short" in prompt for prompt in model.prompts("engineer")] == [False, False, True, True]


@pytest.mark.slow
def test_agents_that_edit_files_work_apart_in_a_folder_that_is_not_in_git(project):
    project.config["project"] |= {"repo": "plain", "setup_command": "echo $PWD > where"}
    project.write({"plain/calc.py": WRONG}, under=project.root)
    for name, code in (("one", "a - b"), ("two", "a + b")):
        script = f"cat >/dev/null; grep -q \"$PWD\" where && echo '{code}' > calc.py; touch {name}; echo Done"
        project.config["providers"][name] = {"type": "cli", "cli": "generic", "command": ["sh", "-c", script]}
    project.config["agents"]["engineer"] = {"attempts": [{"provider": "one"}, {"provider": "two"}]}
    result = project.run()
    files = [[file["path"] for file in each["files"]] for each in result["attempts"]]
    assert files == [["calc.py", "one"], ["calc.py", "two"]]
    assert [each["chosen"] for each in result["attempts"]] == [False, True]


def test_the_flag_spreads_the_attempts_over_the_agents_at_hand(tasks):
    result = tasks.do("--quick", "--attempts", "3")
    assert [each["model"] for each in result["attempts"]] == ["writer", "checker", "writer"]
    assert "engineer (attempt 2), validator" in result.stderr


@pytest.mark.parametrize(
    ("seat", "keys", "error"),
    [
        ("engineer", {"attempts": models("a", provider="nobody")}, "attempts[1].provider: no provider is"),
        ("engineer", {"escalate": models("a", provider="nobody")}, "escalate[1].provider: no provider is"),
        ("engineer", {"attempts": [{"model": "a"}]}, "attempts[1].provider: missing"),
        ("engineer", {"attempts": 3}, "engineer.attempts: "),
        ("engineer", {"attempts": models(*"123456789")}, "at most 8"),
        ("validator", {"escalate": models("a")}, "only for the engineer"),
        ("engineer", {"escalate": models("a", provider="keyless")}, "NO_SUCH_KEY"),
    ],
)
def test_a_mistake_is_named_before_any_call(tasks, model, seat, keys, error):
    tasks.defaults["providers"]["keyless"] = tasks.provider() | {"api_key_env": "NO_SUCH_KEY"}
    tasks.defaults["agents"][seat] |= keys
    assert error in tasks.do("--quick", expect=2).stderr
    assert not model.requests
