import pytest

from roundtable.store.database import open_for_writing
from roundtable.table.claim_commands import EndClaim, TakeClaims
from roundtable.table.claim_queue import ClaimItem, ClaimRequest
from roundtable.table.resources import Resource


class Store:
    """The real schema and commands, on a clock that the test sets."""

    def __init__(self, path):
        self.db, self.now = open_for_writing(path), 1000.0
        self.db.execute("BEGIN")  # never committed, so nothing waits on the disk

    def apply(self, command):
        self.db.execute("SAVEPOINT command")
        try:
            return command.apply(self.db, self.now)
        except Exception:
            self.db.execute("ROLLBACK TO command")
            raise
        finally:
            self.db.execute("RELEASE command")

    def take(self, agent, *resources, wait=0, type="write", ttl=900, session=None, policy="hold"):
        resources = [each if isinstance(each, Resource) else Resource("file", each) for each in resources]
        petition = ClaimRequest(
            wishes=[ClaimItem(resource=each, claim_type=type) for each in resources],
            agent_id=agent,
            session_id=session,
            task_id=None,
            run_id=None,
            rationale="",
            resume_policy=policy,
            ttl_seconds=ttl,
        )
        return self.apply(TakeClaims(request=petition, wait_seconds=wait))

    def release_all(self, agent):
        query = "SELECT id FROM claims WHERE agent_id = ? AND status = 'active'"
        for (claim_id,) in self.db.execute(query, (agent,)).fetchall():
            self.apply(EndClaim(claim_id=claim_id, status="released", actor=(agent, None)))

    @property
    def held(self):
        return {
            tuple(row) for row in self.db.execute("SELECT agent_id, path FROM claims WHERE status = 'active'")
        }

    def refusal(self, taken):
        return self.db.execute("SELECT refusal FROM waiters WHERE ticket = ?", (taken["ticket"],)).fetchone()[
            0
        ]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "db")
    yield store
    store.db.close()
