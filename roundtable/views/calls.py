"""A run's model calls, by page or one at a time. They are numbered from 1, in the order of their start."""

from dataclasses import dataclass

from roundtable.core.errors import Refused
from roundtable.journal.records import Run, attempts_at
from roundtable.views.paging import Window
from roundtable.views.runs import run_view
from roundtable.views.steps import RunProgress, Step, last_seen_at, selected_steps
from roundtable.views.store import MAX_ROWS, Store

CALLS_ON_A_PAGE = 50
_LAST_ROW = 2**63 - 1


@dataclass(frozen=True)
class CallsPage:
    """Some consecutive calls."""

    window: Window
    numbers: list[int]  # of `progress.calls`
    progress: RunProgress  # with only these calls, and the steps that Roundtable took among them


@dataclass(frozen=True)
class CallDetails:
    """One call, with its whole prompt."""

    step: Step
    prompt: str
    count: int  # of the run's calls


def calling_seats(store: Store, run_id: str) -> list[str]:
    """Return the seats that have made a call, in the order of their first calls."""
    query = "SELECT seat FROM steps WHERE run_id = ? AND seat NOTNULL GROUP BY seat ORDER BY min(rowid)"
    with store.snapshot() as db:
        return [seat for (seat,) in db.execute(query, (run_id,))]


def calls_page(store: Store, run: Run, stop: int = 0, seat: str = "") -> CallsPage:
    """Return the page of calls that ends at `stop` (see `Window`): those of one seat, or of all."""
    with store.snapshot():
        calls = [(number, row) for number, (row, by) in enumerate(_calls(store, run), 1) if seat in ("", by)]
        window = Window.ending_at(stop, len(calls), CALLS_ON_A_PAGE)
        first = calls[window.start][1] if window.start else 0
        last = _LAST_ROW if window.is_newest else calls[window.stop][1] - 1
        among = "steps WHERE run_id = ? AND rowid BETWEEN ? AND ?"
        made = f"{among} AND seat = coalesce(?, seat) ORDER BY rowid"
        steps = selected_steps(store, made, run.id, first, last, seat or None)
        if not seat:
            own = f"{among} AND seat ISNULL ORDER BY rowid DESC LIMIT {MAX_ROWS}"
            steps += selected_steps(store, own, run.id, first, last)
        seen_at = last_seen_at(store, run)
        progress = RunProgress(run_view(store, run, seen_at), steps, [], seen_at)
    return CallsPage(window, [number for number, _ in calls[window.start : window.stop]], progress)


def numbered_call(store: Store, run: Run, number: int) -> CallDetails:
    with store.snapshot() as db:
        if not 1 <= number <= len(calls := _calls(store, run)):
            raise Refused(f"run {run.id} has no such call", code="not_found")
        (step,) = selected_steps(store, "steps WHERE rowid = ?", calls[number - 1][0])
        (attempt,) = (each for each in attempts_at(db, run.id, step.name) if each.attempt == step.attempt)
        return CallDetails(step, attempt.prompt_text(db), len(calls))


def _calls(store: Store, run: Run) -> list[tuple[int, str]]:
    """Return the rowid and the seat of each call."""
    query = "SELECT rowid, seat FROM steps WHERE run_id = ? AND seat NOTNULL ORDER BY rowid"
    with store.snapshot() as db:
        return db.execute(query, (run.id,)).fetchall()
