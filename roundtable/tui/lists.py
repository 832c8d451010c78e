"""The rows of the tabs that are one list each."""

from collections import deque
from typing import NamedTuple

from roundtable.tui import subjects
from roundtable.tui.content import Cell, Row, Span, Subject, clock, since, status
from roundtable.tui.data_source import DataSource
from roundtable.tui.overview import run_row
from roundtable.views.debates import recent_debates
from roundtable.views.event_search import MAX_EVENTS, EventView, search_events
from roundtable.views.events import latest_cursor
from roundtable.views.locate import repository_runs
from roundtable.views.overview import listed_run
from roundtable.views.proposals import ProposalView, recent_proposals
from roundtable.views.store import MAX_ROWS
from roundtable.views.table import row_count
from roundtable.views.tasks import TaskView, recent_tasks


class Rows(NamedTuple):
    """The content of a list."""

    shown: list[Row]
    total: int = 0  # the number of records, if `shown` may leave some out


def runs(source: DataSource) -> Rows:
    """Return the runs about the repository, from every store."""
    found, rows = repository_runs(source.root, source.env), []
    for each in found[:MAX_ROWS]:
        holder = source.of_store(each.known)
        row = run_row(holder, listed_run(holder.store, each.run, is_live=holder.is_live))
        kind, title, name, state, _, cost = row.cells
        rows.append(Row(row.subject, [kind, title, name, state, cost, since(each.run.created_at)]))
    return Rows(rows, len(found))


def tasks(source: DataSource) -> Rows:
    return Rows([_task_row(task) for task in recent_tasks(source.store)], row_count(source.store, "tasks"))


def _task_row(task: TaskView) -> Row:
    is_waiting = task.status == "open" and task.unmet_needs
    state = Span(f"needs {task.unmet_needs} more", "dim") if is_waiting else status(task.status)
    cells = [state, task.title, Span(task.owner or "", "dim"), Span(task.id, "dim"), since(task.updated_at)]
    return Row(subjects.task_subject(task), cells)


def proposals(source: DataSource) -> Rows:
    rows = [_proposal_row(proposal) for proposal in recent_proposals(source.store)]
    return Rows(rows, row_count(source.store, "proposals"))


def _proposal_row(proposal: ProposalView) -> Row:
    votes = proposal.votes
    cells: list[Cell] = [
        status(proposal.status),
        proposal.title,
        Span(proposal.author, "dim"),
        str(proposal.revision),
        Span(f"+{votes.approving} -{votes.opposing}", "warn" if votes.opposing else "good") if votes else "",
        since(proposal.created_at),
    ]
    return Row(subjects.proposal_subject(proposal), cells)


def debates(source: DataSource) -> Rows:
    rows = [
        Row(
            subjects.debate_subject(debate),
            [
                subjects.debate_link(source, debate),
                debate.params.title,
                Span("→".join(debate.params.agents), "dim"),
                subjects.debate_state(debate),
                subjects.cost(debate.run.spend.total),
            ],
        )
        for debate in recent_debates(source.store)
    ]
    return Rows(rows, row_count(source.store, "debates"))


def actors(source: DataSource) -> Rows:
    """Return the supervisor's row, and below it one for each of its children."""
    owner, children = source.live.owner, source.live.actors()
    if not owner:
        return Rows([])
    name = f"roundtable {owner.resident}" if owner.resident else "supervisor"
    state = Span("not answering", "bad") if children is None else Span("running", "good")
    rows = [Row(Subject("actor", "supervisor", name), [Span(name, "strong"), str(owner.pid), state, "", ""])]
    for place, child in enumerate(children or (), start=1):
        cells: list[Cell] = [
            f"{'└─' if place == len(children or ()) else '├─'} {child.name}",
            str(child.pid or ""),
            Span("running", "good") if child.state == "running" else status(child.state),
            Span(str(child.restarts), "warn" if child.restarts else "dim"),
            child.last_crash.reason if child.last_crash else "",
        ]
        rows.append(Row(Subject("actor", child.name, child.name), cells))
    return Rows(rows)


class EventRows:
    """Loads the newest events that contain every word of a filter. Later calls read only what is new."""

    def __init__(self, filter_text: str = "") -> None:
        self._filter_text, self._cursor = filter_text, 0
        self._rows: deque[Row] = deque(maxlen=MAX_EVENTS)

    def __call__(self, source: DataSource) -> Rows:
        if latest_cursor(source.store) < self._cursor:  # the store has been replaced
            self._cursor, self._rows = 0, deque(maxlen=MAX_EVENTS)
        matches = search_events(source.store, self._filter_text, self._cursor)
        self._rows.extendleft(map(_event_row, reversed(matches.events)))
        self._cursor = matches.cursor
        return Rows(list(self._rows))


def _event_row(event: EventView) -> Row:
    tone = status(event.status).tone
    kind = Span(event.type, tone if tone in ("bad", "warn") else "busy")
    cells: list[Cell] = [Span(clock(event.at), "dim"), kind, event.actor, " · ".join(event.details)]
    return Row(Subject("event", str(event.id), event.type), cells)
