"""A kill during an approval or a follow-up loses nothing that the user said, and repeats no finished call."""

import os
import signal

import pytest

from tests.support.model import writes
from tests.support.waiting import until
from tests.workflows.pipeline.follow_ups import all_met, plan, subjects

pytestmark = pytest.mark.real_processes

SUB = writes(**{"sub.py": "def sub(a, b):\n    return a - b\n"})
PROGRESS = "SELECT (SELECT count(*) FROM follow_ups) + (SELECT count(*) FROM steps WHERE status = 'done')"


def kill(tasks, running, victim):
    """Kill an actor or the command. Return the command if it is still there."""
    if victim == "command":
        running.kill()
        running.wait()
        return tasks.assert_nothing_is_left()
    pid = tasks.pid_of(victim)
    os.kill(pid, signal.SIGKILL)
    until(lambda: (actors := tasks.actors()) and pid not in {each["pid"] for each in actors.values()})
    return running


def go_on_with_kills(tasks, words, victim, last_role, reply, *, at_every_step=True, expect=0):
    """Run `continue`, with a kill after whatever it stores and one in its last call. Return its result."""
    hold = tasks.model.hold()
    tasks.model.script(last_role, lambda request: reply(request) if hold.released.is_set() else hold)
    running, is_in_the_last_call = None, False
    while not is_in_the_last_call:
        before = tasks.query(PROGRESS)
        running = running or tasks.launch("continue", *words, "--json")
        until(lambda seen=before: hold.reached.is_set() or (at_every_step and tasks.query(PROGRESS) != seen))
        is_in_the_last_call = hold.reached.is_set()
        running = kill(tasks, running, victim)
    hold.then = reply(tasks.model.requests[-1])
    hold.released.set()
    return (running or tasks.launch("continue", "--json")).finish(expect)


def assert_no_finished_call_was_repeated(tasks, steps):
    attempts = tasks.query("SELECT name, status FROM steps WHERE seat IS NOT NULL ORDER BY rowid")
    assert [name.partition("@")[0] for name, status in attempts if status == "done"] == steps
    assert {status for _, status in attempts} <= {"done", "lost"}
    assert len(tasks.model.requests) <= len(attempts)


@pytest.mark.slow
def test_a_kill_in_a_follow_ups_last_call(tasks, model):
    model.script("engineer", None, SUB)
    branch = tasks.do("--quick")["branch"]
    go_on_with_kills(tasks, ["Add sub"], "command", "validator", all_met, at_every_step=False)
    assert subjects(tasks, branch) == ["Fix add in calc.py", "Add sub"]
    assert model.roles == ["engineer", "validator", "engineer", "validator", "validator"]


@pytest.mark.long
@pytest.mark.parametrize("victim", ["command", "run:", "storage"])
def test_a_kill_after_every_step_of_a_comment_an_approval_and_a_follow_up(tasks, model, victim):
    tasks.defaults["setup_command"] = "echo 1 > generated"
    model.script("engineer", lambda request: SUB if "Add sub" in request.prompt else None)
    tasks.do("--confirm-plan", expect=4)
    go_on_with_kills(tasks, ["Be brief"], victim, "reviser", lambda _: plan("Brief."), expect=4)
    go_on_with_kills(tasks, [], victim, "validator", all_met)
    result = go_on_with_kills(tasks, ["Add sub"], victim, "validator", all_met)

    told = tasks.query("SELECT kind, text FROM follow_ups ORDER BY number")
    assert told == [("plan_comment", "Be brief"), ("plan_accepted", ""), ("requirement", "Add sub")]
    assert all("Brief." in prompt for prompt in model.prompts("engineer"))
    assert subjects(tasks, result["branch"]) == ["Fix add in calc.py", "Add sub"]
    assert tasks.changed_on(result["branch"]) == ["calc.py", "sub.py"]
    steps = ["propose", "critique-1", "comment-1", "implement", "validate", "implement+2", "validate+2"]
    assert_no_finished_call_was_repeated(tasks, steps)
