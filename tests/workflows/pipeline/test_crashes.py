"""Kill anything at any step: the result is the same, and no finished call is repeated."""

import os
import random
import signal
from collections import Counter
from itertools import count

import psutil
import pytest

from roundtable_supervisor.system import MARKS
from tests.support.model import ACCEPT, FIXED, REVISE, writes
from tests.support.waiting import until

pytestmark = [pytest.mark.real_processes, pytest.mark.usefixtures("either_path")]
# A restart takes about a second on the portable path, so CI has no time for the tests with many.
portable_is_long = pytest.mark.parametrize(
    "either_path", ["linux", pytest.param("portable", marks=pytest.mark.long)], indirect=True
)


CALLS = ["propose", "critique-1", "revise-1", "critique-2", "implement", "fix-1", "validate", "summarise"]
COMMANDS = ["set-up", "baseline", "test-1", "test-2"]
STEPS = [*COMMANDS[:2], *CALLS[:5], "test-1", "fix-1", "test-2", *CALLS[6:]]
VICTIMS = ["storage", "seat", "runner", "fork server", "supervisor"]
SEATS = ["proposer", "critic", "reviser", "critic", "engineer", "engineer", "validator", "synthesizer"]
SEAT_OF = dict(zip(CALLS, SEATS, strict=True))


class Course:
    """A run with a revision and a fix round, which can be made to wait inside any of its steps."""

    def __init__(self, project, stops):
        self.project, self.model, self.asked = project, project.model, Counter()
        self.holds = {step: self.model.hold() for step in stops if step in CALLS}
        self.gates = project.root / "gates"
        self.gates.mkdir()
        for step in set(COMMANDS) - set(stops):
            self.release(step)
        wait = f'g="{self.gates}/$step"; touch "$g.reached"; until [ -e "$g.open" ]; do sleep 0.02; done'
        which = "case $(cat calc.py) in *-*) step=baseline;; wrong) step=test-1;; *) step=test-2;; esac"
        project.set(
            setup_command=f"step=set-up; {wait}", test_command=f"{which}; {wait}; grep -q 'a + b' calc.py"
        )
        for role in set(SEATS):
            self.model.script(role, self._reply)

    def _reply(self, request):
        step, reply = {
            "critic": ("critique-2", ACCEPT) if "numbers too" in request.prompt else ("critique-1", REVISE),
            "engineer": ("fix-1", None)
            if "your last change" in request.prompt
            else ("implement", writes(**{"calc.py": "wrong"})),
        }.get(request.role) or (next(step for step, seat in SEAT_OF.items() if seat == request.role), None)
        self.asked[step] += 1
        if hold := self.holds.get(step):
            hold.then = reply
        return hold or reply

    def reach(self, step):
        if step in CALLS:
            self.holds[step].wait()
        else:
            until((self.gates / f"{step}.reached").exists, step)

    def release(self, step):
        if step in CALLS:
            self.holds[step].released.set()
        else:
            (self.gates / f"{step}.open").touch()

    def kill(self, victim, run, seat):
        """Returns the command that now attends the run."""
        if victim == "supervisor":
            run.kill()
            run.wait()
            self.project.assert_nothing_is_left()
            return self.project.start("--resume")
        pid = self.project.pid_of({"seat": f"seat:{seat}", "runner": "run:"}.get(victim, "storage"))
        process = psutil.Process(pid).parent() if victim == "fork server" else psutil.Process(pid)
        doomed = {pid, *(child.pid for child in process.children())}
        process.kill()
        # Or the next victim could be chosen from a list that still names the dead.
        until(lambda: (actors := self.project.actors()) and not doomed & {a["pid"] for a in actors.values()})
        return run

    def check(self, result):
        project = self.project
        assert result["status"] == "succeeded"
        assert project.git("show", f"{result['branch']}:calc.py") == FIXED
        assert project.git("log", "--format=%s", "--name-only", f"main..{result['branch']}").split("\n") == [
            "Fix add in calc.py", "", "calc.py", "",
        ]  # fmt: skip
        assert "add now adds." in result.report
        assert project.query("PRAGMA integrity_check") == [("ok",)]
        attempts = project.query("SELECT name, status FROM steps WHERE seat IS NOT NULL ORDER BY rowid")
        attempts = [(name.partition("@")[0], status) for name, status in attempts]
        for step in CALLS:
            *cut_off, last = [status for name, status in attempts if name == step]
            assert (last, set(cut_off) - {"lost"}) == ("done", set())
            assert 1 <= self.asked[step] <= 1 + len(cut_off), "a call was made that the budget did not count"
        project.assert_nothing_is_left()


@pytest.mark.parametrize(
    "victim", [*VICTIMS[:3], *(pytest.param(each, marks=pytest.mark.long) for each in VICTIMS[3:])]
)
@pytest.mark.slow
@portable_is_long
def test_killed_inside_each_step(project, victim):
    # With the fork server die all the seats, and twelve times over would pass their restart limit.
    stops = STEPS[1::2] if victim == "fork server" else STEPS
    course = Course(project, stops)
    run = project.start()
    for step in stops:
        course.reach(step)
        run = course.kill(victim, run, SEAT_OF.get(step, "engineer"))
        if step in CALLS and victim not in ("storage", "runner"):
            until(lambda step=step: course.asked[step] == 2, f"{step} to be asked again")
        course.release(step)
    course.check(run.finish(0))
    # A dead writer or runner never costs a call. A dead seat costs the one that it had in flight.
    assert course.asked == {
        step: 1 + (step in stops and victim not in ("storage", "runner")) for step in CALLS
    }


@pytest.mark.slow
@pytest.mark.parametrize("either_path", ["portable"], indirect=True)
def test_each_kind_of_process_is_killed_once(project):
    stops = dict(zip(["baseline", "propose", "implement", "test-1", "test-2"], VICTIMS, strict=True))
    course = Course(project, stops)
    run = project.start()
    for step, victim in stops.items():
        course.reach(step)
        run = course.kill(victim, run, SEAT_OF.get(step))
        if victim == "seat":
            until(lambda step=step: course.asked[step] == 2, f"{step} to be asked again")
        course.release(step)
    course.check(run.finish(0))
    assert course.asked == {step: 1 + (step == "propose") for step in CALLS}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("either_path", "seed"),
    [
        pytest.param(path, seed, marks=() if seed < in_ci else pytest.mark.long)
        for path, in_ci in {"linux": 2, "portable": 1}.items()
        for seed in range(10)
    ],
    indirect=["either_path"],
)
def test_killed_between_steps_at_seeded_moments(project, seed):
    chance, course = random.Random(seed), Course(project, stops=["summarise"])
    run = project.start()
    project.pid_of("run:")
    for events in count(1):
        until(lambda events=events: course.holds["summarise"].reached.is_set() or _events(project) >= events)
        if course.holds["summarise"].reached.is_set():
            break
        if chance.random() < 0.2:
            run = course.kill(chance.choice(VICTIMS), run, chance.choice(SEATS))
    course.release("summarise")
    course.check(run.finish(0))


def _events(project):
    project.pid_of("storage")
    ready = project.query("PRAGMA user_version") != [(0,)]
    return ready and project.query("SELECT count(*) FROM events")[0][0]


@pytest.mark.slow
@portable_is_long
def test_a_stopped_writer_is_found_hung_and_the_run_goes_on(project, model):
    model.script("critic", hold := model.hold())
    run = project.start()
    hold.wait()
    os.kill(project.pid_of("storage"), signal.SIGSTOP)
    hold.released.set()
    assert "hung: no answer to pings" in run.finish(0).stderr
    assert model.roles.count("critic") == 1
    assert "storage (pid" in (project.folder / "crashes.log").read_text()


def test_an_agent_whose_seat_is_killed_goes_on_from_its_edits(project, either_path):
    project.commit({".gitignore": "*.log\n"})
    project.set(test_command="[ ! -e half.log ] && grep -q 'a + b' calc.py")
    started = project.root / "started"
    first = f"echo half > half.txt; touch half.log; touch {started}; setsid sleep 600 & sleep 600"
    project.seat_script(
        "engineer", f"if [ -e {started} ]; then sed -i 's/a - b/a + b/' calc.py; else {first}; fi"
    )
    run = project.start()
    until(started.exists)
    assert (MARKS in psutil.Process(project.pid_of("storage")).environ()) == (either_path == "portable")
    os.kill(project.pid_of("seat:engineer"), signal.SIGKILL)
    result = run.finish(0)
    assert (result["calls"], project.changed_on(result["branch"])) == (6, ["calc.py", "half.txt"])


@pytest.mark.slow
@portable_is_long
def test_a_call_that_keeps_killing_its_seat_is_given_up_and_the_run_stays_resumable(project, model):
    model.script("critic", lambda _: os.kill(project.pid_of("seat:critic"), signal.SIGKILL) or model.hold())
    assert "fake: lost in a crash" in project.run(expect=1).stderr
    assert model.roles.count("critic") == 5
    model.script("critic", None)
    project.run("--resume")
    assert model.roles.count("proposer") == 1
