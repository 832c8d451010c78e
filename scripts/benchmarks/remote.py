"""Benchmarks of jobs on a Ray cluster on one machine. They need root, to create the cluster's network."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

from scripts.benchmarks.measuring import Figure, Result, Row, Trial, interleaved
from scripts.benchmarks.roots import root_at
from tests.support.cluster import Cluster, a_cluster
from tests.support.project import Project
from tests.support.team import Team, task
from tests.support.waiting import until

_numbers = itertools.count()


@contextlib.contextmanager
def _cluster(trial: Trial) -> Iterator[Cluster]:
    with a_cluster(trial.scratch) as cluster:
        cluster.add()
        cluster.add()
        yield cluster


def _place(trial: Trial) -> Path:
    return trial.scratch / str(next(_numbers))


def jobs(trial: Trial) -> Iterator[Result]:
    """Measure a turn and a test job on Ray, against the local executor.

    Each sample is a run's median step, without the turns in which an actor first joins the cluster.
    """

    def turn(take: Callable[[Project], None]) -> float:
        with root_at(_place(trial)) as table:
            take(table)
            table.debate("--rounds", "3")
            return _median_ms(table, "provider IS NOT NULL", skip=2)

    def test(take: Callable[[Project], None]) -> float:
        with root_at(_place(trial), Project) as project:
            take(project)
            project.set(test_command="false", test_retries=2)
            project.config["budget"] = {"max_fix_rounds": 0}
            project.run(expect=1)
            return _median_ms(project, "name LIKE 'test%'", skip=0)

    with _cluster(trial) as cluster:
        for work, job in (("A turn on an instant model", turn), ("A test job that does nothing", test)):
            sides = {"ray": partial(job, cluster.take), "local": partial(job, lambda _: None)}
            figures = interleaved(sides, 1 if trial.is_quick else 3, "ms")
            yield Result(f"{work}, on Ray", figures["ray"], ("on this machine", figures["local"]))


def _median_ms(project: Project, which: str, skip: int) -> float:
    steps = project.query(f"SELECT ended_at - began_at FROM steps WHERE {which} ORDER BY began_at")
    return 1000 * statistics.median(seconds for (seconds,) in steps[skip:])


def seats(trial: Trial) -> Iterator[Result]:
    """Measure the CPU and memory of remote seats while they wait for a model, as they mostly do."""
    many, span_s = (2, 0.5) if trial.is_quick else (8, 5)
    with _cluster(trial) as cluster, root_at(_place(trial), Team) as team:
        cluster.take(team)
        team.config["agents"]["implementers"]["count"] = many
        team.plan(*(task(f"t{number}", f"file:t{number}.txt") for number in range(many)))
        team.model.script("implementer", team.model.hold("Too late."))
        team.begin()
        until(lambda: len(team.asked("implementer")) == many, "every seat's call", timeout=300)
        here = [psutil.Process(each["pid"]) for name, each in team.actors().items() if "implementer" in name]
        before = [sum(process.cpu_times()[:2]) for process in here]
        time.sleep(span_s)
        shares = [
            100 * (sum(each.cpu_times()[:2]) - used) / span_s for each, used in zip(here, before, strict=True)
        ]
        yield Result("A remote seat at work: share of a coordinator's core", Figure(shares, "%"))
        yield Result("A remote seat at work: PSS on the coordinator", _sizes(here))
        yield Result(
            "A remote seat at work: PSS on its node, its CLI aside", _sizes(cluster.running("ray::Worker"))
        )


def _sizes(processes: list[psutil.Process]) -> Figure:
    return Figure([process.memory_full_info().pss / 1e6 for process in processes], "MB")


ROWS: dict[str, Row] = {"remote-jobs": jobs, "remote-seats": seats}
