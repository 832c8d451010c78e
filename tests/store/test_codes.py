"""Refusals and gate failures carry a code, which survives the wire and the store."""

import pytest

from roundtable.config.policy import Policy
from roundtable.core.errors import BadPatch, ConfigError, GitError, Refused, SetUpFailed, StoreError
from roundtable.landing import gates
from roundtable.landing.proposal_commands import ProposalMeta, Propose, Revision
from roundtable.landing.queue_commands import EnqueueLanding, RefuseJob
from roundtable.landing.records import find_proposal
from roundtable.landing.review_commands import CastVote
from roundtable.store.database import open_for_writing
from roundtable.store.migrations import MIGRATIONS
from roundtable.store.rows import stored_refusal
from roundtable.store.rpc import error_from_wire, wire_code
from roundtable.table.claim_commands import TakeClaims
from roundtable.table.claim_queue import ClaimItem, ClaimRequest, grant_waiting
from roundtable.table.resources import Resource
from roundtable.table.tasks import CreateTask


@pytest.fixture
def db(tmp_path):
    db = open_for_writing(tmp_path / "db")
    db.execute("BEGIN")
    yield db
    db.close()


@pytest.fixture
def proposal(db):
    fields = {"title": "t", "body_md": "", "priority": 0, "risk": "low", "depends_on": []}
    task = CreateTask(**fields, assigned_agent_id=None, run_id=None, actor=None).apply(db, 0)
    meta = ProposalMeta(
        task_id=task["id"], author=("ann", None), title="t", summary_md="", risk="low", details={}
    )
    made = Propose(meta=meta, branch=None, revision=Revision(patch="", changes=[], secrets=[])).apply(db, 0)
    return find_proposal(db, made["id"])


def take(db, agent, *paths, wait=0):
    items = [ClaimItem(resource=Resource("file", path), claim_type="write") for path in paths]
    terms = {"session_id": None, "task_id": None, "run_id": None, "rationale": "", "ttl_seconds": 900}
    request = ClaimRequest(wishes=items, agent_id=agent, resume_policy="hold", **terms)
    return TakeClaims(request=request, wait_seconds=wait).apply(db, 0)


@pytest.mark.parametrize(
    ("sent", "arrives_as"),
    [
        (Refused("no", code="task_taken"), Refused),
        (Refused("no", code="set_up_failed"), Refused),
        (BadPatch("no", code="merge_conflict"), BadPatch),
        (SetUpFailed("no"), ConfigError),
        (StoreError("no"), StoreError),
        (GitError("no"), Refused),
    ],
)
def test_an_error_keeps_its_code_across_the_wire(sent, arrives_as):
    received = error_from_wire(wire_code(sent), str(sent))
    assert (type(received), received.code, str(received)) == (arrives_as, sent.code, "no")


def test_each_way_to_be_refused_a_claim_has_its_own_code(db):
    take(db, "ann", "a")
    take(db, "bob", "b")
    take(db, "bob", "a", "c", wait=60)
    for agent, path, wait, code in [
        ("cat", "a", 0, "claim_conflict"),
        ("cat", "c", 0, "claim_queue_ahead"),
        ("ann", "b", 60, "claim_deadlock"),
    ]:
        with pytest.raises(Refused) as raised:
            take(db, agent, path, wait=wait)
        assert raised.value.code == code
    grant_waiting(db, 61)
    assert stored_refusal(db.execute("SELECT * FROM waiters").fetchone()).code == "claim_conflict"


def test_a_job_is_read_back_with_the_code_of_its_refusal(db, proposal):
    job = EnqueueLanding(proposal_id=proposal.id, revision=1, actor=None).apply(db, 0)
    RefuseJob(job=job, refusal="no", code="set_up_failed").apply(db, 0)
    error = stored_refusal(db.execute("SELECT * FROM jobs").fetchone())
    assert (str(error), error.code) == ("no", "set_up_failed")


def test_a_refusal_from_before_codes_is_still_readable(tmp_path):
    old = open_for_writing(tmp_path / "old", MIGRATIONS[:1])
    old.execute("INSERT INTO jobs (status, refusal) VALUES ('refused', 'no')")
    old.close()
    db = open_for_writing(tmp_path / "old")
    error = stored_refusal(db.execute("SELECT * FROM jobs").fetchone())
    db.close()
    assert (str(error), error.code) == ("no", "unrecorded")


def test_a_landing_is_refused_with_the_code_of_its_first_gate_failure(db, proposal):
    by_bob = {"proposal_id": proposal.id, "revision": 1, "agent_id": "bob", "session_id": None}
    CastVote(**by_bob, vote="veto", reason_md="it is wrong", confidence=None).apply(db, 0)
    found = gates.Inspection(revision=1, policy=Policy(), unclaimed=["ann holds no write claim on file:a"])
    context = gates.GateContext(db, 0, proposal, found)

    assert [(failure.gate, failure.code) for failure in gates.failures(context)] == [
        ("claims", "unclaimed_change"),
        ("votes", "vetoed"),
        ("votes", "too_few_approvals"),
    ]
    with pytest.raises(Refused) as raised:
        gates.require_passed(context)
    assert raised.value.code == "unclaimed_change"
    line = "- votes: bob has vetoed it (it is wrong). Send a new patch, or have them vote again"
    assert line in str(raised.value).splitlines()
