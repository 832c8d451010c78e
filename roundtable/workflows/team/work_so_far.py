"""What the chair and the implementers are told of the run so far: its tests, and what its tasks have done.

A task's description is for its own implementer, so only titles and summaries are here.
"""

import json
import sqlite3
from dataclasses import dataclass

from roundtable.checks.verdict import TestVerdict
from roundtable.store.rows import select_rows


@dataclass(frozen=True)
class DoneTask:
    """A task that is done, with its implementer's summary if it has a patch."""

    title: str
    summary: str


@dataclass(frozen=True)
class WorkSoFar:
    """The state of the branch or the checkout that the run's patches land on."""

    done: list[DoneTask]  # in the order in which they were finished
    tests: TestVerdict | None  # of the last landing or baseline; it has output only if something failed


def work_so_far(db: sqlite3.Connection, run_id: str) -> WorkSoFar:
    query = "SELECT id, title FROM tasks WHERE run_id = ? AND status = 'done' ORDER BY updated_at"
    done = [DoneTask(title, _summary(db, task_id)) for task_id, title in db.execute(query, (run_id,))]
    return WorkSoFar(done, _latest_tests(db, run_id))


def _summary(db: sqlite3.Connection, task_id: str) -> str:
    landed = select_rows(db, "proposals", {"task_id": task_id, "status": "applied"})
    return landed[-1]["summary_md"] if landed else ""


def _latest_tests(db: sqlite3.Connection, run_id: str) -> TestVerdict | None:
    query = """SELECT result FROM test_runs
               WHERE run_id = ? AND is_the_gate AND status IN ('passed', 'failed') AND (proposal_id IS NULL
                   OR id IN (SELECT test_run_id FROM transactions WHERE status = 'applied'))
               ORDER BY number DESC LIMIT 1"""
    if not (row := db.execute(query, (run_id,)).fetchone()):
        return None
    result = json.loads(row["result"])
    tests = TestVerdict.model_validate(result)
    has_failures = tests.failing or tests.problem or result.get("exit_status")
    return tests if has_failures else tests.model_copy(update={"output": ""})
