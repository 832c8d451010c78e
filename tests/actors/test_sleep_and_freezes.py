"""A laptop that sleeps, a clock that is set back, and processes that are all stopped for a while."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bridge import Bridge
from tests.support.clocks import freeze, move_wall_clock  # noqa: F401
from tests.support.table import Refusal, usual_reply
from tests.support.team import its_own_file, makes, task
from tests.support.waiting import until

# ruff: noqa: F811
NIGHT_S = 9 * 3600
CAPS = {"max_seconds": 28800}
FREEZES = [pytest.param(8, marks=pytest.mark.slow), pytest.param(135, marks=pytest.mark.long)]


def after(action, reply):
    """Return a reply that the model gives once it has done `action`, so that a call spans the action."""

    def reply_to(request):
        action()
        return reply(request) if callable(reply) else reply

    return reply_to


def assert_took_minutes_at_most(project):
    times = project.query(
        """SELECT seconds FROM runs UNION ALL SELECT ended_at - began_at FROM steps
           UNION ALL SELECT json_extract(data, '$.seconds') FROM events WHERE type = 'step.ended'"""
    )
    assert all(0 <= seconds < 600 for (seconds,) in times), times


@pytest.mark.parametrize("jump_s", [NIGHT_S, -3600])
def test_a_pipeline_does_not_count_a_jump_of_the_clock(project, model, move_wall_clock, jump_s):
    project.config["budget"] = CAPS
    model.script("critic", after(lambda: move_wall_clock(jump_s), None))
    project.run()
    assert_took_minutes_at_most(project)


def test_a_debate_does_not_count_a_sleep(table, move_wall_clock):
    table.config["budget"] = CAPS
    table.script(bob=[after(lambda: move_wall_clock(NIGHT_S), usual_reply)])
    table.debate("--rounds", "2")
    assert_took_minutes_at_most(table)


def test_a_team_does_not_count_a_sleep_and_its_seats_keep_their_claims(team, move_wall_clock):
    team.config["budget"] = CAPS
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    team.implement(one=[after(lambda: move_wall_clock(NIGHT_S), its_own_file)])
    team.go()
    assert team.statuses() == {"one": "done", "two": "done"}
    assert not team.events("claim.expired") + team.events("session.stale")
    assert_took_minutes_at_most(team)


@pytest.mark.parametrize("jump_s", [NIGHT_S, -3600])
def test_claims_sessions_and_waits_keep_the_time_that_they_had_left(table, move_wall_clock, jump_s):
    table.serve()
    line = "sessions register --id s --agent dev --run r --adapter mine --cwd . --stale-after 900s"
    table.cli(*line.split())
    held = table.call("resource.claim", agent_id="dev", path="a", resume_policy="release")["claim"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(table.call, "resource.claim", agent_id="next", path="a", wait_seconds=600)
        until(lambda: table.query("SELECT 1 FROM waiters"))
        move_wall_clock(jump_s)
        with pytest.raises(Refusal, match="dev holds"):
            table.call("resource.claim", agent_id="other", path="a")
        deadlines = table.query(
            "SELECT expires_at FROM claims UNION ALL SELECT stale_at FROM sessions UNION ALL "
            "SELECT until FROM waiters"
        )
        left = [at - time.time() for (at,) in deadlines]
        table.call("resource.release", agent_id="dev", claim_id=held["id"])
        assert waiting.result()["claim"]["agent_id"] == "next"
    assert left == pytest.approx([900, 900, 600], abs=120)


def test_an_idle_writer_records_a_sleep_for_those_who_only_read(table, move_wall_clock):
    table.serve()
    table.call("resource.claim", agent_id="dev", path="a")
    move_wall_clock(NIGHT_S)
    until(lambda: table.query("SELECT expires_at FROM claims")[0][0] > time.time())
    table.cli("claims", "check", "a", "--agent", "other", expect=1)


@pytest.mark.real_processes
@pytest.mark.parametrize("seconds", FREEZES)
def test_a_freeze_costs_no_test_run_model_call_task_or_claim(team, model, seconds):
    """It comes while one task's tests run, another's landing is queued, and a third waits for the model."""
    testing, go_on = team.root / "testing", team.root / "go-on"
    wait = f"touch {testing}; until [ -e {go_on} ]; do sleep 0.1; done"
    team.config |= {"test_command": f"if [ -e one.txt ]; then {wait}; fi", "test_timeout_s": seconds - 1}
    team.seat("implementers", count=3, timeout_s=max(seconds - 1, 60), retries=0)
    team.plan(*(task(name, f"file:{name}.txt") for name in ("one", "two", "three")))
    held = model.hold(makes(**{"three.txt": "done\n"}))
    team.implement(two=[after(lambda: until(testing.exists), its_own_file)], three=[held])
    team.serve()
    bridge = Bridge(team)
    claim = bridge.call("resource.claim", path="mine", ttl_seconds=1)["claim"]
    running = team.begin()
    until(testing.exists)
    if seconds > 60:  # with a short freeze, the tests' short timeout leaves no time to wait for this
        until(lambda: len(team.query("SELECT 1 FROM jobs WHERE status = 'waiting'")) == 2)

    freeze(team, seconds)
    until(lambda: team.events("clock.jumped"))
    go_on.touch()
    held.released.set()

    running.finish(0)
    assert set(team.statuses().values()) == {"done"}
    assert len(team.asked("implementer")) == 3
    assert not team.query("SELECT result FROM test_runs WHERE status != 'passed'")
    assert bridge.call("resource.renew", claim_id=claim["id"])["claim"]["fence"] == claim["fence"]
    bridge.end()
