"""Which runs a prune takes, and what it refuses."""

import os

import pytest

from roundtable_supervisor.locks import try_lock
from tests.pruning.helpers import ids, private_refs, prune, reasons
from tests.support.model import writes
from tests.workflows.review.helpers import FIXED_MEAN, OPINION, found, plant, review


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Missing option '--older-than'"),
        (["--older-than", "-1d"], "cannot be negative"),
        (["--older-than", "99999d"], "at most 3660d"),
        *((["--older-than", text], "with a unit (ms, s, m, h or d)") for text in ("30", "30 days", "1w", "")),
    ],
)
def test_a_bad_age_is_refused(tasks, flags, message):
    assert message in tasks.cli("prune", *flags, expect=2).stderr


def test_a_folder_with_no_runs_is_left_as_it_is(tasks):
    assert tasks.cli("prune", "--older-than", "30d").stdout.startswith("Nothing to prune")
    assert not tasks.own.exists()


def test_age_counts_from_the_last_ending_and_kept_runs_keep_their_prompts(tasks, model):
    old, continued = (tasks.do("--quick")["run_id"] for _ in range(2))
    halted = tasks.do("--quick", "--max-calls", "1", expect=3)["run_id"]
    tasks.change("UPDATE runs SET created_at = created_at - 40 * 86400, updated_at = updated_at - 40 * 86400")
    model.script("engineer", writes(**{"more.txt": "more\n"}))
    tasks.go_on("Add a file", "--run", continued, expect=None)
    audits = [tasks.cli("audit", "--run", each).stdout for each in (continued, halted)]
    assert ids(prune(tasks, age="41d")) == []

    shown = tasks.cli("prune", "--older-than", "30d").stdout

    assert f"pruned {old} (pipeline, succeeded" in shown
    assert f"kept {halted}: it was halted, and can be resumed" in shown
    assert continued not in shown
    assert [tasks.cli("audit", "--run", each).stdout for each in (continued, halted)] == audits
    assert tasks.go_on("--run", halted, "--max-calls", "9")["status"] == "succeeded"


def test_a_run_at_work_or_in_use_is_kept(tasks, model):
    done = tasks.do("--quick")["run_id"]
    model.script("engineer", hold := model.hold())
    running = tasks.begin("--quick")
    hold.wait()
    lock = try_lock(tasks.folder / done / "attended.lock", timeout_s=60)
    assert sorted(reasons(prune(tasks)).values()) == ["another command is at work on it", "it has not ended"]
    os.close(lock)
    assert ids(prune(tasks)) == [done]
    hold.released.set()
    assert running.finish(0)["status"] == "succeeded"


def test_a_question_holds_its_run_for_a_week(tasks, model):
    model.script("engineer", {"summary": "I must ask.", "question": "Whole numbers only?"})
    run_id = tasks.do("--quick", expect=1)["run_id"]
    assert reasons(prune(tasks)) == {run_id: "it waits for your answer"}
    tasks.change("UPDATE runs SET updated_at = updated_at - 8 * 86400")
    assert ids(prune(tasks)) == [run_id]


@pytest.mark.slow
def test_a_team_that_waits_for_an_approval_is_kept(team):
    team.policy("high_risk_paths: [one.txt]")
    run_id = team.go(expect=1)["run_id"]
    assert reasons(prune(team)) == {run_id: "it waits for your approval"}


@pytest.mark.slow
def test_a_review_is_kept_for_its_unfinished_fix(tasks, model):
    plant(tasks)
    model.script("reviewer", found(OPINION))
    run_id = review(tasks, "--test-command", "true")["run_id"]
    model.script("engineer", writes(**{"stats.py": FIXED_MEAN}))
    tasks.go_on("Rename it", "--max-calls", "1", expect=3)
    refs = private_refs(tasks)
    assert "which fixes its findings" in reasons(prune(tasks))[run_id]
    assert private_refs(tasks) == refs
    tasks.go_on("--max-calls", "9")
    assert ids(prune(tasks)) == [run_id, f"{run_id}-fix"]
