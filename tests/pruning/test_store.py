"""The store's part of a prune, on the real writer."""

import contextlib
import os
import random
import sqlite3
import time
import uuid

import pytest

from roundtable.config.schema import Budget
from roundtable.journal import backlog, pruning
from roundtable.journal.follow_ups import AddFollowUp
from roundtable.journal.pruning import DeleteDetails, MarkPruned, ReleaseSpace
from roundtable.journal.run_commands import EndRun, OpenRun
from roundtable.store import events, space, texts
from roundtable.store.database import open_for_writing
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rows import insert
from roundtable.store.writer import Writer
from roundtable_supervisor.locks import try_lock


class Store:
    def __init__(self, folder):
        self.folder = ProjectFolder(folder)
        self.writer, self.db = Writer(self.folder.database), open_for_writing(self.folder.database)

    def write(self, command):
        return self.writer.commit([(uuid.uuid4().hex, command)])[0]

    def add_run(self, run_id, prompts=(), reply="a reply"):
        self.write(opening(run_id))
        with self.db as db:
            db.execute("BEGIN")
            for number, parts in enumerate(prompts):
                stored = {"prompt": texts.intern_prompt(db, parts), "reply": texts.intern(db, reply)}
                key = {"run_id": run_id, "name": "step", "attempt": number}
                insert(db, "steps", **key, **stored, status="done", input_hash="", began_at=0)
                events.emit(db, 0, events.StepLost(**key))
        self.write(EndRun(run_id=run_id, epoch="e", status="succeeded", exit_status=0))

    def mark(self, run_id):
        return self.write(MarkPruned(run_id=run_id, ended_by=time.time() + 60))

    def repeat(self, command):
        while (reply := self.write(command)) is True:
            pass
        assert reply is False

    def column(self, query, *values):
        return [row[0] for row in self.db.execute(query, values)]

    @property
    def size(self):
        return sum(file.stat().st_size for file in self.folder.path.glob("roundtable.db*"))

    def close(self):
        self.db.close()
        self.writer.close()


def opening(run_id, command=OpenRun, epoch="e", **more):
    return command(run_id=run_id, run_kind="pipeline", epoch=epoch, budget=Budget(), facts={}, **more)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path)) as store:
        yield store


@pytest.mark.parametrize("seed", range(4))
def test_shared_parts_stay_until_their_last_run_goes_and_no_event_id_is_used_twice(store, seed, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH_ROWS", 3)
    chance = random.Random(seed)
    runs = {
        name: [chance.choices("abc", k=chance.randint(1, 5)) for _ in range(6)] for name in ("r", "s", "t")
    }
    for name, prompts in runs.items():
        store.add_run(name, prompts, reply="a")
    seen = {}
    for name in chance.sample(sorted(runs), len(runs)):
        del runs[name]
        assert store.mark(name) is None
        has_more = True
        while has_more:  # a kill can come between any two batches
            has_more = store.write(DeleteDetails(pruned_run=name))
            for kept, prompts in runs.items():
                stored = store.column("SELECT prompt FROM steps WHERE run_id = ? ORDER BY attempt", kept)
                assert [texts.prompt(store.db, each) for each in stored] == list(map("".join, prompts))
            rows = {row["id"]: tuple(row) for row in store.db.execute("SELECT * FROM events")}
            assert max(rows) >= max(seen, default=0)
            assert all(seen.setdefault(id, row) == row for id, row in rows.items())
        assert store.column("SELECT type FROM events WHERE run_id = ?", name) == ["run.pruned"]
    assert (store.column("SELECT id FROM prompts"), store.column("SELECT body FROM texts")) == ([], ["a"])


def test_the_writer_refuses_to_prune_a_run_that_has_changed_and_to_reopen_a_pruned_one(store):
    store.add_run("r")
    assert store.write(MarkPruned(run_id="r", ended_by=0)) == "it has just been continued"
    assert store.write(DeleteDetails(pruned_run="r")).code == "invalid_command"
    store.write(opening("live"))
    assert store.mark("live") == "it has not ended"
    assert store.mark("r") is None
    for command in (opening("r", epoch="new"), AddFollowUp(run_id="r", number=1, follow_up="requirement")):
        assert store.write(command).code == "run_pruned"


def test_the_backlog_holds_its_run_and_afterwards_still_knows_the_issue(store):
    labelling = backlog.Labelling(repository="repo", number=1, label="go", label_event=7)
    store.write(backlog.AddEntry(labelling=labelling))
    store.write(opening("r", backlog.TakeIssue, entry_id=1))
    store.write(EndRun(run_id="r", epoch="e", status="failed", exit_status=1))
    assert store.mark("r") == "the backlog has not finished with its issue"
    store.write(backlog.UpdateEntry(entry_id=1, is_done=True))
    assert store.mark("r") is None
    store.repeat(DeleteDetails(pruned_run="r"))
    assert backlog.has_entry(store.db, "repo", 1, 7)
    assert backlog.runs_started_since(store.db, 0) == 1


def fill_and_prune(store):
    """Store 8 MB of prompts, delete them, and release what space can be released in steps."""
    store.add_run("r", [[f"{number:<200000}"] for number in range(40)])
    schema = store.column("SELECT sql FROM sqlite_schema")
    assert store.size > 8e6
    store.mark("r")
    store.repeat(DeleteDetails(pruned_run="r"))
    store.repeat(ReleaseSpace())
    assert store.column("SELECT sql FROM sqlite_schema") == schema


def test_the_file_shrinks_while_it_is_open(store):
    fill_and_prune(store)
    assert store.size < 1e6
    assert not pruning.has_space_to_release(store.db)


def test_a_file_of_the_first_release_is_rewritten_once_it_has_no_owner(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "roundtable.db")) as db:
        db.execute("PRAGMA journal_mode = WAL")  # after this, it is too late to choose auto_vacuum
    with contextlib.closing(Store(tmp_path)) as store:
        fill_and_prune(store)
        assert store.size > 8e6
        owner = try_lock(store.folder.owner_lock)
        assert not space.rewrite(store.folder)
        os.close(owner)
        assert space.rewrite(store.folder)
        assert store.size < 1e6
        assert not pruning.has_space_to_release(store.db)
