import contextlib
import shlex
import shutil
import subprocess

import pytest

from roundtable.store.database import open_for_writing
from tests.support.waiting import until

ODD_ID = "run-$(touch pwned)"


def add_runs(database, *ids):
    database.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(open_for_writing(database)) as db:
        row = """INSERT INTO runs (id, kind, status, sitting, budget, facts, created_at, updated_at)
                 VALUES (?, 'table', 'running', '', '{}', '{"goal": "Tidy,\\n\\u001b[2J up"}', 0, 0)"""
        db.executemany(row, [(each,) for each in ids])


def offers(project, line):
    """What fish is told at a Tab at the end of the line."""
    asking = {"_ROUNDTABLE_COMPLETE": "fish_complete", "COMP_WORDS": line, "COMP_CWORD": line.split(" ")[-1]}
    done = subprocess.run(
        project.command, cwd=project.cwd, env=project.env | asking, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [each.removeprefix("plain,") for each in done.stdout.splitlines() if each]


def test_run_ids_are_offered_newest_first_unless_a_shell_would_obey_them(table):
    add_runs(table.database, "run-1", ODD_ID, "other", "run-2")
    about = "\ttable: Tidy \\x1b[2J up"
    assert offers(table, "roundtable cancel --run ru") == [f"run-2{about}", f"run-1{about}"]


def test_a_project_file_gives_its_own_runs(project):
    project.save()
    add_runs(project.database, "run-1")
    assert offers(project, "roundtable run project.yaml --resume --run ")[0].startswith("run-1\t")


def test_a_tab_makes_nothing_and_complains_of_nothing(table):
    assert offers(table, "roundtable approve ") == []
    assert not table.database.exists()
    table.database.write_text("not a database")
    assert offers(table, "roundtable claims revoke --claim ") == []
    assert offers(table, "roundtable ui --root '") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shell", "set_up"),
    [
        ("bash --norc", 'eval "$(roundtable completion bash)"'),
        ("zsh -f", 'autoload -U compinit; compinit -u; eval "$(roundtable completion zsh)"'),
        ("fish --no-config", "roundtable completion fish | source"),
    ],
)
def test_in_a_real_shell(table, shell, set_up):
    add_runs(table.database, "nightly-7")
    name, flag = shell.split()
    (table.bin / "bash").symlink_to(shutil.which("bash"))  # which is asked for its version
    (table.bin / "roundtable").write_text(f'#!/bin/sh\nexec {shlex.join(table.command)} "$@"\n')
    (table.bin / "roundtable").chmod(0o755)
    tmux = [shutil.which("tmux"), "-f", "/dev/null", "-S", table.root / "tmux"]

    def ask(*words):
        return subprocess.check_output([*tmux, *words], env=table.env, cwd=table.repo, text=True)

    ask("new-session", "-d", shutil.which(name), flag)
    try:
        for keys, shown in (
            ([f"{set_up}; echo is''set", "Enter"], "isset"),
            (["roundtable repo", "Tab"], "roundtable report"),
            (["--ht", "Tab"], "report --html"),
            (["--run ni", "Tab"], "--run nightly-7"),
        ):
            ask("send-keys", "--", *keys)
            until(lambda shown=shown: shown in ask("capture-pane", "-pJ"), shown)
    finally:
        ask("kill-server")
