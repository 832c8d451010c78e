"""A run reads the whole repository only where it must, and still catches whatever a reader leaves behind."""

import json
import shlex
from collections import Counter

import pytest

from roundtable.workspace import git as git_module
from roundtable.workspace.git import Git
from tests.support.team import APPROVE, task

IMPLEMENTER = "touch $(sed -n 's/^# Your task: //p'); echo Done."
VOTE = f"echo {shlex.quote(json.dumps(APPROVE))}"


@pytest.fixture
def calls(monkeypatch):
    """The folder, the words and the input and output of each git command that Roundtable runs."""
    found, execute = [], Git._execute

    def recording(git, args, stdin):
        done = execute(git, args, stdin)
        found.append((git.cwd.name, [str(word) for word in args], stdin + done.stdout))
        return done

    monkeypatch.setattr(Git, "_execute", recording)
    return found


def walks(calls, seat):
    """Count the commands that look at every file or folder of a seat's workspace."""
    return Counter(
        words[0]
        for folder, words, _ in calls
        if folder == seat
        and words[0] in ("reset", "clean", "add", "status", "diff-files", "diff-index", "ls-files")
        and "--cached" not in words
        and (words[0] != "ls-files" or ("--others" in words and "--" not in words))
    )


def seat_programs(team, reviewer):
    plan = shlex.quote(json.dumps({"tasks": [task("one", "file:one"), task("two", "file:two")]}))
    is_ready = "test -e ../reviewer-1/calc.py"  # it was checked out while the baseline ran
    team.seat_program("chair", "sh", "-c", f"cat >/dev/null; {is_ready} && echo {plan}", mode="read")
    team.seat_program("implementers", "sh", "-c", IMPLEMENTER, count=1)
    team.seat_program("reviewers", "sh", "-c", f"cat >/dev/null; {reviewer}; {VOTE}", mode="read")


def test_a_team_of_programs_does_little_work_on_the_files_that_it_leaves_alone(team, calls, monkeypatch):
    monkeypatch.setattr(git_module, "_MIN_REMEMBERED_FILES", 0)
    team.commit({"AGENTS.md": "Be brief.\n", "other/untouched.txt": "untouched\n"})
    seat_programs(team, "true")
    team.go()

    # One checkout. Then each review has a reset and a walk before it, and a comparison and a walk after it.
    assert walks(calls, "reviewer-1") == {"reset": 1 + 2, "ls-files": 2 + 2, "diff-index": 2}
    assert walks(calls, "implementer-1")["reset"] == 1 + 2
    assert walks(calls, "implementer-1")["add"] == 2
    assert not [words for _, words, _ in calls if words[0] in ("read-tree", "clean")]
    untouched = team.git("rev-parse", "HEAD:other/untouched.txt").strip().encode()
    met_by = Counter(words[0] for _, words, data in calls if untouched in data)
    assert met_by.keys() == {"ls-tree"}
    assert met_by["ls-tree"] <= 2  # the runner and the merge queue may each list the start


def test_each_review_sees_its_patch_and_nothing_that_the_last_reviewer_left(team):
    team.commit({".gitignore": "*.log\n", "kept/a": "a\n", "kept/b": "b\n", "kept/c": "c\n"})
    look = f"(echo * kept/*; cat kept/?) >>{team.root}/seen"
    hide = "git update-index --assume-unchanged kept/a; echo new >>.git/info/exclude"
    spoil = "echo z >kept/a; rm kept/b kept/c; mkdir kept/c empty; touch kept/c/d new kept/x.log"
    seat_programs(team, f"{look}; {hide}; {spoil}")
    team.go()

    lines = (team.root / "seen").read_text().splitlines()
    tracked = "calc.py kept {} kept/a kept/b kept/c"
    assert lines[::4] == [tracked.format("one test_calc.py"), tracked.format("one test_calc.py two")]
    assert lines[1:4] == lines[5:] == ["a", "b", "c"]
    undone = "which was undone: kept/a, kept/b, kept/c, kept/c/d, new, kept/x.log"
    assert team.query(f"SELECT count(*) FROM steps WHERE result LIKE '%{undone}%'") == [(2,)]


@pytest.mark.parametrize("stray", ["echo z >calc.py", "rm calc.py", "touch new", "touch x.log"])
def test_a_readers_only_change_is_noticed(project, stray):
    project.commit({".gitignore": "*.log\n"})
    project.seat_script("critic", f"cat >/dev/null; {stray}; exit 1", mode="read", fallback="fake")
    assert f"which was undone: {stray.split()[-1].lstrip('>')}" in project.run().stderr
