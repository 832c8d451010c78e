"""Limits, and what becomes of containers."""

import contextlib
import json
import os
import signal

import pytest

from roundtable.config.placement import Sandbox
from roundtable.core.errors import ConfigError
from roundtable.sandbox import Access, SandboxConfig, open_sandbox, require_sandbox, sandbox_config
from roundtable.sandbox.session import OUT_OF_MEMORY
from roundtable.store.project_folder import ProjectFolder
from tests.support.waiting import processes_with_home, until

slow = pytest.mark.slow


def run(engine, folder, script, **settings):
    sandbox = sandbox_config(
        Sandbox(**settings), "container", engine.env | {"HOME": str(folder / "home")}, ProjectFolder(folder)
    )
    output = bytearray()
    with open_sandbox(sandbox, Access(writable=(folder,))) as room:
        status = room.run(
            ["sh", "-c", script],
            cwd=folder,
            env={},
            on_stdout=output.extend,
            on_stderr=output.extend,
            check=bool,
        )
    return status, output.decode()


def test_with_no_engine_it_says_how_to_get_one():
    with pytest.raises(ConfigError, match=r"install Podman or Docker.*kind: host"):
        require_sandbox(SandboxConfig(kind="container"))


@slow
def test_memory_processes_and_cpu_are_limited(engine, tmp_path):
    image = {"image": engine.debian()}
    status, output = run(engine, tmp_path, "python3 -c 'bytearray(b\"x\") * 2**28'", memory="64m", **image)
    assert (status, OUT_OF_MEMORY in output) == (137, True)
    forks = "for each in $(seq 64); do sleep 60 & echo forked; done"
    status, output = run(engine, tmp_path, forks, pids=32, **image)
    assert status != 0
    assert 16 < output.count("forked") < 32
    quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null"
    assert run(engine, tmp_path, quota, cpus=0.5, **image)[1].split()[0] == "50000"
    assert "Read-only" in run(engine, tmp_path, "touch /usr/x", **image)[1]
    assert not engine.containers()


@slow
def test_an_image_with_no_python_runs_commands(engine, tmp_path):
    assert run(engine, tmp_path, "echo made > file; exit 3", image=engine.busybox()) == (3, "")
    assert ((tmp_path / "file").read_text(), (tmp_path / "file").stat().st_uid) == ("made\n", os.getuid())


@slow
def test_a_missing_image_is_named_before_any_call(team, model, engine):
    team.env |= engine.env
    team.config["sandbox"] = {}
    assert "has no image `roundtable-agent`; build it with `roundtable image" in team.go(expect=2).stderr
    assert not model.requests


@pytest.mark.real_processes
@slow
@pytest.mark.parametrize("victim", ["the supervisor", pytest.param("every process", marks=pytest.mark.long)])
def test_containers_are_labelled_and_go_after_a_crash(team, engine, victim):
    team.env |= engine.env
    team.config["sandbox"] = {"image": engine.debian()}
    team.seat_program("implementers", "sh", "-c", "touch began; sleep 600")
    running = team.begin()
    workspaces = team.home / ".local/state/roundtable/workspaces"
    until(lambda: list(workspaces.glob("*/*/implementer-1/began")), "the seat to begin")
    (name,) = engine.containers()
    assert "roundtable.store" in json.loads(
        engine.run("inspect", "--format", "{{json .Config.Labels}}", name)
    )
    if victim == "the supervisor":
        running.kill()
        until(lambda: not engine.containers(), "the container to be removed")
        return
    ours = processes_with_home(team.home)
    for signum in (signal.SIGSTOP, signal.SIGKILL):  # as at a power cut, none has a last word
        for process in ours:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signum)
    running.wait()
    assert engine.containers() == [name]
    team.seat_program("implementers", "sh", "-c", "touch one.txt")
    team.go("--resume")
    assert not engine.containers()
