"""How engines differ: who owns a job's files, which limits they can set, and which folders they can mount."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from docker.errors import APIError
from pydantic import ValidationError

from roundtable.config.placement import Sandbox
from roundtable.core.errors import ConfigError
from roundtable.sandbox import SandboxConfig
from roundtable.sandbox.engine import Engine
from roundtable.sandbox.engine_info import EngineInfo
from tests.support.model import FIXED
from tests.support.project import Project
from tests.support.sandboxes import Docker, Podman, RootlessPodman, as_user

UID = 2_000_000 + os.getpid()  # no account has it, and nor does another pytest process
LIMITS = {"mem_limit", "nano_cpus", "pids_limit"}


def docker_with(**changes):
    usual = {"ServerVersion": "28.1", "NCPU": 1, "CgroupVersion": "2", "CgroupDriver": "systemd"}
    return EngineInfo.of_docker(
        usual | dict.fromkeys(("MemoryLimit", "CpuCfsQuota", "PidsLimit"), True) | changes
    )


def rootless_podman_with(**changes):
    host = {"cpus": 1, "cgroupVersion": "v2", "cgroupManager": "systemd", "security": {"rootless": True}}
    return EngineInfo.of_podman({"host": host | changes, "version": {"Version": "5.4"}})


WITHOUT_CPU = rootless_podman_with(cgroupControllers=["memory", "pids"])  # as before systemd 252


@pytest.mark.parametrize(
    ("info", "left_out", "warning"),
    [
        (docker_with(), set(), ""),
        (docker_with(MemoryLimit=False), {"mem_limit"}, "sandbox.memory; enable these cgroup controllers"),
        (docker_with(CgroupDriver="none", SecurityOptions=["name=rootless"]), LIMITS, "rootless Docker 28.1"),
        (WITHOUT_CPU, {"nano_cpus"}, "sandbox.cpus; have systemd delegate"),
        (rootless_podman_with(cgroupControllers=["pids"], cgroupManager="cgroupfs"), LIMITS, "sandbox.pids"),
        (rootless_podman_with(cgroupControllers=None, cgroupVersion="v1"), LIMITS, "needs cgroups v2"),
    ],
)
def test_a_limit_that_cannot_be_set_is_left_out_with_a_warning(info, left_out, warning):
    assert LIMITS - set(info.limits(SandboxConfig())) == left_out
    assert [warning in each for each in info.warnings(SandboxConfig())] == [True] * bool(left_out)


@pytest.mark.parametrize("value", ["off", '"Off"', "0"])
def test_the_cpu_limit_can_be_turned_off(value):
    sandbox = SandboxConfig(cpus=Sandbox(**yaml.safe_load(f"cpus: {value}")).cpus)
    assert "nano_cpus" not in docker_with().limits(sandbox)
    assert not WITHOUT_CPU.warnings(sandbox)


@pytest.mark.parametrize("value", [-1, 0.001])
def test_too_few_cpus_are_refused(value):
    with pytest.raises(ValidationError, match="or `off` for no limit"):
        Sandbox(cpus=value)


@pytest.mark.parametrize(
    ("data_folder", "why"),
    [("/var/snap/docker/common/var-lib-docker", "snap has a /tmp"), ("/var/lib/docker", "virtual machine")],
)
def test_dockers_refusal_to_mount_a_folder_is_explained(tmp_path, monkeypatch, data_folder, why):
    monkeypatch.setattr(Engine, "info", docker_with(DockerRootDir=data_folder))
    monkeypatch.setattr(Engine, "require_running", lambda _: None)
    said = f'invalid mount config for type "bind": bind source path does not exist: {tmp_path}'
    with (
        pytest.raises(ConfigError, match=f"cannot mount {tmp_path} .*{why}"),
        Engine(None, SandboxConfig()).translating_errors(),
    ):
        raise APIError("create", explanation=said)


@pytest.fixture
def users_project(model):
    """A project whose commands run as an ordinary user."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as root,
        contextlib.closing(Project(Path(root), model)) as project,
    ):
        # The user may read anything, since this Python may be in root's home, but writes as themselves.
        reading = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        project.command[:0] = as_user(UID, *reading)
        subprocess.run(["chown", "-Rh", f"{UID}:{UID}", root], check=True)
        yield project
    shutil.rmtree(f"/tmp/roundtable-{UID}", ignore_errors=True)


def owners_after_a_run(project, engine):
    """Run a pipeline in containers. Return its result, and the owners of the files that its jobs wrote."""
    project.env |= engine.env
    project.config["sandbox"] = {"kind": "container", "image": engine.busybox()}
    project.set(setup_command="mkdir built && touch built/by-set-up")
    project.seat_script("engineer", f"printf '{FIXED}' > calc.py; touch by-seat; echo Done.")
    result = project.run()
    written = (Path(result["workspace"], name).stat() for name in ("built/by-set-up", "by-seat"))
    return result, {(each.st_uid, each.st_gid) for each in written}


@pytest.mark.slow
@pytest.mark.real_processes
def test_an_ordinary_user_owns_what_jobs_write_under_roots_engine(users_project, engine):
    engine.admit(UID)
    users_project.home.chmod(0o555)  # a pipeline whose runs are outside its repository writes nothing there
    result, owners = owners_after_a_run(users_project, engine)
    assert owners == {(UID, UID)}
    assert "cannot set" not in result.stderr


@pytest.mark.slow
@pytest.mark.real_processes
def test_rootless_podman_works_and_warns_of_the_limits_that_it_lacks(users_project):
    with contextlib.closing(RootlessPodman(UID)) as engine:
        result, owners = owners_after_a_run(users_project, engine)
        checks = users_project.cli("doctor", users_project.file, "--json")["checks"]
    assert owners == {(UID, UID)}
    warning = "cannot set here: sandbox.memory, sandbox.cpus, sandbox.pids"
    assert (result.stderr.count(warning), warning in result.report) == (1, True)
    assert [(each["name"], each["status"]) for each in checks if warning in each["detail"]] == [
        ("sandbox", "warning")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Podman, Docker])
def test_a_folder_that_the_engine_cannot_see_is_named_before_any_call(team, model, kind):
    with contextlib.closing(kind(hidden=team.root)) as engine:
        team.env |= engine.env
        team.config["sandbox"] = {"image": engine.busybox()}
        assert f"{team.home}/.local/state/roundtable/jobs" in team.go(expect=2).stderr
        team.env["XDG_STATE_HOME"] = str(engine.folder / "state")
        for _ in range(2):  # the second time, Podman has made an empty folder of that name
            assert f"cannot mount {team.repo}" in team.go(expect=2).stderr
        assert (model.requests, engine.containers()) == ([], [])
