"""Seat actors and the writer under a real supervisor, with no command above them."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from roundtable.agents.seat import Job, JobResult
from roundtable.config.schema import Budget
from roundtable.core.errors import Refused
from roundtable.core.secrets import Redactor
from roundtable.journal.records import all_attempts
from roundtable.journal.run_commands import OpenRun
from roundtable.journal.step_commands import FinishStep, StepKey
from roundtable.store.database import Reader
from roundtable.store.deferred import DeferredWrite
from roundtable.workflows.pipeline.inputs import from_file
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable_actors.calls import call_through
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.spec import ChildSpec
from roundtable_supervisor.supervisor import Supervisor
from roundtable_supervisor.wire import SUPERVISOR
from tests.support.waiting import until


def opening(epoch="s", **caps):
    return OpenRun(run_id="r", run_kind="pipeline", epoch=epoch, budget=Budget(**caps), facts={})


def key(name="a", attempt=1):
    return StepKey(run_id="r", name=name, attempt=attempt)


class Seats:
    """Two seats and a writer, with a run that is open."""

    def __init__(self, project, client):
        self.call, self._reader = call_through(client), Reader(project.root / "db")
        preflight = PipelinePreflight(from_file(project.file, project.env), project.env, print)
        self._turn = preflight.spec("r").seats["critic"][0]

    def take_turn(self, name, seat=0, **options):
        job = Job(key=key(name), epoch="s", seat="x", input_hash="h", turn=self._turn, **options)
        return JobResult.model_validate(self.call(f"seat:{seat}", "turn.take", job.model_dump(mode="json")))

    def statuses(self):
        with self._reader.snapshot() as db:
            return {each.name: each.status for each in all_attempts(db, "r")}


@pytest.fixture
def seats(project):
    project.save()
    directory = socket_directory("roundtable-test", project.root)
    supervisor = Supervisor(directory, try_lock(project.root / "lock"), on_crash=print, env=project.env)
    store = {"path": str(project.root / "db"), "owner_lock": str(project.root / "lock")}
    tree = [ChildSpec("storage", "roundtable_actors.storage:Storage", store)]
    tree += [ChildSpec(f"seat:{n}", "roundtable_actors.seat:Seat", stage=1) for n in range(2)]
    with contextlib.closing(supervisor), Client(directory) as client:
        client.call(SUPERVISOR, "start_children", list(map(asdict, tree)))
        client.call("storage", OpenRun.kind, opening(max_calls=2).model_dump())
        yield Seats(project, client)


def test_of_eight_turns_asked_for_at_once_exactly_two_start(seats, model):
    with ThreadPoolExecutor(8) as pool:
        halts = list(pool.map(lambda n: seats.take_turn(str(n), n % 2).halted_by, range(8)))
    assert (halts.count("max_calls"), len(model.requests)) == (6, 2)


def test_a_seat_stores_a_reply_that_its_runner_never_does(seats):
    finish = seats.take_turn("a", defers_storing=True).finish
    until(lambda: seats.statuses() == {"a": "done"}, "the seat to store its reply")
    # A runner that was only slow sends the same write, and is not refused.
    assert seats.take_turn("b", 1, deferred=[finish]).committed == [finish.request_id]


def test_a_restarted_runner_is_handed_the_same_reply(seats, model, monkeypatch):
    monkeypatch.setattr("roundtable.agents.seat.MAX_DEFERRAL_S", 600)
    first, again = (seats.take_turn("a", defers_storing=True).finish for _ in range(2))
    assert (again, seats.statuses(), len(model.requests)) == (first, {"a": "open"}, 1)
    seats.call("seat:0", "turn.cancel", "r")
    until(lambda: seats.statuses() == {"a": "done"}, "a cancel to store the reply")


def test_a_reply_is_stored_although_a_cap_refuses_the_next_call(seats, monkeypatch):
    monkeypatch.setattr("roundtable.agents.seat.MAX_DEFERRAL_S", 600)
    seats.take_turn("a")
    finish = seats.take_turn("b", defers_storing=True).finish
    assert seats.take_turn("c", 1, deferred=[finish]).halted_by == "max_calls"
    assert seats.statuses() == {"a": "done", "b": "done"}


def test_no_call_is_made_after_a_deferred_write_that_is_refused(seats, model):
    never_begun = DeferredWrite.of(FinishStep(key=key("a")), Redactor({}))
    with pytest.raises(Refused, match="superseded"):
        seats.take_turn("b", deferred=[never_begun])
    assert not model.requests
    assert seats.statuses() == {}  # an open step would hold its provider's slot
