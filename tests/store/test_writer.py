import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.config.schema import Budget
from roundtable.core.errors import Refused, StoreError
from roundtable.journal.records import attempts_at, find_run
from roundtable.journal.run_commands import AddNote, EndRun, OpenRun
from roundtable.journal.step_commands import BeginStep, FinishStep, ModelCall, StepKey
from roundtable.store.database import Reader, open_for_writing
from roundtable.store.events import events_after
from roundtable.store.migrations import MIGRATIONS
from roundtable.store.writer import Writer


def opening(epoch="s", **caps):
    return OpenRun(run_id="r", run_kind="pipeline", epoch=epoch, budget=Budget(**caps), facts={})


def key(name="a", attempt=1):
    return StepKey(run_id="r", name=name, attempt=attempt)


def begin(name="a", attempt=1, epoch="s"):
    call = ModelCall(seat="x", provider="p", model="m", prompt=["hi"])
    return BeginStep(key=key(name, attempt), epoch=epoch, input_hash="h", call=call)


class Store:
    def __init__(self, folder):
        self.writer, self.reader, self.sent = Writer(folder / "db"), Reader(folder / "db"), 0

    def commit(self, *commands):
        self.sent += len(commands)
        return self.writer.commit([(str(self.sent - index), each) for index, each in enumerate(commands)])

    def read(self, query, *args):
        with self.reader.snapshot() as db:
            return query(db, "r", *args)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@given(batches=st.lists(st.lists(st.integers(0, 9), max_size=6), max_size=6))
def test_a_command_takes_effect_once_however_it_is_batched_and_resent(tmp_path_factory, batches):
    folder = tmp_path_factory.mktemp("store")
    for batch in [[], *batches]:
        writer = Writer(folder / "db")  # as after a restart
        writer.commit([(str(n), AddNote(run_id="r", level="info", text=str(n))) for n in batch])
        writer.close()
    told = [int(event.data["text"]) for event in Store(folder).read(events_after, 0)]
    assert told == list(dict.fromkeys(n for batch in batches for n in batch))


def test_a_repeated_id_gets_the_first_reply(store):
    store.commit(opening(max_calls=1))
    first, again = store.writer.commit([("same", begin()), ("same", begin())])
    assert first == again
    assert first["allowance"]


def test_a_refused_command_leaves_nothing_and_spares_its_batch(store):
    outcomes = store.commit(opening(), FinishStep(key=key("never begun"), reply="orphan"), begin())
    assert [isinstance(outcome, Refused) for outcome in outcomes] == [False, True, False]
    assert [event.type for event in store.read(events_after, 0)] == ["run.started", "step.began"]
    assert store.read(lambda db, _: db.execute("SELECT body FROM texts").fetchall()[0][:]) == ("hi",)


class NoteThenMaybeRefuse(AddNote):
    refuses: str

    def apply(self, db, now) -> None:
        if self.refuses != "at once":
            super().apply(db, now)
        if self.refuses:
            raise Refused(self.text, code="not_permitted")


@given(refusals=st.lists(st.sampled_from(["", "at once", "halfway"]), max_size=6))
def test_only_the_refused_commands_are_undone_however_far_they_got(tmp_path_factory, refusals):
    store = Store(tmp_path_factory.mktemp("store"))
    outcomes = store.commit(
        *(
            NoteThenMaybeRefuse(run_id="r", level="info", text=str(n), refuses=each)
            for n, each in enumerate(refusals)
        )
    )
    store.writer.close()
    assert [isinstance(outcome, Refused) for outcome in outcomes] == list(map(bool, refusals))
    told = [int(event.data["text"]) for event in store.read(events_after, 0)]
    assert told == [n for n, each in enumerate(refusals) if not each]


def test_a_superseded_attempt_and_an_earlier_epoch_are_fenced_out(store):
    store.commit(opening(), begin(attempt=1), begin(attempt=2))
    late, current = store.commit(FinishStep(key=key(attempt=1)), FinishStep(key=key(attempt=2)))
    assert (type(late), current) == (Refused, None)
    assert [attempt.status for attempt in store.read(attempts_at, "a")] == ["lost", "done"]
    ending = EndRun(run_id="r", epoch="s", status="failed", exit_status=1)
    assert list(map(type, store.commit(opening("next"), begin("b"), ending))) == [bool, Refused, Refused]


def test_the_time_between_a_crash_and_its_resume_is_not_charged(tmp_path):
    db = open_for_writing(tmp_path / "db")
    for now, command in (
        (0, opening()),
        (5, begin()),
        (9000, opening("next")),
        (9002, begin("b", epoch="next")),
    ):
        command.apply(db, now)
    assert find_run(db, "r").seconds == 7


def test_a_reader_cannot_write_and_sees_one_moment(store):
    store.commit(opening())
    with store.reader.snapshot() as db:
        before = events_after(db, "r", 0)
        store.commit(begin())
        assert events_after(db, "r", 0) == before
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("DELETE FROM events")


def test_a_migration_applies_whole_or_not_at_all(store, tmp_path):
    store.commit(opening())
    store.writer.close()
    with pytest.raises(sqlite3.OperationalError):
        open_for_writing(tmp_path / "db", [*MIGRATIONS, "CREATE TABLE later (x); NONSENSE"])
    db = open_for_writing(tmp_path / "db", [*MIGRATIONS, "CREATE TABLE later (x)"])
    names = ("user_version", "journal_mode", "synchronous", "fullfsync", "checkpoint_fullfsync")
    pragmas = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in names]
    assert pragmas == [len(MIGRATIONS) + 1, "wal", 2, 1, 1]
    assert find_run(db, "r").status == "running"


def test_a_write_to_a_deleted_file_is_not_acknowledged(tmp_path):
    writer = Writer(tmp_path / "db")
    writer.commit([])
    (tmp_path / "db").unlink()
    assert isinstance(writer.commit([("1", opening())])[0], StoreError)
    writer.close()
