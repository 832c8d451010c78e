import json
from pathlib import Path

import pytest
import yaml

from roundtable.checks.several_suites import each_suite
from roundtable.workflows.pipeline.inputs import from_file
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from tests.support.model import USUAL_REPLIES
from tests.support.sandboxes import offer_bwrap

RECORDINGS = Path(__file__).parents[1] / "providers/recordings"
EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def install(project, name, script):
    (project.bin / name).write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "{name}-cli 1.2.3" && exit\n{script}\n'
    )
    (project.bin / name).chmod(0o755)


def checks(result):
    return {check["name"]: check for check in result["checks"]}


def test_doctor_tells_of_each_provider_and_how_to_fix_it(project):
    install(project, "claude", f"cat {RECORDINGS}/claude/auth_status.stdout; exit 1")
    install(project, "codex", f"cat {RECORDINGS}/codex/login_status.stderr >&2; exit 1")
    install(project, "docker", "exit 1")
    found = checks(project.cli("doctor", "--json", expect=1))
    for name, fix in (("claude", "claude auth login"), ("codex", "codex login")):
        assert [found[name][key] for key in ("installed", "version", "logged_in")] == [True, "1.2.3", False]
        assert fix in found[name]["fix"]
    assert found["gemini"]["installed"] is False
    assert "npm install -g @google/gemini-cli" in found["gemini"]["fix"]
    assert found["git"]["status"] == "ok"
    assert "stopped.sock is not running" in found["containers"]["detail"]
    assert found["containers"]["installed"]

    install(project, "codex", "exit 0")
    project.env["ANTHROPIC_API_KEY"] = "sk-ant-0123456789"
    shown = project.cli("doctor").stdout
    assert "1.2.3, logged in" in shown
    assert "set use_api_key: true" in shown
    assert "sk-ant" not in shown


def test_doctor_checks_what_a_project_needs_and_calls_no_model(project, model):
    project.use_pytest()
    project.config["providers"]["unused"] = {"type": "cli", "cli": "grok"}
    project.config["providers"]["ollama"] = {"type": "api", "sdk": "ollama", "host": model.address}
    project.save()
    found = checks(project.cli("doctor", project.file, "--json"))
    assert [found[name]["status"] for name in ("tests", "fake", "unused", "ollama")] == [
        "ok",
        "ok",
        "warning",
        "ok",
    ]

    project.set(base_ref="nope")
    project.save()
    assert "no branch or commit `nope`" in project.cli("doctor", project.file, expect=1).stdout

    project.set(test_command="python -m no_such_runner")
    project.save()
    del project.env["FAKE_KEY"]
    shown = project.cli("doctor", project.file, expect=1).stdout
    assert "has no module no_such_runner" in shown
    assert "FAKE_KEY is not set" in shown
    assert (model.requests, project.folder.exists()) == ([], False)


def test_doctor_checks_a_team_in_its_sandbox(table):
    def examined(expect):
        table.save()
        return checks(table.cli("doctor", "--root", table.repo, "--json", expect=expect))

    install(table, "codex", 'test -s "$HOME/.codex/auth.json"')
    table.write({".codex/auth.json": "{}"}, under=table.home)
    table.env["DOCKER_HOST"] = f"unix://{table.root}/stopped.sock"
    table.config |= {"sandbox": {"kind": "container"}, "test_command": "true"}
    assert "is not running" in examined(1)["do"]["detail"]

    table.config["agents"] = {"implementers": {"adapter": "codex"}, "reviewers": {"adapter": "codex"}}
    assert "is not running" in examined(1)["sandbox"]["detail"]

    offer_bwrap(table)
    table.config["sandbox"] = {"kind": "bubblewrap"}
    found = examined(1)
    assert (found["tests"]["status"], found["codex"]["detail"]) == ("ok", "1.2.3, not logged in")
    assert "roundtable login codex" in found["codex"]["fix"]
    table.write({".local/state/roundtable/logins/codex/auth.json": "{}"}, under=table.home)
    assert examined(0)["codex"]["logged_in"]


def test_with_one_cli_logged_in_new_writes_a_file_that_runs_as_it_is(project):
    def result(role):
        return json.dumps({"type": "result", "structured_output": USUAL_REPLIES[role]})

    replies = "".join(f"*'the {role} in'*) printf %s '{result(role)}';; " for role in USUAL_REPLIES if role)
    install(
        project,
        "claude",
        f"""[ "$1" = auth ] && exit; case "$*" in *acceptEdits*) sed -i 's/a - b/a + b/' calc.py;; esac
        case $(grep 'You are the') in {replies} esac""",
    )
    objective = 'Fix "add": it\'s wrong # ${REALLY}\nand that is all'
    project.file = project.repo / "project.yaml"
    made = project.cli("new", project.file, "--root", "repo", "--objective", objective, "--json")
    assert (made["providers"], made["test_command"]) == (["claude"], "python -m pytest -q")
    assert "exists" in project.cli("new", project.file, expect=2).stderr

    ran = project.start(save=False).finish(0)
    assert project.changed_on(ran["branch"]) == ["calc.py"]
    assert objective in ran.report
    assert "uncommitted" not in ran.stderr


def test_new_has_one_vendor_check_another_and_falls_back_on_the_embedded_model(project):
    def config():
        project.cli("new", "--force")
        return PipelinePreflight(from_file(project.file, project.env), project.env, print).config

    assert config().providers["embedded"].type == "local"
    install(project, "codex", "exit 0")
    project.env["ANTHROPIC_API_KEY"] = "sk-ant-0123456789"
    agents = config().agents
    assert [(agents[role].provider, agents[role].mode) for role in ("proposer", "critic")] == [
        ("codex", "read"),
        ("anthropic", "auto"),
    ]


def test_new_init_and_doctor_show_the_same_commands(project):
    manifest = json.dumps({"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}})
    project.commit({"a ${b}/package.json": manifest})
    made = project.cli("new", "--root", "repo", "--json")
    assert made["setup_command"] == "cd 'a ${b}' && npm install --no-package-lock"
    assert each_suite(made["test_command"]) == ["python -m pytest -q", "cd 'a ${b}' && npm test"]
    written = PipelinePreflight(from_file(project.file, project.env), project.env, print).config.project
    assert (written.setup_command, written.test_command) == (made["setup_command"], made["test_command"])
    assert made["test_command"] in project.cli("init", "--root", "repo").stdout

    def doctor_says():
        return checks(project.cli("doctor", "--root", "repo", "--json", expect=1))["tests"]["detail"]

    assert "`npm` is not installed" in doctor_says()
    install(project, "npm", "exit 0")
    assert f"`{made['test_command']}` can start" in doctor_says()


def test_with_no_tests_new_leaves_the_command_to_each_run(project):
    project.git("rm", "-q", "test_calc.py")
    assert "untested" in project.cli("new", "--root", "repo").stdout
    assert "test_command" not in yaml.safe_load(project.file.read_text())["project"]


def test_init_protects_the_tests_and_shows_a_configured_command(project):
    project.write({".roundtable/config.yaml": "test_command: ./check\n"})
    made = project.cli("init", "--root", "repo", "--json")
    assert (made["setup_command"], made["test_command"]) == (None, "./check")
    assert yaml.safe_load((project.repo / ".roundtable/policy.yaml").read_text())["protect_tests"] is True


@pytest.mark.parametrize("example", ["feature", "audit", "plan-review"])
def test_the_examples_pass_the_preflight(project, example):
    for name in ("claude", "codex", "gemini"):
        install(project, name, "exit 0")
    env = project.env | {"REPO": str(project.repo), "PLAN": str(project.repo / "calc.py")}
    env |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), "dummy")
    spec = PipelinePreflight(from_file(EXAMPLES / f"{example}.yaml", env), env, print).spec("r")
    assert (spec.config.project.name, spec.warnings) == (example, [])
