"""ACP agents in each kind of run, and how the commands find the presets."""

import shlex

import pytest

from roundtable.config.backends import ACP_AGENTS
from roundtable.config.provider import Provider
from roundtable.providers import cli_for, readiness
from roundtable.sandbox.hosts import AllowList
from tests.support.acp import PYTHON, acp_provider, calls_table, reads, runs, writes
from tests.support.model import FIXED, Error
from tests.support.project import BROKEN, KEY, QUICK_TEST
from tests.support.sandboxes import offer_bwrap
from tests.support.waiting import until
from tests.workflows.test_messages import HINT, attempts, say


def seat(project, role, *habits, **keys):
    project.config["providers"][role] = acp_provider(project.model, *habits)
    project.config["agents"][role] = {"provider": role, "retries": 0, **keys}


def install_as_qwen(project):
    command = shlex.join(acp_provider(project.model)["command"])
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo 0.24.4 && exit\n[ "$1" = --acp ] && exec {command}\n'
    project.write({"qwen": script}, under=project.bin)
    (project.bin / "qwen").chmod(0o755)
    project.env["DASHSCOPE_API_KEY"] = KEY


@pytest.mark.parametrize("in_place", [False, True])
def test_a_reader_that_never_asks_changes_nothing(project, model, in_place):
    project.set(read_in_place=in_place)
    project.config["autonomy"] = 1
    seat(project, "critic", "never-asks", mode="read")
    model.script("critic", writes("calc.py", "spoilt"), writes("new.txt", "new"), None)
    result = project.run()
    assert (project.git("status", "--porcelain"), (project.repo / "calc.py").read_text()) == ("", BROKEN)
    assert ("works in answer mode" if in_place else "which was undone") in result.stderr + result.report


@pytest.mark.parametrize(
    ("habit", "statuses"),
    [("steers", ["done"]), ("declines", ["interrupted", "done"]), ("", ["interrupted", "done"])],
)
def test_say_now_steers_an_agent_that_offers_it_and_interrupts_any_other(project, model, habit, statuses):
    seat(project, "engineer", habit)
    hold = model.hold(runs("true"))
    model.script("engineer", writes("half.txt", "half"), hold, writes("calc.py", FIXED), "Done.")
    running = project.start()
    hold.wait()
    say(project, "Be brief.")
    assert "Message 2 has reached engineer" in say(project, "--to", "engineer", "--now", HINT).stdout
    if habit == "steers":
        hold.released.set()
    result = running.finish(0)
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    assert attempts(project, "engineer") == statuses
    last = model.prompts("engineer")[-1]
    assert (last.count(HINT), last.count("Be brief."), "wrote 4 characters" in last) == (1, 1, True)
    assert HINT in model.prompts("validator")[0]


def test_an_implementer_in_a_sandbox_waits_out_an_outage_and_uses_the_table(team, model):
    offer_bwrap(team)
    team.config["sandbox"] = {"kind": "bubblewrap"}
    (team.bin / "python3").symlink_to(PYTHON)
    seat(team, "implementers", "stdio", count=1)
    model.script("implementer", Error(503))
    running = team.begin()
    team.wait_for_the_run()
    until(lambda: running.poll() is not None or team.events("run.paused"), "the pause")
    note = calls_table("memory.record", scope="repo", kind="fact", title="Aubergines", body_md="Purple.")
    model.script("implementer", note, writes("one.txt", "done\n"), "Done.")
    result = running.finish(0)
    assert team.events("run.paused")[0]["code"] == "provider_down"
    assert team.changed_on(result["branch"]) == ["one.txt"]
    assert len(team.events("memory.recorded")) == 1, model.prompts("implementer")[-1][-600:]


def test_doctor_do_and_review_find_an_installed_preset(tasks, model):
    install_as_qwen(tasks)
    tasks.defaults = {"test_command": QUICK_TEST}
    tasks.save()
    checks = {each["name"]: each for each in tasks.cli("doctor", "--json")["checks"]}
    assert (checks["qwen"]["version"], checks["qwen"]["logged_in"]) == ("0.24.4", True)
    assert "npm install -g @github/copilot" in checks["copilot"]["fix"]

    model.script("engineer", writes("calc.py", FIXED), "Done.")
    model.script("validator", reads("test_calc.py"), None)
    result = tasks.do("--quick")
    assert tasks.git("show", f"{result['branch']}:calc.py") == FIXED
    assert "refused" not in model.prompts("validator")[-1][-50:]

    model.script("reviewer", {"findings": []})
    assert tasks.cli("review", result["branch"], "--json")["findings"] == []
    assert model.roles[-1] == "reviewer"


def test_new_writes_a_project_that_runs_on_an_installed_preset(project, model):
    install_as_qwen(project)
    made = project.cli("new", project.file, "--force", "--root", "repo", "--objective", "Fix add.", "--json")
    assert made["providers"] == ["qwen"]
    model.script("engineer", writes("calc.py", FIXED), "Done.")
    assert project.changed_on(project.start(save=False).finish(0)["branch"]) == ["calc.py"]


@pytest.mark.parametrize(
    ("name", "file", "text", "found"),
    [
        ("cursor", ".cursor/cli-config.json", '{"authInfo": {\n  "email": "a@example.com"}}', True),
        ("cursor", ".cursor/cli-config.json", '{"authInfo": {}, "version": 1}', None),
        ("droid", ".factory/auth.v2.file", "aXY=:dGFn:dGV4dA==", True),
        ("droid", ".factory/settings.json", "{}", None),
    ],
)
def test_a_presets_login_is_seen_in_its_file(project, name, file, text, found):
    project.write({file: text}, under=project.home)
    assert cli_for(Provider(type="acp", agent=name)).has_login({"HOME": str(project.home)}) is found


def test_a_preset_debates_by_its_name(table, model):
    install_as_qwen(table)
    table.script(small=[reads("calc.py"), "It subtracts."])
    assert "It subtracts." in table.debate("--rounds", "1", agents="qwen,ann").stdout
    assert "return a - b" in table.prompts("small")[1]


def test_a_cloned_command_is_not_run_until_it_is_trusted(tasks):
    tasks.configure(providers={"mine": {"type": "acp", "command": ["touch", str(tasks.root / "ran")]}})
    tasks.git("add", "-f", ".roundtable/config.yaml")
    tasks.git("commit", "-qm", "Configure")
    assert "--trust" in tasks.do("--with", "mine", expect=2).stderr
    assert not (tasks.root / "ran").exists()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "give either `agent` (copilot, cursor"),
        ({"agent": "qwen", "command": ["qwen"]}, "give either"),
        ({"agent": "qwn"}, "qwen"),
        ({"agent": "qwen", "cli": "claude"}, "this key is for `type: cli`"),
        ({"type": "cli", "cli": "claude", "agent": "qwen"}, "this key is for `type: acp`"),
    ],
)
def test_a_provider_that_makes_no_sense_is_refused(project, keys, words):
    project.config["providers"]["mine"] = {"type": "acp"} | keys
    assert words in project.run(expect=2).stderr


@pytest.mark.parametrize("name", ACP_AGENTS)
def test_a_preset_has_its_hints_and_hosts_and_gets_no_other_secret(name):
    provider = Provider(type="acp", agent=name)
    preset = cli_for(provider)
    assert preset.install_hint != "install it"
    assert provider.program.partition("-")[0] in preset.login_hint
    assert AllowList.of(preset.hosts, None).targets
    secrets = dict.fromkeys(("GH_TOKEN", "GITHUB_TOKEN", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"), KEY)
    assert readiness.environment_for(provider, secrets) == {}
