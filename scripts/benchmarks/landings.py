"""Benchmarks that land patches: a team's tasks, its merge queue, and one patch in a large repository."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.measuring import Figure, Result, Row, Trial, interleaved
from scripts.benchmarks.roots import root_at
from tests.support.landing import change, configure, land, propose
from tests.support.table import Table
from tests.support.team import APPROVE, Team, its_own_file, makes, task


def team(trial: Trial) -> Iterator[Result]:
    """Measure independent tasks with many implementers, against the same with one."""
    tasks, most, call_s = (2, 2, 0.0) if trial.is_quick else (16, 8, 2.0)
    numbers = itertools.count()

    def slowly(reply: object, request: object) -> object:
        time.sleep(call_s)
        return reply(request) if callable(reply) else reply

    def seconds_with(implementers: int) -> float:
        with root_at(trial.scratch / str(next(numbers)), Team) as table:
            table.config["agents"]["implementers"]["count"] = implementers
            plan = {"tasks": [task(f"part{number}", f"file:part{number}.txt") for number in range(tasks)]}
            for role, reply in {"chair": plan, "implementer": its_own_file, "reviewer": APPROVE}.items():
                table.model.script(role, partial(slowly, reply))
            table.save()
            began = time.perf_counter()
            result = table.cli("run", "--goal", "Finish the project", "--auto", "--headless", "--json")
            taken = time.perf_counter() - began
            assert len(table.subjects(result["branch"])) == tasks
            return taken

    # One implementer takes over a minute, nearly all of it waiting, so it has one run, between the others.
    before = [] if trial.is_quick else [seconds_with(most)]
    alone = Figure([seconds_with(1)], "s")
    together = Figure([*before, *(seconds_with(most) for _ in range(1 if trial.is_quick else 2))], "s")
    work = f"{tasks} independent tasks, {most} implementers, {call_s:g} s a model call"
    yield Result(work, together, ("1 implementer", alone), at_most=0.25)


def batches(trial: Trial) -> Iterator[Result]:
    """Count a team's landings for each run of its tests, with good patches and with one bad one."""
    tasks, implementers, suite_s = (4, 3, 0) if trial.is_quick else (36, 12, 5)
    work = (
        f"Landings for each run of the tests: {implementers} implementers, {tasks} tasks, a {suite_s} s suite"
    )
    for name, has_bad_patch, at_least in ((work, False, 4), ("The same, with one bad patch", True, 2)):
        with root_at(trial.scratch / str(has_bad_patch), Team) as table:
            runs = table.root / "runs"
            table.config["agents"]["implementers"]["count"] = implementers
            table.config["budget"]["max_calls"] = 10 * tasks
            table.config["test_command"] = f"echo >> {runs}; sleep {suite_s}; ! grep -qs bad part*.txt"
            table.plan(*(task(f"part{number}", f"file:part{number}.txt") for number in range(tasks)))
            if has_bad_patch:  # its author mends it when it comes back
                bad = f"part{tasks // 2}"
                table.implement(**{bad: [makes(**{f"{bad}.txt": "bad\n"})]})
            table.save()
            result = table.cli("run", "--goal", "Finish the project", "--auto", "--headless", "--json")
            assert len(table.subjects(result["branch"])) == tasks
            assert len(table.events("patch.refused")) == has_bad_patch
            yield Result(name, Figure([tasks / len(runs.read_text())], "landings"), at_least=at_least)


def landing(trial: Trial) -> Iterator[Result]:
    """Measure landing one patch in a large repository, against a small one."""
    most, fewest, rounds = (200, 20, 1) if trial.is_quick else (20_000, 2000, 7)
    with contextlib.ExitStack() as stack:
        tables = {size: stack.enter_context(root_at(trial.scratch / str(size))) for size in (most, fewest)}
        for size, table in tables.items():
            table.write({_file(number): f"NUMBER = {number}\n" * 40 + "END = 0\n" for number in range(size)})
            table.git("add", "-A")
            table.git("-c", "gc.auto=0", "commit", "-qm", "Many files")
            table.git("gc", "-q")  # as in a clone
            table.serve()
        files = itertools.count()
        for target, where in {"checkout": "in the checkout", "branch": "on a branch"}.items():
            for table in tables.values():
                configure(table, land=target)
            sides = {str(size): partial(_land_a_patch, table, files) for size, table in tables.items()}
            large, small = interleaved(sides, rounds, "ms").values()
            work = f"Landing a patch {where}, {most:,} files, tests aside"
            yield Result(work, large, (f"{fewest:,} files", small), at_most=3)


def _file(number: int) -> str:
    return f"package{number // 400}/part{number // 20 % 20}/module{number}.py"


def _land_a_patch(table: Table, files: Iterator[int]) -> float:
    path = _file(next(files))
    proposal_id = propose(table, change(table, path, "END = 0", "END = 1"), f"file:{path}")
    began = time.perf_counter()
    land(table, proposal_id)
    return (time.perf_counter() - began) * 1000


ROWS: dict[str, Row] = {"team": team, "batches": batches, "landing": landing}
