"""The patches that a table run has landed."""

from dataclasses import dataclass

from roundtable.views.store import MAX_ROWS, Store

_OF_A_RUN = f"""
    SELECT transactions.id, transactions.status, tasks.title, commit_id, transactions.created_at
    FROM transactions JOIN tasks ON tasks.id = task_id
    WHERE run_id = ? ORDER BY transactions.number DESC LIMIT {MAX_ROWS}"""


@dataclass(frozen=True)
class LandingView:
    """One landing, by the id that `rollback` takes."""

    id: str
    status: str
    title: str  # of its task
    commit: str | None  # None if it landed in the checkout
    created_at: float

    @property
    def can_be_rolled_back(self) -> bool:
        return self.status == "applied"


def landings_of(store: Store, run_id: str) -> list[LandingView]:
    """Return a run's latest landings, newest first."""
    with store.snapshot() as db:
        return [LandingView(*row) for row in db.execute(_OF_A_RUN, (run_id,))]
