"""A run's pull request, as the store knows it. Reading it contacts no forge."""

from dataclasses import dataclass
from typing import Any

from roundtable.config.task import TaskChoices
from roundtable.journal.pull_requests import (
    PullRequestRecord,
    Round,
    last_line_of_round,
    pull_request_of,
    rounds_of,
)
from roundtable.journal.records import Run
from roundtable.table.runs import stored_gates
from roundtable.views.store import Store


@dataclass(frozen=True)
class PullRequestView:
    """A pull request, and the rounds in which its run has answered feedback."""

    record: PullRequestRecord
    rounds: list[Round]

    def as_json(self) -> dict[str, Any]:
        """Return the keys that `pr --json` prints about it."""
        rounds = [
            {
                "number": each.number,
                "feedback": [item.label for item in each.feedback],
                "outcome": each.outcome,
            }
            for each in self.rounds
        ]
        link = {"number": self.record.number, "url": self.record.url}
        return {"pr": link, "state": self.record.state, "commit": self.record.head, "rounds": rounds}


def task_of(store: Store, run: Run) -> TaskChoices | None:
    """Return what `do` was asked for, with any issue, or None if another command started the run."""
    if task := run.facts.get("task"):
        return TaskChoices.model_validate(task)
    with store.snapshot() as db:
        return gates.task if (gates := stored_gates(db, run.id)) else None


def is_still_to_be_opened(store: Store, run: Run) -> bool:
    """Return whether `do --pr` has asked for a pull request that the run does not have yet."""
    return bool((task := task_of(store, run)) and task.pull_request and not pull_request_view(store, run.id))


def as_published(store: Store, run: Run, requirements: list[str]) -> list[str]:
    """Return a run's requirements for its pull request's text.

    Those made from an issue or from feedback are cut to their first line: the rest is on the forge already.
    """
    with store.snapshot() as db:
        endings = tuple(last_line_of_round(each.number) for each in rounds_of(db, run.id))
    is_from_an_issue = bool((task := task_of(store, run)) and task.issue)
    return [
        text.partition("\n")[0] if text.endswith(endings) or (is_from_an_issue and not index) else text
        for index, text in enumerate(requirements)
    ]


def pull_request_view(store: Store, run_id: str) -> PullRequestView | None:
    with store.snapshot() as db:
        record = pull_request_of(db, run_id)
        return PullRequestView(record, rounds_of(db, run_id)) if record else None
