"""The same debate on Roundtable and on its peers: three agents in turn, and then an observer."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from tests.support.instant import InstantModel
from tests.support.waiting import until

AGENTS = ("ann", "bob", "cat")
TOPIC = "Tabs or spaces?"
PEERS = Path(__file__).with_name("peers")
PEERS_ENVIRONMENT = Path(__file__).parents[2] / ".tools/peers"
KEY_NAME = "OPENAI_API_KEY"
OWN_KEY_NAME = "INSTANT_API_KEY"
NO_TRACING = {"LANGSMITH_TRACING": "false", "AUTOGEN_DISABLE_RUNTIME_TRACING": "true"}

RunDebate = Callable[[int], None]  # holds a debate of so many rounds


class Side(Protocol):
    """A framework that can hold the benchmark's debate, in a new process or in one that keeps running."""

    def debate_in_a_new_process(self, folder: Path, rounds: int) -> None: ...

    def running(self, folder: Path) -> contextlib.AbstractContextManager[RunDebate]: ...


def new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def environment(home: Path) -> dict[str, str]:
    """Return an environment with nothing of the caller's: no real key, no proxy and no agent CLI on PATH."""
    return {"HOME": str(home), "PATH": str(home / "bin"), "LANG": "C.UTF-8", KEY_NAME: "a-dummy-key-0123"}


@dataclass(frozen=True)
class Served:
    """A project in which `roundtable start` is running."""

    folder: Path
    process: psutil.Process

    def __call__(self, rounds: int) -> None:
        self.debate(rounds)

    def debate(self, rounds: int, *, at_once: int = 1, wait: bool = True) -> None:
        asked = {"prompt": TOPIC, "agents": AGENTS, "rounds": rounds, "wait": wait}
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(at_once)]
            for connection in connections:
                with contextlib.chdir(self.folder / ".roundtable/mcp"):  # a socket's path must be short
                    connection.connect("roundtable.sock")
                call = {"tool": "roundtable", "args": asked | {"request_id": uuid.uuid4().hex}}
                connection.sendall(json.dumps(call).encode() + b"\n")
            for connection in connections:
                reply = json.loads(stack.enter_context(connection.makefile()).readline())
                assert reply["ok"], reply

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@dataclass(frozen=True)
class Roundtable:
    """The side that holds debates on Roundtable."""

    model: InstantModel

    def debate_in_a_new_process(self, folder: Path, rounds: int) -> None:
        command = self._command(folder, "debate", TOPIC, f"--agents={','.join(AGENTS)}", f"--rounds={rounds}")
        ended = subprocess.run(command, cwd=folder, env=environment(folder), capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr

    def prepare_task(self, folder: Path) -> Callable[[], str]:
        """Make a small repository, and return a function that runs `do` in it and returns the progress.

        `do` must find the agents and the tests itself. `make` is `true`, so that the tests take no time.
        """
        project, env = folder / "project", environment(folder)
        env[OWN_KEY_NAME] = env.pop(KEY_NAME)  # or `do` would give OpenAI itself a seat
        (folder / "bin").mkdir()
        for name, program in {"git": "git", "sh": "sh", "make": "true"}.items():
            (folder / "bin" / name).symlink_to(shutil.which(program) or program)
        project.mkdir()
        (project / "Makefile").write_text("test:\n\tpython3 -m unittest\n")
        for number in range(20):
            (project / f"part{number}.py").write_text(f"def part{number}():\n\treturn {number}\n")
        for words in ("init", "add .", "-c user.name=Ann -c user.email=ann@example.com commit -m Begin"):
            subprocess.run(["git", *words.split()], cwd=project, env=env, check=True, capture_output=True)
        provider = self._provider | {"model": "instant", "api_key_env": OWN_KEY_NAME}
        _configure(project, {"providers": {"instant": provider}})
        command = [sys.executable, "-m", "roundtable", "do", "Indent with spaces"]
        return lambda: subprocess.run(command, cwd=project, env=env, capture_output=True, text=True).stderr

    @contextlib.contextmanager
    def running(self, folder: Path, more_env: Mapping[str, str] = {}) -> Iterator[Served]:
        log, env = folder / "start.log", environment(folder) | dict(more_env)
        with (
            log.open("w") as output,
            subprocess.Popen(self._command(folder, "start"), cwd=folder, env=env, stdout=output) as start,
        ):
            try:
                until(lambda: "socket at" in log.read_text() or start.poll() is not None, "start to listen")
                assert start.poll() is None, "start has ended"
                yield Served(folder, psutil.Process(start.pid))
            finally:
                start.send_signal(signal.SIGINT)

    def _command(self, folder: Path, *arguments: str) -> list[str]:
        config = {
            "mcp": {"http_address": "127.0.0.1:0"},
            "debate": {"maxRounds": 50},
            "budget": {"max_calls": 1000},
            "providers": {"instant": self._provider},
            "agents": {name: {"provider": "instant", "model": "instant"} for name in AGENTS},
        }
        _configure(folder, config)
        return [sys.executable, "-m", "roundtable", *arguments]

    @property
    def _provider(self) -> dict[str, str]:
        return {"type": "api", "sdk": "openai_compat", "base_url": self.model.url, "api_key_env": KEY_NAME}


def _configure(folder: Path, config: Mapping[str, object]) -> None:
    (folder / ".roundtable").mkdir()
    (folder / ".roundtable/config.yaml").write_text(json.dumps(config))


@dataclass(frozen=True)
class Peer:
    """A side that holds debates on another framework, through a script in peers/."""

    model: InstantModel
    script: str

    def debate_in_a_new_process(self, folder: Path, rounds: int) -> None:
        with self.running(folder) as debate:
            debate(rounds)

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[RunDebate]:
        command = [PEERS_ENVIRONMENT / "bin/python", PEERS / self.script, self.model.url, TOPIC, *AGENTS]
        env, pipe = environment(folder) | NO_TRACING, subprocess.PIPE
        with subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True) as peer:

            def debate(rounds: int) -> None:
                print(rounds, file=peer.stdin, flush=True)
                assert peer.stdout
                assert peer.stdout.readline(), f"{self.script} gave no summary"

            yield debate


def all_sides(model: InstantModel) -> dict[str, Side]:
    """Return every side by name, after installing the other frameworks if needed."""
    _install_peers()
    return {
        "Roundtable": Roundtable(model),
        "LangGraph": Peer(model, "on_langgraph.py"),
        "AutoGen": Peer(model, "on_autogen.py"),
    }


def _install_peers() -> None:
    pins, stamp = PEERS / "requirements.txt", PEERS_ENVIRONMENT / "installed"
    if stamp.exists() and stamp.read_text() == pins.read_text():
        return
    print(f"Installing the peers into {os.path.relpath(PEERS_ENVIRONMENT)}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", "--clear", PEERS_ENVIRONMENT], check=True)
    subprocess.run([PEERS_ENVIRONMENT / "bin/pip", "install", "-qq", "--requirement", pins], check=True)
    stamp.write_text(pins.read_text())
