"""A kill in a run with a test writer repeats no finished call."""

import contextlib
import sqlite3
from collections import Counter

import pytest

from tests.support.team import APPROVE, task
from tests.support.waiting import until
from tests.workflows.acceptance.helpers import (
    ADDS,
    CHEAT,
    HIDDEN,
    RIGHT,
    UNITTEST,
    VISIBLE,
    WRONG,
    disputes,
    ruling,
    statuses,
    written,
)

pytestmark = pytest.mark.real_processes


def finished_steps(tasks, names):
    with contextlib.suppress(sqlite3.OperationalError):  # there is no store yet
        return len(tasks.query(f"SELECT 1 FROM steps WHERE status = 'done' AND name GLOB '{names}'"))
    return 0


@pytest.mark.parametrize(
    ("flag", "names"),
    [
        pytest.param("--quick", "write-tests", marks=pytest.mark.slow),
        pytest.param("--quick", "*", marks=pytest.mark.long),
        pytest.param("--team", "*", marks=pytest.mark.long),
    ],
)
def test_a_kill_after_each_step(tasks, model, flag, names):
    def write(request):
        return RIGHT | disputes("test_wrong.py") if "test_wrong.py" in request.prompt else CHEAT

    tasks.commit(VISIBLE)
    tasks.defaults |= {"test_command": UNITTEST, "sandbox": {"kind": "host"}}
    tasks.defaults["agents"]["test_writer"] = tasks.agent("tester")
    model.script("test writer", written(**{HIDDEN: ADDS, "test_wrong.py": WRONG}))
    model.script("test judge", ruling("wrong"))
    model.script("chair", {"tasks": [task("add", "file:calc.py")]})
    model.script("reviewer", APPROVE)
    for role in ("engineer", "implementer"):
        model.script(role, write)

    running, kills = tasks.begin(flag, "--max-calls", "100"), 0
    while True:
        seen = finished_steps(tasks, names) if kills else 0
        until(
            lambda it=running, seen=seen: it.poll() is not None or finished_steps(tasks, names) > seen,
            timeout=300,
        )
        if running.poll() is not None:
            break
        running.kill()
        running.wait()
        tasks.assert_nothing_is_left()
        if tasks.query("SELECT status FROM runs") == [("succeeded",)]:
            break
        running, kills = tasks.launch("continue", "--json"), kills + 1

    running.wait()
    result = tasks.cli("report", "--json")
    assert kills
    assert statuses(result) == {HIDDEN: "passed", "test_wrong.py": "dropped"}
    assert tasks.changed_on(result["branch"]) == ["calc.py", HIDDEN]
    calls = tasks.query("SELECT name, status FROM steps WHERE seat IS NOT NULL")
    done = Counter(name for name, status in calls if status == "done")
    assert set(done.values()) == {1}
    assert len(done) == (5 if flag == "--quick" else 6)
    assert len(model.requests) <= len(calls)
