"""`roundtable do`: whole runs with no file in the repository, and bad input."""

import shutil
import signal

import pytest

from tests.support.model import FIXED, writes
from tests.support.project import KEY, QUICK_TEST, stored_bytes
from tests.support.team import APPROVE, makes, task
from tests.support.waiting import until


def script_a_team(model):
    model.script("chair", {"tasks": [task("one", "file:calc.py")]})
    model.script("implementer", makes(**{"calc.py": FIXED}))
    model.script("reviewer", APPROVE)


def test_a_task_becomes_a_branch_and_the_checkout_stays_clean(tasks):
    tasks.defaults["agents"]["synthesizer"] = tasks.agent("idle")
    tasks.write({"docs/.keep": ""})
    tasks.commit({})
    tasks.cwd = tasks.repo / "docs"
    result = tasks.do()
    assert (result["status"], result["evidence"]) == ("succeeded", "fail_to_pass")
    assert tasks.changed_on(result["branch"]) == ["calc.py"]
    assert tasks.git("status", "--porcelain") == ""
    assert tasks.calls == [
        ("proposer", "writer"),
        ("critic", "checker"),
        ("engineer", "writer"),
        ("validator", "checker"),
    ]
    assert "# Requirements\n1. Fix add in calc.py\n" in tasks.model.prompts("validator")[0]
    assert result.stderr.startswith(
        "  agents   fake (writer, with FAKE_KEY) as engineer, proposer, reviser; "
        "fake (checker, with FAKE_KEY) as validator, critic\n"
        f"  tests    {QUICK_TEST}\n"
        "  sandbox  host, so agents and tests run as you\n"
        "  cap      $10.00, 30 calls\n"
    )


def test_quick_skips_the_plan_and_takes_the_other_flags(tasks, model):
    tasks.write({"notes.txt": "draft\n"})
    tasks.write({"crash.log": "\ufeffTypeError\r\nat line 2\r\n"}, under=tasks.root)
    test = f'test -f made && test "${{UNSET:-{KEY}}}" && {QUICK_TEST}'
    flags = ("--test-command", test, "--setup-command", "touch made", "--context", tasks.root / "crash.log")
    result = tasks.do(
        "--quick", "--include-uncommitted", *flags, task=f"# Fix add\n\nUse ${{HOME}}, not {KEY}"
    )
    assert model.roles == ["engineer", "validator"]
    assert "# Plan" not in model.prompts("engineer")[0]
    assert "Use ${HOME}, not [redacted:FAKE_KEY]" in model.prompts("engineer")[0]
    assert "TypeError\nat line 2" in model.prompts("validator")[0]
    assert tasks.changed_on(result["branch"]) == ["calc.py", "notes.txt"]
    assert tasks.git("log", "-1", "--format=%s", result["branch"]) == "Fix add\n"
    assert KEY.encode() not in stored_bytes(tasks.own)
    assert KEY not in result.stderr


@pytest.mark.parametrize("is_fixed", [True, False])
def test_where_no_test_passes_at_the_start_all_must_pass(tasks, model, is_fixed):
    model.script("engineer", None if is_fixed else writes(**{"other.py": "x = 1\n"}))
    result = tasks.do("--quick", expect=0 if is_fixed else 1)
    assert is_fixed or "tests fail" in result.stderr


@pytest.mark.slow
def test_an_old_failure_is_excused_unless_the_gate_is_set(tasks):
    del tasks.defaults["test_command"]
    tasks.commit({"test_old.py": "def test_old():\n    assert False\n"})
    assert tasks.do("--quick")["evidence"] == "fail_to_pass"
    tasks.defaults |= {"test_gate": "pass", "budget": {"max_fix_rounds": 0}}
    assert "tests fail: test_old::test_old" in tasks.do("--quick", expect=1).stderr


def test_a_halted_run_says_how_to_go_on(tasks):
    tasks.save()
    result = tasks.cli("do", "--allow-test-changes", "Fix add", "--max-calls", "0", expect=3)
    ((run_id,),) = tasks.query("SELECT id FROM runs")
    assert f"roundtable continue --run {run_id} --max-calls N" in result.stdout


def test_a_team_needs_no_configuration(tasks, model):
    script_a_team(model)
    tasks.write({"notes.txt": "draft\n"})
    flags = ("--sandbox", "host", "--implementers", "3", "--context", "notes.txt", "--include-uncommitted")
    result = tasks.do("--team", *flags)
    assert tasks.changed_on(result["branch"]) == ["calc.py", "notes.txt"]
    assert tasks.calls == [("chair", "writer"), ("implementer", "writer"), ("reviewer", "checker")]
    assert all(text in model.prompts("chair")[0] for text in ("for 3 implementers", "# Evidence: notes.txt"))
    assert "$25.00, 150 calls" in result.stderr
    assert tasks.git("status", "--porcelain") == "?? notes.txt\n"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([], "the task is empty"),
        ([" \n"], "the task is empty"),
        (["x" * 100_001], "limit of 100,000 characters"),
        (["Fix", "--with", "fak"], "did you mean `fake`?"),
        (["Fix", "the", "typo"], "put it in quotes: 'Fix the typo'"),
        (["Fix", "--with", "anthropic"], "export it in ANTHROPIC_API_KEY"),
        (["Fix", "--with", "fake,"], "--with claude,codex"),
        (["Fix", "--with", "claude"], "`claude` is not on PATH"),
        (["Fix", "--sandbox", "bubblewrap"], "error: bwrap is not on PATH"),
        (["Fix", "--implementers", "2"], "add --team"),
        (["Fix", "--quick", "--team"], "--quick skips the plan"),
        (["Fix", "--quick", "--confirm-plan"], "--quick skips the plan"),
        (["Fix", "--context", "gone.md"], "gone.md: cannot be read"),
        (["Fix", "--max-cost", "nan"], "a number of dollars"),
        (["Fix", "--root", "gone"], "is not a folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_changes_nothing(tasks, words, advice):
    tasks.save()
    assert advice in tasks.cli("do", *words, expect=2).stderr
    assert not tasks.own.exists()
    assert not tasks.model.requests


def test_a_folder_without_a_repository_or_a_commit_is_refused(tasks):
    shutil.rmtree(tasks.repo / ".git")
    assert "is not in a git repository; go to one" in tasks.do(expect=2).stderr
    tasks.git("init", "-q")
    assert "has no commit to start from" in tasks.do(expect=2).stderr
    assert not tasks.own.exists()


def test_run_suggests_do_for_a_task(tasks):
    assert "roundtable do 'Fix the typo'" in tasks.cli("run", "Fix the typo", expect=2).stderr
    assert "roundtable do" in tasks.cli("run", "Fix the typo in ci.yml", expect=2).stderr
    assert not tasks.own.exists()


@pytest.mark.slow
def test_the_task_can_come_from_stdin(tasks, model):
    (file := tasks.root / "task.txt").write_text("Fix add\r\nin café.py\r\n", encoding="utf-16")
    with file.open() as stdin:
        tasks.do("--quick", task="-", stdin=stdin)
    assert "1. Fix add\nin café.py\n" in model.prompts("engineer")[0]


def serve(tasks):
    server = tasks.launch("start", "--address", "127.0.0.1:0")
    until(lambda: "socket at" in server.output, "the gateway to listen")
    return server


@pytest.mark.slow
@pytest.mark.real_processes
@pytest.mark.parametrize("is_served", [False, True])
def test_runs_go_on_side_by_side(tasks, model, is_served):
    script_a_team(model)
    first, second = model.hold(), model.hold()
    model.script("engineer", first, second)
    if is_served:
        serve(tasks)
    tasks.save()
    commands = [tasks.launch("do", "Fix add", "--quick", "--json") for _ in range(2)]
    second.wait()
    team = tasks.launch("do", "Fix add", "--team", "--sandbox", "host", "--json")
    until(lambda: "reviewer" in model.roles, "the team to work")
    first.released.set()
    second.released.set()
    branches = {command.finish(0)["branch"] for command in (*commands, team)}
    assert [tasks.changed_on(branch) for branch in branches] == [["calc.py"]] * 3
    assert tasks.git("status", "--porcelain") == ""


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_killed_run_is_shown_as_interrupted_by_a_later_daemon(tasks, model):
    model.script("engineer", held := model.hold())
    command = tasks.begin()
    held.wait()
    command.send_signal(signal.SIGKILL)
    tasks.assert_nothing_is_left()
    serve(tasks)
    until(lambda: tasks.query("SELECT status FROM runs") == [("interrupted",)], "the run to be marked")
