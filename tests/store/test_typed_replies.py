"""A command's reply has its declared type, the first time and when it is replayed."""

import json
import typing
import uuid

import pytest

from roundtable.config.schema import Budget
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.journal.run_commands import OpenRun
from roundtable.journal.step_commands import BeginStep, Grant, StepKey
from roundtable.landing import (
    proposal_commands,
    queue_commands,
    replies,
    review_commands,
    transaction_commands,
)
from roundtable.store.rpc import write as write_through
from roundtable.store.writer import Command, Writer
from roundtable.table import memory, records, session_commands, tasks, tick, turns
from roundtable.table.claim_commands import EndClaim, TakeClaims
from roundtable.table.claim_queue import ClaimItem, ClaimRequest
from roundtable.table.resources import Resource
from roundtable.workflows.debate import commands as debate_commands
from roundtable.workflows.team import commands as team_commands


@pytest.fixture
def write(tmp_path):
    writer = Writer(tmp_path / "db")

    def write(command, request_id=None):
        def call(name, kind, body, timeout, request_id):
            (reply,) = writer.commit([(request_id or uuid.uuid4().hex, type(command).model_validate(body))])
            if isinstance(reply, RoundtableError):
                raise reply
            return json.loads(json.dumps(reply))

        return write_through(call, Redactor({}), command, request_id)

    yield write
    writer.close()


def command_classes(base=Command):
    for each in base.__subclasses__():
        yield from [each] if "kind" in vars(each) and each.__module__.startswith("roundtable") else []
        yield from command_classes(each)


def test_every_command_declares_a_precise_reply():
    declared = {each: typing.get_type_hints(each.apply)["return"] for each in command_classes()}
    assert {
        *debate_commands.COMMANDS,
        *team_commands.COMMANDS,
        *transaction_commands.COMMANDS,
    } <= declared.keys()
    assert [each for each, reply in declared.items() if reply is object or "Any" in str(reply)] == []


def test_a_replayed_reply_has_the_type_of_the_first(write):
    write(OpenRun(run_id="r", run_kind="pipeline", epoch="e", budget=Budget(), facts={}))
    for command, reply_type in [
        (BeginStep(key=StepKey(run_id="r", name="a", attempt=1), epoch="e", input_hash="h"), Grant),
        (queue_commands.EnqueueTests(proposal_id=None, task_id=None, command=None), replies.QueuedTests),
    ]:
        first, again = write(command, command.kind), write(command, command.kind)
        assert (type(first), type(again), again) == (reply_type, reply_type, first)


def test_records_have_the_keys_that_their_types_declare(write):
    def checked(command):
        reply, declared = write(command), typing.get_type_hints(command.apply)["return"]
        assert reply.keys() == declared.__required_keys__
        return reply

    write(tick.OpenTableRun(run_id="r", goal="g", resume=False))
    checked(session_commands.Register(id="s", agent_id="ann", adapter="any", cwd="/"))
    checked(turns.RequestTurn(run_id="r", agent_id="ann", reason_md=""))
    checked(
        memory.RecordDecision(decision="d", rationale_md="", decided_by="ann", proposal_id=None, task_id=None)
    )
    note = {"scope": "s", "memory_kind": "fact", "title": "t", "body_md": "", "importance": 1}
    checked(memory.RecordMemory(**note, source_event_id=None, task_id=None, agent_id=None))
    fields = {"title": "t", "body_md": "", "priority": 0, "risk": "low", "depends_on": []}
    task = checked(tasks.CreateTask(**fields, assigned_agent_id=None, run_id=None, actor=None))

    terms = {"session_id": None, "task_id": None, "run_id": None, "rationale": "", "ttl_seconds": 9}
    item = ClaimItem(resource=Resource("file", "a"), claim_type="write")
    request = ClaimRequest(wishes=[item], agent_id="ann", resume_policy="hold", **terms)
    (claim,) = checked(TakeClaims(request=request, wait_seconds=0))["claims"]
    assert claim.keys() == records.ClaimRecord.__required_keys__
    checked(EndClaim(claim_id=claim["id"], status="released", actor=("ann", None)))

    details = {"affected_resources": [], "expected_tests": [], "rollback_notes": ""}
    meta = {"task_id": task["id"], "author": ("ann", None), "title": "t", "summary_md": "", "risk": "low"}
    revision = proposal_commands.Revision(patch="", changes=[], secrets=[])
    proposal = checked(
        proposal_commands.Propose(meta=meta | {"details": details}, branch=None, revision=revision)
    )
    by_bob = {"proposal_id": proposal["id"], "revision": 1, "agent_id": "bob", "session_id": None}
    checked(review_commands.CastVote(**by_bob, vote="approve", reason_md="", confidence=None))
    checked(review_commands.ReviewSecurity(**by_bob, verdict=None, summary_md="", findings=[]))
    question = {"subject": "s", "reason_md": "", "task_id": None, "requested_by": None}
    checked(review_commands.RequestApproval(**question, proposal_id=proposal["id"]))
