"""On the host, one repository's test runs take turns."""

import os

from roundtable_supervisor.locks import locked
from tests.support.project import QUICK_TEST
from tests.support.waiting import until
from tests.workflows.attempts.helpers import models


def test_attempts_and_runs_never_test_at_the_same_time(tasks):
    port = tasks.root / "port"
    tasks.defaults["test_command"] = (
        f"mkdir {port} || touch {port}.taken; sleep 0.2; rm -r {port}; {QUICK_TEST}"
    )
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two")}
    for running in [tasks.begin("--quick"), tasks.begin("--quick")]:
        running.finish(0)
    assert not port.with_suffix(".taken").exists()


def test_waiting_for_a_turn_is_outside_the_time_limit(tasks, monkeypatch):
    waits, hours = [], []
    monkeypatch.setattr("roundtable.checks.host_turns.log", waits.append)
    monkeypatch.setattr("roundtable.checks.shell.awake_time", lambda: os.times().elapsed + 3600 * len(hours))
    with locked(tasks.repo / ".git/objects"):
        running = tasks.begin("--quick")
        until(lambda: waits, "the baseline to wait")
        hours.append(1)
    assert running.finish(0)["evidence"] == "fail_to_pass"
