"""A table run's tasks as a board. It takes a few queries, however many tasks there are."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from roundtable.checks.evidence import Evidence
from roundtable.journal.records import Run
from roundtable.views.store import Store
from roundtable.views.tasks import TaskView, tasks_of_run

_COLUMNS = {
    "open": "To do",
    "in_progress": "In progress",
    "in_review": "In review",
    "blocked": "Blocked",
    "done": "Done",
    "cancelled": "Cancelled",
}
_SHOWN_ONLY_WITH_TASKS = ("blocked", "cancelled")
_NEEDS = "SELECT task_id, needs FROM tasks JOIN task_needs ON task_id = id WHERE run_id = ?"
_EVIDENCE = """SELECT tasks.id, json_extract(verdict, '$.evidence') FROM tasks
               CROSS JOIN proposals ON proposals.task_id = tasks.id
               CROSS JOIN transactions ON proposal_id = proposals.id
               WHERE tasks.run_id = ? AND +proposals.status = 'applied'"""


@dataclass(frozen=True)
class Card:
    """A task on the board."""

    number: int  # within its run, from 1
    task: TaskView
    needs: list[str]  # the ids of the run's tasks that it depends on
    evidence: Evidence | None  # once it has landed


class Column(NamedTuple):
    status: str
    name: str
    cards: list[Card]


@dataclass(frozen=True)
class Board:
    """A run's tasks by their ids, the most urgent first."""

    cards: dict[str, Card]

    @property
    def columns(self) -> list[Column]:
        columns = (
            Column(status, name, [card for card in self.cards.values() if card.task.status == status])
            for status, name in _COLUMNS.items()
        )
        return [each for each in columns if each.cards or each.status not in _SHOWN_ONLY_WITH_TASKS]

    def needed_by(self, card: Card) -> list[Card]:
        return [self.cards[task_id] for task_id in card.needs]

    def depending_on(self, card: Card) -> list[Card]:
        return [each for each in self.cards.values() if card.task.id in each.needs]


def board_of(store: Store, run: Run) -> Board:
    with store.snapshot() as db:
        ids = db.execute("SELECT id FROM tasks WHERE run_id = ? ORDER BY number", (run.id,))
        numbers = {task_id: number for number, (task_id,) in enumerate(ids, 1)}
        evidence = {task_id: kind for task_id, kind in db.execute(_EVIDENCE, (run.id,))}  # noqa: C416
        needs = defaultdict(list)
        for task_id, needed in db.execute(_NEEDS, (run.id,)):
            if needed in numbers:
                needs[task_id].append(needed)
        tasks = tasks_of_run(store, run.id)
    return Board(
        {
            task.id: Card(
                numbers[task.id], task, sorted(needs[task.id], key=numbers.__getitem__), evidence.get(task.id)
            )
            for task in tasks
        }
    )
