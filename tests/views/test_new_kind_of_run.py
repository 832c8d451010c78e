"""A kind of run that is only registered is shown by every front end, from its summary and its steps."""

import json

import pytest
from click.testing import CliRunner

from roundtable.cli import roundtable
from roundtable.cli.verdict import show_verdict
from roundtable.journal.run_commands import EndRun
from roundtable.journal.step_commands import FinishStep
from roundtable.reports import write_report
from roundtable.tui import overview, pages
from roundtable.tui.data_source import DataSource
from roundtable.workflows import registry
from tests.reports.pages import Page

PROBLEM = "two files could not be read"


@pytest.fixture(autouse=True)
def survey(project, monkeypatch):
    monkeypatch.setitem(registry.KINDS, "survey", registry.RunKind("tests.views.survey"))
    project.open_run("s1", "survey", max_calls=4)
    project.write(FinishStep(key=project.begin_step("s1", "list files")))
    project.call("s1", "read", "surveyor", reply="It is tidy.", cost_usd=0.25)
    facts = {"files_read": 12, "problems": [PROBLEM]}
    project.write(EndRun(run_id="s1", epoch="", status="failed", exit_status=1, facts=facts))


def output_of(project, *arguments):
    arguments = [*arguments, "--root", str(project.root.path)]
    return CliRunner().invoke(roundtable, arguments, env=project.env, catch_exceptions=False).stdout


def test_it_has_a_row_among_the_runs(project):
    assert output_of(project, "runs").splitlines()[1].split() == ["s1", "failed", "1", "100", "$0.25", "-"]
    (summary,) = json.loads(output_of(project, "runs", "--json"))
    assert (summary["kind"], summary["files_read"], summary["problems"]) == ("survey", 12, [PROBLEM])


def test_its_report_has_its_own_fields_and_its_steps(project):
    text = output_of(project, "report")
    assert text.startswith(f"# Survey s1: failed\n\n**Problem:** {PROBLEM}\n\n- Files read: 12\n")
    assert "| list files |  | done |" in text
    assert "| read | surveyor | answered |" in text
    assert json.loads(output_of(project, "report", "--json"))["markdown"] == text
    write_report(project.root.folder, project.root.reader, project.run("s1"))
    assert project.root.folder.report("s1").read_text() == text


def test_its_page_has_a_summary_a_timeline_and_a_transcript(project):
    page = Page(output_of(project, "report", "--html"))
    assert PROBLEM in page["header"]
    assert "files_read 12" in page["summary"]
    assert page.lanes == ["surveyor", "Roundtable"]
    assert "It is tidy." in page["transcript"]


def test_its_calls_can_be_audited(project):
    assert "--- prompt\nDo read.\n--- reply (answered)\nIt is tidy." in output_of(project, "audit")


def test_its_verdict_is_printed(project, capsys):
    assert show_verdict(project.root.folder, project.run("s1"), project=project.root.path, as_json=False) == 1
    printed = capsys.readouterr()
    assert printed.err == f"error: {PROBLEM}\n"
    assert "Failed\n  run      s1\n  spent    1 call (cap 4)" in printed.out


def test_the_terminal_ui_has_a_row_and_a_page_for_it(project):
    source = DataSource(project.root, project.env)
    (row,) = overview.panels(source).runs
    kind, title, _, state, gauge, cost = row.cells
    assert (kind.text, title, state.text, cost.text) == ("survey", "s1", "failed", "$0.25")
    assert gauge().text == "██░░░░░░ 1/4 calls"
    assert PROBLEM in [block.text for block in pages.page_loader(row.subject)(source).blocks]
