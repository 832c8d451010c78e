"""The page of each kind of run, and the command that makes it."""

import os
import pty
import shutil
import subprocess

import pytest

from tests.reports.pages import LEAKED_TOKEN, SHOWN, SHOWN_NAME, Page, multiply_calls, page_of
from tests.support.landing import configure, diff, land, propose
from tests.support.model import Error, writes


def test_a_pipeline(pipeline):
    page = Page(pipeline.cli("report", pipeline.file, "--html").stdout)
    assert "Succeeded. The tests pass, and the validator finds every requirement met." in page["header"]
    assert "Calls 6 of 14" in page["header"]
    assert page.lanes == ["proposer", "critic", "engineer", "validator", "synthesizer", "Roundtable"]
    assert "engineer fake · m 1 120" in page["spend"]
    assert f"met add(2, 3) is 5 {SHOWN}" in page["evidence"]
    assert "failed Before the change" in page["evidence"]
    assert "passed After the change" in page["evidence"]
    assert "2 return a - b 2 return a + b" in page["diff"]
    assert f"{SHOWN_NAME} added +2" in page["diff"]
    assert "propose failed" in page["transcript"]
    assert "propose (attempt 2)" in page["transcript"]


def test_a_debate(debate):
    page = page_of(debate)
    assert "3 turns in 1 round, among ann, bob, cat. The vote ranks bob first." in page["header"]
    assert page.lanes == ["ann", "bob", "cat"]
    assert "bob first 1.00 2 of 2" in page["evidence"]
    assert "They differ." in page["section"]
    assert "Left out: 4,949,999 more characters" in page["transcript"]
    assert len(page.source) < 200_000


def test_a_team(team):
    page = page_of(team)
    assert "Blocked. 1 of 2 tasks landed." in page["header"]
    assert {"chair-1", "implementer-1", "reviewer-1", "Roundtable"} <= set(page.lanes)
    landed, _, blocked = page["evidence"].partition("blocked auth")
    assert f"revise Vote by reviewer-1 · revision 1 {SHOWN}" in landed
    assert "approve Vote by reviewer-1 · revision 2" in landed
    assert "✓ votes ✓ secrets security review: not needed human approval: not needed ✓ tests" in landed
    assert "Not landed: it waits for a human" in blocked
    assert "✓" not in blocked
    assert "one applied one.txt added +1" in page["diff"]
    assert SHOWN in page["diff"]


@pytest.mark.parametrize("kind", ["pipeline", "debate", "team"])
def test_a_page_obeys_no_agent_fetches_nothing_and_tells_nothing_of_this_machine(kind, request):
    project = request.getfixturevalue(kind)
    page = page_of(project)
    assert SHOWN in page["transcript"]
    assert not {"\x1b", "\u202e", "\u200b"} & set(page.source)
    assert not {"script", "img", "link"} & {tag for tag, _ in page.elements}
    assert not page.values("src") + page.values("style")
    assert page.values("content", "meta")[0].startswith("default-src 'none'; style-src 'sha256-")
    assert set(page.values("href")) <= {"#", *(f"#{each}" for each in page.values("id"))}
    assert str(project.root) not in page.source
    assert LEAKED_TOKEN not in page.source


def test_paths_are_named_by_what_they_are(pipeline):
    page = page_of(pipeline)
    assert "See <repo>/calc.py and ~/notes" in page["section"]
    assert "PWD=<workspace>" in page["evidence"]


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_run_as_it_goes_on_is_cut_off_fails_and_loses_its_repository(project):
    held = project.model.hold()
    project.model.script("engineer", writes(**{"calc.py": "wrong\n"}))
    project.model.script("validator", held, None)
    project.config["budget"] = {"max_fix_rounds": 0}
    running = project.start()
    held.wait()
    page = page_of(project)
    assert "Running. This is the run so far." in page["header"]
    assert "validate unfinished" in page["transcript"]
    assert "1 wrong" in page["diff"]

    running.kill()
    project.assert_nothing_is_left()
    assert "Interrupted. It was stopped before its verdict" in page_of(project)["header"]

    project.run("--resume", expect=1)
    shutil.rmtree(project.repo)
    page = page_of(project)
    assert "Failed. tests fail" in page["header"]
    assert "validate lost" in page["transcript"]
    assert "git cannot find the run's commits changed calc.py" in page["evidence"]

    multiply_calls(project, 170)
    page = page_of(project)
    assert "1,001 to 1,026" in page["transcript"]


def test_a_table_with_no_team_has_a_lane_for_each_agent(served):
    configure(served)
    run = served.cli("run", "--goal", "Tidy up", "--headless", "--json")["run_id"]
    page = page_of(served)
    assert "Active. It has no tasks." in page["header"]
    assert not page.lanes

    land(served, propose(served, diff("new.txt", None, "new\n"), "file:new.txt", agent="dev", run_id=run))
    page = page_of(served)
    assert "1 of 1 task landed." in page["header"]
    assert page.lanes == ["dev", "reviewer-0"]
    assert "new.txt added" in page["diff"]


def test_at_a_terminal_the_page_is_saved_and_its_path_is_printed(debate):
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as screen, os.fdopen(terminal, "wb") as terminal:
        command = [*debate.command, "report", "--html"]
        subprocess.run(command, cwd=debate.repo, env=debate.env, stdout=terminal, check=True)
        saved = debate.repo / screen.readline().decode().strip()
    assert saved.is_relative_to(debate.folder)
    assert saved.read_text().startswith("<!doctype html>")


def test_output(team):
    assert team.cli("report", "--output", "out/report.md").stdout == "out/report.md\n"
    assert (team.repo / "out/report.md").read_text().startswith("# Run ")
    refused = team.cli("report", "--html", "--output", "calc.py/report.html", expect=1)
    assert refused.stderr.startswith("error: cannot write calc.py/report.html")
    assert "--json goes with neither" in team.cli("report", "--html", "--json", expect=2).stderr


def test_a_pipeline_that_failed_before_any_call(project):
    project.set(setup_command="echo no such package; false")
    project.run(expect=2)
    page = page_of(project)
    assert "Failed." in page["header"]
    assert "no such package" in page["header"]
    assert "not checked add(2, 3) is 5" in page["evidence"]
    assert page.lanes == ["Roundtable"]


def test_a_debate_in_which_nobody_answered(table):
    table.script(ann=Error(400, "no such model"), bob=Error(400, "no such model"))
    table.debate(expect=1)
    page = page_of(table)
    assert "Failed. 0 turns" in page["header"]
    assert "no such model" in page["transcript"]
