"""The rows of the first tab's panels."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from roundtable.core.text import plural
from roundtable.journal.budget import dollars
from roundtable.journal.records import Run
from roundtable.tui import subjects
from roundtable.tui.content import Cell, Row, Span, Subject, Tone, age, clock, since, status
from roundtable.tui.data_source import DataSource
from roundtable.views.approvals import ApprovalView
from roundtable.views.claims import ClaimView
from roundtable.views.debates import DebateView
from roundtable.views.merge_queue import QueueEntry
from roundtable.views.overview import listed_run, overview
from roundtable.views.run_states import RunState
from roundtable.views.seats import Calling, HoldingTask, RateLimited, SeatActivity, SeatView, seat_views
from roundtable.views.spend import Measure, RunSpend
from roundtable.views.tasks import TaskView

GAUGE_CELLS = 8
_STAGES = {
    "testing": Span("testing", "busy"),
    "landing": Span("landing", "busy"),
    "needs_approval": Span("needs you", "warn"),
    "pending": Span("pending", "dim"),
    "in_review": Span("in review", "dim"),
    "applied": Span("landed", "good"),
}


@dataclass(frozen=True)
class Panels:
    """The rows of each panel."""

    waiting: list[Row]
    runs: list[Row]
    seats: list[Row]
    claims: list[Row]
    claim_count: int
    queue: list[Row]


def panels(source: DataSource) -> Panels:
    view = overview(source.store, source.configured_agents(), is_live=source.is_live)
    others = source.recent_runs_elsewhere
    runs = [(source, run) for run in view.runs]
    runs += [(other, listed_run(other.store, run, is_live=other.is_live)) for other, run in others]
    runs.sort(key=lambda each: (each[1].run.status == "running", each[1].run.created_at), reverse=True)
    return Panels(
        waiting=[
            *(
                each.owning(row)
                for each, run in runs
                if isinstance(run, RunState)
                for row in _waits(each, run)
            ),
            *map(_approval_row, view.approvals),
            *map(_blocked_task_row, view.blocked_tasks),
        ],
        runs=[run_row(each, run) for each, run in runs],
        seats=[*_seats_elsewhere(others), *map(_seat_row, view.seats)],
        claims=[_claim_row(claim) for claim in view.claims],
        claim_count=view.claim_count,
        queue=[_queue_row(entry) for entry in view.queue],
    )


def _seats_elsewhere(runs: list[tuple[DataSource, Run]]) -> Iterator[Row]:
    """Yield the seats of the runs that are running in other stores."""
    for other in dict.fromkeys(other for other, _ in runs):
        if running := [run for each, run in runs if each is other and run.status == "running"]:
            for seat in seat_views(other.store, running, {}, is_live=other.is_live):
                yield other.owning(_seat_row(seat))


def _waits(source: DataSource, state: RunState) -> Iterator[Row]:
    """Yield a row for a run that waits with a plan, and one with all the causes for a paused run."""
    run = state.run
    if run.status == "waiting":
        yield Row(subjects.part_of_run(state, "plan"), [Span("plan?", "warn"), state.title, "", ""])
    if run.pauses and source.is_live:
        causes = "; ".join(pause.text for pause in run.pauses)
        yield Row(
            subjects.run_subject(state), [Span("paused", "warn"), causes, "", since(run.pauses[0].since)]
        )


def _approval_row(approval: ApprovalView) -> Row:
    cells = [
        Span("approve?", "warn"),
        approval.subject,
        approval.requested_by or "",
        since(approval.created_at),
    ]
    return Row(subjects.approval_subject(approval), cells)


def _blocked_task_row(task: TaskView) -> Row:
    text = ": ".join(filter(None, (task.title, task.problem)))
    cells = [Span("blocked", "bad"), text, task.owner or "", since(task.updated_at)]
    return Row(subjects.task_subject(task), cells)


def run_row(source: DataSource, view: RunState | DebateView) -> Row:
    if isinstance(view, DebateView):
        run, subject = view.run, subjects.debate_subject(view)
        name, state = subjects.debate_link(source, view), subjects.debate_state(view)
    else:
        run, subject = view.run, subjects.run_subject(view)
        name, state = Span(run.id, "dim"), subjects.state_cell(source, view)
    spending: list[Cell] = [partial(_gauge, run.spend), subjects.cost(run.spend.total)]
    return source.owning(Row(subject, [Span(run.kind, "dim"), subject.title, name, state, *spending]))


def _short(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.0f}k" if count >= 1e4 else f"{count:,.0f}"


_FORMATS: dict[Measure, tuple[Callable[[float], str], str]] = {
    "calls": ("{:,.0f}".format, " calls"),
    "tokens": (_short, " tok"),
    "cost": (dollars, ""),
    "seconds": (age, ""),
}


def _gauge(spend: RunSpend) -> Span:
    """Return a bar for the measure that is nearest to its cap now."""
    capped = []
    for gauge in spend.gauges_at(time.time()):
        if gauge.cap is not None:
            write, unit = _FORMATS[gauge.measure]
            capped.append((gauge.share, f"{write(gauge.used)}/{write(gauge.cap)}{unit}"))
    if not capped:
        return Span(f"{plural(spend.total.calls, 'call')}, no cap", "dim")
    share, text = max(capped)
    filled = round(share * GAUGE_CELLS)
    bar = "█" * filled + "░" * (GAUGE_CELLS - filled)
    return Span(f"{bar} {text}", "bad" if share >= 1 else "warn" if share >= 0.8 else "good")


def _seat_row(seat: SeatView) -> Row:
    spent = seat.spent
    spending = [Span(f"{_short(spent.tokens)} tok", "dim"), subjects.cost(spent)] if spent else ["", ""]
    cells = [seat.name, Span(seat.provider, "dim"), *_activity_cells(seat.activity), *spending]
    return Row(Subject("seat", seat.name, seat.name), cells)


def _activity_cells(activity: SeatActivity | None) -> list[Cell]:
    """Return what a seat is doing, and for how long it has been."""
    match activity:
        case Calling():
            return [Span(f"▸ {activity.step_title}", "busy"), since(activity.since)]
        case HoldingTask():
            stage = "in review" if activity.is_in_review else "has"
            return [f"{stage}: {activity.task_title}", since(activity.since)]
        case RateLimited():
            return [Span(f"usage limit, until {clock(activity.until)}", "warn"), ""]
        case None:
            return [Span("idle", "dim"), ""]


def _claim_row(claim: ClaimView) -> Row:
    resource = claim.resource_id.removeprefix("file:").removeprefix("symbol:")
    kind = claim.claim_type if claim.status == "active" else claim.status
    tone: Tone = "plain" if claim.status == "active" else "warn"
    cells = [Span(resource, tone), Span(kind, "dim"), Span(claim.agent_id, "dim")]
    return Row(subjects.claim_subject(claim), cells)


def _queue_row(entry: QueueEntry) -> Row:
    if entry.stage == "queued":
        stage = Span(f"queued #{entry.jobs_ahead}")
    elif entry.batch_size:
        stage = Span(f"batch of {entry.batch_size}", "busy")
    else:
        stage = _STAGES.get(entry.stage) or status(entry.stage)
    return Row(subjects.proposal_subject(entry.proposal), [stage, entry.proposal.title])
