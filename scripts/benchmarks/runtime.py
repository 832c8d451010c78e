"""Benchmarks of the process tree: restarting an actor, many debates at once, and idling."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from roundtable.config.root import DEFAULT_DATABASE
from roundtable.store.rpc import STORAGE, SUPERVISOR, WAIT_FOR_EVENTS
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory
from scripts.benchmarks.measuring import Figure, Result, Row, Trial, interleaved
from scripts.benchmarks.sides import AGENTS, Roundtable, Served, environment, new_folder
from tests.support.instant import Call, instant_model
from tests.support.waiting import until

COLLECTING = {"PYTHONPATH": str(Path(__file__).with_name("collecting"))}


def restart(trial: Trial) -> Iterator[Result]:
    """Measure how soon a killed actor answers again, against a cold import of its module.

    Each sample uses a new supervisor, because the pause before a restart doubles with each crash.
    """

    def killed() -> float:
        folder = new_folder(trial.scratch)
        sockets = socket_directory("roundtable", folder / DEFAULT_DATABASE)
        with Roundtable(model).running(folder), Client(sockets) as client:
            ask = partial(client.call, STORAGE, WAIT_FOR_EVENTS, [None, -1])  # answered from the open store
            ask()
            pid = _writers_pid(client)
            began = time.monotonic()
            os.kill(pid, signal.SIGKILL)
            ask()
            took = time.monotonic() - began
            assert _writers_pid(client) != pid, "it was the old process that answered"
            return took * 1000

    def imported() -> float:
        command, began = [sys.executable, "-c", "import roundtable_actors.storage"], time.monotonic()
        subprocess.run(command, env=environment(trial.scratch), check=True)
        return (time.monotonic() - began) * 1000

    with instant_model() as model:
        figures = interleaved({"killed": killed, "imported": imported}, 1 if trial.is_quick else 5, "ms")
    baseline = ("a cold import of its module", figures["imported"])
    yield Result("A killed actor (the writer) answers again", figures["killed"], baseline, at_most=1)


def crowd(trial: Trial) -> Iterator[Result]:
    """Measure many simultaneous debates, against one."""
    many, rounds, pause_s = (5, 1, 0.05) if trial.is_quick else (100, 3, 1)

    def seconds(at_once: int) -> float:
        began = time.monotonic()
        served.debate(rounds, at_once=at_once)
        took = time.monotonic() - began
        assert len(model.take_calls()) == at_once * (rounds * len(AGENTS) + 1)
        return took

    with (
        instant_model(pause_s=pause_s) as model,
        Roundtable(model).running(new_folder(trial.scratch)) as served,
    ):
        figures = interleaved({"many": partial(seconds, many), "one": partial(seconds, 1)}, 2, "s")
    work = f"{many} debates at once ({rounds * len(AGENTS)} turns, {pause_s:g} s a model call)"
    yield Result(work, figures["many"], ("one such debate", figures["one"]), at_most=1.5)


def crowd_memory(trial: Trial) -> Iterator[Result]:
    """Measure the memory of many debates at their largest, when each is waiting for its summary."""
    many, rounds = (5, 1) if trial.is_quick else (100, 3)

    def megabytes(at_once: int) -> float:
        calls: list[Call] = []

        def all_are_waiting() -> bool:
            calls.extend(model.take_calls())
            return len(calls) == at_once * (rounds * len(AGENTS) + 1)

        with (
            instant_model(never_answers="You are the observer") as model,
            Roundtable(model).running(new_folder(trial.scratch), COLLECTING) as served,
        ):
            served.debate(rounds, at_once=at_once, wait=False)
            until(all_are_waiting, "every debate to reach its summary")
            for process in (processes := served.processes):
                process.send_signal(signal.SIGUSR1)
            until(lambda: len(list(served.folder.glob("collected-*"))) == len(processes), "the collections")
            return _megabytes(served)

    one, crowded = megabytes(1), megabytes(many)
    added, shared_out = Figure([(crowded - one) / (many - 1)], "MB"), Figure([crowded / many], "MB")
    yield Result(f"PSS that each of {many} debates adds, after a full collection", added, at_most=12)
    yield Result(f"PSS of all processes, divided by the {many} debates", shared_out, at_most=12)


def idle(trial: Trial) -> Iterator[Result]:
    """Measure the CPU and memory that an idle `roundtable start` uses."""
    settle_s, span_s, spans = (0, 0.5, 1) if trial.is_quick else (3, 4, 5)
    shares, sizes = [], []
    with instant_model() as model, Roundtable(model).running(new_folder(trial.scratch)) as served:
        time.sleep(settle_s)
        for _ in range(spans):
            used, began = _cpu_seconds(served), time.monotonic()
            time.sleep(span_s)
            shares.append((_cpu_seconds(served) - used) / (time.monotonic() - began) * 100)
            sizes.append(_megabytes(served))
    yield Result("Idle `start`: share of a core", Figure(shares, "%"), at_most=1)
    yield Result("Idle `start`: PSS", Figure(sizes, "MB"), at_most=200)


def _writers_pid(client: Client) -> int:
    return int(next(each["pid"] for each in client.call(SUPERVISOR, "children") if each["name"] == STORAGE))


def _cpu_seconds(served: Served) -> float:
    """Return the CPU time of all processes, from the scheduler's counts. Clock ticks are too coarse."""
    threads = [
        file for each in served.processes for file in Path(f"/proc/{each.pid}/task").glob("*/schedstat")
    ]
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def _megabytes(served: Served) -> float:
    return sum(process.memory_full_info().pss for process in served.processes) / 1e6


ROWS: dict[str, Row] = {"restart": restart, "crowd": crowd, "crowd-memory": crowd_memory, "idle": idle}
