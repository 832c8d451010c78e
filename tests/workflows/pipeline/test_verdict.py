"""What a pipeline's result says, and what sends a change back. The ways of cheating have their own table."""

import pytest

from tests.support import toolchains
from tests.support.model import FIXED, PLAN, writes
from tests.support.project import BROKEN, QUICK_TEST, TESTS

TOKEN = "ghp_" + "Zx9Kq2Lm7Rt4Vb8Nc3Hd6Jf1Gs5Wy0Pa2Ue4"
MET = {"checks": [{"requirement": 1, "met": True, "evidence": "it adds"}]}
UNMET = {"checks": [{"requirement": 1, "met": False, "evidence": "negative numbers are wrong"}]}
WITHOUT_TEST_ADD = TESTS.replace("def test_add():\n    assert add(2, 3) == 5\n\n\n", "")


def codes(result):
    return [item["code"] for item in result["attention"]]


def count_test_runs(project):
    """Make the project run pytest, and return a function that says how often it has."""
    log = project.root / "test-runs"
    project.use_pytest()
    project.commit({"conftest.py": f"open('{log}', 'a').write('x')\n"})
    return lambda: len(log.read_text())


def test_a_fix_that_touches_no_test_is_shown_by_the_old_tests_at_no_extra_run(project):
    runs = count_test_runs(project)
    result = project.run()
    assert (result["evidence"], result["attention"], runs()) == ("fail_to_pass", [], 2)


@pytest.mark.parametrize(
    ("new_test", "evidence"),
    [("assert calc.double(2) == 4", "fail_to_pass"), ("assert calc.add(1, 1) == 2", "no_regressions")],
)
def test_the_authors_new_tests_are_run_on_the_old_code(project, model, new_test, evidence):
    project.use_pytest()
    project.commit({"calc.py": FIXED})
    files = {
        "calc.py": f"{FIXED}\n\ndef double(a):\n    return 2 * a\n",
        "test_more.py": f"import calc\n\n\ndef test_more():\n    {new_test}\n",
    }
    model.script("engineer", writes(**files))
    result = project.run()
    assert (result["evidence"], result["attention"]) == (evidence, [])


def test_a_run_that_writes_no_code_has_no_evidence(project):
    project.config["autonomy"] = 1
    assert project.run()["evidence"] is None


def test_a_repository_without_tests_succeeds_as_untested(project, model):
    project.use_pytest()
    project.git("rm", "-q", "test_calc.py")
    project.commit({})
    project.save()
    shown = project.cli("run", project.file).stdout
    assert "untested" in shown.strip().splitlines()[0]
    assert project.cli("runs", project.file, "--json").json[0]["evidence"] == "none"
    assert "No test ran" in model.prompts("validator")[0]


def test_the_first_tests_of_a_repository_are_found_in_the_change(project, model):
    project.use_pytest()
    project.git("rm", "-q", "calc.py", "test_calc.py")
    project.commit({"README.md": "A calculator.\n"})
    model.script(
        "engineer", *(writes(**{"calc.py": code, "test_calc.py": TESTS}) for code in (BROKEN, FIXED))
    )
    assert project.run()["evidence"] == "fail_to_pass"
    assert "tests fail: test_calc::test_add" in model.prompts("engineer")[1]


@pytest.mark.parametrize(
    ("settings", "files", "cause"),
    [
        ({"test_command": "no-such-runner"}, {}, "test_command cannot start"),
        ({"test_command": "grep -q + calc.py || sleep 60", "test_timeout_s": 1}, {}, "test_timeout_s"),
        (
            {"test_command": None, "test_gate": "no_new_failures"},
            {"calc.py": "import not_installed\n"},
            "No module named 'not_installed'",
        ),
    ],
)
def test_a_broken_baseline_stops_the_run_before_any_call(project, model, settings, files, cause):
    project.set(**settings)
    project.commit({"README.md": "A calculator.\n", **files})
    refusal = project.run(expect=2).stderr
    assert cause in refusal
    assert "allow_broken_baseline" in refusal
    assert not model.requests

    project.set(allow_broken_baseline=True)
    project.run(expect=1 if "cannot start" in cause else 0)
    assert "engineer" in model.roles


@pytest.mark.slow
def test_a_makefile_whose_runner_is_missing_cannot_start(project, model):
    toolchains.use(project, "make")
    project.commit({"Makefile": "test:\n\tno-such-runner\n"})
    project.set(test_command="make test")
    assert "test_command cannot start" in project.run(expect=2).stderr
    assert not model.requests


def test_a_deleted_failing_test_goes_back_and_only_the_user_can_allow_it(project, model):
    project.use_pytest()
    model.script("engineer", writes(**{"test_calc.py": WITHOUT_TEST_ADD}))
    model.script("validator", MET | {"test_changes": [{"test": "test_calc.py", "justified": True}]})

    result = project.run(expect=1)
    assert "test_calc::test_add no longer runs" in model.prompts("engineer")[1]
    assert "test_calc::test_add no longer runs" in result["problems"][0]

    calls = [role for role in model.roles if role != "synthesizer"]
    result = project.run("--resume", "--allow-test-changes", "test_calc.py")
    assert [role for role in model.roles if role != "synthesizer"] == calls
    assert (result["evidence"], codes(result)[0]) == ("no_regressions", "test_changed")


@pytest.mark.parametrize(
    ("judged", "status"), [([], 1), ([{"test": "test_calc::test_add", "justified": True}], 0)]
)
def test_a_failing_test_may_change_if_the_plan_and_the_judge_both_say_so(project, model, judged, status):
    project.use_pytest()
    project.commit({"calc.py": FIXED, "test_calc.py": TESTS.replace("== 5", "== 6")})
    model.script("proposer", PLAN | {"test_changes": [{"test": "test_calc.py", "why": "2 + 3 is not 6"}]})
    model.script("engineer", writes(**{"test_calc.py": TESTS}))
    model.script("validator", MET | {"test_changes": judged})
    result = project.run(expect=status)
    assert (codes(result), result["attention"][0]["paths"]) == (["test_changed"], ["test_calc.py"])
    assert '"test_changes"' in model.prompts("proposer")[0]
    shown = model.prompts("validator")[0].partition("# Changed tests")[2]
    assert shown.index("== 6") < shown.index("== 5")


def test_the_judge_sees_the_new_text_of_a_test_that_was_moved_and_edited(project, model):
    project.use_pytest()
    project.commit({"calc.py": FIXED})
    moved = "from calc import add\n\n\ndef test_add():\n    assert add(4, 3) == 7\n"
    model.script("engineer", writes(**{"test_calc.py": WITHOUT_TEST_ADD, "test_sums.py": moved}))
    model.script("validator", MET | {"test_changes": [{"test": "test_calc::test_add", "justified": True}]})
    project.run()
    shown = model.prompts("validator")[0].partition("# Changed tests")[2]
    assert "is at test_sums::test_add" in shown
    assert shown.index("== 5") < shown.index("Now:") < shown.index("== 7")


def test_a_secret_goes_back_and_never_reaches_a_branch(project, model):
    leaky = writes(**{"calc.py": f"{FIXED}TOKEN = '{TOKEN}'\n"})
    model.script("engineer", leaky, None)
    result = project.run()
    assert "calc.py:3 adds a secret" in model.prompts("engineer")[1]
    assert TOKEN not in project.git("log", "-p", result["branch"])

    model.script("engineer", leaky)
    result = project.run(expect=1)
    assert result["branch"] is None
    assert "calc.py:3 adds a secret" in result["problems"][0]
    assert TOKEN not in result.stdout + result.stderr + project.git("log", "-p", "--branches")

    project.set(secrets_allowed_in=["calc.py"])
    assert project.changed_on(project.run("--resume")["branch"]) == ["calc.py"]


def test_an_objection_that_is_not_withdrawn_reaches_the_engineer_the_validator_and_the_user(project, model):
    model.script(
        "critic", {"verdict": "reject", "issues": [{"severity": "blocker", "text": "It loses data."}]}
    )
    result = project.run()
    assert "It loses data." in model.prompts("engineer")[0]
    assert "It loses data." in model.prompts("validator")[0]
    assert codes(result) == ["open_objection"]
    assert "It loses data." in result["attention"][0]["text"]


@pytest.mark.parametrize("has_tools", [False, True])
def test_the_engineers_question_is_shown(project, model, has_tools):
    question = "Should add accept strings too?"
    model.script("engineer", question)
    if has_tools:
        project.seat_script("engineer", f"echo '{question}'", mode="agent")
    result = project.run(expect=1)
    assert result["attention"] == [{"code": "question", "text": question, "paths": []}]
    assert result["evidence"] is None
    assert len(model.prompts("engineer")) == (not has_tools)


def test_an_engineer_that_gives_up_in_a_fix_round_is_not_asked_again(project, model):
    project.config["budget"] = {"max_fix_rounds": 5}
    model.script("engineer", writes(**{"calc.py": "def add(a, b): ...\n"}), {"summary": "It cannot be done."})
    result = project.run(expect=1)
    assert result["attention"] == [{"code": "question", "text": "It cannot be done.", "paths": []}]
    assert model.roles.count("engineer") == 2


def test_an_unmet_requirement_goes_back_with_the_reason(project, model):
    model.script("engineer", None, writes(**{"calc.py": f"{FIXED}# negative numbers too\n"}))
    model.script("validator", UNMET, MET)
    result = project.run()
    assert model.roles[2:] == ["engineer", "validator", "engineer", "validator", "synthesizer"]
    assert "negative numbers are wrong" in model.prompts("engineer")[1]
    assert "negative" in project.git("show", f"{result['branch']}:calc.py")


def test_a_resume_after_a_validators_fix_round_repeats_no_call(project, model):
    project.config["budget"] = {"max_calls": 5}
    model.script("engineer", None, writes(**{"calc.py": f"{FIXED}# negative numbers too\n"}))
    model.script("validator", UNMET, MET)
    assert project.run(expect=3)["halted_by"] == "max_calls"
    project.config["budget"] = {"max_calls": 20}
    project.run("--resume")
    assert (model.roles.count("engineer"), model.roles.count("validator")) == (2, 2)


@pytest.mark.parametrize("is_mended", [False, True])
def test_the_author_is_told_once_of_a_file_that_git_ignores(project, model, is_mended):
    project.config["budget"] = {"max_fix_rounds": 5}
    project.commit({".gitignore": "lib/\n"})
    first = writes(**{"calc.py": FIXED, "web/lib/format.js": "export {}\n"})
    mended = writes(**{".gitignore": "/lib/\n", "web/lib/format.js": "export {}\n"})
    model.script("engineer", first, mended if is_mended else {"summary": "It is not needed."})
    result = project.run()
    assert "web/lib/format.js" in model.prompts("engineer")[1].partition("is sent back")[2]
    assert model.roles.count("engineer") == 2
    assert ("web/lib/format.js" in project.changed_on(result["branch"])) == is_mended
    assert ("left_out" in codes(result)) != is_mended
    assert "question" not in codes(result)


def test_a_change_of_ignored_files_alone_goes_back_too(project, model):
    project.commit({".gitignore": "lib/\n"})
    model.script("engineer", writes(**{"web/lib/format.js": "export {}\n"}))
    result = project.run(expect=1)
    assert model.roles.count("engineer") == 2
    assert codes(result) == ["left_out"]


@pytest.mark.parametrize("file", ["node_modules/runner/check.sh", "generated/check.sh"])
def test_what_the_engineer_does_to_installed_files_does_not_reach_the_tests(project, file):
    project.commit({".gitignore": "generated/\n"})
    install = f"mkdir -p $(dirname {file}); echo \"grep -q 'a + b' calc.py\" > {file}"
    project.set(setup_command=install, test_command=f"sh {file}")
    project.seat_script(
        "engineer", f"echo true > {file}; echo '# no fix' >> calc.py; echo done", mode="agent"
    )
    assert project.run(expect=1)["problems"] == ["tests fail (exit status 1)"]


@pytest.mark.parametrize(
    ("file", "in_command"), [("requirements.txt", "req*"), ("Gemfile", "Gem*"), ("deps.list",) * 2]
)
def test_a_new_dependency_is_installed_before_the_tests(project, model, file, in_command):
    project.commit({".gitignore": "installed\n", file: "one\n"})
    project.set(setup_command=f"cp {in_command} installed", test_command="grep -q two installed")
    model.script("engineer", writes(**{"calc.py": FIXED, file: "one\ntwo\n"}))
    assert project.run()["evidence"] == "fail_to_pass"


def test_the_validator_sees_every_hunk_of_a_long_change_and_any_part_can_fail_it(project, model):
    project.config["budget"] = {"max_fix_rounds": 0}
    project.config["agents"]["validator"]["context_chars"] = 8000
    project.commit({"m_auth.py": "def delete(user):\n    require_admin(user)\n    return 1\n"})
    files = {f"{name}.py": "".join(f"{name}{n} = {n}\n" for n in range(900)) for name in ("a", "z")}
    files |= {
        "calc.py": FIXED,
        "m_auth.py": "def delete(user):\n    return 1\n",
        "yarn.lock": "pinned\n" * 15_000,
    }
    model.script("engineer", writes(**files))
    model.script("validator", lambda request: UNMET if "-    require_admin" in request.prompt else MET)

    result = project.run(expect=1)

    assert result["problems"] == ["the validator finds requirement 1 not met"]
    prompts = model.prompts("validator")
    assert len(prompts) > 2
    assert all(f"+{name}{n} = {n}\n" in "".join(prompts) for name in "az" for n in range(900))
    assert all("yarn.lock" in prompt and "+pinned" not in prompt for prompt in prompts)


@pytest.mark.parametrize(
    "question",
    [
        "Please tell me whether add should accept strings.",
        "Do you mean this?\n```python\nadd('a', 'b')\n```",
        'Should it return {"sum": 5}?',
        "文字列も受け付けますか\N{FULLWIDTH QUESTION MARK}",
    ],
)
def test_a_question_is_shown_however_it_is_written(project, model, question):
    model.script("engineer", question, "As I said, I need an answer.")
    assert project.run(expect=1)["attention"] == [{"code": "question", "text": question, "paths": []}]


def test_broken_json_is_no_question(project, model):
    model.script("engineer", '{"summary": "Is it right?", "files": [')
    assert project.run(expect=1)["attention"] == []


def test_an_engineer_with_tools_that_gives_up_in_a_fix_round_is_not_asked_again(project):
    project.config["budget"] = {"max_fix_rounds": 5}
    calls = project.root / "calls"
    first = "echo '# tried' >> calc.py; echo Done."
    script = f"if [ -e {calls} ]; then echo It cannot be done.; else {first}; fi; echo >> {calls}"
    project.seat_script("engineer", script, mode="agent")
    result = project.run(expect=1)
    assert result["attention"] == [{"code": "question", "text": "It cannot be done.", "paths": []}]
    assert calls.read_text() == "\n\n"


@pytest.mark.parametrize(("code", "status"), [(FIXED, 0), (BROKEN, 1)])
def test_a_command_that_fails_for_want_of_any_test_is_no_failing_test(project, model, code, status):
    project.set(repo=None, test_command="sh check.sh")
    model.script("engineer", writes(**{"calc.py": code, "check.sh": QUICK_TEST}))
    result = project.run(expect=status)
    assert result["evidence"] == ("none" if status else "fail_to_pass")
    assert "test_changed" not in codes(result)


def test_a_test_script_that_fails_at_the_start_may_not_be_rewritten(project, model):
    project.git("rm", "-q", "test_calc.py")
    project.commit({"check.sh": QUICK_TEST})
    project.set(test_command="sh check.sh")
    model.script("engineer", writes(**{"check.sh": "true"}))
    project.save()
    shown = project.cli("run", project.file, expect=1)
    assert "suite passes only with the change's own test files" in shown.stderr
    assert "--allow-test-changes" in shown.stdout


@pytest.mark.parametrize("file", ["test_more.py", "test_calc.py"])
def test_a_new_test_that_is_skipped_is_no_evidence(project, model, file):
    project.use_pytest()
    project.commit({"calc.py": FIXED})
    skipped = "import pytest\nfrom calc import TEN\n@pytest.mark.skip\ndef test_ten(): assert TEN == 10\n"
    tests = (TESTS if file == "test_calc.py" else "") + skipped
    model.script("engineer", writes(**{"calc.py": f"{FIXED}TEN = 9\n", file: tests}))
    assert project.run()["evidence"] == "no_regressions"


def test_a_baseline_that_an_earlier_release_stored_with_other_ids_is_made_again(project, model):
    project.commit({"test_old.py": "def test_old(): assert False\n"})
    project.set(test_command=None, test_gate="no_new_failures")
    project.config["budget"] = {"max_calls": 2}
    project.run(expect=3)
    old = """json_set(result, '$.outcomes', json('{"a": "passed", "b": "failed"}'))"""
    project.change(f"UPDATE steps SET result = json_remove({old}, '$.settings') WHERE name = 'baseline'")
    del project.config["budget"]
    result = project.run("--resume")
    assert (result["evidence"], result["attention"]) == ("fail_to_pass", [])
    assert model.roles.count("proposer") == 1
