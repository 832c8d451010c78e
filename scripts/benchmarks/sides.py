"""The same debate on Roundtable and on its peers: three agents in turn, and then an observer."""

import contextlib
import json
import os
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
            "providers": {
                "instant": {
                    "type": "api",
                    "sdk": "openai_compat",
                    "base_url": self.model.url,
                    "api_key_env": KEY_NAME,
                }
            },
            "agents": {name: {"provider": "instant", "model": "instant"} for name in AGENTS},
        }
        (folder / ".roundtable").mkdir()
        (folder / ".roundtable/config.yaml").write_text(json.dumps(config))
        return [sys.executable, "-m", "roundtable", *arguments]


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
