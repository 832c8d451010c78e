"""A kind of run that is only a package and a registration gets all that the base gives."""

import sys

import pytest

from roundtable import cli
from roundtable.workflows.registry import KINDS, RunKind
from tests.support.model import Error
from tests.workflows.poll import command


@pytest.fixture(autouse=True)
def _registered(monkeypatch, table):
    monkeypatch.setitem(KINDS, "poll", RunKind("tests.workflows.poll"))
    monkeypatch.setitem(cli._MODULE_OF, "poll", "poll")
    monkeypatch.setitem(sys.modules, "roundtable.cli.poll", command)
    table.script(ann="Tabs", bob="Spaces", cat="Either")


def poll(table, *flags, question="Tabs or spaces?", expect=0):
    table.save()
    return table.cli("poll", question, "--json", *flags, expect=expect)


def test_it_runs_and_every_command_that_looks_back_shows_it(table):
    result = poll(table)
    assert (result["kind"], result["status"], result["calls"]) == ("poll", "succeeded", 3)
    assert result["answers"] == {"ann": "Tabs", "bob": "Spaces", "cat": "Either"}
    assert "ask-bob" in result.stderr
    assert "Either" in result.report
    assert table.cli("runs", "--json").json == [result.json]
    assert "Tabs or spaces?" in table.cli("report", "--html").stdout
    assert [call["reply"] for call in table.cli("audit", "--json").json] == ["Tabs", "Spaces", "Either"]
    assert table.cli("clean", "--json").json == {"removed": [], "saved": []}


def test_a_cap_halts_it_and_a_resume_repeats_no_call_and_notices_a_change(table):
    table.config["budget"] = {"max_calls": 2}
    halted = poll(table, expect=3)
    assert (halted["status"], halted["halted_by"]) == ("halted", "max_calls")
    del table.config["budget"]
    refused = poll(table, "--resume", halted["run_id"], question="Vi or Emacs?", expect=2)
    assert "You changed the question" in refused.stderr
    assert poll(table, "--resume", halted["run_id"])["problems"] == []
    assert table.speakers == ["ann", "bob", "cat"]


def test_a_seat_that_fails_ends_it_with_the_reason(table):
    table.script(ann=Error(400, "no such model"))
    result = poll(table, expect=1)
    assert result["status"] == "failed"
    assert "no such model" in result["problems"][0]
