"""`continue TEXT` adds a commit to the same branch, which is judged as the first one was."""

import shutil

import pytest

from tests.support.model import ACCEPT, FIXED, Error, writes
from tests.support.project import TESTS
from tests.workflows.pipeline.follow_ups import all_met, commit_on, last_unmet, subjects

SUB = writes(**{"sub.py": "def sub(a, b):\n    return a - b\n"})
MUL = writes(**{"mul.py": "def mul(a, b):\n    return a * b\n"})
slow, long = pytest.mark.slow, pytest.mark.long


@pytest.fixture(autouse=True)
def _the_validator_judges_every_requirement(model):
    model.script("validator", all_met)


def test_follow_ups_add_commits_after_the_users_own(tasks, model):
    model.script("engineer", None, SUB, MUL)
    first = tasks.do()
    branch = first["branch"]
    commit_on(tasks, branch, {"mine.txt": "by the user\n"})
    tasks.go_on("Add sub")
    tasks.cli("clean")
    tasks.git("gc", "-q", "--prune=now")
    result = tasks.go_on("# Add mul\n\nIn a file of its own.")

    assert (result["run_id"], result["branch"], result["status"]) == (first["run_id"], branch, "succeeded")
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work", "Add sub", "Add mul"]
    assert tasks.changed_on(branch) == ["calc.py", "mine.txt", "mul.py", "sub.py"]
    assert model.roles == ["proposer", "critic", *["engineer", "validator"] * 3]
    assert (result["calls"], result["attention"]) == (8, [])
    assert "by the user" in model.prompts("engineer")[1]
    assert "requirement 3 asks for" in model.prompts("engineer")[2]
    change = model.prompts("validator")[2].partition("# The change")[2]
    assert all(name in change for name in ("calc.py", "sub.py", "mul.py"))
    assert "mine.txt" not in change
    assert "| 2 | Add sub | met |" in result.report
    assert "3 files" in result.report
    page = tasks.cli("report", "--html").stdout
    assert "Add mul" in page
    assert "mul.py</" in page
    assert "mine.txt</" not in page
    assert tasks.git("status", "--porcelain") == ""

    assert "already succeeded" in tasks.go_on().stderr
    assert len(model.requests) == 8


def test_a_project_files_run_keeps_its_task_when_the_file_has_a_new_one(project, model):
    model.script("engineer", None, SUB)
    project.set(requirements=[])
    model.script("validator", None, all_met)
    branch = project.run()["branch"]
    project.set(objective="Something else", requirements=["a", "b"], base_ref="main")
    project.save()
    result = project.cli("continue", "Add sub", "--root", "repo", "--json")
    assert subjects(project, branch) == ["Fix add in calc.py", "Add sub"]
    assert "1. Fix add in calc.py\n2. Add sub\n" in model.prompts("validator")[1]
    assert model.roles[5:] == ["engineer", "validator", "synthesizer"]
    assert "Something else" not in result.report


def test_after_a_failure_the_engineer_is_told_why_and_keeps_its_work(tasks, model):
    tasks.defaults |= {"budget": {"max_fix_rounds": 0}, "setup_command": "echo 1 > generated"}
    model.script("engineer", None, SUB)
    model.script("validator", last_unmet, all_met)
    branch = tasks.do("--quick", expect=1)["branch"]
    commit_on(tasks, branch, {"mine.txt": "by the user\n"})
    result = tasks.go_on("Add sub")
    assert all(text in model.prompts("engineer")[1] for text in ("lacks a docstring", "a + b", "by the user"))
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work", "Add sub"]
    assert tasks.changed_on(branch) == ["calc.py", "mine.txt", "sub.py"]
    assert result["problems"] == []


@slow
def test_a_test_that_a_failed_part_weakened_is_still_refused_until_it_is_allowed(tasks, model):
    del tasks.defaults["test_command"]
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", writes(**{"test_calc.py": TESTS.replace("== 5", "== -1")}), SUB, MUL)
    tasks.do("--quick", expect=1)
    assert "changed tests are not accepted" in tasks.go_on("Add sub", expect=1)["problems"][0]
    calls = len(model.requests)
    tasks.go_on("--allow-test-changes", "test_calc.py")
    assert len(model.requests) == calls
    (item,) = tasks.go_on("Add mul")["attention"]
    assert (item["code"], item["paths"]) == ("test_changed", ["test_calc.py"])


@slow
def test_the_tests_of_an_accepted_part_are_the_next_ones_baseline(tasks, model):
    del tasks.defaults["test_command"]
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", None, writes(**{"calc.py": "def add(a, b):\n    return a\n"}))
    assert tasks.do("--quick")["evidence"] == "fail_to_pass"
    assert "test_add" in tasks.go_on("Make it faster", expect=1)["problems"][0]


def test_an_answer_goes_to_the_engineer_with_its_question(tasks, model):
    model.script("engineer", "Should add accept strings?", None, "And floats?", SUB)
    tasks.save()
    asked = tasks.cli("do", "Fix add", "--quick", expect=1)
    assert 'roundtable continue "ANSWER" --run' in asked.stdout
    result = tasks.go_on("Numbers only")
    assert "Should add accept strings?" in model.prompts("engineer")[1]
    assert "2. Numbers only" in model.prompts("validator")[0]
    assert (result["attention"], tasks.changed_on(result["branch"])) == ([], ["calc.py"])

    asked = tasks.go_on("Add sub", expect=1)
    assert (asked["branch"], asked["evidence"]) == (result["branch"], result["evidence"])
    assert [item["text"] for item in asked["attention"]] == ["And floats?"]
    assert subjects(tasks, tasks.go_on("Floats too")["branch"]) == ["Fix add", "Add sub"]


def test_a_higher_cap_repeats_no_call_and_adds_no_requirement(tasks, model):
    model.script("engineer", None, SUB)
    tasks.do("--quick", "--max-calls", "1", expect=3)
    branch = tasks.go_on("--max-calls", "2")["branch"]
    halted = tasks.go_on("Add sub", expect=3)
    assert (halted["halted_by"], halted["branch"]) == ("max_calls", branch)
    assert "| 2 | Add sub | not checked |" in halted.report
    commit_on(tasks, branch, {"mine.txt": "by the user\n"})
    tasks.go_on("Add sub", "--max-calls", "4")
    assert model.roles == ["engineer", "validator"] * 2
    assert "\n3. " not in model.prompts("validator")[1]
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work", "Add sub"]


@slow
def test_the_same_text_is_added_again_only_after_it_has_been_worked_on(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", None, Error(400), SUB, MUL)
    model.script("validator", all_met, last_unmet, all_met)
    tasks.do("--quick")
    tasks.go_on("Add more", expect=1)
    assert tasks.go_on("Add more", expect=1)["problems"] == ["the validator finds requirement 2 not met"]
    assert "| 3 | Add more | met |" in tasks.go_on("Add more").report


@slow
def test_what_needs_a_look_stays_until_a_follow_up_removes_it(tasks, model):
    removal = {"summary": "Removed it.", "files": [], "delete": ["calc.py.orig"]}
    model.script("engineer", writes(**{"calc.py": FIXED, "calc.py.orig": "x"}), SUB, removal)
    tasks.do("--quick")
    assert [item["code"] for item in tasks.go_on("Add sub")["attention"]] == ["stray_file"]
    assert tasks.go_on("Remove the backup")["attention"] == []


@slow
def test_a_secret_never_reaches_the_branch_through_a_follow_up(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    model.script("engineer", writes(**{"calc.py": FIXED, "key.py": f"TOKEN = '{key}'\n"}), SUB)
    assert tasks.do("--quick", expect=1)["branch"] is None
    assert tasks.go_on("Add sub", expect=1)["branch"] is None
    model.script("engineer", writes(**{"key.py": "TOKEN = None\n"}))
    branch = tasks.go_on("Remove the token")["branch"]
    assert tasks.changed_on(branch) == ["calc.py", "key.py", "sub.py"]
    assert key not in tasks.git("log", "-p", branch)


@long
def test_a_failed_commit_that_the_user_has_dropped_stays_dropped(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", SUB, None)
    model.script("validator", last_unmet, all_met)
    branch = tasks.do("--quick", expect=1)["branch"]
    tasks.git("branch", "-f", branch, "main")
    tasks.go_on("Only calc.py, please")
    assert (subjects(tasks, branch), tasks.changed_on(branch)) == (["Only calc.py, please"], ["calc.py"])


def meanwhile(tasks, model, reply, act, expect):
    """Follow up a run that has succeeded, and call `act` with its branch while the engineer works."""
    model.script("engineer", None, hold := model.hold(reply))
    branch = tasks.do("--quick")["branch"]
    running = tasks.launch("continue", "Add sub", "--json")
    hold.wait()
    act(branch)
    hold.released.set()
    return running.finish(expect)


def test_a_bare_continue_puts_the_change_on_what_the_user_has_committed_meanwhile(tasks, model):
    def commit_and_stay(branch):
        tasks.git("switch", "-q", branch)
        tasks.commit({"calc.py": f"# By the user\n{FIXED}"})

    sub = "\n\ndef sub(a, b):\n    return a - b\n"
    failed = meanwhile(tasks, model, writes(**{"calc.py": FIXED + sub}), commit_and_stay, expect=1)
    assert "`roundtable continue --run" in failed["problems"][0]
    tasks.git("switch", "-q", "main")
    branch = tasks.go_on()["branch"]
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work", "Add sub"]
    assert tasks.git("show", f"{branch}:calc.py") == f"# By the user\n{FIXED}{sub}"
    assert model.roles == [*["engineer", "validator"] * 2, "validator"]


@slow
def test_a_change_that_is_put_on_the_users_commit_is_judged_again_and_repeats_no_call(tasks, model):
    def commit(branch):
        commit_on(tasks, branch, {"mine.txt": "by the user\n"})
        model.script("validator", all_met, last_unmet, all_met)
        model.script("engineer", MUL)

    tasks.defaults["budget"] = {"max_calls": 6}
    assert meanwhile(tasks, model, SUB, commit, expect=3)["halted_by"] == "max_calls"
    branch = tasks.go_on("--max-calls", "7")["branch"]
    assert model.roles[2:] == ["engineer", "validator", "validator", "engineer", "validator"]
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work", "Add sub"]
    assert tasks.changed_on(branch) == ["calc.py", "mine.txt", "mul.py", "sub.py"]


@long
def test_a_commit_by_the_user_that_conflicts_goes_to_the_engineer(tasks, model):
    def commit(branch):
        commit_on(tasks, branch, {"sub.py": "# by the user\n"})

    assert (
        "conflict with the engineer's change in sub.py"
        in meanwhile(tasks, model, SUB, commit, 1)["problems"][0]
    )
    model.script("engineer", SUB)
    branch = tasks.go_on("Again")["branch"]
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work", "Again"]


@long
def test_a_change_that_the_user_has_picked_by_hand_is_not_made_twice(tasks, model):
    def commit(branch):
        commit_on(tasks, branch, {file["path"]: file["content"] for file in SUB["files"]})

    branch = meanwhile(tasks, model, SUB, commit, expect=0)["branch"]
    assert subjects(tasks, branch) == ["Fix add in calc.py", "work"]


@long
def test_each_commit_goes_through_the_users_hooks(project, model):
    project.set(git={"hooks": True})
    project.write({".git/hooks/commit-msg": '#!/bin/sh\necho "Checked-by: hook" >> "$1"\n'})
    (project.repo / ".git/hooks/commit-msg").chmod(0o755)
    model.script("engineer", None, SUB)
    branch = project.run()["branch"]
    project.cli("continue", "Add sub", "--root", "repo")
    assert subjects(project, branch) == ["Fix add in calc.py", "Add sub"]
    assert project.git("log", f"main..{branch}").count("Checked-by: hook") == 2


@long
def test_a_project_with_no_repository(project, model):
    shutil.rmtree(project.repo / ".git")
    model.script("engineer", None, SUB)
    first = project.run()
    project.cli("continue", "Add sub", "--run", first["run_id"])
    repository = project.folder / first["run_id"] / "repo.git"
    log = project.git("--git-dir", repository, "log", "-2", "--format=%s", first["branch"])
    assert log == "Add sub\nFix add in calc.py\n"


@long
def test_the_edits_of_a_turn_that_was_cut_off_are_kept(project, model):
    script = "if [ -e half.txt ]; then echo 'a + b' > calc.py; else echo half > half.txt; exit 1; fi"
    project.seat_script("engineer", script)
    project.run(expect=1)
    result = project.cli("continue", "Finish it", "--root", "repo", "--json")
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]


@long
def test_a_repository_that_has_moved(tasks, model):
    model.script("engineer", None, SUB)
    branch = tasks.do("--quick")["branch"]
    tasks.cwd = tasks.repo = shutil.move(tasks.repo, tasks.root / "moved")
    tasks.go_on("Add sub")
    assert subjects(tasks, branch) == ["Fix add in calc.py", "Add sub"]


def test_a_refusal_says_what_to_do_and_changes_nothing(tasks, model):
    def refusal(*words):
        return tasks.go_on(*words, expect=2).stderr

    assert "roundtable do" in refusal("More")
    model.script("engineer", hold := model.hold())
    running = tasks.begin("--quick")
    hold.wait()
    assert "roundtable say --run" in refusal("More")
    hold.released.set()
    branch = running.finish(0)["branch"]
    tip, run = tasks.git("rev-parse", branch), tasks.query("SELECT * FROM runs")

    assert "the text is empty" in refusal(" \n")
    assert "100,000 characters" in refusal("x" * 100_001)
    assert "put it first" in refusal("--allow-test-changes", "Add sub")
    assert "there is no run nope" in refusal("More", "--run", "nope")
    tasks.git("switch", "-q", branch)
    assert "switch to another branch" in refusal("More")
    tasks.git("switch", "-q", "main")
    tasks.git("branch", "-D", branch)
    assert f"`git branch {branch} {tip[:12]}`" in refusal("More")
    assert (tasks.query("SELECT * FROM runs"), tasks.query("SELECT * FROM follow_ups")) == (run, [])


def test_an_audit_is_not_offered_to_be_built(project):
    project.config["autonomy"] = 0
    project.set(read_in_place=True)
    project.save()
    assert "roundtable continue" not in project.cli("run", project.file).stdout


def test_the_engineer_gets_the_critics_points_and_the_context_files(tasks, model):
    model.script("critic", ACCEPT | {"issues": [{"severity": "minor", "text": "Name the arguments well."}]})
    tasks.write({"crash.log": "ZeroDivisionError in add\n"}, under=tasks.root)
    tasks.defaults["providers"]["script"] = {
        "type": "cli",
        "cli": "generic",
        "command": ["sh", "-c", f"cat > {tasks.root}/prompt; echo 'a + b' > calc.py"],
    }
    tasks.defaults["agents"] |= {"engineer": {"provider": "script"}, "proposer": tasks.agent("planner")}
    tasks.do("--context", tasks.root / "crash.log")
    prompt = (tasks.root / "prompt").read_text()
    for text in ("Name the arguments well.", "ZeroDivisionError", "Add tests", "Run them", "scratch files"):
        assert text in prompt
