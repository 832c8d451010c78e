"""A run's pull request, as the store knows it. Reading it contacts no forge."""

from dataclasses import dataclass
from typing import Any

from roundtable.journal.pull_requests import PullRequestRecord, Round, pull_request_of, rounds_of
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


def pull_request_view(store: Store, run_id: str) -> PullRequestView | None:
    with store.snapshot() as db:
        record = pull_request_of(db, run_id)
        return PullRequestView(record, rounds_of(db, run_id)) if record else None
