"""One smoke test of each command, in a real process.

Most tests run commands in the test's own process, where everything is imported already. These show that each
command also starts by itself.
"""

import click
import pytest

from roundtable.cli import roundtable
from tests.support.landing import configure, diff, land, propose
from tests.support.waiting import until
from tests.support.web import Site
from tests.workflows.debate.helpers import begin, debate, install, outcome

# The words after each command, and a part of what it prints at a table that has held a debate.
ONE_LINERS = {
    "agents": ("", "ann, bob, cat"),
    "audit": ("", "ann-says-1"),
    "claims": ("claim --agent ann --path calc.py", "file:calc.py"),
    "clean": ("", "Nothing to clean."),
    "prune": ("--older-than 30d", "Nothing to prune"),
    "completion": ("bash", "_ROUNDTABLE_COMPLETE"),
    "debate": ("Tabs? --agents ann,bob", "They agree."),
    "debates": ("", "ann→bob"),
    "image": ("", "FROM "),
    "mcp": ("inspect", "resource.claim"),
    "ps": ("", "gateway"),
    "report": ("", "ann-says-1"),
    "runs": ("", "succeeded"),
    "sessions": ("register --id S --agent dev --run r --adapter codex --cwd .", "active"),
    "stats": ("--json", "reviewers"),
    "symbols": ("--path calc.py", "add"),
    "table": ("--json", "claims"),
    "watch": ("", "EVENT"),
}


@pytest.fixture(scope="module")
def _after_a_debate(_served):
    debate(_served)


@pytest.fixture
def shell(served, _after_a_debate, monkeypatch):
    """A table that is served in process, at which each new command gets a real process."""
    monkeypatch.setattr(served, "in_process", False)
    return served


def test_every_command_has_a_smoke_test():
    tested = {name.removeprefix("test_") for name in globals()} | set(ONE_LINERS)
    assert set(roundtable.list_commands(click.Context(roundtable))) - tested == set()


@pytest.mark.parametrize("command", ONE_LINERS)
def test_a_command_that_needs_no_set_up(shell, command):
    words, printed = ONE_LINERS[command]
    assert printed in shell.cli(command, *words.split()).stdout


@pytest.mark.real_processes
def test_web(tasks):
    with Site(tasks) as site:
        assert "Start your first task" in site.get("/").text


@pytest.mark.real_processes
def test_run(project):
    assert project.changed_on(project.run()["branch"]) == ["calc.py"]


@pytest.mark.real_processes
def test_do(table):
    result = table.cli("do", "Fix add", "--with", "ann,bob", "--test-command", "true", "--json")
    assert table.changed_on(result["branch"]) == ["calc.py"]


@pytest.mark.real_processes
def test_review(table, model):
    model.script("reviewer", {"findings": [{"path": "calc.py", "line": 1, "text": "add is gone."}]})
    table.write({"calc.py": ""})
    assert "calc.py:1: unverified" in table.cli("review", "--uncommitted", "--agents", "ann").stdout


def test_continue(shell):
    debate_id = shell.query("SELECT id FROM runs WHERE kind = 'debate'")[0][0]
    assert f"--extend {debate_id}" in shell.cli("continue", "More", "--run", debate_id, expect=2).stderr


def test_diff(shell):
    assert "roundtable do" in shell.cli("diff", expect=2).stderr


def test_merge(tasks, monkeypatch):
    tasks.do("--quick")
    monkeypatch.setattr(tasks, "in_process", False)
    assert "into main" in tasks.cli("merge").stdout


def test_pr(tasks, github, monkeypatch):
    github.adopt(tasks)
    tasks.do("--quick")
    monkeypatch.setattr(tasks, "in_process", False)
    assert tasks.cli("pr").stdout == github.pulls()[0]["html_url"] + "\n"


def test_plan(shell):
    assert "roundtable do" in shell.cli("plan", expect=2).stderr


@pytest.mark.real_processes
def test_start(table):
    table.serve()
    assert table.call("task.create", title="Tidy up", body_md="")["task"]["status"] == "open"
    assert table.stop().stdout.endswith("stopped\n")


@pytest.mark.real_processes
def test_doctor(project):
    project.save()
    assert "fake" in project.cli("doctor", project.file).stdout


@pytest.mark.real_processes
def test_new(project):
    project.cli("new", "--root", "repo", "--objective", "Fix add")
    assert "Fix add" in project.file.read_text()


@pytest.mark.real_processes
def test_init(project):
    project.cli("init", "--root", "repo")
    assert (project.repo / ".roundtable/config.yaml").exists()


@pytest.mark.real_processes
def test_login(table):
    install(table, "codex", 'echo {} > "$HOME/.codex/auth.json"')
    assert "seats are logged in" in table.cli("login", "codex").stdout


def test_ui(shell):
    """It has no terminal here. tests/tui/test_terminal.py gives it one."""
    assert "watch --follow" in shell.cli("ui", expect=2).stderr


def test_resume(shell):
    shell.call("task.create", title="Tidy up", body_md="", assigned_agent_id="eve")
    line = "sessions register --id E --agent eve --run r --adapter codex --cwd ."
    shell.cli(*line.split())
    assert "Tidy up" in shell.cli("resume", "--agent", "eve").stdout


@pytest.fixture
def held_debate(shell):
    """The id of a debate that waits for its first reply, and the hold on that reply."""
    shell.script(ann=[hold := shell.model.hold("Tabs.")])
    session = begin(shell)
    hold.wait()
    yield session, hold
    hold.released.set()


def test_say(shell, held_debate):
    session, hold = held_debate
    shell.cli("say", "--run", session, "Mind Makefiles.")
    hold.released.set()
    outcome(shell, session)
    assert "Mind Makefiles." in shell.prompts("observer")[0]


def test_cancel(shell, held_debate):
    session, _ = held_debate
    shell.cli("cancel", "--run", session)
    until(lambda: outcome(shell, session)["status"] == "cancelled", "the debate to be cancelled")


@pytest.fixture
def approval_id(shell):
    return shell.call("human.request_approval", subject="May I?", reason_md="Risky.")["approval"]["id"]


def test_approvals(shell, approval_id):
    assert f"{approval_id}\trequested" in shell.cli("approvals").stdout


def test_approve(shell, approval_id):
    assert shell.cli("approve", approval_id, "--json")["status"] == "approved"


def test_deny(shell, approval_id):
    assert shell.cli("deny", approval_id, "--json")["status"] == "denied"


def test_rollback(shell):
    configure(shell)
    landing = land(shell, propose(shell, diff("new.txt", None, "new\n"), "file:new.txt"))
    assert shell.cli("rollback", landing["id"], "--json")["status"] == "rolled_back"
    assert not (shell.repo / "new.txt").exists()
