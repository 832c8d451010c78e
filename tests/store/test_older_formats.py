import contextlib
import sqlite3

import pytest

from roundtable.journal.records import attempts_at
from roundtable.store.database import Reader, open_for_writing
from roundtable.store.migrations import MIGRATIONS
from roundtable.table.claims import overlapping
from roundtable.table.resources import Resource


def add_step(db, name):
    db.execute(
        """INSERT OR IGNORE INTO runs (id, kind, status, sitting, budget, facts, created_at, updated_at)
           VALUES ('r', 'pipeline', 'halted', '', '{}', '{}', 0, 0)"""
    )
    query = (
        "INSERT INTO steps (run_id, name, attempt, status, input_hash, began_at) VALUES (?, ?, 1, ?, ?, 0)"
    )
    db.execute(query, ("r", name, "done", "h"))


def steps(reader, **options):
    with reader.snapshot(**options) as db:
        return [tuple(row) for row in db.execute("SELECT name, settings FROM steps ORDER BY rowid")]


@pytest.fixture(params=range(1, len(MIGRATIONS)), ids="format {}".format)
def older(request, tmp_path):
    """A writer's connection to a store in each older format."""
    with contextlib.closing(open_for_writing(tmp_path / "db", MIGRATIONS[: request.param])) as db:
        add_step(db, "first")
        yield db


@pytest.mark.parametrize("or_empty", [False, True])
def test_an_older_store_reads_as_the_newest_format_and_is_not_changed(older, tmp_path, or_empty):
    older.close()
    before, reader = (tmp_path / "db").read_bytes(), Reader(tmp_path / "db")
    reader.verify()
    assert steps(reader, or_empty=or_empty) == [("first", None)]
    with reader.snapshot() as db:
        assert [attempt.status for attempt in attempts_at(db, "r", "first")] == ["done"]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("DELETE FROM steps")
    assert (tmp_path / "db").read_bytes() == before


def test_a_reader_follows_an_older_writer_and_then_the_one_that_migrates(older, tmp_path):
    reader = Reader(tmp_path / "db")
    with reader.snapshot() as first:
        pass
    with reader.snapshot() as second:
        assert second is first, "a store that has not changed is not copied again"
    add_step(older, "second")
    assert steps(reader) == [("first", None), ("second", None)]

    older.close()
    with contextlib.closing(open_for_writing(tmp_path / "db")) as newer:
        newer.execute("UPDATE steps SET settings = '{}' WHERE name = 'second'")
    assert steps(reader) == [("first", None), ("second", "{}")]


def test_the_oracles_stored_lessons_are_brought_to_the_scale_of_other_memories(tmp_path):
    with contextlib.closing(open_for_writing(tmp_path / "db", MIGRATIONS[:1])) as old:
        old.executemany(
            """INSERT INTO memories
               (id, agent_id, scope, kind, title, body_md, importance, status, created_at)
               VALUES (?, ?, 'project', 'lesson', 't', '', 0.5, 'active', 0)""",
            [("m1", "memory_oracle-1"), ("m2", "ann")],
        )
    with contextlib.closing(open_for_writing(tmp_path / "db")) as db:
        stored = dict(db.execute("SELECT agent_id, importance FROM memories").fetchall())
    assert stored == {"memory_oracle-1": 50, "ann": 0.5}


def test_a_claim_from_before_the_keys_were_folded_is_still_found(tmp_path):
    path = "Docs/E\u0301.md"
    with contextlib.closing(open_for_writing(tmp_path / "db", MIGRATIONS[:1])) as old:
        old.execute(
            """INSERT INTO claims VALUES (1, 'c', 't', 'file:' || ?1, 'file', ?1, NULL, '[]', ?2, ?3, 2,
               'ann', NULL, 'write', 'active', NULL, NULL, NULL, '', 'hold', 1, 900, 0, 900, '')""",
            (path, f"/{path}/", path[::-1]),
        )
    with contextlib.closing(open_for_writing(tmp_path / "db")) as db:
        assert [claim.id for claim in overlapping(db, Resource("file", path))] == ["c"]
