"""A bug in a store command or a tool gives a crash report, and is not passed off as a refusal."""

import json

import pytest

from roundtable.core.errors import Bug, Refused
from roundtable.journal.run_commands import AddNote
from roundtable.journal.step_commands import FinishStep
from roundtable.store.database import Reader
from roundtable.store.events import events_after
from roundtable.store.rpc import error_from_wire, wire_code
from roundtable.store.writer import Writer
from roundtable.table.tasks import CreateTask
from roundtable.tools.declaration import Tool
from tests.support.project import KEY
from tests.support.table import Refusal


def faulty(*_):
    return {}[f"private words {KEY}"]


@pytest.mark.parametrize(
    ("fault", "error_class"),
    [
        (faulty, Bug),
        (lambda db: None + 1, Bug),
        (lambda db: int("x"), Bug),
        (lambda db: db.execute("SELECT no_such_column FROM runs"), Bug),
        (lambda db: db.execute("SELECT ?"), Bug),
        (lambda db: object(), Bug),  # a reply that is not JSON
        (lambda db: db.execute("SELECT ?", (2**70,)), Refused),
        (lambda db: db.execute("SELECT ?", ("\ud800",)), Refused),
    ],
)
def test_a_faulty_command_is_undone_and_spares_its_batch(tmp_path, fault, error_class):
    class Faulty(AddNote):
        def apply(self, db, now):
            super().apply(db, now)
            return fault(db)

    writer, note = Writer(tmp_path / "db"), {"run_id": "r", "level": "info"}
    error, _ = writer.commit([("1", Faulty(**note, text="undone")), ("2", AddNote(**note, text="kept"))])
    writer.close()

    assert type(error_from_wire(wire_code(error), str(error))) is error_class
    with Reader(tmp_path / "db").snapshot() as db:
        assert [event.text for event in events_after(db, "r", 0)] == ["kept"]


def test_a_run_fails_with_a_crash_report_which_a_bundle_shows_without_its_message(project, monkeypatch):
    monkeypatch.setattr(FinishStep, "apply", faulty)
    assert "met a bug in Roundtable (KeyError)" in project.run(expect=1).stderr

    report = (project.folder / "crashes.log").read_text()
    assert "Traceback" in report
    assert "in faulty" in report
    assert "KeyError: 'private words [redacted:FAKE_KEY]'" in report

    project.cli("doctor", project.file, "--bundle", "bug.json")
    text = (project.root / "bug.json").read_text()
    crash = json.loads(text)["crashes"][0]
    assert (crash["actor"], crash["cause"]) == ("storage", "raised KeyError")
    assert crash["traceback"][0].startswith("roundtable/store/writer.py:")
    assert "private" not in text


@pytest.mark.parametrize(
    ("owner", "method", "actor"), [(CreateTask, "apply", "storage"), (Tool, "use", "gateway")]
)
def test_a_tool_call_that_meets_a_bug_is_reported_and_the_next_works(table, owner, method, actor):
    table.serve()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, faulty)
        with pytest.raises(Refusal, match="met a bug"):
            table.call("task.create", title="One", body_md="")
    assert table.call("task.create", title="Two", body_md="")

    report = (table.folder / "crashes.log").read_text()
    assert report.count(f" {actor} (pid ") == report.count("in faulty") == 1
    assert KEY not in report
