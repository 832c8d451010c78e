"""An unattended team pauses for an outage of its provider, and blocks a task only for its own fault."""

import signal
import threading

import pytest

from roundtable.agents.outages import MAX_FAILURES_WHILE_UP
from roundtable.journal import pauses
from roundtable.workflows.team.runner import TeamRunner
from roundtable_supervisor.clock import awake_time
from tests.support.model import Error, Reply
from tests.support.pilot import with_the_ui
from tests.support.team import APPROVE, REVISE, its_own_file, makes, task, title_of
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(pauses, "MIN_BACKOFF_S", 0.05)


class Outage:
    """A script for a role, which gives `failure` until `end` is called."""

    def __init__(self, failure, then):
        self.failure, self.then, self.failed, self._is_over = failure, then, 0, threading.Event()

    def __call__(self, request):
        if self._is_over.is_set():
            return self.then(request) if callable(self.then) else self.then
        self.failed += 1
        return self.failure

    def end_after_probes(self, team, count=2):
        wait_for_a_pause(team)
        before = self.failed
        until(lambda: self.failed >= before + count, "the probes")
        self._is_over.set()


def wait_for_a_pause(team):
    team.wait_for_the_run()
    return until(lambda: team.events("run.paused"), "the pause")[0]


@pytest.mark.parametrize(
    ("role", "failure", "code"),
    [
        ("implementer", Error(503), "provider_down"),
        ("implementer", Error(429, "slow down"), "provider_down"),
        ("reviewer", Error(401, "the token has expired"), "login_expired"),
    ],
)
def test_all_tasks_land_after_an_outage_and_no_failed_call_is_counted(team, model, role, failure, code):
    team.config["budget"] = {"max_calls": 7}
    team.plan(task("one"), task("two"), task("three"))
    model.script(role, outage := Outage(failure, its_own_file if role == "implementer" else APPROVE))
    running = team.begin()
    outage.end_after_probes(team)
    result = running.finish(0)

    assert (result["calls"], result["pauses"], len(team.subjects(result["branch"]))) == (7, [], 3)
    assert {(each["code"], each["subject"]) for each in team.events("run.paused")} == {(code, "fake")}
    assert not team.events("task.set_aside")
    assert "paused: fake: " in running.progress
    assert "going on, after a pause of" in running.progress
    assert "- Paused for " in team.cli("report").stdout


@pytest.mark.parametrize("tasks", [3, pytest.param(24, marks=pytest.mark.long)])
def test_all_tasks_land_after_the_server_has_been_gone(team, model, tasks):
    team.config["budget"] = {"max_calls": 1 + 2 * tasks}
    team.plan(*(task(f"task{number}") for number in range(tasks)))
    model.script("reviewer", first_review := model.hold(APPROVE), APPROVE)
    running = team.begin()
    first_review.wait()
    with model.gone():
        first_review.released.set()
        assert "cannot reach" in wait_for_a_pause(team)["text"]
    result = running.finish(0)
    assert (len(team.subjects(result["branch"])), result["calls"]) == (tasks, len(model.requests))


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_run_that_is_killed_in_a_pause_is_resumed_and_pauses_again(team, model):
    model.script("implementer", outage := Outage(Error(503), its_own_file))
    running = team.begin()
    wait_for_a_pause(team)
    running.kill()
    team.assert_nothing_is_left()
    assert "paused" not in team.cli("runs").stdout  # nothing is left that would go on by itself
    assert (
        team.cli("table", "--json")["runs"][0]["pauses"] == team.cli("watch", "--json")["paused_runs"] == []
    )
    running = team.begin("--resume")
    until(lambda: len(team.events("run.paused")) == 2, "the second pause")
    outage.end_after_probes(team, 0)
    assert running.finish(0)["pauses"] == []


def test_ctrl_c_in_a_pause_ends_the_run_even_if_the_runner_closes_first(team, model, monkeypatch):
    def slow_at_first(runner, ending):
        if is_first.acquire(blocking=False):
            until(lambda: not runner.journal.is_current(), "the runner to close")
        return end_command(runner, ending)

    end_command, is_first = TeamRunner.end_command, threading.Lock()
    monkeypatch.setattr(TeamRunner, "end_command", slow_at_first)
    model.script("implementer", Error(503))
    running = team.begin()
    wait_for_a_pause(team)
    running.send_signal(signal.SIGINT)
    result = running.finish(130)
    assert (result["status"], result["pauses"]) == ("interrupted", [])


def test_every_front_end_says_why_the_run_is_paused_and_its_clock_stands_still(team, model):
    model.script("implementer", outage := Outage(Error(503, "<b>down</b> for repairs"), its_own_file))
    running = team.begin()
    wait_for_a_pause(team)
    seconds = team.query("SELECT seconds FROM runs")

    for words in (["runs"], ["table"], ["watch"], ["report"], ["report", "--html"]):
        shown = team.cli(*words).stdout
        assert "paused" in shown.lower(), words
        assert "for repairs" in shown, words
    assert "<b>down" not in shown
    team.cli("doctor", "--bundle", bundle := team.root / "bug.json")
    assert '"code": "provider_down"' in bundle.read_text()
    assert "repairs" not in bundle.read_text()
    for run in (team.cli("runs", "--json")[0], team.cli("table", "--json")["runs"][0]):
        assert (run["status"], run["pauses"][0]["code"]) == ("active", "provider_down")
    with_the_ui(team, lambda user: user.sees("Waiting for you (1)", "paused", "for repairs"), size=(200, 30))
    before = outage.failed
    until(lambda: outage.failed > before + 1, "two probes")
    assert team.query("SELECT seconds FROM runs") == seconds
    outage.end_after_probes(team, 0)
    running.finish(0)


def test_a_long_outage_halts_the_run_and_a_resume_finishes_it(team, model):
    team.config["budget"] |= {"max_pause_s": 0.3}
    team.plan(task("one"), task("two"), task("three"))
    model.script("implementer", Error(503))
    halted = team.go(expect=3)

    assert (halted["status"], halted["halted_by"], halted["calls"]) == ("halted", "max_pause_s", 1)
    assert "503" in halted["problems"][0]
    assert "raising" not in halted["next"][0]
    assert "blocked" not in team.statuses().values()
    team.implement()
    assert team.go("--resume")["calls"] == 7


@pytest.mark.parametrize("failure", [Error(503), Error(401)])
def test_a_provider_that_has_never_answered_is_a_mistake_in_the_set_up(team, model, failure):
    model.script("chair", failure)
    assert team.go(expect=1)["status"] == "failed"
    assert not team.events("run.paused")


@pytest.mark.parametrize(("name", "status"), [("m", "done"), ("mistyped", "blocked")])
def test_a_404_is_an_outage_only_for_a_model_that_has_answered(team, name, status):
    team.seat("implementers", model=name)
    team.implement(one=[Error(404, "the endpoint is offline")] * 2)
    team.go(expect=int(status == "blocked"))
    assert team.statuses() == {"one": status}


def test_the_fallback_is_used_before_any_pause_and_both_are_probed_during_one(team, model):
    team.config["providers"] |= {"spare": team.provider()}
    team.seat("implementers", retries=0, fallback="spare", fallback_model="cheap")
    team.implement(one=[Error(503)] * 3)
    team.go()
    assert [each.body["model"] for each in team.asked("implementer")] == ["m", "cheap", "m", "cheap"]
    assert len(team.events("run.paused")) == 1


def test_a_provider_is_probed_while_its_fallback_is_at_a_usage_limit(team, model):
    team.config["providers"] |= {"spare": team.provider()}
    team.seat("implementers", retries=0, fallback="spare", fallback_model="cheap")
    team.implement(one=[Error(503), Error(429, "You have hit your usage limit", {"retry-after": "7200"})])
    team.go()
    assert [each.body["model"] for each in team.asked("implementer")] == ["m", "cheap", "m"]


def test_an_invalid_reply_after_an_outage_is_repaired(team, model):
    team.implement(one=[*[Error(503)] * 4, '{"files": 3}'])
    assert team.go()["calls"] == 4


def test_a_repair_that_meets_an_outage_is_still_a_repair_after_the_pause(team, model):
    model.script("chair", '{"tasks": 3}', *[Error(503)] * 4, {"tasks": [task("one")]})
    team.go()
    _, repair, *_, last = model.prompts("chair")
    assert '{"tasks": 3}' in repair
    assert last == repair


def test_the_time_between_two_outages_does_not_count_against_max_pause_s(team, model, monkeypatch):
    hours = [0]
    monkeypatch.setattr(pauses, "awake_time", lambda: awake_time() + hours[0] * 3600)
    team.plan(task("one"), task("two", after=[1]))
    model.script("reviewer", APPROVE, first := model.hold(REVISE), second := model.hold(APPROVE))
    model.script("implementer", *(makes(**{f"{number}.txt": "done\n"}) for number in range(3)))
    running = team.begin("--run", "r")
    for number, review in enumerate((first, second), start=1):  # both outages meet task two
        review.wait()
        hours[0] += 7
        team.git("switch", "-q", "roundtable/r")
        review.released.set()
        until(lambda n=number: len(team.events("run.paused")) == n or running.poll() is not None, "the pause")
        team.git("switch", "-q", "main")
    running.finish(0)


@pytest.mark.slow
def test_a_debate_about_a_split_vote_goes_on_after_an_outage(team, model):
    team.seat("reviewers", count=2, retries=0)
    model.script("reviewer", APPROVE, REVISE, Error(503), APPROVE)
    assert team.go()["calls"] == 6
    assert len(team.events("run.paused")) == 1


def seat_two_reviewers(team, first, reserve):
    """Seat a reviewer of another vendor than the author's and one in reserve, each with a list of replies."""
    team.seat("implementers", model="gpt-5")
    team.seat("reviewers", model="claude-opus-4", retries=0)
    team.seat("reviewer-spare", model="gpt-5", retries=0)
    replies = {"claude-opus-4": first, "gpt-5": reserve}
    team.model.script("reviewer", lambda request: replies[request.body["model"]].pop(0))


def test_a_reviewer_in_reserve_is_waited_for_if_no_other_can_approve(team):
    seat_two_reviewers(team, [{"vote": "abstain", "reason_md": ""}], [Error(503), APPROVE])
    team.go()
    assert len(team.events("run.paused")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("reserve", "paused"), [(APPROVE, 0), (Error(503), 1)])
def test_the_check_that_a_task_is_already_done_pauses_only_if_no_reviewer_answers(team, reserve, paused):
    team.plan(task("one"), task("two", after=[1]))
    team.implement(two=[{"summary": "Task one has done it."}])
    seat_two_reviewers(team, [APPROVE, Error(503), APPROVE], [reserve])
    assert team.go()["attention"][-1]["code"] == "already_done"
    assert len(team.events("run.paused")) == paused


def test_a_reply_that_breaks_off_is_waited_out_and_counted_since_it_was_billed(team, model):
    team.seat("implementers", retries=0)
    team.implement(one=[Reply("half a rep", finish=None)] * 2)
    assert team.go()["calls"] == 5


def test_a_server_that_never_responds_is_an_outage(team, model):
    team.seat("implementers", retries=0, timeout_s=1)
    team.implement(one=[model.hold()])
    assert team.go()["calls"] == 3
    assert team.events("run.paused")


def test_a_request_that_fails_while_its_provider_answers_others_blocks_only_its_task(team, model):
    others = [f"other{number}" for number in range(MAX_FAILURES_WHILE_UP + 1)]

    def reply_to(request):  # the two implementers take turns
        if (title := title_of(request)) == "cursed":
            tries = len(team.asked("implementer", "cursed"))
            until(lambda: len(team.asked("reviewer")) >= tries or tries > len(others), "another's answer")
            return Error(500)
        if "blocked" not in team.statuses().values() and title != others[-1]:
            until(lambda: len(team.asked("implementer", "cursed")) > others.index(title), "the next try")
        return its_own_file(request)

    team.config["budget"] |= {"max_pause_s": 20}
    team.plan(task("cursed"), *map(task, others))
    model.script("implementer", reply_to)
    team.go(expect=1)
    assert team.statuses() == {"cursed": "blocked"} | dict.fromkeys(others, "done")


@pytest.mark.parametrize(
    ("stderr", "status"),
    [
        ("connect ECONNREFUSED 127.0.0.1:9", "done"),
        ("Login expired", "done"),
        ("Segmentation fault", "blocked"),
    ],
)
def test_a_cli_pauses_the_run_if_it_names_an_outage_and_not_if_it_crashes(team, stderr, status):
    script = """echo call >> "$0/calls"; [ "$(cat "$0/calls")" = call ] && echo "$1" >&2 && exit 1
                echo done > one.txt"""
    team.seat_program("implementers", "sh", "-c", script, team.root, stderr, retries=0)
    team.go(expect=int(status == "blocked"))
    assert team.statuses() == {"one": status}


def test_the_memory_oracle_is_not_waited_for(team, model):
    team.seat("memory_oracle")
    model.script("memory oracle", Error(503))
    team.go()
    assert team.asked("memory oracle")
    assert not team.events("run.paused")


def test_a_cap_ends_a_run_in_which_another_seat_is_paused(team, model):
    team.config["providers"] |= {"down": team.provider()}
    team.config["budget"] = {"max_calls": 4}
    team.seat("implementers")
    team.seat("implementer-down", provider="down", model="down")
    team.plan(task("one"), task("two"), task("three"))
    down, hold = Error(503, headers={"retry-after": "200"}), model.hold(APPROVE)
    team.config["agents"]["implementer-down"]["retries"] = 0
    model.script("implementer", lambda asked: down if asked.body["model"] == "down" else its_own_file(asked))
    model.script("reviewer", hold)
    running = team.begin()
    wait_for_a_pause(team)
    hold.released.set()
    assert running.finish(3)["halted_by"] == "max_calls"
