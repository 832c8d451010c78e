"""What holds around any CLI seat, shown with shell scripts that misbehave."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.model import ACCEPT, Error
from tests.support.project import BROKEN
from tests.support.waiting import alive, until

SAY_ACCEPT = f"echo '{json.dumps(ACCEPT)}'"


def seat_cli(project, role, cli, script, provider=None, **agent):
    program = project.bin / cli
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    project.config["providers"][cli] = {"type": "cli", "cli": cli, **(provider or {})}
    project.config["agents"][role] = {"provider": cli, "retries": 0, **agent}


def event(**fields):
    return f"echo '{json.dumps(fields)}'"


@pytest.mark.real_processes
def test_a_cancelled_run_leaves_none_of_a_clis_children_and_all_of_the_users(project):
    pids = project.root / "pids"
    project.seat_script(
        "critic",
        f'trap "" TERM; setsid sleep 600 & a=$!; env -i /bin/sleep 600 & echo $a $! $$ > {pids}; wait',
    )
    with subprocess.Popen(["sleep", "600"]) as users_own:
        try:
            run = project.start()
            children = until(lambda: pids.exists() and pids.read_text().split())
            run.send_signal(signal.SIGINT)
            run.finish(130)
            assert [alive(int(pid)) for pid in [*children, users_own.pid]] == [False, False, False, True]
        finally:
            users_own.kill()


def test_a_cli_that_prints_one_event_and_sleeps_times_out_and_the_fallback_answers(project):
    script = f"{event(type='thread.started', thread_id='t')}; sleep 600"
    seat_cli(project, "critic", "codex", script, timeout_s=1, fallback="fake", fallback_model="m")
    report = project.run().report
    assert "| codex | default | timeout: timed out after 1 s" in report
    assert "| critique-1 | critic | fake | m | answered |" in report


@pytest.mark.parametrize(
    ("cli", "usage"),
    [
        ("claude", event(type="assistant", message={"usage": {"input_tokens": 100}})),
        # Its figures are the session's totals.
        ("codex", event(type="turn.completed", usage={"input_tokens": 0}).replace("0", "'$((n += 100))'")),
        ("opencode", event(type="step_finish", part={"tokens": {"input": 100, "output": 0}})),
    ],
)
def test_a_cli_that_streams_usage_without_end_is_stopped_at_the_token_cap(project, cli, usage):
    seat_cli(project, "critic", cli, f"{event(type='result', result='early')}; while true; do {usage}; done")
    project.config["budget"] = {"max_tokens": 5000}
    result = project.run(expect=3)
    assert result["halted_by"] == "max_tokens"
    assert "stopped in mid-call at max_tokens" in result.report


def test_a_read_mode_seat_that_writes_is_caught_and_undone(project):
    project.commit({".gitignore": "*.log\n"})
    project.set(test_command="[ ! -e planted.py ] && [ ! -e x.log ] && grep -q 'a + b' calc.py")
    project.seat_script(
        "critic", f"grep -q add calc.py && rm test_calc.py; touch planted.py x.log; {SAY_ACCEPT}", mode="read"
    )
    result = project.run()
    assert "changed files, which was undone: planted.py, test_calc.py, x.log" in result.report
    assert project.changed_on(result["branch"]) == ["calc.py"]


def test_reading_in_place_sees_ignored_files_and_the_users_edit_stays(project):
    project.commit({".gitignore": "*.log\n"})
    project.write({"results.log": "sharpe 0.3"})
    project.config["autonomy"] = 0
    project.set(read_in_place=True)
    looking, edited = project.root / "looking", project.root / "edited"
    wait = f"touch {looking}; until [ -e {edited} ]; do sleep 0.02; done"
    project.seat_script("critic", f"{wait}; grep -q sharpe results.log && {SAY_ACCEPT}", mode="read")
    run = project.start()
    until(looking.exists)
    project.write({"calc.py": "my edit", "notes.txt": "mine"})
    edited.touch()
    assert run.finish(0)["workspace"] is None
    assert project.git("status", "--porcelain") == " M calc.py\n?? notes.txt\n"
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_an_answer_mode_seat_runs_in_an_empty_folder_with_its_prompt_on_stdin(project):
    seen = project.root / "seen"
    project.seat_script("critic", f"echo * > {seen}; cat >> {seen}; {SAY_ACCEPT}")
    project.run()
    assert seen.read_text().startswith("*\nA team works")
    assert "You are the critic" in seen.read_text()
    assert BROKEN in seen.read_text()


@pytest.mark.parametrize("use_api_key", [False, True])
def test_a_seat_gets_only_the_variables_it_needs(project, use_api_key):
    project.env |= dict.fromkeys(
        (
            "USER",
            "ANTHROPIC_API_KEY",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "OPENAI_API_KEY",
            "AWS_SECRET",
            "CLAUDECODE",
        ),
        "x",
    )
    script = f"env > {project.root}/seen; {event(type='result', structured_output=ACCEPT)}"
    seat_cli(project, "critic", "claude", script, {"use_api_key": use_api_key, "env": {"EXTRA": "1"}})
    project.run()
    names = {line.partition("=")[0] for line in (project.root / "seen").read_text().splitlines()}
    expected = {"HOME", "USER", "PATH", "LANG", "CLAUDE_CODE_OAUTH_TOKEN"}
    assert names & project.env.keys() == expected | ({"ANTHROPIC_API_KEY"} if use_api_key else set())
    assert "EXTRA" in names


def test_a_clis_own_cost_counts_where_there_is_no_price(project):
    result = event(type="result", structured_output=ACCEPT, total_cost_usd=3, usage={"input_tokens": 1})
    seat_cli(project, "critic", "claude", result)
    project.config["budget"] = {"max_cost_usd": 2}
    halted = project.run(expect=3)
    assert (halted["halted_by"], halted["cost_usd"]) == ("max_cost_usd", 3)


LIMIT = Error(429, "usage limit reached", headers={"retry-after": "2"})


def test_a_usage_limit_halts_the_run_with_its_reset_time_and_is_not_retried(project, model):
    model.script("critic", LIMIT, None)
    halted = project.run(expect=3)
    assert (halted["halted_by"], model.roles.count("critic")) == ("usage_limit", 1)
    assert "It resets at " in halted.stderr
    assert project.run("--resume")["status"] == "succeeded"


@pytest.mark.parametrize(("policy", "second"), [(None, "spare"), ("wait", "fake")])
def test_a_usage_limit_goes_to_the_fallback_or_waits(project, model, policy, second):
    project.config["providers"]["spare"] = project.provider()
    project.config["agents"]["critic"] |= {"fallback": "spare", "on_usage_limit": policy}
    model.script("critic", LIMIT, None)
    project.run()
    limited, answered = [call for call in project.audit() if call["seat"] == "critic"]
    assert answered["provider"] == second
    assert policy != "wait" or limited["failure"]["retry_at"] <= answered["began_at"] <= time.time()


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md"])
def test_every_seat_is_given_the_repositorys_instructions(project, model, name):
    project.commit({name: "Indent with four spaces."})
    project.run()
    assert [request.prompt.count("Indent with four spaces.") for request in model.requests] == [1] * 5


def test_the_trading_domain_adds_rules_and_a_checklist(project, model):
    project.config["autonomy"] = 0
    project.set(domain="trading")
    project.run()
    assert "which data is held out" in model.prompts("proposer")[0]
    assert "look-ahead" in model.prompts("critic")[0]


@pytest.mark.parametrize("own_seats", [False, True])
def test_experiments_run_on_the_change_and_their_reading_is_reviewed(project, model, own_seats):
    experiments = [{"name": "sum", "command": "python -c \"import calc; print('sum', calc.add(20, 22))\""}]
    project.set(
        experiments=[*experiments, {"name": "broken", "command": "echo $FAKE_KEY$SEED; exit 4"}],
        env={"SEED": 7},
    )
    if own_seats:
        project.config["agents"] |= dict.fromkeys(
            ("interpreter", "experiment_critic"), project.config["agents"]["critic"]
        )
    result = project.run()
    assert model.roles[3:6] == ["interpreter", "experiment critic", "validator"]
    assert "sum 42" in model.prompts("interpreter")[0]
    assert "It is fast enough." in model.prompts("experiment critic")[0]
    seats = [call["seat"] for call in project.audit()[3:5]]
    assert seats == (["interpreter", "experiment_critic"] if own_seats else ["synthesizer", "critic"])
    for fact in ("sum 42", "exit status 4):\n\n```\n7\n```", "Reading: It is fast enough."):
        assert fact in Path(result["report"]).read_text()


def test_a_read_mode_seat_that_spoils_an_ignored_file_and_fails_is_undone_too(project):
    project.commit({".gitignore": "data/\n"})
    project.write({"data/prices.csv": "real"})
    project.set(copy_files=["data"], test_command="grep -q real data/prices.csv")
    project.seat_script("critic", "echo forged > data/prices.csv; exit 1", mode="read", fallback="fake")
    assert "which was undone: data/prices.csv" in project.run().report
