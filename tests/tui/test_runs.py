"""Finding a run in the UI, watching it, and taking it from a task to a merge, at 80x24."""

import os

import pytest
from textual.events import Paste

from roundtable.client.background import PreparedRun, start_in_background
from roundtable.client.launch import RunChanges
from roundtable.client.launch.follow_up import continue_run
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.views.locate import find_run
from roundtable_supervisor.locks import try_lock
from tests.support.model import FIXED, writes
from tests.support.pilot import with_the_ui
from tests.support.waiting import processes_with_home, until
from tests.tui.test_watching import HOSTILE, SHOWN
from tests.workflows.pipeline.follow_ups import all_met, plan
from tests.workflows.review.helpers import FIXED_MEAN, REAL, found, plant, review


def waits_for(file):
    """Return a shell command that ends once the file exists."""
    return f"while [ ! -e {file} ]; do sleep 0.05; done"


def wait_for_the_background(project):
    until(lambda: not processes_with_home(project.home), "the background command to end")


def test_a_project_files_pipeline_is_found_watched_told_something_and_merged(project, model):
    set_up, tested = project.root / "set-up", project.root / "tested"
    project.set(setup_command=waits_for(set_up), test_command=f"{waits_for(tested)}; grep -q 'a + b' calc.py")
    model.script("engineer", model.hold(), None)

    async def act(user):
        await user.sees("None yet. Press D")
        run = project.start()
        await user.sees("Fix add in calc.py", "▸ set-up", "validator", "● live")
        set_up.touch()
        await user.sees("▸ baseline")
        await user.press("enter")
        await user.sees("Run: Fix add in calc.py", "▸ baseline", "✓ set-up")
        tested.touch()
        await user.sees("▸ implement · engineer (fake)")
        await user.press("p")
        await user.sees("1. Fix calc.py")
        await user.press("escape")

        await user.types("SMind floats", "tab")
        await user.types("nobody", "enter")
        await user.sees("no seat", "Mind floats")
        await user.press("ctrl+u")
        await user.types("engineer", "enter")
        await user.sees("message 1 to engineer: read by engineer", "Succeeded", "m Merge")
        run.finish(0)
        await user.press("v")
        await user.sees("+    return a + b")
        await user.press("m")
        await user.sees("Merge this run?", "into  main")
        assert (project.repo / "calc.py").read_text() != FIXED
        await user.press("enter")
        await user.sees("Merged ")

    with_the_ui(project, act)
    assert "Mind floats" in model.prompts("engineer")[-1]
    assert (project.repo / "calc.py").read_text() == FIXED


def test_any_run_opens_by_its_id_and_its_text_stays_text(project, model):
    project.set(objective="Fix [b]add[/]")
    project.config["confirm_plan"] = True
    model.script("proposer", plan(HOSTILE))
    run_id = project.run(expect=4)["run_id"]

    async def act(user):
        await user.sees("Run: Fix [b]add[/]", "Waiting: nothing is built")
        for keys in (["p"], ["a"], ["escape", "e"]):
            await user.press(*keys)
            await user.sees(SHOWN)
            assert "\x1b" not in user.screen
        await user.press("escape", "7")
        await user.sees("Runs (1)", "pipeline  Fix [b]add[/]")
        await user.press("c", "enter")
        await user.sees("Cancelled", "cancelled")

    with_the_ui(project, act, size=(100, 30), run=run_id, root=project.home)
    assert project.query("SELECT status FROM runs") == [("cancelled",)]


def test_a_plan_is_edited_and_one_that_has_changed_since_it_was_read_is_not_built(tasks, model):
    tasks.do("--confirm-plan", expect=4)
    model.script("reviser", plan("Another plan."))

    async def act(user):
        await user.sees("plan?", "a Accept", "q Leave")
        await user.press("enter")
        await user.sees("Nothing is built until", "Make add add.")
        await user.press("e")
        await user.sees("Edit the plan")
        await user.press("f7", "delete", "ctrl+s")
        await user.sees("the plan is empty")
        user.app.post_message(Paste("Mine.\n\n## Steps\n\n1. Do it"))
        await user.press("ctrl+s")
        await user.sees("Your edit is stored", "1. Do it")

        await user.press("a")
        await user.sees("Build this plan?", "Mine.")
        tasks.go_on("Think again", expect=4)
        await user.press("enter")
        await user.sees("look at it again")

    with_the_ui(tasks, act)
    assert "engineer" not in model.roles


def test_a_run_that_did_not_succeed_is_merged_only_after_a_second_question(tasks, model):
    model.script("validator", {"checks": [{"requirement": 1, "met": False, "evidence": "It is slow."}]})
    tasks.do("--quick", expect=1)

    async def act(user):
        await user.sees("failed", "m Merge")
        await user.press("m", "enter")
        await user.sees("Merge it all the same?", "! Failed")
        await user.press("enter")  # which means Back here
        await user.misses("all the same?")
        assert (tasks.repo / "calc.py").read_text() != FIXED
        await user.press("enter")
        await user.sees("all the same?")
        await user.press("shift+tab", "enter")
        await user.sees("Merged ")

    with_the_ui(tasks, act)
    assert (tasks.repo / "calc.py").read_text() == FIXED


def test_bad_input_starts_nothing_and_loses_nothing(tasks):
    tasks.save()
    tasks.configure(setup_command="touch /nowhere")
    tasks.commit({})

    async def act(user):
        await user.press("D", "enter")
        await user.sees("the task is empty")
        await user.types("Fix add", "shift+tab", "shift+tab", "shift+tab")
        await user.types("nan", "enter")
        await user.sees("a number of dollars")
        await user.press("ctrl+u", "enter")
        await user.sees("Trust this configuration?", "setup_command: touch /nowhere")
        await user.press("escape")
        await user.sees("Do a task", "Fix add")

    with_the_ui(tasks, act)
    assert not tasks.database.exists()


@pytest.mark.slow
def test_a_task_is_started_approved_and_continued_and_outlasts_the_ui(tasks, model):
    tasks.save()
    model.script("reviser", plan("Use the operator module."))
    model.script("validator", all_met)
    model.script("engineer", None, addition := model.hold(writes(**{"calc.py": f"{FIXED}# More.\n"})))

    async def act(user):
        await user.types("DFix add", "tab", "space", "shift+tab", "enter")
        await user.sees("Run: Fix add", "agents   fake (writer")
        await user.sees("Waiting: ", "u Comment")
        await user.types("uNo arithmetic", "enter")
        await user.sees("✓ comment-1", "Waiting: ", "a Accept")
        await user.press("a")
        await user.sees("Use the operator module.")
        await user.press("enter")
        await user.sees("Succeeded", "u Continue")
        await user.types("uAdd a comment", "enter")
        await user.sees("▸ implement")

    with_the_ui(tasks, act)
    addition.released.set()
    wait_for_the_background(tasks)
    assert tasks.query("SELECT status FROM runs") == [("succeeded",)]
    assert "+# More." in tasks.cli("diff").stdout


@pytest.mark.slow
@pytest.mark.parametrize("confirms", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_team_is_started_and_its_baseline_is_seen(team, confirms):
    tested = team.root / "tested"
    team.config |= {"test_command": waits_for(tested), "sandbox": {"kind": "host"}, "confirm_plan": confirms}
    team.save()

    async def act(user):
        await user.types("DFinish it", "tab", "tab", "tab", "space", "tab", "enter")
        await user.sees("Run: Finish it", "▸ set-up and baseline")
        tested.touch()
        if confirms:
            await user.sees("a Accept")
            await user.press("a")
            await user.sees("Build this plan?", "Do one.")
            await user.press("enter")
        await user.sees("Done", "m Merge")
        await user.press("v")
        await user.sees("+++ b/one.txt")

    try:
        with_the_ui(team, act)
    finally:
        tested.touch()
    wait_for_the_background(team)


@pytest.mark.long
def test_a_halted_project_goes_on_with_a_higher_cap_and_a_failed_start_says_why(project):
    project.config["budget"] = {"max_calls": 2}
    run_id = project.run(expect=3)["run_id"]
    found = find_run(Root.at(project.repo, project.env), project.env, run_id)
    launch = continue_run(found, project.env, None, RunChanges(), print)
    lock = try_lock(found.store.folder.run_lock(run_id))
    with pytest.raises(RoundtableError, match=r"^run \S+ is still going, under another command$"):
        start_in_background(PreparedRun(launch, project.file), found.root, project.env)
    os.close(lock)

    async def act(user):
        await user.sees("halted", "u Continue")
        await user.press("u", "tab", "tab")
        await user.types("20", "enter")
        await user.sees("Succeeded", "(cap 20)")

    with_the_ui(project, act)
    wait_for_the_background(project)


@pytest.mark.slow
def test_a_review_shows_its_findings_and_its_diff_and_is_fixed(tasks, model):
    plant(tasks)
    model.script("reviewer", found(REAL | {"text": HOSTILE}))
    model.script("engineer", writes(**{"stats.py": FIXED_MEAN}))
    run_id = review(tasks, expect=1)["run_id"]

    async def act(user):
        await user.sees("1 finding: 1 confirmed", "stats.py:2: confirmed", SHOWN, "assert stats.mean")
        await user.press("v")
        await user.sees("+def mean")
        await user.press("u")
        await user.sees("Leave it empty to fix")
        await user.press("enter")
        await user.sees("Succeeded", "m Merge")

    with_the_ui(tasks, act, run=run_id)
    wait_for_the_background(tasks)
