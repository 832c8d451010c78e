"""A run keeps the gates that it started or resumed with, whatever happens to the files in the checkout."""

import signal

import pytest
import yaml

from roundtable.config.kept_gates import KeptGates, config_for
from roundtable.config.policy import Policy
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor
from tests.support.team import its_own_file, makes, task
from tests.support.waiting import until

CONFIG, POLICY = ".roundtable/config.yaml", ".roundtable/policy.yaml"
LOOSE = "approvals_required: 0\ntests_required: false\n"


def after(action, reply=its_own_file):
    """Return a reply that the model gives once the user has done something."""
    return lambda request: (action(), reply(request) if callable(reply) else reply)[1]


def loosen(team):
    team.write({CONFIG: yaml.safe_dump(team.config | {"test_command": "true"}), POLICY: LOOSE})


def switch_to_an_older_branch(team):
    team.git("switch", "-qc", "older")
    loosen(team)
    team.git("add", CONFIG, POLICY)
    team.git("commit", "-qm", "Older settings")


def break_the_files(team):
    team.write({CONFIG: "<<<<<<< HEAD\n\ttest_command: [", POLICY: "approvals_required: many"})


def stash(team):
    team.git("stash", "-u")
    assert not (team.repo / CONFIG).exists()


def waiting_approvals(team):
    return team.query("SELECT id FROM approvals WHERE status = 'requested'")


@pytest.mark.parametrize(
    "action",
    [
        switch_to_an_older_branch,
        *(pytest.param(it, marks=pytest.mark.slow) for it in (break_the_files, stash)),
    ],
)
def test_the_tests_and_the_policy_outlast_a_change_to_their_files(team, action):
    team.config |= {"test_command": "test ! -e bad.txt", "test_gate": "pass"}
    team.write({".roundtable/.gitignore": "/*.db\n/*.db-*\n/runs/\n/mcp/\n"})
    team.policy("high_risk_paths: [two.txt]")
    team.plan(task("one", "file:one.txt", "file:bad.txt"), task("two", "file:two.txt", after=[1]))
    mended = makes(**{"one.txt": "done\n"}) | {"delete": ["bad.txt"]}
    team.implement(one=[after(lambda: action(team), makes(**{"bad.txt": "x\n"})), mended])
    result = team.go(expect=1)
    assert team.git("diff", "--name-only", "main", result["branch"]).split() == ["one.txt"]
    assert waiting_approvals(team)


@pytest.mark.slow
def test_a_missing_policy_does_not_bring_the_defaults_in(team):
    team.policy(LOOSE)
    team.implement(one=[after((team.repo / POLICY).unlink)])
    team.go()
    assert not team.query("SELECT id FROM test_runs")


def test_a_stricter_policy_applies_at_once_and_a_looser_one_at_a_resume(team):
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    team.implement(
        one=[after(lambda: team.policy("approvals_required: 2"))], two=[after(lambda: team.policy(LOOSE))]
    )
    team.config["agents"]["reviewers"]["count"] = 2
    team.config["budget"] = {"max_calls": 6}  # the plan, two patches, and three of the four votes
    team.go(expect=3)
    assert len(team.asked("reviewer", "one")) == 2
    assert team.statuses()["two"] != "done"

    team.config |= {"budget": {"max_calls": 20}, "test_command": "false", "test_gate": "pass"}
    team.go("--resume")


def test_policies_are_combined_key_by_key():
    kept = Policy(approvals_required=2, high_risk_paths=["a"], secrets_allowed_in=["tests/", "*.pem", "x/y"])
    now = Policy(
        tests_required=False,
        protect_tests=True,
        high_risk_paths=["b"],
        secrets_allowed_in=["tests/keys", "docs", "x/y"],
    )
    assert kept.tightened_by(now) == Policy(
        approvals_required=2,
        protect_tests=True,
        high_risk_paths=["a", "b"],
        secrets_allowed_in=["x/y", "tests/keys"],
    )


@pytest.mark.slow
def test_files_added_to_copy_files_are_copied_at_once(team):
    team.write({".git/info/exclude": "data.local\n", "data.local": "x"})
    team.config |= {"test_command": "test ! -e one.txt || test -e data.local", "test_gate": "pass"}
    with_copies = team.config | {"copy_files": ["data.local", "absent"]}
    team.implement(one=[after(lambda: team.write({CONFIG: yaml.safe_dump(with_copies)}))])
    team.go()
    assert len(team.asked("implementer")) == 1


@pytest.mark.slow
def test_secrets_are_not_stored_and_still_reach_the_tests(team):
    team.env["PIN"] = "pin-from-the-shell"
    team.config |= {
        "env": {"DB_PASSWORD": "spelled-out-1234", "OTHER": "${PIN}"},
        "test_command": 'test "${#DB_PASSWORD} ${#OTHER}" = "16 18"',
        "test_gate": "pass",
    }
    team.implement(one=[after((team.repo / CONFIG).unlink)])
    team.go()
    stored = b"".join(file.read_bytes() for file in team.own.glob("roundtable.db*"))
    assert [text for text in (b"${PIN}", b"spelled-out", b"pin-from") if text in stored] == [b"${PIN}"]


def test_without_the_file_api_keys_stay_hidden_and_a_lost_secret_is_named(team):
    team.config["providers"]["fake"]["api_key_env"] = "ODD_NAME"
    team.config["env"] = {"DB_PASSWORD": "spelled-out-1234"}
    team.save()
    root = Root.at(team.repo, team.env)
    kept = KeptGates.read(root, team.env)
    stored = KeptGates(**Redactor({"spelled-out-1234": "DB_PASSWORD"}).everywhere(kept.model_dump()))
    root.config_file.unlink()
    assert "ODD_NAME" in config_for(root, team.env, kept)[0].key_names
    with pytest.raises(ConfigError, match="no longer has the value of DB_PASSWORD"):
        config_for(root, team.env, stored)


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_new_supervisor_keeps_the_gates(team):
    team.policy("high_risk_paths: [one.txt]")
    hold = team.model.hold()
    team.implement(one=[hold])
    command = team.begin()
    hold.wait()
    command.send_signal(signal.SIGKILL)
    command.wait()
    team.config |= {"test_command": "false", "test_gate": "pass"}
    team.policy(LOOSE)
    team.serve()
    until(lambda: team.query("SELECT 1 FROM runs WHERE status = 'failed'"))
    team.stop()
    assert waiting_approvals(team)
