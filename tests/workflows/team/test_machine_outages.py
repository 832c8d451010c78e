"""A team pays for no task, and blocks none, while its branch, a disk or the engine is out of use."""

import os
import resource
import signal

import psutil
import pytest

from roundtable.journal import pauses
from tests.support.disks import SmallDisk, with_own_mounts
from tests.support.team import APPROVE, makes, task, title_of
from tests.support.waiting import until

BRANCH, TITLES = "roundtable/r", ["one", "two", "three"]
WORKSPACES = ".local/state/roundtable/workspaces/*"
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def three_tasks(team, monkeypatch):
    monkeypatch.setattr(pauses, "MIN_BACKOFF_S", 0.05)
    team.config["budget"] |= {"max_fix_rounds": 0, "max_rounds": 1}
    team.plan(task("one", "file:one.txt"), *(task(it, f"file:{it}.txt", after=[1]) for it in TITLES[1:]))
    team.config["agents"]["implementers"]["count"] = 1


def hold_the_second_review(team):
    hold = team.model.hold(APPROVE)
    team.model.script("reviewer", lambda request: hold if title_of(request) == "two" else APPROVE)
    return hold


def wait_for_a_pause(team, run):
    until(lambda: team.events("run.paused") or run.poll() is not None, "the pause")
    assert run.poll() is None, run.progress
    return team.events("run.paused")[0]


def assert_all_landed_at_the_first_try(team):
    assert team.subjects(BRANCH) == TITLES
    assert [title_of(each) for each in team.asked("implementer")] == TITLES
    assert len(team.asked("reviewer")) == len(TITLES)
    refusals = {code for (code,) in team.query("SELECT refusal_code FROM jobs WHERE status = 'refused'")}
    assert refusals <= {"claim_lost", "unclaimed_change"}  # a run that ends gives up its claims
    assert not team.query("SELECT 1 FROM test_runs WHERE status != 'passed'")
    assert "blocked" not in [each["status"] for each in team.events("task.updated")]


def check_out(team):
    team.git("switch", "-q", BRANCH)
    return lambda: team.git("switch", "-q", "main")


def lock(name):
    def make_the_lock(team):
        (file := team.repo / f".git/{name}.lock").touch()
        os.utime(file, (0, 0))
        return file.unlink

    return make_the_lock


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (check_out, "is checked out in"),
        pytest.param(lock(f"refs/heads/{BRANCH}"), f"{BRANCH}.lock", marks=slow),
        pytest.param(lock(f"refs/{BRANCH}/landed"), "landed.lock", marks=pytest.mark.long),
    ],
)
def test_a_busy_branch_makes_one_pause(team, fault, says):
    hold, run = hold_the_second_review(team), team.begin("--run", "r")
    hold.wait()
    mend = fault(team)
    hold.released.set()
    pause = wait_for_a_pause(team, run)
    assert pause["code"] == "branch_busy"
    assert says in pause["text"]
    assert len(team.asked("implementer")) == 2
    mend()
    log = run.finish(0).stderr
    assert says in log
    assert "going on, after a pause" in log
    assert len(team.events("run.paused")) == 1
    assert_all_landed_at_the_first_try(team)


@pytest.mark.long
def test_a_lock_on_packed_refs_is_not_taken_for_a_failed_set_up(team):
    team.config["setup_command"] = "true"
    team.plan(task("one", "file:one.lock"))
    team.implement(one=[makes(**{"one.lock": "1\n"})])
    team.model.script("reviewer", hold := team.model.hold(APPROVE))
    run = team.begin("--run", "r")
    hold.wait()
    mend = lock("packed-refs")(team)
    hold.released.set()
    assert "packed-refs.lock" in wait_for_a_pause(team, run)["text"]
    mend()
    run.finish(0)
    assert (team.subjects(BRANCH), len(team.asked("implementer"))) == (["one"], 1)


@pytest.mark.long
def test_a_pause_that_lasts_too_long_halts_the_run_resumably(team):
    team.config["budget"]["max_pause_s"] = 1
    hold, run = hold_the_second_review(team), team.begin("--run", "r")
    hold.wait()
    mend = check_out(team)
    hold.released.set()
    assert "is checked out" in run.finish(3).stderr
    mend()
    team.go("--resume")
    assert_all_landed_at_the_first_try(team)


@slow
def test_a_team_with_a_user_ends_at_once_and_can_be_resumed(team):
    team.config["land"] = "branch"
    hold = hold_the_second_review(team)
    run = team.serve("run", "--run", "r", "--goal", "Finish", "--interval", "50ms")
    team.wait_for_the_run()
    for title in TITLES:
        team.call("task.create", title=title, body_md="", run_id="r")
    hold.wait()
    mend = check_out(team)
    hold.released.set()
    assert "switch to another branch" in run.finish(1).stderr
    assert (len(team.asked("implementer")), team.events("run.paused")) == (2, [])
    mend()
    team.serve("run", "--resume", "--interval", "50ms").finish(0)
    assert_all_landed_at_the_first_try(team)


@pytest.mark.real_processes
@pytest.mark.parametrize(
    ("folder", "fault", "says"),
    [
        pytest.param("repo/.roundtable", SmallDisk.fill, "is full", marks=slow),
        pytest.param("repo/.git", SmallDisk.fill, "is full", marks=pytest.mark.long),
        pytest.param("repo/.git", SmallDisk.make_read_only, "read-only", marks=pytest.mark.long),
        pytest.param("home/.local/state", SmallDisk.fill, "is full", marks=pytest.mark.long),
        pytest.param("tmp", SmallDisk.fill, "is full", marks=pytest.mark.long),
    ],
)
@with_own_mounts
def test_a_disk_that_cannot_be_written_makes_one_pause(team, folder, fault, says):
    (team.root / "tmp").mkdir()
    team.env["TMPDIR"] = str(team.root / "tmp")
    disk, hold = SmallDisk(team.root / folder), team.model.hold(makes(**{"two.txt": "done\n"}))
    team.implement(two=[hold])
    run = team.begin("--run", "r")
    hold.wait()
    fault(disk)
    hold.released.set()
    pause = wait_for_a_pause(team, run)
    assert pause["code"] == "disk_full"
    assert says in pause["text"]
    assert str(disk.folder) in pause["text"]
    assert len(team.asked("implementer")) == 2
    disk.mend()
    assert "restart" not in run.finish(0).stderr
    assert len(team.events("run.paused")) == 1
    assert_all_landed_at_the_first_try(team)


@slow
@pytest.mark.real_processes
def test_a_store_that_takes_no_write_at_all_loses_no_reply(team):
    hold, run = hold_the_second_review(team), team.begin("--run", "r")
    hold.wait()
    writer = psutil.Process(team.pid_of("storage"))
    writer.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    hold.released.set()
    until(lambda: "the disk is full" in run.progress, "the warning")
    writer.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert "restart" not in run.finish(0).stderr
    assert_all_landed_at_the_first_try(team)


@slow
@pytest.mark.real_processes
@with_own_mounts
def test_a_run_that_is_taken_over_on_a_full_disk_waits_for_space(team):
    disk = SmallDisk(team.repo / ".roundtable")
    server = team.serve()
    hold, run = hold_the_second_review(team), team.begin("--run", "r")
    hold.wait()
    os.kill(run.pid, signal.SIGSTOP)  # so that the disk is full before it takes over
    actors = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    psutil.wait_procs(actors)
    disk.fill()
    os.kill(run.pid, signal.SIGCONT)
    until(lambda: "nothing can be stored" in run.progress or run.poll() is not None, "the warning")
    disk.mend()
    hold.released.set()
    run.finish(0)
    assert team.subjects(BRANCH) == TITLES


@pytest.mark.real_processes
@pytest.mark.parametrize(
    "key", [pytest.param("test_command", marks=slow), pytest.param("setup_command", marks=pytest.mark.long)]
)
@with_own_mounts
def test_a_command_that_fails_for_lack_of_space_and_tidies_up_has_not_failed(team, key):
    disk, hoard = SmallDisk(team.root / "tmp"), team.root / "tmp/hoard"
    hoard.write_bytes(bytes(16 * 2**20))
    team.env["TMPDIR"] = str(disk.folder)
    writes = f"head -c {12 * 2**20} /dev/zero > $TMPDIR/big"
    team.config[key] = f"{writes} || {{ sleep 0.5; rm $TMPDIR/big; exit 1; }}; rm $TMPDIR/big"
    run = team.begin("--run", "r")
    team.wait_for_the_run()
    assert wait_for_a_pause(team, run)["code"] == "disk_full"
    assert not team.model.requests
    hoard.unlink()
    run.finish(0)
    assert_all_landed_at_the_first_try(team)


@slow
def test_an_engine_that_stops_during_the_tests_makes_one_pause(team, either_engine):
    team.env |= either_engine.env
    team.config |= {"sandbox": {"kind": "container", "image": either_engine.busybox()}}
    team.plan(task("one", "file:one.txt"))
    team.config["test_command"] = "if test -e one.txt; then touch began; sleep 2; fi"
    run = team.begin("--run", "r")
    until(lambda: list(team.home.glob(f"{WORKSPACES}/.table/began")), "the patch's tests")
    either_engine.stop()
    try:
        assert wait_for_a_pause(team, run)["code"] == "engine_stopped"
    finally:
        either_engine.start()
    run.finish(0)
    assert (team.subjects(BRANCH), len(team.asked("implementer"))) == (["one"], 1)
    assert len(team.events("run.paused")) == 1
    assert not team.query("SELECT 1 FROM test_runs WHERE status != 'passed'")


@pytest.mark.long
def test_a_stopped_engine_costs_an_agent_no_call(team, either_engine):
    team.env |= either_engine.env
    team.config |= {"sandbox": {"kind": "container", "image": either_engine.busybox()}}
    team.config["budget"]["max_calls"] = 3
    team.plan(task("one", "file:one.txt"))
    # The first turn must not end by itself: Docker gives its containers ten seconds when it stops.
    script = "rm began || { touch began; sleep 600; }; echo done > one.txt; echo Made it."
    team.seat_program("implementers", "sh", "-c", script, mode="agent")
    run = team.begin("--run", "r")
    until(lambda: list(team.home.glob(f"{WORKSPACES}/r/*/began")), "the agent's turn")
    either_engine.stop()
    try:
        assert wait_for_a_pause(team, run)["code"] == "engine_stopped"
        until(lambda: len(team.query("SELECT 1 FROM steps WHERE status = 'failed'")) > 2, "the probes")
    finally:
        either_engine.start()
    run.finish(0)
    assert team.changed_on(BRANCH) == ["one.txt"]
    assert len(team.events("run.paused")) == 1
