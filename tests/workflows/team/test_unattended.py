"""What can happen to a run while nobody watches."""

import json
import os
import random
import signal
import sys
from pathlib import Path

import pytest

from roundtable.journal import budget
from tests.support.model import Error
from tests.support.team import APPROVE, its_own_file, seat_of, task
from tests.support.waiting import until

LIMIT = "You have hit your usage limit"


def test_a_usage_limit_pauses_its_provider_and_costs_no_attempt_and_no_time(team, model):
    """The first seat to meet it has made half of its edits."""
    script = """
        prompt=$(cat); echo call >> "$0/calls"
        case $prompt in *"task: one"*) ;; *) echo done > two.txt; exit;; esac
        if [ -e one.txt ]; then echo second half >> one.txt; exit; fi
        echo first half > one.txt
        echo "You have hit your usage limit. Try again in 6 seconds." >&2; exit 1"""
    team.seat_program("implementers", "sh", "-c", script, team.root, count=2, retries=0)
    team.config["providers"]["implementers"]["max_concurrent"] = 1
    team.config["budget"] = {"max_calls": 5, "max_seconds": 600}
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt"))
    team.save()
    outsider = ("--agent", "me", "--id", "mine", "--resource-type", "file", "--path", "two.txt")
    team.cli("claims", "claim", *outsider)
    running = team.begin()
    ((reset_at,),) = until(lambda: team.query("SELECT parks_until FROM steps WHERE parks_until"), "the limit")
    assert team.query("SELECT status FROM claims WHERE path = 'one.txt'") == [("active",)]
    team.cli("claims", "release", "--claim", "mine", "--actor", "me")
    result = running.finish(0)

    assert team.git("show", f"{result['branch']}:one.txt") == "first half\nsecond half\n"
    assert (result["calls"], (team.root / "calls").read_text().count("call")) == (5, 3)
    began = team.query("SELECT began_at FROM steps WHERE provider = 'implementers' AND status = 'done'")
    assert min(began)[0] >= reset_at
    ((charged, elapsed),) = team.query("SELECT seconds, updated_at - created_at FROM runs")
    assert elapsed - charged == pytest.approx(6, abs=0.5)


def test_a_provider_whose_reset_is_far_off_is_tried_before_then(team, model, monkeypatch):
    monkeypatch.setattr(budget, "LIMIT_PROBE_S", 0.2)
    team.seat("implementers", retries=0)
    team.implement(one=[Error(429, LIMIT, {"retry-after": "72000"})] * 2)
    team.go()
    assert len(team.asked("implementer")) == 3


def test_a_seat_with_a_fallback_passes_over_a_rate_limited_provider(team, model):
    team.config["providers"] |= {"limited": team.provider()}
    team.seat("implementers", provider="limited", model="dear", fallback="fake", fallback_model="cheap")
    limit = Error(429, LIMIT, {"retry-after": "7200"})
    model.script(
        "implementer", lambda request: limit if request.body["model"] == "dear" else its_own_file(request)
    )
    team.seat("memory_oracle", provider="limited")  # whose last word is not waited for
    team.plan(task("one"), task("two"))
    assert team.go()["calls"] == 5
    assert [each.body["model"] for each in team.asked("implementer")] == ["dear", "cheap", "cheap"]


@pytest.mark.slow
@pytest.mark.parametrize("fallback", [Error(429, LIMIT, {"retry-after": "7200"}), Error(401)])
def test_a_seat_whose_fallback_is_no_help_goes_on_at_its_own_reset(team, model, fallback):
    team.config["providers"] |= {"spare": team.provider()}
    team.seat("implementers", fallback="spare", fallback_model="cheap")
    team.implement(one=[Error(429, LIMIT, {"retry-after": "4"}), fallback])
    team.go()
    assert [each.body["model"] for each in team.asked("implementer")] == ["m", "cheap", "m"]


@pytest.mark.slow
def test_a_run_that_reaches_a_cap_does_not_wait_for_a_rate_limited_seat(team, model):
    team.config["providers"] |= {"limited": team.provider()}
    team.config["budget"] = {"max_calls": 4}
    team.seat("implementers")
    team.seat("implementer-limited", provider="limited")
    team.plan(task("one"), task("two"), task("three"))
    hold, limit = model.hold(APPROVE), Error(429, LIMIT, {"retry-after": "7200"})
    model.script("implementer", lambda asked: limit if "-limited" in seat_of(asked) else its_own_file(asked))
    model.script("reviewer", hold)
    running = team.begin()
    until(lambda: "asking limited again" in running.progress, "the seat to wait")
    hold.released.set()
    assert running.finish(3)["halted_by"] == "max_calls"


def test_a_seat_that_timed_out_goes_on_from_its_edits(team):
    script = r"""
        if [ -e one.txt ]; then printf 'caf\351\n' >> one.txt; rm test_calc.py; echo Finished.; exit; fi
        echo first half > one.txt; sleep 600"""
    team.seat_program("implementers", "sh", "-c", script, timeout_s=2)
    branch = team.go()["branch"]
    assert team.changed_on(branch) == ["one.txt", "test_calc.py"]
    team.git("switch", "-q", branch)
    assert (team.repo / "one.txt").read_bytes() == b"first half\ncaf\xe9\n"


def test_a_seat_has_its_roles_tools_under_its_own_name_and_can_stop_to_ask(team):
    team.env["ROUNDTABLE_MCP_TOKEN"] = "the-operators-token"
    team.seat_program("implementers", sys.executable, Path(__file__).with_name("seat.py"))
    team.plan(task("ask"))
    approving = team.go(expect=1)["next"][0].split()
    assert not team.asked("reviewer")  # of half-made work
    team.cli(*approving[1:], "--reason", "Blue.")
    branch = team.go("--resume")["branch"]
    tried = json.loads(team.git("show", f"{branch}:tried.json"))

    assert team.changed_on(branch) == ["begun.txt", "tried.json"]
    assert tried["answer"] == ["They have approved it: Blue."]
    assert "resource.claim" in tried["tools"]
    assert not {"vote.cast", "patch.reject", "roundtable"} & set(tried["tools"])
    assert json.loads(tried["as_itself"])["claim"]["agent_id"] == "implementer-1"
    assert "you cannot act as reviewer-1" in tried["as_another"]
    assert (tried["with_no_token"], tried["with_the_operators"]) == (401, 401)
    assert "closed by the table" in tried["closing_its_task"]
    assert team.query("SELECT count(*) FROM claims WHERE status = 'active'") == [(0,)]


def test_a_cap_halts_the_run_with_what_has_landed_and_a_resume_goes_on(team, model):
    team.config["budget"] = {"max_calls": 4}
    team.plan(task("one"), task("two", after=[1]))
    result = team.go(expect=3)
    assert (result["status"], result["halted_by"], result["calls"]) == ("halted", "max_calls", 4)
    assert team.subjects(result["branch"]) == ["one"]
    assert "it is in review; the run reached max_calls" in result.report

    team.config["budget"] = {"max_calls": 5}
    assert team.subjects(team.go("--resume")["branch"]) == ["one", "two"]
    assert len(model.requests) == 5


@pytest.mark.real_processes
@pytest.mark.parametrize(
    "end",
    [
        "kill",
        pytest.param("kill, then start", marks=pytest.mark.slow),
        pytest.param("interrupt", marks=pytest.mark.slow),
        pytest.param("cancel", marks=pytest.mark.slow),
    ],
)
def test_a_run_that_is_cut_off_repeats_no_finished_call(team, model, end):
    team.plan(task("one"), task("two", after=[1]))
    hold = model.hold()
    model.script("reviewer", APPROVE, hold, APPROVE)
    running = team.begin("--run", "night", headless=end != "interrupt")
    hold.wait()
    if end == "cancel":
        team.cli("cancel", "--run", "night")
    else:
        running.send_signal(signal.SIGINT if end == "interrupt" else signal.SIGKILL)
    running.finish(-signal.SIGKILL if "kill" in end else 130)
    team.assert_nothing_is_left()

    if "start" in end:
        team.serve()
        until(
            lambda: team.query("SELECT 1 FROM runs WHERE status = 'succeeded'"), "`start` to finish the run"
        )
    else:
        team.go("--resume")
    assert team.subjects("roundtable/night") == ["one", "two"]
    assert model.roles == ["chair", *["implementer", "reviewer"] * 2, "reviewer"]


@pytest.mark.real_processes
@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_kills_at_seeded_moments_lose_and_double_nothing(team, model, seed):
    chance, titles = random.Random(seed), [f"task{number}" for number in range(8)]
    team.plan(*(task(title, f"lock:{number % 3}") for number, title in enumerate(titles)))
    running, seen = team.begin("--run", "night"), 0
    for _ in range(12):
        beyond = seen + chance.randint(3, 20)

        def has_moved_on(beyond=beyond, running=running):
            has_begun = team.actors() and model.requests
            latest = team.query("SELECT max(id) FROM events")[0][0] if has_begun else 0
            return running.poll() is not None or (latest > beyond and latest)

        seen = until(has_moved_on, "the run to move on")
        if running.poll() is not None:
            break
        actors = {name: each["pid"] for name, each in team.actors().items() if each["state"] == "running"}
        victim = chance.choice(["run:night", "run:night", "integrator", "storage", "seat:reviewer-1", "all"])
        if victim == "all":
            running.kill()
            team.assert_nothing_is_left()
            running = team.begin("--resume")
        elif victim in actors:
            os.kill(actors[victim], signal.SIGKILL)
    running.finish(0)

    assert sorted(team.subjects("roundtable/night")) == titles
    finished = team.query("SELECT name FROM steps WHERE seat IS NOT NULL AND status = 'done'")
    assert len(finished) == len(set(finished)) == 1 + 2 * len(titles)
    assert len(model.requests) <= team.query("SELECT count(*) FROM steps WHERE seat IS NOT NULL")[0][0]
    assert team.query("SELECT count(*) FROM proposals") == [(len(titles),)]
