"""The catalogue of events, and the rule that every write emits one."""

import json
import subprocess
import sys
import typing

import pytest

from roundtable.config.schema import Budget
from roundtable.journal.run_commands import OpenRun
from roundtable.journal.step_commands import BeginStep, DropStep, ModelCall, StepKey
from roundtable.landing.queue_commands import EnqueueTests, TakeJob
from roundtable.store import events
from roundtable.store.database import Reader, open_for_writing
from roundtable.store.writer import Command, Writer
from roundtable.table.briefing import briefing, session_to_resume
from roundtable.table.session_commands import Heartbeat, Register

STEP = "name attempt"
CLAIM = "actor_id task_id claim_id agent_id resource_id"
PROPOSAL = "actor_id task_id proposal_id revision title"
# The keys of each type, as the first release stored them.
RELEASED = {
    "run.started": "goal",
    "run.resumed debate.interjected debate.collected": "",
    "run.adjourned": "sitting cycles",
    "run.ended": "status",
    "run.note": "level text",
    "step.began": f"{STEP} seat provider model is_repair",
    "step.ended": f"{STEP} status headline seconds tokens",
    "step.rejected": f"{STEP} problem",
    "step.lost": STEP,
    "debate.opened": "part title agents",
    "debate.taken_up": "again",
    "debate.advanced": "round phase",
    "debate.remark": "kind round agent",
    "claim.waiting": "actor_id task_id resource_id",
    "claim.refused": "actor_id task_id reason",
    "claim.granted claim.renewed": f"{CLAIM} claim_type",
    "claim.released claim.revoked claim.expired claim.suspended": f"{CLAIM} reason",
    "session.registered": "actor_id session_id adapter",
    "session.changed session.stale session.ended": "actor_id session_id status",
    "task.created": "actor_id task_id title",
    "task.updated": "actor_id task_id status assigned_agent_id",
    "task.set_aside": "actor_id task_id title reason",
    "agent.turn_requested": "actor_id",
    "agent.turn_scheduled agent.turn_started": "actor_id agent_id request_event_id",
    "agent.turn_completed agent.turn_timed_out": "actor_id agent_id request_event_id",
    "memory.recorded memory.marked_stale": "actor_id task_id memory_id title",
    "decision.recorded": "actor_id task_id decision_id title",
    "proposal.created proposal.revised proposal.review_requested patch.queued": PROPOSAL,
    "proposal.rejected patch.refused": f"{PROPOSAL} reason",
    "vote.cast security.reviewed": f"{PROPOSAL} status",
    "patch.applied patch.rolled_back": f"{PROPOSAL} transaction_id",
    "approval.requested approval.approved approval.denied": "actor_id task_id approval_id proposal_id title",
    "approval.answered": "actor_id task_id approval_id proposal_id title",
    "test.finished": "actor_id task_id test_run_id proposal_id status",
}
OPEN_RUN = OpenRun(run_id="r", run_kind="pipeline", epoch="e", budget=Budget(), facts={})
REGISTER = Register(id="s", agent_id="ann", adapter="any", cwd="/")
KEY = StepKey(run_id="r", name="plan", attempt=1)


class Forgetful(Command):
    kind = "test.forgetful"
    run_id: str

    def apply(self, db, now):
        db.execute("UPDATE runs SET seconds = 1 WHERE id = ?", (self.run_id,))


@pytest.fixture
def db(tmp_path):
    db = open_for_writing(tmp_path / "db")
    db.execute("BEGIN")
    yield db
    db.close()


@pytest.fixture
def emitted_by(tmp_path):
    """Commit commands with the real writer, and return the events of the last one."""
    writer, reader, sent = Writer(tmp_path / "db"), Reader(tmp_path / "db"), []

    def emitted_by(*commands):
        for command in commands:
            with reader.snapshot(or_empty=True) as db:
                cursor = events.last_event_id(db)
            sent.append(command)
            (reply,) = writer.commit([(str(len(sent)), command)])
            assert not isinstance(reply, Exception)
        with reader.snapshot() as db:
            return events.events_after(db, None, cursor)

    yield emitted_by
    writer.close()


def sample_fields(event_class):
    names = typing.get_type_hints(event_class).keys() - typing.get_type_hints(events.Event).keys()
    return {name: f"some {name}" for name in names}


def test_the_catalogue_has_the_released_types_with_their_keys():
    for types, keys in RELEASED.items():
        for stored_type in types.split():
            event_class = events.CATALOGUE[stored_type]
            released = dict.fromkeys(keys.split(), "some value")  # a key that is added must be optional
            assert list(event_class(run_id=None, **released).data) == list(released)
            assert not event_class.is_internal


def test_every_event_class_is_read_back_as_it_was_emitted(db):
    for event_class in events.CATALOGUE.values():
        fields = sample_fields(event_class)
        event_id = events.emit(db, 7.0, event_class(run_id="r", **fields))
        (read,) = events.events_after(db, "r", event_id - 1)
        assert read == event_class(id=event_id, at=7.0, run_id="r", **fields)
        assert (read.type, read.data) == (event_class.type, fields)
        assert event_class.__doc__


def test_an_optional_key_is_absent_and_a_required_one_is_null():
    assert events.StepBegan(run_id="r", name="a", attempt=1).data == {"name": "a", "attempt": 1}
    assert events.TurnRequested(run_id="r", actor_id=None).data == {"actor_id": None}


def test_an_event_is_immutable_and_has_exactly_its_fields():
    with pytest.raises(AttributeError):
        events.RunEnded(run_id="r", status="failed").status = "succeeded"
    with pytest.raises(TypeError, match="status"):
        events.RunEnded(run_id="r")
    with pytest.raises(TypeError, match="colour"):
        events.RunResumed(run_id="r", colour="red")


@pytest.mark.parametrize(
    ("stored_type", "data", "expected"),
    [
        ("run.ended", {"status": "failed", "added_later": 1}, events.RunEnded),
        ("run.ended", {}, events.UnknownEvent),
        ("added.later", {"status": "failed"}, events.UnknownEvent),
    ],
)
def test_a_reader_keeps_what_it_does_not_know(db, stored_type, data, expected):
    db.execute("INSERT INTO events (at, type, data) VALUES (0, ?, ?)", (stored_type, json.dumps(data)))
    (event,) = events.events_after(db, None, 0)
    assert (type(event), event.type, event.data) == (expected, stored_type, data)


def test_the_writer_emits_an_event_for_a_change_that_has_none(emitted_by):
    (event,) = emitted_by(OPEN_RUN, Forgetful(run_id="r"))
    assert (type(event), event.run_id, event.command) == (events.StoreChanged, "r", "test.forgetful")


def test_a_heartbeat_and_a_command_that_changes_nothing_emit_no_event(emitted_by):
    assert emitted_by(Forgetful(run_id="no such run")) == []
    assert emitted_by(REGISTER, Heartbeat(id="s")) == []


def test_a_command_with_an_event_of_its_own_emits_only_that(emitted_by):
    call = ModelCall(seat="x", provider="p", model="m", prompt=["hi"])
    for command, expected in [
        (OPEN_RUN, events.RunStarted),
        (BeginStep(key=KEY, epoch="e", input_hash="h", call=call), events.StepBegan),
        (DropStep(key=KEY), events.StepDropped),
        (EnqueueTests(proposal_id=None, task_id=None, command=None, run_id="r"), events.TestRunQueued),
        (TakeJob(job=1), events.JobTaken),
    ]:
        assert [(type(event), event.run_id) for event in emitted_by(command)] == [(expected, "r")]


def test_a_briefing_leaves_out_internal_events(emitted_by, tmp_path):
    emitted_by(REGISTER, OPEN_RUN, Forgetful(run_id="r"))
    with Reader(tmp_path / "db").snapshot() as db:
        told = briefing(db, session_to_resume(db, "s", None), 0)
    assert ([event["type"] for event in told["events"]], told["events_left_out"]) == (["run.started"], 0)


def test_reading_events_does_not_import_pydantic():
    script = "import sys, roundtable.store.events; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], env={}).returncode == 0
