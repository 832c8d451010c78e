import contextlib
import os
import resource
import sqlite3

import psutil
import pytest

from tests.support.model import FIXED, PLAN, Reply, writes


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (
            lambda p: p.set(objectve="x"),
            "project.yaml:8: project.objectve: unknown key; did you mean `objective`?",
        ),
        (lambda p: p.env.pop("FAKE_KEY"), "providers.fake: the variable FAKE_KEY is not set"),
        (lambda p: p.env.update(FAKE_KEY="clé"), "non-ASCII"),
        (lambda p: p.git("branch", "roundtable"), "a branch is named `roundtable`"),
        (lambda p: p.set(test_command="python -I -m pytest"), "could import the checkout's code"),
        (lambda p: p.set(repo="nowhere"), "nowhere is not a folder"),
        (lambda p: p.set(base_ref="nope"), "project.base_ref: there is no branch or commit `nope`"),
        (lambda p: p.set(python="env/bin/python"), "project.python: there is no interpreter"),
        (lambda p: p.set(context_files=["memo.md"]), "memo.md: cannot be read"),
        (lambda p: p.set(copy_files=[".env"]), "project.copy_files[1]: nothing in"),
        (lambda p: p.config.update(pricing="prices.yaml"), "prices.yaml: cannot be read"),
        (lambda p: (p.bin / "git").unlink(), "git is not on PATH"),
        (lambda p: p.config.update(runs_dir=".") or p.set(name="repo"), "holds other files"),
        (lambda p: p.config.update(runs_dir="project.yaml"), "runs_dir"),
        (
            lambda p: p.config["providers"].update(
                fake={"type": "cli", "cli": "generic", "command": ["nope"]}
            ),
            "providers.fake: `nope` is not on PATH",
        ),
        (
            lambda p: p.config["providers"].update(fake={"type": "local", "model": "missing.gguf"}),
            "does not exist",
        ),
    ],
)
def test_a_mistake_exits_2_before_anything_is_done(project, model, mistake, says):
    mistake(project)
    assert says in project.run(expect=2).stderr
    assert (model.requests, (project.root / "runs").exists()) == ([], False)


def test_a_path_that_leaves_the_workspace_is_refused(project, model):
    model.script("engineer", writes(**{"calc.py": FIXED, str(project.root / "escaped"): "x"}))
    result = project.run(expect=1)
    assert "is refused: it leaves the workspace" in result.stderr
    assert (result["branch"], (project.root / "escaped").exists()) == (None, False)


def test_an_oversized_reply_is_refused(project, model):
    model.script("proposer", Reply(endless=True), PLAN)
    assert "over the limit of 2,000,000 characters" in project.run().report


def corrupt(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


def execute(statement):
    def change(path):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute(statement)

    return change


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (corrupt, "is corrupt"),
        (lambda path: path.write_text("not a database, " * 100), "is corrupt"),
        (execute("PRAGMA user_version = 999"), "newer Roundtable"),
        (execute("PRAGMA application_id = 1"), "another program's database"),
    ],
)
def test_an_unusable_database_is_named_and_left_as_it_is(project, model, damage, says):
    project.config["autonomy"] = 0
    project.run()
    database = project.folder / "roundtable.db"
    execute("PRAGMA wal_checkpoint(TRUNCATE)")(database)
    damage(database)
    before, calls = database.read_bytes(), len(model.requests)
    assert says in project.run(expect=1).stderr
    assert says in project.cli("runs", project.file, expect=1).stderr
    assert (database.read_bytes(), len(model.requests)) == (before, calls)


@pytest.mark.real_processes
def test_a_disk_that_fills_in_mid_run_stops_the_spending_and_loses_nothing_committed(project, model):
    model.script("critic", hold := model.hold())
    run = project.start()
    hold.wait()
    size = os.path.getsize(project.folder / "roundtable.db-wal")  # noqa: PTH202
    psutil.Process(project.pid_of("storage")).rlimit(resource.RLIMIT_FSIZE, (size, size))
    hold.released.set()
    assert "the disk is full" in run.finish(1).stderr
    assert model.roles == ["proposer", "critic"]
    assert project.query("PRAGMA integrity_check") == [("ok",)]
    project.run("--resume")
    assert model.roles.count("proposer") == 1
