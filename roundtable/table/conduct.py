"""A table run's loop. It holds nothing that matters: each tick reads the store afresh."""

import itertools
import time

from pydantic import BaseModel

from roundtable.errors import RoundtableError
from roundtable.journal.commands import StopRun
from roundtable.journal.journal import Journal
from roundtable.project_folder import ProjectFolder
from roundtable.table.runs import named_table_run
from roundtable.table.tick import Adjourn, Tick
from roundtable.text import plural


class TableSpec(BaseModel):
    run_id: str
    folder: ProjectFolder
    turn_timeout_s: float
    interval_s: float = 1
    retry_backoff_s: float = 0.25
    max_consecutive_errors: int = 5
    max_iterations: int = 0  # no limit


def conduct(spec: TableSpec, journal: Journal) -> None:
    """Raises `StoreError` when the ending itself cannot be recorded."""
    tick, errors = Tick(run_id=spec.run_id, turn_timeout_s=spec.turn_timeout_s), 0
    for cycle in itertools.count(1):
        try:
            if not _cycle(tick, journal):
                return
            errors = 0
        except RoundtableError as error:
            errors += 1
            if errors >= spec.max_consecutive_errors or cycle == spec.max_iterations:
                problem = f"{plural(errors, 'cycle')} in a row failed: {error}"
                journal.write(StopRun(run_id=spec.run_id, status="failed", problem=problem))
                return
        if cycle == spec.max_iterations:
            journal.write(Adjourn(run_id=spec.run_id, sitting=journal.sitting, cycles=cycle))
            return
        journal.check(pause_s=spec.retry_backoff_s if errors else spec.interval_s)


def _cycle(tick: Tick, journal: Journal) -> bool:
    """Returns whether the run was still active."""
    with journal.reader.snapshot() as db:
        if named_table_run(db, tick.run_id)["status"] != "active":
            return False
        is_due = any(tick.chores(db, time.time()))
    if is_due:
        journal.write(tick)
    return True
