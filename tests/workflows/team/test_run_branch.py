"""A run is never done unless all that it has landed is on its branch, whatever the user does to that."""

import pytest

from roundtable.workspace import branch
from tests.support.team import APPROVE, task, title_of

BRANCH = "roundtable/r"


def delete(team):
    team.git("branch", "-D", BRANCH)


def rename(team):
    team.git("branch", "-m", BRANCH, "mine")


def reset(team):
    team.git("branch", "-f", BRANCH, "main")


def add_a_commit(team):
    commit = team.git("commit-tree", "-p", BRANCH, "-m", "Mine", f"{BRANCH}^{{tree}}").strip()
    team.git("branch", "-f", BRANCH, commit)


def reset_and_commit(team):
    reset(team)
    add_a_commit(team)


def reset_in_a_checkout(team):
    team.git("switch", "-q", BRANCH)
    team.git("reset", "-q", "--hard", "main")


def during_the_second_review(team, action):
    def review(request):
        if title_of(request) == "two":
            action(team)
        return APPROVE

    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    team.model.script("reviewer", review)


def after_the_last_landing(team, action):
    team.seat("memory_oracle")
    team.model.script("memory oracle", lambda _: (action(team), "A lesson.")[1])


@pytest.mark.parametrize(
    "action", [delete, *(pytest.param(it, marks=pytest.mark.slow) for it in (rename, reset))]
)
def test_lost_commits_are_put_back(team, action):
    during_the_second_review(team, action)
    assert "has been put back" in team.go("--run", "r").stderr
    assert team.subjects(BRANCH) == ["one", "two"]
    assert len(team.asked("implementer")) == 2


@pytest.mark.slow
def test_the_users_own_commit_stays(team):
    during_the_second_review(team, add_a_commit)
    team.go("--run", "r")
    assert team.subjects(BRANCH) == ["one", "Mine", "two"]


@pytest.mark.parametrize(
    ("action", "subjects"),
    [(delete, ["one", "two"]), pytest.param(add_a_commit, ["one", "Mine", "two"], marks=pytest.mark.slow)],
)
def test_a_change_in_the_moment_of_a_landing_blocks_no_task(team, monkeypatch, action, subjects):
    pending = [action]
    # This check comes between reading the branch's tip and moving it.
    monkeypatch.setattr(branch, "use_of", lambda *_: pending.pop()(team) if pending else None)
    during_the_second_review(team, lambda _: None)
    team.go("--run", "r")
    assert not pending
    assert team.subjects(BRANCH) == subjects
    assert len(team.asked("implementer")) == 2


@pytest.mark.parametrize(("action", "left"), [(reset_and_commit, ["Mine"]), (reset_in_a_checkout, [])])
@pytest.mark.slow
def test_a_branch_that_cannot_be_put_back_stops_the_run_until_it_is_merged(team, action, left):
    during_the_second_review(team, action)
    result = team.go("--run", "r", expect=1)
    [(landed,)] = team.query("SELECT commit_id FROM transactions")
    assert f"git merge {landed}" in result.stderr
    assert team.subjects(BRANCH) == left

    calls = len(team.model.requests)
    team.git("switch", "-q", BRANCH)
    team.git("merge", "-qm", "Merge", landed)
    team.git("switch", "-q", "main")
    team.go("--resume")
    assert {"one", "two", *left} <= set(team.subjects(BRANCH))
    assert len(team.model.requests) == calls


@pytest.mark.parametrize(
    ("action", "status", "left"), [(delete, 0, ["one"]), (reset_and_commit, 1, ["Mine"])]
)
def test_the_branch_is_checked_again_at_the_end(team, action, status, left):
    after_the_last_landing(team, action)
    team.go("--run", "r", expect=status)
    assert team.subjects(BRANCH) == left
