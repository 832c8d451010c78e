import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.soak import history
from tests.soak.user import FILES, User
from tests.support.model import Error


@pytest.mark.long
def test_a_short_soak_leaves_a_sound_history():
    """It has a process of its own, for its mount namespace."""
    command = [sys.executable, "-m", "tests.soak", "--minutes=1.5", "--seed=2", "--sandbox=container"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_checks_of_teams_find_a_blocked_task_and_a_lost_commit(team):
    summary = team.go().json
    assert not list(history.no_task_is_blocked(team))
    assert not list(history.every_landed_task_is_on_its_branch(team, [summary]))
    for mishap in (["branch", "-f", summary["branch"], "main"], ["branch", "-D", summary["branch"]]):
        team.git(*mishap)
        assert list(history.every_landed_task_is_on_its_branch(team, [summary]))
    team.implement(one=[Error(400)] * 5)
    team.go(expect=None)
    assert list(history.no_task_is_blocked(team))


def test_the_user_notices_a_stash_entry_that_is_not_theirs(table):
    table.commit(FILES)
    user = User(table, hardships=None)
    assert not list(user.faults())
    table.write({"calc.py": "changed\n"})
    table.git("stash")
    assert ["stash" in fault for fault in user.faults()] == [True]


def test_the_check_of_grants_finds_a_conflict():
    def event(type, claim_id, agent, resource):
        claim = {"claim_id": claim_id, "agent_id": agent, "resource_id": resource, "claim_type": "write"}
        return 0, f"claim.{type}", json.dumps(claim)

    first, second = ("1", "ann", "glob:c/*/1"), ("2", "bob", "directory:c/a")
    assert list(history.no_grant_conflicts([event("granted", *first), event("granted", *second)]))
    in_turn = [event("granted", *first), event("released", *first), event("granted", *second)]
    assert not list(history.no_grant_conflicts(in_turn))
