"""Sessions and sandbox logins, with scripts in place of the CLIs. real_clis/ has the real ones."""

import json
import os
import stat
from functools import partial
from pathlib import Path

import pytest

from roundtable.config.provider import Provider
from roundtable.core.errors import ConfigError
from roundtable.providers.cli.launch_env import base_url_hosts
from roundtable.providers.cli.logins import login_folder
from roundtable.providers.readiness import environment_for, require_usable, separate_login
from roundtable.providers.turn import NamedAgent
from roundtable.sandbox import SandboxConfig
from tests.support.sandboxes import offer_bwrap
from tests.support.turns import ask

ROOT = Path(__file__).parents[2]
RECORDINGS = Path(__file__).with_name("recordings")
TOKEN = "a-token-0123456789-abcdefghij"


def install(project, name, script):
    (project.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (project.bin / name).chmod(0o755)
    return {"type": "cli", "cli": name}


def codex_turn(thread, tokens):
    events = [
        {"type": "thread.started", "thread_id": thread},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "hi"}},
        {"type": "turn.completed", "usage": {"input_tokens": tokens, "output_tokens": tokens}},
    ]
    return "; ".join(f"echo '{json.dumps(event)}'" for event in events)


@pytest.fixture
def sandbox(project):
    offer_bwrap(project)
    project.env["PATH"] += os.pathsep + str(project.root / "more")
    (project.root / "more").mkdir()
    (project.root / "more/mktemp").symlink_to("/usr/bin/mktemp")
    return SandboxConfig(kind="bubblewrap", bwrap=str(project.bin / "bwrap"))


def test_a_session_is_resumed_where_it_began_and_charged_only_for_what_is_new(project):
    script = f'case "$*" in *"--mine resume t1") {codex_turn("t1", 130)};; *) {codex_turn("t1", 100)};; esac'
    provider = install(project, "codex", script) | {"extra_args": ["--mine"]}
    note, folders = project.root / "notes/session", (project.repo, project.repo, project.home)
    charged = [ask(provider, folder, project.env, session_file=note).tokens[0] for folder in folders]
    assert charged == [100, 30, 100]


def test_a_call_that_was_cut_off_is_not_charged_again_with_the_sessions_totals(project):
    cut = codex_turn("t1", 0).rpartition("; ")[0] + "; sleep 600"  # it never reports its usage
    provider = install(project, "codex", f'case "$*" in *resume*) {codex_turn("t1", 130)};; *) {cut};; esac')
    call = partial(ask, provider, project.repo, project.env, "x" * 400, session_file=project.root / "session")
    assert [call(agent={"timeout_s": 1}).tokens[0], call().tokens[0]] == [100, 30]


@pytest.mark.parametrize(("max_turns", "code"), [(1, "out_of_turns"), (2, None)])
def test_opencodes_summary_at_its_step_limit_is_not_a_finished_change(project, max_turns, code):
    events = [{"type": "step_start"}] * 2 + [{"type": "step_finish", "part": {"reason": "stop"}}]
    provider = install(project, "opencode", "; ".join(f"echo '{json.dumps(event)}'" for event in events))
    failure = ask(provider, project.repo, project.env, mode="agent", agent={"max_turns": max_turns}).failure
    assert (failure and failure.code) == code


@pytest.mark.parametrize("note", ["{broken", '{"cli": "codex", "folder": "FOLDER", "id": "lost"}'])
def test_a_broken_or_unknown_session_gives_way_to_a_new_one(project, note):
    unknown = f"cat {RECORDINGS}/codex/resume_unknown.stderr >&2; exit 1"
    provider = install(project, "codex", f'case "$*" in *resume*) {unknown};; esac; {codex_turn("new", 5)}')
    (file := project.root / "session").write_text(note.replace("FOLDER", str(project.repo)))
    assert ask(provider, project.repo, project.env, session_file=file).text == "hi"
    assert json.loads(file.read_text())["id"] == "new"


@pytest.mark.parametrize("script", ["exit 1", codex_turn("--flag", 5)])
def test_with_no_usable_id_no_session_is_noted(project, script):
    ask(install(project, "codex", script), project.repo, project.env, session_file=project.root / "session")
    assert not (project.root / "session").exists()


def test_only_base_urls_open_a_host():
    env = {
        "ANTHROPIC_BASE_URL": "https://me:word@Proxy.example/v1",
        "CONFIG": '{"$schema": "https://other.example", "baseURL": "http://localhost:81/v1"}',
        "DOCS_URL": "https://other.example",
    }
    found = base_url_hosts(env, ["-c", 'm={base_url="http://127.0.0.1:82/v1"}', "--base-url", "http://[bad"])
    assert found == ["127.0.0.1:82", "proxy.example", "localhost:81"]


@pytest.mark.parametrize(
    ("variables", "keys", "is_usable"),
    [
        ({}, {}, False),
        ({"ANTHROPIC_API_KEY": TOKEN}, {}, False),
        ({"ANTHROPIC_API_KEY": TOKEN}, {"use_api_key": True}, True),
        ({"CLAUDE_CODE_OAUTH_TOKEN": TOKEN}, {}, True),
        ({"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}, {}, True),
        ({}, {"env": {"ANTHROPIC_AUTH_TOKEN": TOKEN}}, True),
    ],
)
def test_the_users_own_login_does_not_count_in_a_sandbox(project, sandbox, variables, keys, is_usable):
    provider = Provider(**install(project, "claude", ""), **keys)
    project.write({".claude/.credentials.json": "{}"}, under=project.home)
    try:
        require_usable(provider, project.env | variables, sandbox)
        problem = ""
    except ConfigError as error:
        problem = str(error)
    assert ("`roundtable login claude`" in problem and "use_api_key" in problem) != is_usable


def test_in_a_sandbox_not_even_gemini_gets_a_key_unasked(project):
    provider, env = Provider(type="cli", cli="gemini"), project.env | {"GEMINI_API_KEY": TOKEN}
    given = [environment_for(provider, env, SandboxConfig(kind=kind)) for kind in ("host", "container")]
    assert ["GEMINI_API_KEY" in each for each in given] == [True, False]


def test_gemini_gets_the_separate_login_alone_and_its_refresh_is_kept_and_not_stored(project, sandbox):
    script = """cd "$GEMINI_CLI_HOME/.gemini"; cat *.json >&2
    echo '{"token": "refreshed-0123456789-abcdef"}' > draft; mv draft oauth_creds.json
    cat oauth_creds.json >&2; exit 1"""
    provider, shared = install(project, "gemini", script), login_folder("gemini", project.env)
    project.write(
        dict.fromkeys(("oauth_creds.json", "google_accounts.json"), "own"), project.home / ".gemini"
    )
    project.write({"oauth_creds.json": json.dumps({"token": TOKEN})}, under=shared)
    login = separate_login(Provider(**provider), project.env, sandbox)
    said = ask(provider, project.repo, project.env, sandbox=sandbox, login=login).failure.message
    assert (said.count("[redacted:login]"), "own" in said, "0123456789" in said) == (2, False, False)
    assert "refreshed" in (shared / "oauth_creds.json").read_text()
    assert (project.home / ".gemini/oauth_creds.json").read_text() == "own"


def test_a_failure_names_the_host_that_the_sandbox_refused(project, model, sandbox):
    (project.bin / "python3").symlink_to(os.path.realpath("/usr/bin/python3"))
    fetch = f"import urllib.request as web; web.urlopen('{model.address}')"
    failed = json.dumps({"type": "turn.failed", "error": {"message": "no connection"}})
    provider = install(project, "codex", f"""no_proxy= NO_PROXY= python3 -c "{fetch}"; echo '{failed}'""")
    failure = ask(provider, project.repo, project.env, sandbox=sandbox).failure
    assert (failure.kind, f"{model.server_port}` to sandbox.allow_hosts" in failure.message) == (
        "transient",
        True,
    )


def test_the_users_named_agents_in_a_sandbox(project, sandbox):
    agent = "---\nname: planner\ndescription: Plans.\n---\nYou plan."
    project.write({".claude/agents/a.md": agent, ".config/opencode/agents/planner.md": agent}, project.home)
    fields = {"sandbox": sandbox, "named_agent": NamedAgent(name="planner", project=project.repo)}
    shows_it = 'until [ "$1" = --agents ]; do shift; done; cat "$2" >&2; exit 1'
    claude = ask(install(project, "claude", shows_it), project.repo, project.env, **fields)
    assert "You plan." in claude.failure.message
    opencode = ask(install(project, "opencode", ""), project.repo, project.env, **fields)
    assert "a sandbox cannot read your own" in opencode.failure.message


def test_login_keeps_one_private_file_and_a_failure_changes_nothing(project):
    project.env["CODEX_HOME"] = str(project.home / "own")
    install(project, "codex", 'cd "${CODEX_HOME:-$HOME/.codex}"; echo "$*" > auth.json; touch config.toml')
    project.cli("login", "codex", "--", "--device-auth")
    folder = login_folder("codex", project.env)
    assert (stat.S_IMODE(folder.stat().st_mode), list(folder.parent.iterdir())) == (0o700, [folder])
    install(project, "codex", "exit 3")
    assert "exit status 3" in project.cli("login", "codex", expect=1).stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "auth.json": "login --device-auth\n"
    }
    assert "codex" in project.cli("login", "codx", expect=2).stderr


def test_the_image_has_the_versions_that_are_tested(project):
    words = project.cli("image").stdout.split()
    assert [word for word in words if "@" in word] == (ROOT / "scripts/clis.txt").read_text().split()
