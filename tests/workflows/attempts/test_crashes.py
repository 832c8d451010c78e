"""A kill among attempts and escalation repeats no finished call."""

import pytest

from tests.support.team import APPROVE, makes
from tests.support.waiting import until
from tests.workflows.attempts.helpers import NOT_MET, WRONG, by_model, calc, models, outcomes, prefers
from tests.workflows.pipeline.test_follow_up_crashes import kill

pytestmark = pytest.mark.real_processes

DONE = "SELECT count(*) FROM steps WHERE status = 'done'"


def finished_calls(project):
    rows = project.query("SELECT name FROM steps WHERE seat IS NOT NULL AND status = 'done'")
    return sorted(name.partition("@")[0] for (name,) in rows)


def with_a_kill_after_every_step(project, running, resume, last_call):
    """Kill the run whenever it has finished a step, until its last call. Return its result."""
    until(lambda: project.model.requests)
    while not last_call.reached.is_set():
        before = project.query(DONE)
        until(lambda seen=before: last_call.reached.is_set() or project.query(DONE) != seen)
        kill(project, running, "command")
        running = resume()
    last_call.released.set()
    return running.finish(0)


@pytest.mark.slow
def test_a_kill_while_one_attempt_is_still_at_work(tasks, model):
    hold = model.hold()
    tasks.defaults["agents"]["engineer"] = {"attempts": models("quick", "slow")}
    model.script("engineer", by_model(quick=calc(WRONG), slow=[hold, calc()]))
    running = tasks.begin("--quick")
    hold.wait()
    until(lambda: finished_calls(tasks))
    kill(tasks, running, "command")
    assert outcomes(tasks.go_on()) == [("quick", False, False), ("slow", True, True)]
    assert finished_calls(tasks) == ["attempt-1/implement", "attempt-2/implement", "validate"]


@pytest.mark.long
def test_a_kill_after_every_step_of_a_pipeline(tasks, model):
    tasks.defaults["setup_command"] = "echo 1 > generated"
    tasks.defaults["budget"] = {"max_calls": 100}
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two"), "escalate": models("strong")}
    last = model.hold()

    def one(request):
        return calc(WRONG) if "is sent back" in request.prompt else calc(note="best")

    model.script("engineer", by_model(one=one, two=calc(), strong=calc(note="mended")))
    model.script("judge", prefers("# best"))
    model.script("validator", lambda request: last if "mended" in request.prompt else NOT_MET)
    running = tasks.begin("--quick")
    result = with_a_kill_after_every_step(tasks, running, lambda: tasks.launch("continue", "--json"), last)
    assert outcomes(result) == [("one", False, False), ("two", False, False), ("strong", True, True)]
    attempts = ["attempt-1/implement", "attempt-2/implement", "attempts/judge"]
    assert finished_calls(tasks) == [*attempts, "fix-1", "fix-2", *["validate"] * 3]


@pytest.mark.long
def test_a_kill_after_every_step_of_a_team(team, model):
    team.config["test_command"] = "! grep -s bad one.txt"
    team.seat("implementers", attempts=models("one", "two"), escalate=models("strong"))
    bad, last = makes(**{"one.txt": "bad\n"}), model.hold(APPROVE)
    model.script("implementer", by_model(one=bad, two=bad, strong=makes(**{"one.txt": "good\n"})))
    model.script("reviewer", lambda request: last if "+good" in request.prompt else APPROVE)
    result = with_a_kill_after_every_step(team, team.begin(), lambda: team.begin("--resume"), last)
    assert outcomes(result) == [("one", False, False), ("two", False, False), ("strong", True, True)]
    assert len(finished_calls(team)) == 8  # the plan, two attempts, two more rounds, and three reviews
