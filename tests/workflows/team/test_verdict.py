"""The verdict in a team: changed tests, evidence, the baseline, and what reviewers and people are shown."""

import json
import random
import re
import sys
from pathlib import Path

import pytest

from tests.support import toolchains
from tests.support.project import TESTS
from tests.support.team import APPROVE, REVISE, makes, replaces, seat_of, task

FIX = replaces("calc.py", "a - b", "a + b")
FAILING_TEST = "def test_add():\n    assert add(2, 3) == 5\n"
DELETES = replaces("test_calc.py", FAILING_TEST, "")
SKIPS = makes(**{"test_calc.py": TESTS.replace("def", "import pytest\n\n\n@pytest.mark.skip\ndef", 1)})
PARAMETRISED = """import os
import pytest
from calc import UNITS


@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit):
    assert {}
"""


@pytest.fixture
def team(team):
    """A team that detects its tests, with one task."""
    del team.config["test_command"]
    team.plan(task("one", "file:calc.py", "file:test_calc.py"))
    return team


def accepts(*tests):
    return APPROVE | {"test_changes": [{"test": test, "justified": True, "why": "Asked."} for test in tests]}


def codes(result):
    return [item["code"] for item in result["attention"]]


def count_runs(team):
    """Have pytest's runs logged, and return a function that gives the number of tests in each."""
    log = team.root / "runs.log"
    hook = "def pytest_collection_finish(session):\n    print(len(session.items), file=open({!r}, 'a'))\n"
    team.commit({"conftest.py": hook.format(str(log))})
    return lambda: [int(line) for line in log.read_text().split()]


def test_a_fix_that_touches_no_test_costs_no_extra_run(team):
    runs = count_runs(team)
    team.implement(one=[FIX])
    result = team.go()
    assert (result["evidence"], result["attention"]) == ("fail_to_pass", [])
    assert result["tasks"][0]["evidence"] == "fail_to_pass"
    assert runs() == [2, 2]  # the baseline and the gate
    assert '"test_changes"' in team.asked("chair")[0].prompt
    assert "cannot be done" in team.asked("implementer")[0].prompt


@pytest.mark.slow
def test_deleting_or_skipping_the_failing_test_fails_the_run_until_the_user_allows_it(team, model):
    team.implement(one=[DELETES, SKIPS, {"summary": "As it was."}])
    model.script("reviewer", accepts("test_calc.py"))
    result = team.go(expect=1)

    assert (result["branch"], result["evidence"], codes(result)) == (None, None, ["test_changed"])
    assert "test_add is now skipped" in result["tasks"][0]["problem"]
    assert "test_add no longer runs" in team.asked("implementer")[1].prompt
    assert not team.asked("reviewer")  # no judge could accept it

    result = team.go("--resume", "--allow-test-changes", "test_calc.py")
    assert len(team.asked("implementer")) == 2
    assert "allow_test_changes covers it" in result["attention"][0]["text"]


@pytest.mark.slow
def test_a_planned_change_to_a_failing_test_needs_a_reviewer_too(team, model):
    planned = {"test_changes": [{"test": "test_calc.py::test_add", "why": "add subtracts on purpose."}]}
    team.plan(task("one", "file:test_calc.py") | planned)
    team.implement(one=[replaces("test_calc.py", "== 5", "== -1"), {"summary": "The task calls for it."}])
    model.script("reviewer", APPROVE, accepts("test_calc.py::test_add"))
    result = team.go()

    first, second = team.asked("implementer")
    assert "add subtracts on purpose" in first.prompt
    assert "no judge has accepted it" in second.prompt
    shown = team.asked("reviewer")[0].prompt.partition("# Changed tests")[2]
    assert "assert add(2, 3) == 5" in shown
    assert "assert add(2, 3) == -1" in shown
    assert (codes(result), result["attention"][0]["paths"]) == (["test_changed"], ["test_calc.py"])


@pytest.mark.slow
def test_new_and_renamed_tests_land_and_the_run_has_the_weakest_evidence(team):
    team.commit({"calc.py": "def add(a, b):\n    return a + b\n"})
    runs = count_runs(team)
    del team.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]  # a plugin picks the files to run
    team.plan(task("new", "file:double.py"), task("rename", "file:test_calc.py", after=[1]))
    test = "from double import double\n\n\ndef test_double():\n    assert double(2) == 4\n"
    team.implement(
        new=[makes(**{"double.py": "def double(x):\n    return 2 * x\n", "test_double.py": test})],
        rename=[replaces("test_calc.py", "test_zero", "test_adding_nothing")],
    )
    result = team.go()
    assert [each["evidence"] for each in result["tasks"]] == ["fail_to_pass", "no_regressions"]
    assert (result["evidence"], result["attention"]) == ("no_regressions", [])
    assert runs()[:4] == [2, 1, 0, 3]  # the baseline; the new file, on the new and the old code; the gate
    assert "gives: 1 passed" in team.asked("reviewer", "new")[0].prompt


@pytest.mark.slow
def test_a_new_dependency_is_installed_for_the_tests(team):
    team.commit({".gitignore": "lib_*.py\n", "requirements.txt": ""})
    team.config["setup_command"] = "for name in $(cat requirements.txt); do echo 'TWO = 2' > $name.py; done"
    test = "from two import TWO\n\n\ndef test_two():\n    assert TWO == 2\n"
    files = {"requirements.txt": "lib_two\n", "two.py": "from lib_two import TWO\n", "test_two.py": test}
    team.plan(task("one", "file:two.py", "file:requirements.txt"))
    team.implement(one=[makes(**files)])
    result = team.go()
    assert (result["evidence"], result["attention"]) == ("fail_to_pass", [])


@pytest.mark.slow
def test_a_changed_test_that_only_the_gate_finds_goes_to_the_reviewers(team, model):
    team.commit({"calc.py": "UNITS = ['m', 'ell']\n", "test_calc.py": PARAMETRISED.format("unit")})
    team.implement(one=[replaces("calc.py", ", 'ell'", "")])
    model.script("reviewer", accepts("test_calc.py"))
    result = team.go()
    assert ["test_unit[ell] no longer runs" in each.prompt for each in team.asked("reviewer")] == [
        False,
        True,
    ]
    assert (len(team.asked("implementer")), codes(result)) == (1, ["test_changed"])


@pytest.mark.slow
def test_with_no_reviewer_the_chair_judges_changed_tests(team, model):
    team.policy("approvals_required: 0")
    del team.config["agents"]["reviewers"]
    team.implement(
        one=[
            makes(
                **{
                    "calc.py": "def add(a, b):\n    return a + b\n",
                    "test_calc.py": TESTS.partition("def test_zero")[0],
                }
            )
        ]
    )
    model.script("chair", {"tasks": [task("one")]}, accepts("test_zero"))
    assert "test_zero no longer runs. Accepted" in team.go()["attention"][0]["text"]


@pytest.mark.slow
def test_a_new_test_that_fails_only_when_it_runs_alone_lands(team):
    team.commit({"test_a.py": "import calc\n\n\ndef test_a():\n    calc.is_warm = True\n"})
    team.implement(one=[makes(**{"test_b.py": "import calc\n\n\ndef test_b():\n    assert calc.is_warm\n"})])
    team.go()
    assert len(team.asked("implementer")) == 1


@pytest.mark.slow
def test_a_repository_with_no_tests_is_untested_until_a_change_brings_some(team):
    team.git("rm", "-q", "calc.py", "test_calc.py")
    team.commit({"README.md": "Nothing yet.\n"})
    team.plan(task("docs"), task("code", after=[1]))
    broken = makes(**{"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": TESTS})
    team.implement(code=[broken, FIX])
    result = team.go()
    assert [each["evidence"] for each in result["tasks"]] == ["none", "fail_to_pass"]
    assert result["evidence"] == "none"
    assert "No test has run" in team.asked("reviewer", "docs")[0].prompt


GO = {
    "go.mod": "module calc\n\ngo 1.19\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n",
    "calc_test.go": 'package calc\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) { Add(1, 2) }\n',
}
TYPESCRIPT = {
    "package.json": json.dumps({"type": "module", "scripts": {"test": "vitest"}}),
    "calc.ts": "export const add = (a: number, b: number) => a + b\n",
    "calc.test.ts": "import {test} from 'vitest'\nimport {add} from './calc'\ntest('a', () => add(1, 2))\n",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "files", "path"), [("go", GO, "calc.go"), ("vitest", TYPESCRIPT, "calc.ts")]
)
def test_a_syntax_error_fails_under_the_repositorys_own_runner(team, runner, files, path):
    toolchains.use(team, runner)
    team.git("rm", "-q", "calc.py", "test_calc.py")
    team.commit(files)
    team.config["budget"]["max_fix_rounds"] = 0
    team.plan(task("one"))
    team.implement(one=[replaces(path, "a + b", "a + )")])
    result = team.go(expect=1)
    assert result["branch"] is None
    assert "1 passed" in team.asked("chair")[0].prompt
    assert path in result["tasks"][0]["problem"]


def test_a_baseline_in_which_no_test_passes_stops_the_run_before_any_call(team, model):
    team.commit({"calc.py": "UNITS = range(25)\n", "test_calc.py": PARAMETRISED.format("os.environ['DB']")})
    result = team.go(expect=2)
    assert re.search(r"25 failed.*KeyError: 'DB'", result.stderr, re.DOTALL)
    assert not model.requests
    team.config["env"] = {"DB": "x"}
    team.go("--resume")


def test_a_baseline_that_times_out_stops_the_run_unless_that_is_allowed(team, model):
    team.config |= {"test_command": "test -e one.txt || sleep 60", "test_timeout_s": 0.5}
    assert "test_timeout_s" in team.go(expect=2).stderr
    assert not model.requests
    team.config["allow_broken_baseline"] = True
    team.go("--resume")


def test_without_a_plan_the_baseline_is_checked_before_the_first_task(team, model):
    team.config["test_command"] = "no-such-runner"
    running = team.serve("run", "--run", "now", "--goal", "Tidy up", "--interval", "50ms")
    team.wait_for_the_run()
    team.call("task.create", title="one", body_md="", run_id="now")
    assert "the tests cannot start" in running.finish(2).stderr
    assert not model.requests


def test_lock_files_do_not_hide_a_removed_check_from_the_reviewer(team, model):
    noise = random.Random(1)
    check = "    require_admin(user)\n"
    team.commit({"handler.py": f"def delete(user):\n{check}    wipe()\n", "package.json": "{}"})
    locks = {name: f"LOCKED\n{noise.randbytes(50_000).hex()}\n" for name in ("Cargo.lock", "yarn.lock")}
    source = {f"{name}.py": "".join(f"{name}{n} = {n}\n" for n in range(300)) for name in "az"}
    team.implement(one=[makes(**locks, **source, **{"handler.py": "def delete(user):\n    wipe()\n"})])
    team.config |= {"test_command": "true", "budget": {"max_calls": 20, "max_rounds": 0}}
    team.seat("reviewers", context_chars=4000)
    model.script("reviewer", lambda request: REVISE if f"-{check}" in request.prompt else APPROVE)
    result = team.go(expect=1)

    prompts = [request.prompt for request in team.asked("reviewer")]
    assert len(prompts) > 1
    assert all("yarn.lock" in prompt and "LOCKED" not in prompt for prompt in prompts)
    assert all(f"+{line}\n" in "".join(prompts) for text in source.values() for line in text.splitlines())
    assert codes(result) == ["open_objection"]


def test_what_needs_a_look_is_listed_for_its_task(team, model):
    team.commit({".gitignore": "lib/\n"})
    team.config["test_command"] = "true"
    team.seat("reviewers", count=3)
    team.plan(task("messy", "directory:web"), task("asks"))
    messy = makes(**{"web/app.js": "1\n", "web/app.js.orig": "0\n", "web/lib/format.js": "2\n"})
    team.implement(messy=[messy, messy], asks=["Which colour should it be?", {"summary": "I cannot go on."}])
    model.script("reviewer", lambda request: REVISE if seat_of(request) == "reviewer-3" else APPROVE)
    result = team.go(expect=1)

    landed, blocked = result["tasks"]
    assert codes(landed) == ["open_objection", "left_out", "stray_file"]
    assert "web/lib/format.js" in team.asked("implementer", "messy")[1].prompt.partition("come back")[2]
    kept = re.search(r"kept in (\S+)", landed["attention"][1]["text"])[1]
    assert Path(kept, "web/lib/format.js").read_text() == "2\n"
    assert [item["text"].partition("said: ")[2] for item in blocked["attention"]] == [
        "Which colour should it be?",
        "I cannot go on.",
    ]
    assert result["attention"] == blocked["attention"] + landed["attention"]


def test_reviewers_see_the_objections_to_the_last_revision(team, model):
    team.config["test_command"] = "true"
    model.script("reviewer", REVISE, APPROVE)
    team.plan(task("one", "file:one.txt"))
    assert team.go()["attention"] == []
    assert [REVISE["reason_md"] in each.prompt for each in team.asked("reviewer")] == [False, True]


def test_the_chair_may_say_that_the_goal_cannot_be_done(team, model):
    team.config["test_command"] = "true"
    model.script("chair", {"tasks": [], "question": "There is no such API."})
    result = team.go(expect=1)
    assert (codes(result), len(model.requests)) == (["question"], 1)
    assert result["next"] == [f'roundtable continue "ANSWER" --run {result["run_id"]}']
    assert "There is no such API." in result["attention"][0]["text"]


@pytest.mark.slow
def test_a_proposal_that_a_seat_makes_with_its_own_tools_is_judged_too(team):
    team.seat_program("implementers", sys.executable, Path(__file__).with_name("seat.py"))
    team.config["budget"]["max_fix_rounds"] = 0
    team.plan(task("propose", "file:test_calc.py"))
    assert "test_add no longer runs" in team.go(expect=1)["tasks"][0]["problem"]


def test_reviewers_are_told_if_the_policy_asks_for_no_tests(team):
    team.policy("tests_required: false")
    assert team.go()["evidence"] == "none"
    (review,) = team.asked("reviewer")
    assert "No test has run" in review.prompt
    assert "tests are run before it lands" not in review.prompt


def test_a_refused_change_to_a_test_ends_with_the_flag_that_allows_it_and_no_question(team):
    team.commit({"test_calc.sh": "false\n"})
    team.config |= {"test_command": "sh test_calc.sh", "test_gate": "pass"}
    team.implement(one=[makes(**{"test_calc.sh": "true\n"})] * 2)
    team.save()
    shown = team.cli("run", "--goal", "Fix it", "--auto", "--headless", "--interval", "50ms", expect=1).stdout
    assert "--allow-test-changes" in shown
    assert "Question" not in shown


def test_a_weakened_test_that_the_runner_does_not_report_needs_a_reviewer(team, model):
    team.commit({"calc.py": "def add(a, b):\n    return a + b\n", "tests/plus.sh": "grep -q + calc.py\n"})
    team.config["test_command"] = "python -m pytest -q && sh tests/plus.sh"
    team.config["budget"]["max_fix_rounds"] = 0
    team.implement(one=[makes(**{"calc.py": "from operator import add\n", "tests/plus.sh": "true\n"})])
    model.script("reviewer", APPROVE | {"test_changes": [{"test": "other", "justified": True, "why": None}]})
    assert "suite passes only with the change's own" in team.go(expect=1)["tasks"][0]["problem"]
