"""An actor that misbehaves on request, and a supervisor to kill."""

import os
import sys
import threading
from dataclasses import asdict, dataclass
from pathlib import Path

from roundtable_supervisor import wire
from roundtable_supervisor.actor import Actor, GiveUp
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.programs import run_program
from roundtable_supervisor.spec import ChildSpec
from roundtable_supervisor.supervisor import Supervisor

# Ignores SIGTERM, and leaves a child that does too, in a session of its own. Writes both ids to $1.
STUBBORN = 'trap "" TERM; setsid sleep 600 & echo $$ $! > "$1.tmp"; mv "$1.tmp" "$1"; exec sleep 600'


@dataclass
class Sum:
    left: int
    right: int


class Specimen(Actor):
    def __init__(self, client, name="", stop_log=None, slow_to_stop=False):
        super().__init__(client)
        self.name, self.stop_log, self.slow_to_stop = name, stop_log, slow_to_stop
        self.held = []

    def on_request(self, request):
        match request.kind:
            case "add":
                numbers = request.parse(Sum)
                request.reply(numbers.left + numbers.right)
            case "slow_echo":
                if request.is_batched:
                    raise wire.CallError(wire.SEND_ALONE, "it may take long")
                request.reply(request.body)
            case "pid":
                request.reply(os.getpid())
            case "hold":
                self.held.append(request)
                Path(request.body).write_text(str(len(self.held)))
            case "die_once":
                mark = Path(request.body)
                if not mark.exists():
                    mark.write_text(request.id)
                    os.kill(os.getpid(), 9)
                request.reply(request.id)
            case "raise":
                request.reply()
                raise ValueError("from a handler")
            case "raise_in_background":
                self.in_background(lambda: 1 / 0)
            case "give_up":
                raise GiveUp("the disk is full")
            case "hang":
                threading.Event().wait()
            case "finish":
                self.stop()
            case "run_stubborn":
                self.in_background(lambda: run_stubborn(request.body))
                request.reply()
            case _:
                super().on_request(request)

    def on_stop(self):
        if self.slow_to_stop:
            threading.Event().wait()
        if self.stop_log:
            with Path(self.stop_log).open("a") as log:
                print(self.name, file=log)


def run_stubborn(pid_file, check=lambda: None):
    return run_program(
        ["sh", "-c", STUBBORN, "sh", str(pid_file)],
        cwd=Path("/"),
        env={"PATH": os.defpath},
        on_stdout=print,
        on_stderr=print,
        check=check,
    )


def spec(name="a", **fields):
    return asdict(ChildSpec(name, "tests.supervisor.specimen:Specimen", **fields))


if __name__ == "__main__":
    store = Path(sys.argv[1])
    directory = socket_directory("roundtable-test", store)
    Supervisor(directory, try_lock(store), on_crash=print)
    Client(directory).call(wire.SUPERVISOR, "start_children", [spec("a"), spec("b")])
    threading.Event().wait()
