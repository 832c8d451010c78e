"""Finding the container engine. Every socket and home folder here is the test's own."""

import hashlib
import json
import socket
import tempfile
from pathlib import Path

import pytest

from roundtable.config.placement import Sandbox
from roundtable.core.errors import ConfigError
from roundtable.doctor.programs import examine_container_engine
from roundtable.sandbox import discovery, require_sandbox, sandbox_config
from roundtable.store.project_folder import ProjectFolder

IN_ORDER = [
    "docker.sock",
    "run/docker.sock",
    "run/podman/podman.sock",
    "podman.sock",
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".colima/default/docker.sock",
    ".config/colima/default/docker.sock",
    ".local/share/containers/podman/machine/podman.sock",
    ".local/share/containers/podman/machine/qemu/podman.sock",
    "tmp/podman/podman-machine-default-api.sock",
]


class Machine:
    def __init__(self, home):
        self.home, self.listeners = home, {}
        self.env = {"HOME": str(home), "XDG_RUNTIME_DIR": f"{home}/run", "TMPDIR": f"{home}/tmp", "PATH": ""}

    def listen(self, name):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        self.listeners[name] = listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        listener.listen(64)
        return f"unix://{path}"

    def stop(self, name):
        """Stop listening, and leave the socket's file behind."""
        self.listeners.pop(name).close()

    def write(self, name, data):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def add_context(self, name, address, folder=".docker"):
        meta = {"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": address}}}
        digest = hashlib.sha256(name.encode()).hexdigest()
        self.write(f"{folder}/contexts/meta/{digest}/meta.json", json.dumps(meta).encode())

    def use_context(self, name, folder=".docker"):
        self.write(f"{folder}/config.json", json.dumps({"currentContext": name}).encode())

    def found(self, **variables):
        return discovery.find_engine(self.env | variables).address

    def refusal(self, **variables):
        sandbox = sandbox_config(Sandbox(), "container", self.env | variables, ProjectFolder(self.home))
        with pytest.raises(ConfigError) as raised:
            require_sandbox(sandbox)
        return str(raised.value)


@pytest.fixture
def machine(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # a socket's path must be short
        monkeypatch.setattr(discovery, "SYSTEM_DOCKER", Path(home, "docker.sock"))
        monkeypatch.setattr(discovery, "SYSTEM_PODMAN", Path(home, "podman.sock"))
        yield (machine := Machine(Path(home)))
        for listener in machine.listeners.values():
            listener.close()


def test_the_first_engine_that_listens_is_taken(machine):
    names = ["current.sock", *IN_ORDER, "other.sock"]
    addresses = [machine.listen(name) for name in names]
    machine.add_context("current", addresses[0])
    machine.add_context("another", addresses[-1])
    machine.use_context("current")
    for name, address in zip(names, addresses, strict=True):
        assert machine.found() == address
        machine.stop(name)
    assert f"{addresses[0]} is not running" in machine.refusal()


def test_a_variable_is_obeyed_even_if_another_engine_is_running(machine):
    usual = machine.listen("docker.sock")
    machine.add_context("mine", mine := f"unix://{machine.home}/stopped.sock")
    assert machine.found(DOCKER_CONTEXT="mine") == mine
    assert machine.found(DOCKER_CONTEXT="mine", CONTAINER_HOST="unix:///b") == "unix:///b"
    assert machine.found(DOCKER_HOST="unix:///a", CONTAINER_HOST="unix:///b") == "unix:///a"
    assert machine.found(DOCKER_HOST="", DOCKER_CONTEXT="") == usual
    assert "the context `typo` in DOCKER_CONTEXT was not found" in machine.refusal(DOCKER_CONTEXT="typo")


def test_the_default_context_and_moved_folders(machine):
    usual, mine = machine.listen("colima/default/docker.sock"), machine.listen("mine.sock")
    moved = {"DOCKER_CONFIG": f"{machine.home}/elsewhere", "COLIMA_HOME": f"{machine.home}/colima"}
    machine.add_context("mine", mine, "elsewhere")
    machine.use_context("mine", "elsewhere")
    assert machine.found() is None
    assert machine.found(**moved) == mine
    assert machine.found(**moved, DOCKER_CONTEXT="default") == usual


def test_a_remote_engine_is_refused_by_name_unless_it_is_only_the_current_context(machine):
    machine.add_context("build", "ssh://me:hunter2@builder.invalid")
    machine.use_context("build")
    refusal = machine.refusal()
    assert "the Docker context `build` names the container engine at ssh://builder.invalid, but" in refusal
    assert "hunter2" not in refusal
    assert "must be on this machine" in machine.refusal(DOCKER_HOST="tcp://builder.invalid:2376")
    assert machine.listen("docker.sock") == machine.found()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        (".colima/default/docker.sock", "`colima start`"),
        (".docker/run/docker.sock", "open Docker Desktop"),
        ("tmp/podman/podman-machine-default-api.sock", "`podman machine start`"),
        ("docker.sock", "systemctl"),
    ],
)
def test_a_stopped_engine_is_named_with_the_way_to_start_it(machine, name, advice):
    address = machine.listen(name)
    machine.stop(name)
    finding = examine_container_engine(machine.env)
    assert (finding.status, finding.detail) == (
        "warning",
        f"the container engine at {address} is not running",
    )
    assert advice in finding.fix


@pytest.mark.parametrize("data", [b"", b"[]", b"\xff", b'{"currentContext": 1, "Name": []}', b"[" * 10**5])
def test_dockers_damaged_files_are_passed_over(machine, data):
    machine.write(".docker/config.json", data)
    machine.write(".docker/contexts/meta/x/meta.json", data)
    assert "no container engine was found" in machine.refusal()
    assert machine.listen("docker.sock") == machine.found()


def test_a_config_file_from_a_windows_editor_is_read(machine):
    machine.listen("docker.sock")
    machine.add_context("mine", mine := machine.listen("mine.sock"))
    machine.write(".docker/config.json", b'\xef\xbb\xbf{\r\n"currentContext": "mine"\r\n}')
    assert machine.found() == mine


@pytest.mark.slow
def test_a_context_that_dockers_own_client_made_leads_to_the_engine(machine, docker, engine):
    folder = ("--config", machine.home / ".docker")
    docker.run(*folder, "context", "create", "mine", "--docker", f"host={engine.address}")
    finding = examine_container_engine(machine.env)
    assert (finding.status, finding.version.split()[0].lower()) == ("ok", engine.program)
    assert finding.detail.endswith(engine.address)
