"""A kill at any step of a team's follow-up or approval loses no message and repeats no finished call."""

import os
import signal
from collections import Counter

import pytest

from tests.support.team import APPROVE, its_own_file, task
from tests.support.waiting import until
from tests.workflows.pipeline.follow_ups import commit_on

pytestmark = [pytest.mark.slow, pytest.mark.real_processes]

# Each command after the first run, with its exit status and the steps that it can be killed in.
COMMANDS = [
    (["Add two"], 4, ["baseline", "plan"]),
    (["Call it three"], 4, ["revise"]),
    ([], 0, ["implement", "review", "gate"]),
]


class Course:
    """A team whose second part waits inside one step, the first time that it comes there."""

    def __init__(self, team, step):
        self.team, self.step, self.asked = team, step, Counter()
        self.hold, self.gate = team.model.hold(), team.root / "gate"
        condition = {"baseline": "[ -e mine.txt ]", "gate": "[ -e three.txt ]"}.get(step, "false")
        wait = f'until [ -e "{self.gate}/open" ]; do sleep 0.05; done'
        team.config["test_command"] = f'if {condition} && mkdir "{self.gate}"; then {wait}; fi'

    def script(self):
        for role in ("chair", "implementer", "reviewer"):
            self.team.model.script(role, self._reply)

    def _reply(self, request):
        is_revision = "Call it three" in request.prompt
        step, reply = {
            "chair": ("revise", {"tasks": [task("three")]})
            if is_revision
            else ("plan", {"tasks": [task("two")]}),
            "reviewer": ("review", APPROVE),
        }.get(request.role) or ("implement", its_own_file(request))
        self.asked[step] += 1
        if step != self.step or self.asked[step] > 1:
            return reply
        self.hold.then = reply
        return self.hold

    def reach(self):
        until(lambda: self.hold.reached.is_set() or self.gate.exists(), self.step)

    def release(self):
        self.hold.released.set()
        if self.gate.exists():
            (self.gate / "open").touch()


def cases():
    for step in (step for *_, steps in COMMANDS for step in steps):
        for victim in ("command", "runner", "served command"):
            is_in_ci = (step, victim) == ("plan", "command")
            yield pytest.param(step, victim, marks=[] if is_in_ci else [pytest.mark.long])


@pytest.mark.parametrize(("step", "victim"), list(cases()))
def test_a_kill_changes_nothing(team, step, victim):
    course = Course(team, step)
    team.write({".git/info/exclude": ".roundtable\n"})
    branch = team.go()["branch"]
    commit_on(team, branch, {"mine.txt": "by hand\n"})
    course.script()
    team.config["confirm_plan"] = True
    team.save()
    if victim == "served command":
        team.serve()
    for words, status, steps in COMMANDS:
        running = team.launch("continue", *words, "--json")
        if step in steps:
            course.reach()
            kill(team, running, victim)
            course.release()
        if step not in steps or victim == "runner":
            running.finish(status)
        else:
            team.go_on(expect=status)

    assert team.subjects(branch)[::2] == ["one", "three"]
    assert team.query("SELECT text FROM follow_ups") == [("Add two",), ("Call it three",), ("",)]
    assert {name for name, count in course.asked.items() if count > 1} <= {step}  # it was in flight


def kill(team, running, victim):
    if victim == "runner":
        os.kill(team.pid_of("run:"), signal.SIGKILL)
        return
    running.send_signal(signal.SIGKILL)
    running.wait()
    if victim == "command":
        team.assert_nothing_is_left()
    else:  # the daemon stops a run whose command has gone
        until(lambda: team.query("SELECT status FROM runs") == [("interrupted",)], "the run to stop")
