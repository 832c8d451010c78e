"""A table run's loop. It holds nothing that matters: each tick reads the store afresh."""

import itertools
import time
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel

from roundtable.core.errors import RoundtableError
from roundtable.core.text import plural
from roundtable.journal.commands import StopRun
from roundtable.journal.journal import Journal
from roundtable.store.project_folder import ProjectFolder
from roundtable.table.runs import named_table_run
from roundtable.table.tick import PauseRun, Tick


class TableSpec(BaseModel):
    run_id: str
    folder: ProjectFolder
    turn_timeout_s: float
    interval_s: float = 1
    retry_backoff_s: float = 0.25
    max_consecutive_errors: int = 5
    max_iterations: int = 0  # no limit


def conduct(spec: TableSpec, journal: Journal) -> None:
    """Of a run with no team."""

    def fail(problem: str) -> None:
        journal.write(StopRun(run_id=spec.run_id, status="failed", problem=problem))

    keep_ticking(spec, journal, partial(take_turns, spec, journal), journal.check, fail)


def keep_ticking(
    spec: TableSpec,
    journal: Journal,
    tick: Callable[[], bool],
    pause: Callable[[float], None],
    fail: Callable[[str], None],
) -> None:
    """While `tick` says that the run goes on. Raises `StoreError` when the ending cannot be recorded."""
    errors = 0
    for cycle in itertools.count(1):
        try:
            if not tick():
                return
            errors = 0
        except RoundtableError as error:
            journal.check()
            errors += 1
            if errors >= spec.max_consecutive_errors or cycle == spec.max_iterations:
                fail(f"{plural(errors, 'cycle')} in a row failed: {error}")
                return
        if cycle == spec.max_iterations:
            journal.write(PauseRun(run_id=spec.run_id, epoch=journal.epoch, cycles=cycle))
            return
        pause(spec.retry_backoff_s if errors else spec.interval_s)


def take_turns(spec: TableSpec, journal: Journal, *, concludes: bool = True) -> bool:
    """Returns whether the run was still active."""
    tick = Tick(run_id=spec.run_id, turn_timeout_s=spec.turn_timeout_s, concludes=concludes)
    with journal.reader.snapshot() as db:
        if named_table_run(db, tick.run_id)["status"] != "active":
            return False
        is_due = any(tick.chores(db, time.time()))
    if is_due:
        journal.write(tick)
    return True
