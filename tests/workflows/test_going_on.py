"""A seat that is cut off goes on from its edits and its session, shown with scripts in place of the CLIs."""

import json
from pathlib import Path

import pytest

from tests.support.model import FIXED
from tests.support.sandboxes import offer_bwrap
from tests.support.team import task
from tests.support.waiting import until

FIX = f"printf '{FIXED}' > calc.py"
DONE = {"type": "result", "result": "Done.", "session_id": "s1"}
OUT_OF_TURNS = {"type": "result", "subtype": "error_max_turns", "is_error": True, "session_id": "s1"}
BEGUN = {"type": "system", "session_id": "s1"}
ENDLESS = {"type": "assistant", "message": {"usage": {"input_tokens": 10**6}}}


def say(event):
    return f"echo '{json.dumps(event)}'"


class Claude:
    """A script in place of Claude Code, which runs the next of `turns` at each call."""

    def __init__(self, project, *turns):
        self._calls = project.root / "calls"
        self._calls.mkdir()
        cases = "".join(f"{number}) {turn};;\n" for number, turn in enumerate(turns))
        (project.bin / "claude").write_text(
            f"#!/bin/sh\nn=0; while [ -e {self._calls}/$n ]; do n=$((n + 1)); done\n"
            f'{{ echo "$*"; cat; }} > {self._calls}/$n\ncase $n in\n{cases}esac\n'
        )
        (project.bin / "claude").chmod(0o755)
        project.config["providers"]["claude"] = {"type": "cli", "cli": "claude"}

    @property
    def calls(self):
        """The arguments and the prompt of each call."""
        return [file.read_text() for file in sorted(self._calls.iterdir())]

    @property
    def resumed(self):
        return ["--resume s1" in call for call in self.calls]


def engineer(project, *turns, **keys):
    project.config["agents"]["engineer"] = {"provider": "claude", "retries": 0, "retry_backoff_s": 0} | keys
    return Claude(project, *turns)


HALF = f"echo half > half.txt; {say(OUT_OF_TURNS)}; exit 1"
REST = f"{FIX}; {say(DONE)}"


def test_max_turns_ends_the_run_and_a_resume_goes_on_after_hand_edits_clean_and_gc(project):
    claude = engineer(project, f"{FIX}; {HALF}", say(DONE), retries=2)
    project.save()
    ended = project.cli("run", project.file, expect=1)
    assert "Raise max_turns. Its edits are kept" in ended.stderr
    assert "raise agents.engineer.max_turns, then: roundtable run" in ended.stdout
    (failed,) = project.cli("runs", project.file, "--json").json
    assert (failed["branch"], len(claude.calls)) == (None, 1)  # though the edits would pass the tests

    Path(failed["workspace"], "mine.txt").write_text("mine")
    project.cli("clean", project.file)
    project.git("gc", "-q", "--prune=now")
    project.config["agents"]["engineer"]["max_turns"] = 60
    result = project.run("--resume")
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    assert claude.resumed == [False, True]
    assert "--max-turns 60" in claude.calls[1]
    assert "uncommitted: calc.py, half.txt" in claude.calls[1]
    assert [f"recovered-{number}" in result.report for number in (1, 2)] == [False, True]  # the user's


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (f"{say(ENDLESS)}; sleep 600", 3),
        (say({"type": "result", "is_error": True, "result": "You have hit your usage limit"}), 3),
        pytest.param(
            say({"type": "result", "is_error": True, "api_error_status": 503}), 1, marks=pytest.mark.slow
        ),
    ],
    ids=["cap", "usage limit", "outage"],
)
def test_a_resume_goes_on_whatever_stopped_the_turn(project, ending, status):
    claude = engineer(project, f"{say(BEGUN)}; rm test_calc.py; mv calc.py half.txt; {ending}", REST)
    project.config["budget"] = {"max_tokens": 10**5, "max_fix_rounds": 0}
    project.set(allow_test_changes=["test_calc.py"])
    assert project.run(expect=status)["branch"] is None
    project.config["budget"]["max_tokens"] = 10**7
    assert project.changed_on(project.run("--resume")["branch"]) == ["calc.py", "half.txt", "test_calc.py"]
    assert claude.resumed == [False, True]


def test_a_lost_session_gives_way_to_a_new_one_that_is_told_of_the_edits(project):
    lost = "echo 'No conversation found with session ID: s1' >&2; exit 1"
    claude = engineer(project, f"{say(BEGUN)}; touch half.txt; kill -9 $$", lost, REST, retries=1)
    assert project.changed_on(project.run()["branch"]) == ["calc.py", "half.txt"]
    assert claude.resumed == [False, True, False]
    assert "uncommitted: half.txt" in claude.calls[2]


def test_a_fallback_with_no_session_gets_the_edits_and_is_told_so(project):
    project.seat_script("engineer", f"grep -q 'uncommitted: half.txt' && {FIX}")
    engineer(project, HALF, fallback="engineer")
    assert project.changed_on(project.run()["branch"]) == ["calc.py", "half.txt"]


def test_a_fallback_without_tools_is_shown_the_edits_and_they_are_not_delivered(project, model):
    engineer(project, HALF, fallback="fake", fallback_model="m")
    result = project.run()
    assert "+++ b/half.txt\n@@ -0,0 +1 @@\n+half" in model.prompts("engineer")[0]
    assert project.changed_on(result["branch"]) == ["calc.py"]


def test_fix_rounds_share_the_session_and_edits_that_were_taken_back_stay_away(project):
    crash = "kill -9 $$"
    turns = f"touch wrong.txt; {say(BEGUN)}; {crash}", f"rm wrong.txt; {say(BEGUN)}; {crash}"
    claude = engineer(project, *turns, f"touch first.txt; {say(DONE)}", REST, retries=2)
    assert project.changed_on(project.run()["branch"]) == ["calc.py", "first.txt"]
    assert claude.resumed == [False, True, True, True]
    assert ["was cut off" in call for call in claude.calls] == [False, True, False, False]


@pytest.mark.slow
def test_refused_edits_are_undone_and_the_session_is_told(project):
    project.config["permissions"] = {"engineer": {"workspace": "write", "paths": ["calc.py"]}}
    claude = engineer(project, f"touch stray.txt; {REST}", REST)
    assert project.changed_on(project.run()["branch"]) == ["calc.py"]
    assert "have been undone" in claude.calls[1]


@pytest.mark.slow
def test_ignored_files_of_a_turn_that_was_cut_off_are_not_forgotten(project):
    project.commit({".gitignore": "data/\nlib/\n"})
    project.write({"data/prices.csv": "real"})
    project.set(copy_files=["data"], test_command="grep -q real data/prices.csv && grep -q 'a + b' calc.py")
    first = f"echo forged > data/prices.csv; mkdir lib; echo x > lib/new.py; {say(BEGUN)}; kill -9 $$"
    claude = engineer(project, first, REST, say(DONE), retries=1)
    assert [item["paths"] for item in project.run()["attention"]] == [["lib/new.py"]]
    assert "lib/new.py" in claude.calls[2]


@pytest.mark.slow
def test_a_sandboxed_engineer_finds_its_session_in_its_home_until_clean(project):
    offer_bwrap(project)
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = "a-token-0123456789"
    project.config["sandbox"] = {"kind": "bubblewrap"}
    engineer(project)
    script = f'case "$*" in *"--resume s1"*) [ -e ~/s1 ] && {{ {REST}; }};; *) touch ~/s1; {HALF};; esac'
    (project.bin / "claude").write_text(f"#!/bin/sh\n{script}\n")
    project.run(expect=1)
    result = project.run("--resume")
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    project.cli("clean", project.file)
    assert not list(project.folder.glob("*/workspace*"))
    assert len(list(project.folder.glob("*/sessions/*"))) == 1


def implementers(team, *turns):
    team.config["agents"]["implementers"] = {"provider": "claude", "retries": 0}
    return Claude(team, *turns)


def reopen(team, title):
    ((task_id,),) = team.query(f"SELECT id FROM tasks WHERE title = '{title}'")
    (file := team.root / "arguments.json").write_text(json.dumps({"task_id": task_id, "status": "open"}))
    team.cli("mcp", "call", "--tool", "task.update_status", "--args-file", file)


ONE, TWO = f"touch one.txt; {say(DONE)}", f"touch two.txt; {say(DONE | {'session_id': 's2'})}"


@pytest.mark.parametrize("seat", ["implementers", pytest.param("implementer-new", marks=pytest.mark.slow)])
def test_a_task_that_was_blocked_at_max_turns_goes_on_after_clean_with_any_seat(team, seat):
    claude = implementers(team, HALF, TWO, ONE)
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt"))
    assert "Raise max_turns. Its edits are kept" in team.go(expect=1)["tasks"][-1]["problem"]
    team.cli("clean")
    team.config["agents"][seat] = team.config["agents"].pop("implementers")
    assert team.changed_on(team.go("--resume")["branch"]) == ["half.txt", "one.txt", "two.txt"]
    assert claude.resumed == [False, False, seat == "implementers"]
    assert "uncommitted: half.txt." in claude.calls[2]


@pytest.mark.parametrize("is_blocked", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_reopened_task_goes_on_if_it_was_blocked_and_starts_over_if_it_was_in_progress(team, is_blocked):
    waiting, reopened = team.root / "waiting", team.root / "reopened"
    wait = f"touch {waiting}; until [ -e {reopened} ]; do sleep 0.02; done"
    astray = f"{say(BEGUN)}; touch half.txt {waiting}; sleep 600"
    claude = implementers(team, *([HALF, f"{wait}; {TWO}", ONE] if is_blocked else [astray, ONE, TWO]))
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt"))
    running = team.begin()
    until(waiting.exists)
    reopen(team, "one")
    reopened.touch()
    assert team.changed_on(running.finish(0)["branch"]) == ["half.txt"] * is_blocked + ["one.txt", "two.txt"]
    assert claude.resumed == [False, False, is_blocked]


@pytest.mark.slow
def test_a_turn_that_an_outage_cuts_off_goes_on_after_the_pause(team):
    outage = say({"type": "result", "is_error": True, "api_error_status": 503})
    claude = implementers(team, f"{say(BEGUN)}; touch half.txt; {outage}", ONE)
    assert team.changed_on(team.go()["branch"]) == ["half.txt", "one.txt"]
    assert claude.resumed == [False, True]


def test_a_team_at_a_cap_says_that_the_edits_are_kept(team):
    implementers(team, f"touch half.txt; {say(ENDLESS)}; sleep 600")
    team.config["budget"] = {"max_tokens": 10**5}
    assert "Its edits are kept, and a resume goes on from them" in team.go(expect=3)["tasks"][0]["problem"]
