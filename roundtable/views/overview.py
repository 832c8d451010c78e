"""Everything that is going on in a project, for the first screen of a live front end."""

from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.journal.records import Run
from roundtable.views.approvals import ApprovalView, listed_approvals
from roundtable.views.claims import ClaimView, held_claim_count, held_claims
from roundtable.views.debates import DebateView, debate_view
from roundtable.views.merge_queue import QueueEntry, merge_queue
from roundtable.views.run_states import RunState, run_state
from roundtable.views.runs import recent_runs
from roundtable.views.seats import SeatView, seat_views
from roundtable.views.store import MAX_ROWS, Store
from roundtable.views.tasks import TaskView, blocked_tasks


@dataclass(frozen=True)
class Overview:
    """The lists that the first screen shows, all read in one transaction and each limited in length."""

    approvals: list[ApprovalView]  # that wait for an answer
    blocked_tasks: list[TaskView]
    runs: list[RunState | DebateView]
    seats: list[SeatView]
    claims: list[ClaimView]
    claim_count: int
    queue: list[QueueEntry]


def overview(store: Store, configured: Mapping[str, str], *, is_live: bool) -> Overview:
    """Return the overview. `configured` maps agents to providers. `is_live` means a supervisor runs."""
    with store.snapshot():
        runs = recent_runs(store)
        running = [run for run in runs if run.status == "running"]
        last_active = sorted(runs, key=lambda run: run.updated_at)[-1:]
        return Overview(
            approvals=listed_approvals(store, limit=MAX_ROWS),
            blocked_tasks=blocked_tasks(store),
            runs=[listed_run(store, run, is_live=is_live) for run in runs],
            seats=seat_views(store, running or last_active, configured, is_live=is_live),
            claims=held_claims(store),
            claim_count=held_claim_count(store),
            queue=merge_queue(store),
        )


def listed_run(store: Store, run: Run, *, is_live: bool) -> RunState | DebateView:
    """Return what a list shows of a run."""
    return debate_view(store, run) if run.kind == "debate" else run_state(store, run, is_live=is_live)
