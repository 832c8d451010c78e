"""The merge queue, with the proposals that are not yet queued and those that have just landed."""

from dataclasses import dataclass

from roundtable.views.proposals import ProposalView, named_proposal
from roundtable.views.store import MAX_ROWS, Store

_LANDINGS_SHOWN = 5


@dataclass(frozen=True)
class QueueEntry:
    """A proposal and how far it has come.

    `stage` is "testing" or "landing" for the first in the queue and its batch, and "queued" for the others.
    For a proposal that is not yet queued, it is "needs_approval" or the proposal's status. For one that has
    landed, it is the landing's status.
    """

    proposal: ProposalView
    stage: str
    jobs_ahead: int = 0
    batch_size: int = 0  # of the patches that are being tested together, if it is one of them


def merge_queue(store: Store) -> list[QueueEntry]:
    """Return the queued proposals in order, then those awaiting approval or review, then recent landings."""
    with store.snapshot() as db:
        query = f"SELECT * FROM jobs WHERE status = 'waiting' ORDER BY number LIMIT {MAX_ROWS}"
        jobs = db.execute(query).fetchall()
        leaders = {job["number"] for job in jobs}  # a batch is over once its first job is
        batch = [job["proposal_id"] for job in jobs if job["batch"] in leaders]
        stages: dict[str | None, tuple[str, int, int]] = dict.fromkeys(batch, ("landing", 0, len(batch)))
        for place, job in enumerate(sorted(jobs, key=lambda job: job["batch"] not in leaders)):
            work = "testing" if job["test_run_id"] else "landing"
            stages.setdefault(job["proposal_id"], ("queued" if place else work, place, 0))
        for query in (
            f"""SELECT proposal_id, 'needs_approval' FROM approvals
                WHERE status = 'requested' AND proposal_id IS NOT NULL LIMIT {MAX_ROWS}""",
            f"SELECT id, status FROM proposals WHERE status IN ('pending', 'in_review') LIMIT {MAX_ROWS}",
            f"SELECT proposal_id, status FROM transactions ORDER BY number DESC LIMIT {_LANDINGS_SHOWN}",
        ):
            for proposal_id, stage in db.execute(query):
                stages.setdefault(proposal_id, (stage, 0, 0))
        # A test run need not be for a proposal.
        return [QueueEntry(named_proposal(store, key), *stage) for key, stage in stages.items() if key]


def queue_of_run(store: Store, run_id: str) -> list[QueueEntry]:
    """Return a run's entries that have yet to land. The jobs ahead of them may be those of other runs."""
    query = "SELECT proposals.id FROM tasks JOIN proposals ON task_id = tasks.id WHERE tasks.run_id = ?"
    with store.snapshot() as db:
        own = {proposal_id for (proposal_id,) in db.execute(query, (run_id,))}
        return [each for each in merge_queue(store) if each.proposal.id in own and each.proposal.is_open]
