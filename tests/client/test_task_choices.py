"""What `do` chooses: its seats, its caps, and which file each key comes from."""

import pytest

from roundtable.client.launch import RunChanges, again
from roundtable.client.launch.task import TaskRequest, prepare
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.views.locate import find_run
from tests.support.project import KEY


def install(tasks, **logged_in):
    """Put programs on PATH that answer `--version`, and a login check, as these CLIs do."""
    for name, is_logged_in in logged_in.items():
        script = f'#!/bin/sh\n[ "$1" = --version ] && echo 9.0.0 && exit\nexit {int(not is_logged_in)}\n'
        tasks.write({name: script}, under=tasks.bin)
        (tasks.bin / name).chmod(0o755)


def spec_for(tasks, **options):
    tasks.save()
    return prepare(Root.at(tasks.repo, tasks.env), tasks.env, TaskRequest(text="Fix", **options), print).spec


def seats(tasks, **options):
    turns = spec_for(tasks, **options).templates
    return {
        seat: turn.model if turn.provider_name == "fake" else turn.provider_name
        for seat, (turn,) in turns.items()
    }


@pytest.mark.parametrize(
    ("clis", "keys", "expected"),
    [
        ({"claude": True, "codex": True}, ["ANTHROPIC_API_KEY"], ("claude", "codex")),
        ({"claude": False, "codex": True}, [], ("codex", "codex")),
        ({"claude": True}, ["ANTHROPIC_API_KEY"], ("claude", "claude")),
        ({"codex": True}, ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], ("codex", "anthropic")),
        ({"claude": False, "codex": True}, ["ANTHROPIC_API_KEY"], ("codex", "claude")),
        ({}, ["OPENAI_API_KEY"], ("openai", "openai")),
    ],
)
def test_whoever_is_logged_in_writes_and_another_vendor_checks(tasks, clis, keys, expected):
    tasks.defaults = {}
    install(tasks, **clis)
    tasks.env |= dict.fromkeys(keys, KEY)
    assert seats(tasks, quick=True) == dict(zip(("engineer", "validator"), expected, strict=True))


def test_with_nobody_logged_in_nothing_starts(tasks):
    tasks.defaults = {}
    assert "no agent is logged in:\n  install Claude Code" in tasks.do(expect=2).stderr
    install(tasks, codex=False)
    assert "codex login" in tasks.do(expect=2).stderr
    install(tasks, codex=True)
    assert "roundtable login codex" in tasks.do("--team", expect=2).stderr
    assert not tasks.own.exists()


def test_the_root_comes_before_the_users_defaults_and_those_before_logins(tasks):
    install(tasks, claude=True, codex=True)
    tasks.defaults["agents"] = {"engineer": tasks.agent("mine"), "proposer": tasks.agent("planner")}
    tasks.defaults["budget"] = {"max_calls": 7, "max_cost_usd": 1, "max_tokens": 9}
    tasks.configure(
        agents={"engineer": tasks.agent("claude-opus")}, budget={"max_calls": 8, "max_tokens": None}
    )
    assert seats(tasks) == {
        "engineer": "claude-opus",
        "proposer": "planner",
        "reviser": "planner",
        "validator": "codex",
        "critic": "codex",
    }
    budget = spec_for(tasks, max_cost_usd=2).budget
    assert (budget.max_calls, budget.max_cost_usd, budget.max_tokens) == (8, 2, 9)


def test_with_replaces_the_seats_of_the_files(tasks):
    install(tasks, claude=True, codex=True)
    assert set(seats(tasks, agents=["claude"]).values()) == {"claude"}
    assert seats(tasks, agents=["codex", "fake"], quick=True) == {"engineer": "codex", "validator": "checker"}
    modes = {seat: turn.mode for seat, (turn,) in spec_for(tasks, agents=["claude"]).templates.items()}
    assert modes.pop("engineer") == "agent"
    assert set(modes.values()) == {"read"}


def test_a_team_keeps_the_seats_that_are_configured_and_has_enough_reviewers(tasks):
    tasks.configure(agents={"implementer-a": tasks.agent("a"), "security": tasks.agent("s")}, land="checkout")
    tasks.write({".roundtable/policy.yaml": "approvals_required: 2"})
    assert seats(tasks, team=True, sandbox="host") == {
        "implementer-a": "a",
        "security-1": "s",
        "chair-1": "a",
        "reviewer-1": "checker",
        "reviewer-2": "checker",
    }
    assert spec_for(tasks, team=True, sandbox="host").branch


def test_a_mistake_is_reported_in_the_file_that_has_it(tasks):
    tasks.defaults = {"budget": {"max_calls": "many"}}
    tasks.configure(budget={"max_tokens": "lots"})
    with pytest.raises(ConfigError) as error:
        spec_for(tasks)
    assert f"{tasks.home}/.config/roundtable/config.yaml:2: budget.max_calls: expected" in str(error.value)
    assert f"{tasks.own}/config.yaml:2: budget.max_tokens: expected" in str(error.value)


@pytest.mark.parametrize("flags", [["--quick"], ["--team", "--sandbox", "host"]], ids=["pipeline", "team"])
def test_a_later_start_keeps_the_flags_and_reads_the_files_again(tasks, flags):
    tasks.do(*flags, "--max-calls", "0", "--max-cost", "3", "--test-command", f"echo {KEY}", expect=3)
    tasks.configure(agents={"engineer": tasks.agent("newer")}, test_command="false")
    found = find_run(Root.at(tasks.repo, tasks.env), tasks.env, None)
    spec = again.prepare(found, tasks.env, RunChanges(max_calls=5), print).spec
    assert (spec.run_id, spec.budget.max_calls, spec.budget.max_cost_usd) == (found.run.id, 5, 3)
    assert spec.test_setup.tooling.test_command == f"echo {KEY}"
    assert {turn.model for (turn,) in spec.templates.values()} == {"newer", "checker"}
