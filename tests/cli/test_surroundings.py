"""With closed streams, low limits or a full disk, a command works or names the cause and the fix."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import COMMAND, KEY

real_processes = pytest.mark.real_processes
PRIVATE_MOUNTS = (shutil.which("unshare"), "--mount")
MOUNT = shutil.which("mount")


def from_a_shell(project, script, *, under=()):
    """Have the project's commands started by a shell script, in which "$@" is the command."""
    project.command = [*under, shutil.which("bash"), "-c", script, "bash", *COMMAND]


def after(project, code):
    """Have the project's commands started by a Python program that first runs `code`."""
    project.command = [sys.executable, "-c", f"{code}\nfrom roundtable.cli import main\nmain()"]


def with_no_reader(project, *args):
    """Run a command whose stdout and stderr are a pipe that its reader has left, and return its status."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        place = {"cwd": project.cwd, "env": project.env}
        return subprocess.call([*COMMAND, *args], stdout=pipe, stderr=pipe, timeout=120, **place)


@real_processes
def test_a_run_is_not_harmed_when_its_streams_are_closed(project):
    from_a_shell(project, 'exec "$@" <&- >&- 2>&-')
    project.run("--verbose")
    assert project.query("SELECT status FROM runs") == [("succeeded",)]
    assert (project.folder / "owner.lock").read_text().endswith("}")  # no output went into it


@pytest.mark.slow
@real_processes
def test_a_run_keeps_its_exit_status_when_its_reader_leaves(project):
    project.config["budget"] = {"max_calls": 1}
    project.save()
    assert with_no_reader(project, "run", project.file) == 3
    del project.config["budget"]
    project.save()
    assert with_no_reader(project, "run", project.file, "--resume", "--json") == 0
    from_a_shell(project, 'exec "$@" >&-')
    assert project.cli("report", project.file, "--html").stderr == ""


@real_processes
@pytest.mark.parametrize(
    ("words", "status"), [("--help", 0), ("watch --follow --interval 10ms", 0), ("no-such-command", 2)]
)
def test_a_reader_that_leaves_is_no_failure(table, words, status):
    assert with_no_reader(table, *words.split()) == status


@real_processes
def test_output_that_is_lost_is_a_failure(table):
    from_a_shell(table, 'exec "$@" >/dev/full')
    assert table.cli("runs", "--json", expect=1).stderr == (
        "error: cannot write the output: No space left on device; the disk is full, so free some space\n"
    )


@real_processes
def test_too_few_open_files_are_refused_before_any_call(project, model):
    from_a_shell(project, 'ulimit -n 32; exec "$@"')
    error = project.run(expect=2).stderr
    assert "only 32 open files" in error
    assert "ulimit -n" in error
    assert not model.requests


@pytest.mark.slow
@real_processes
@pytest.mark.parametrize("limit", ["-Sn 32", "-n 64"])
def test_a_team_works_with_few_open_files(team, limit):
    from_a_shell(team, f'ulimit {limit}; exec "$@"')
    assert team.go()["status"] == "succeeded"


@pytest.mark.slow
@real_processes
def test_a_full_disk_is_named_and_nothing_is_half_written(project, model):
    project.run()
    model.requests.clear()
    project.write({"on-disk.yaml": f"{project.file.read_text()}runs_dir: disk/runs\n"}, project.root)
    (project.root / "disk").mkdir()
    fill = f"{MOUNT} -t tmpfs -o size=64k tmpfs disk; yes >disk/filler 2>&-"
    list_files = f"{shutil.which('find')} disk -type f -size +0 -o -name '*.yaml' -o -name '*.tmp'"
    from_a_shell(project, f'{fill}; "$@"; status=$?; {list_files}; exit $status', under=PRIVATE_MOUNTS)
    for words in (
        "init --root disk",
        "new disk/project.yaml --root repo",
        "run on-disk.yaml",
        "report project.yaml --output disk/report.md",
    ):
        result = project.cli(*words.split(), expect=1)
        assert "free some space" in result.stderr, words
        assert "disk/" in result.stderr, words
        assert result.stdout == "disk/filler\n", words
    assert not model.requests


@pytest.mark.slow
@real_processes
def test_a_read_only_home_is_named_with_the_variable_that_replaces_it(team):
    from_a_shell(team, f'{MOUNT} -t tmpfs -o ro tmpfs "$HOME"; exec "$@"', under=PRIVATE_MOUNTS)
    assert "Read-only file system; set XDG_STATE_HOME" in team.go(expect=2).stderr
    assert not team.model.requests
    team.env["XDG_STATE_HOME"] = str(team.root / "state")
    assert team.go("--resume")["status"] == "succeeded"


def test_an_old_sqlite_is_named(project, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.36.0")
    message = "has SQLite 3.36.0, and Roundtable needs 3.37 or newer"
    assert message in project.run(expect=2).stderr
    assert message in project.cli("init", "--root", "repo", expect=2).stderr
    assert message in project.cli("doctor", expect=1).stdout


def test_a_bug_in_a_command_leaves_a_crash_report(project, monkeypatch):
    project.run()

    def broken(*_):
        raise KeyError(f"no {KEY}")

    monkeypatch.setattr("roundtable.cli.history.markdown_report", broken)
    error = project.cli("report", project.file, expect=1).stderr
    assert f"a bug in Roundtable (KeyError); its traceback is in {project.folder}/crashes.log" in error
    assert KEY not in (project.folder / "crashes.log").read_text()

    project.cli("doctor", project.file, "--bundle", "bug.json")
    (crash,) = json.loads((project.root / "bug.json").read_text())["crashes"]
    assert (crash["actor"], crash["cause"]) == ("command", "raised KeyError")
    assert any(frame.endswith("in report") for frame in crash["traceback"])


@real_processes
def test_a_bug_in_the_supervisors_thread_ends_the_command_at_once(project):
    project.env["TMPDIR"] = str(project.home)
    after(
        project, "from roundtable_supervisor.supervisor import Supervisor\nSupervisor._start_and_stop = None"
    )
    error = project.run(expect=1).stderr
    saved = Path(error.split("its traceback is in ")[1].split(". To report")[0])
    assert saved.parent == project.home  # there is no store yet
    assert "in _run" in saved.read_text()
