"""Benchmarks in a large repository: a team of command-line seats, and reviews."""

import contextlib
import json
import shlex
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from roundtable.core.folders import remove_tree
from scripts.benchmarks.measuring import Figure, Result, Row, Trial, interleaved
from scripts.benchmarks.roots import root_at
from tests.support.table import Table
from tests.support.team import APPROVE, Team, task

# It reads its task's title from the prompt. That is the path of the file to change.
_IMPLEMENTER = "echo '// Changed.' >> \"$(sed -n 's/^# Your task: //p')\"; echo Done."
# From a patch's submission to the stored outcome of its review.
_REVIEW_SECONDS = """SELECT review.ended_at - patch.ended_at FROM steps AS review JOIN steps AS patch
                     ON patch.run_id = review.run_id AND patch.name LIKE '%/propose-1'
                     AND review.name = replace(patch.name, '/propose-', '/review-')
                     ORDER BY review.ended_at"""


def team(trial: Trial) -> Iterator[Result]:
    """Measure a team's first run in a repository, against one checkout of it."""
    files, tasks = (200, 4) if trial.is_quick else (50_000, 8)
    with _repository(trial.scratch / "project", files) as table:
        checkout = partial(_seconds_for_a_checkout, table, trial.scratch / "worktree")
        gits = [checkout(), checkout()]
        _seat(table, "reviewers", APPROVE)
        ours = _seconds_for_a_run(table, tasks, implementers=4)
        gits += [checkout(), checkout(), checkout()]
    work = f"{tasks} tasks for four command-line implementers, {files:,} files"
    yield Result(work, Figure([ours], "s"), ("`git worktree add`", Figure(gits, "s")), at_most=15)


def review(trial: Trial) -> Iterator[Result]:
    """Measure a team's review of a patch, and `roundtable review`, against those in a small repository."""
    most, fewest, patches, rounds = (200, 20, 2, 1) if trial.is_quick else (50_000, 50, 5, 2)
    with contextlib.ExitStack() as stack:
        tables = [stack.enter_context(_repository(trial.scratch / str(n), n)) for n in (most, fewest)]
        beside = f"{fewest} files"

        large, small = (_milliseconds_for_reviews(table, patches) for table in tables)
        work = f"A team's review of a patch by an API seat, {most:,} files"
        yield Result(work, Figure(large, "ms"), (beside, Figure(small, "ms")), at_most=5)
        work = "Its first review, for which the files are read"
        yield Result(work, Figure(large[:1], "ms"), (beside, Figure(small[:1], "ms")))

        for table in tables:
            _seat(table, "reviewers", APPROVE)
        large, small = (_milliseconds_for_reviews(table, patches) for table in tables)
        work = f"A team's review of a patch by a command-line seat, {most:,} files"
        yield Result(work, Figure(large, "ms"), (beside, Figure(small, "ms")), at_most=5)

        for table in tables:
            _seat(table, "reviewers", {"findings": []})
            table.save()
        sides = {str(table.root): partial(_seconds_for_a_review, table) for table in tables}
        in_large, in_small = interleaved(sides, rounds, "s").values()
        work = f"`roundtable review` by a command-line seat, {most:,} files"
        yield Result(work, in_large, (beside, in_small), at_most=5)


@contextlib.contextmanager
def _repository(place: Path, files: int) -> Iterator[Team]:
    """Create a packed repository, with 20 files of about 1 kB in each folder."""
    with root_at(place, Team) as table:
        assert isinstance(table, Team)
        table.write({_file(n): f"export const n{n} = {n};\n" * 40 for n in range(files)})
        table.git("-c", "core.bigFileThreshold=1", "add", "packages")  # straight into a pack, as in a clone
        table.git("-c", "gc.auto=0", "commit", "-qm", "Many files")
        table.git("repack", "-dq")
        yield table


def _file(number: int) -> str:
    return f"packages/p{number // 400}/part{number // 20 % 20}/module{number}.js"


def _seat(table: Team, role: str, reply: object) -> None:
    """Fill a role with a program that may read the repository, and that gives this reply at once."""
    script = f"cat >/dev/null; echo {shlex.quote(json.dumps(reply))}"
    table.seat_program(role, "sh", "-c", script, mode="read")


def _seconds_for_a_checkout(table: Table, place: Path) -> float:
    began = time.perf_counter()
    table.git("worktree", "add", "-q", "--detach", str(place))
    taken = time.perf_counter() - began
    remove_tree(place)
    table.git("worktree", "prune")
    return taken


def _seconds_for_a_run(table: Team, tasks: int, implementers: int) -> float:
    _seat(table, "chair", {"tasks": [task(_file(n), f"file:{_file(n)}") for n in range(tasks)]})
    table.seat_program("implementers", "sh", "-c", _IMPLEMENTER, count=implementers)
    table.save()
    began = time.perf_counter()
    result = table.cli("run", "--goal", "Change some files", "--auto", "--headless", "--json")
    taken = time.perf_counter() - began
    assert table.changed_on(result["branch"]) == sorted(map(_file, range(tasks)))
    return taken


def _milliseconds_for_reviews(table: Team, patches: int) -> list[float]:
    _seconds_for_a_run(table, patches, implementers=1)
    return [1000 * taken for (taken,) in table.query(_REVIEW_SECONDS)][-patches:]


def _seconds_for_a_review(table: Team) -> float:
    branch = table.git("branch", "--list", "--format=%(refname:short)", "roundtable/*").split()[0]
    began = time.perf_counter()
    result = table.cli("review", branch, "--json")
    taken = time.perf_counter() - began
    assert result["status"] == "succeeded"
    return taken


ROWS: dict[str, Row] = {"large-team": team, "large-review": review}
