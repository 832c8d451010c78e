"""Which variables and which login an agent CLI is given."""

import json

import pytest

from roundtable.config.provider import Provider
from roundtable.doctor.providers import examine
from roundtable.providers.readiness import environment_for
from tests.support.turns import ask

URL, TOKEN, KEY = "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"
GOOGLE_LOGIN = {"settings.json": '{"security": {"auth": {"selectedType": "oauth-personal"}}}'}
STORED_KEY = {"settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
COMMENTED = '\ufeff{\r\n// mine\r\n"security": {"auth": {"selectedType": "vertex-ai"}} /* ours */}'


def install(project, cli, script):
    (project.bin / cli).write_text(f"#!/bin/sh\n{script}\n")
    (project.bin / cli).chmod(0o755)
    return {"type": "cli", "cli": cli}


@pytest.mark.parametrize(
    ("cli", "keys", "passed", "withheld"),
    [
        ("claude", {}, [URL, TOKEN], [KEY]),
        ("claude", {}, [], [TOKEN]),
        ("claude", {}, [], [URL, KEY]),
        ("claude", {"use_api_key": True}, [URL, KEY], []),
        ("claude", {"env": {URL: "http://127.0.0.1:1"}}, [TOKEN], []),
        ("claude", {"env": {URL: "http://127.0.0.1:1"}}, [], [URL, TOKEN]),
        ("codex", {}, [], ["OPENAI_BASE_URL", "OPENAI_API_KEY"]),
        (
            "codex",
            {},
            ["DO_NOT_TRACK", "DISABLE_TELEMETRY", "JAVA_HOME", "CARGO_HOME", "PIP_CERT"],
            ["PGPASSWORD"],
        ),
        ("claude", {}, ["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"], ["AWS_PROFILE"]),
        ("claude", {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, ["AWS_PROFILE"], ["AZURE_CLIENT_ID"]),
        ("claude", {}, ["CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_API_KEY", "AZURE_CLIENT_ID"], [KEY]),
        ("opencode", {"model": "amazon-bedrock/m"}, ["AWS_SECRET_ACCESS_KEY"], ["AZURE_CLIENT_ID"]),
        ("opencode", {"model": "openai/m"}, [], ["AWS_SECRET_ACCESS_KEY"]),
    ],
)
def test_what_is_passed(tmp_path, cli, keys, passed, withheld):
    env = dict.fromkeys(passed + withheld, "1") | {"HOME": str(tmp_path)}
    given = environment_for(Provider(type="cli", cli=cli, **keys), env)
    assert [name for name in passed + withheld if given.get(name) == "1"] == passed


def test_a_cloud_may_be_chosen_in_claudes_own_settings(project):
    project.write({".claude/settings.json": '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}'}, under=project.home)
    assert "AWS_PROFILE" in environment_for(
        Provider(type="cli", cli="claude"), project.env | {"AWS_PROFILE": "p"}
    )


def test_doctor_says_when_a_base_url_is_ignored(project):
    provider = Provider(**install(project, "claude", "echo 1.2.3"))
    found = examine("claude", provider, project.env | {URL: "http://127.0.0.1:1", KEY: "k"})
    assert (found.status, URL in found.detail, "use_api_key" in found.fix) == ("warning", True, True)


def gemini_sees(project, files, env):
    """Return doctor's finding, and the settings, files and variables that a call is given."""
    script = f"""echo 1.2.3; [ "$1" = --version ] && exit; env > {project.root}/env
    cd "$GEMINI_CLI_HOME/.gemini"; cat settings.json > {project.root}/settings
    echo * > {project.root}/files"""
    provider = install(project, "gemini", script)
    project.write(files, under=project.home / ".gemini")
    ask(provider, project.repo, project.env | env)
    settings, names, variables = ((project.root / name).read_text() for name in ("settings", "files", "env"))
    return examine("gemini", Provider(**provider), project.env | env), json.loads(settings), names, variables


@pytest.mark.parametrize(
    ("files", "env", "method", "status", "says"),
    [
        (GOOGLE_LOGIN, {"GEMINI_API_KEY": "k"}, "gemini-api-key", "warning", "GEMINI_API_KEY is used"),
        (GOOGLE_LOGIN, {}, "oauth-personal", "warning", "no longer serves personal"),
        (
            GOOGLE_LOGIN,
            {"GEMINI_API_KEY": "k", "GOOGLE_CLOUD_PROJECT": "p"},
            "oauth-personal",
            "ok",
            "logged in",
        ),
        (GOOGLE_LOGIN | {".env": "GOOGLE_CLOUD_PROJECT=p"}, {}, "oauth-personal", "ok", "logged in"),
        (GOOGLE_LOGIN | {".env": "# GOOGLE_CLOUD_PROJECT=p"}, {}, "oauth-personal", "warning", "personal"),
        (STORED_KEY | {"gemini-credentials.json": "x"}, {}, "gemini-api-key", "ok", "logged in"),
        (STORED_KEY, {}, "gemini-api-key", "warning", "login unknown"),
        (
            {},
            {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_PROJECT": "p"},
            "vertex-ai",
            "ok",
            "logged in",
        ),
        ({"settings.json": COMMENTED}, {"GOOGLE_API_KEY": "k"}, "vertex-ai", "ok", "logged in"),
        ({"settings.json": '{"security": []}'}, {}, None, "problem", "not logged in"),
    ],
)
def test_geminis_logins(project, files, env, method, status, says):
    found, settings, names, variables = gemini_sees(project, files, env)
    assert (settings["security"]["auth"].get("selectedType"), found.status) == (method, status)
    assert says in found.detail
    assert ("gemini-credentials.json" in names) == ("gemini-credentials.json" in files)
    assert ("GOOGLE_API_KEY" in variables) == ("GOOGLE_API_KEY" in env)


@pytest.mark.parametrize(
    ("files", "env"),
    [({"settings.json": '{"privacy": {"usageStatisticsEnabled": false}}'}, {}), ({}, {"DO_NOT_TRACK": "1"})],
)
def test_gemini_keeps_the_users_privacy(project, files, env):
    assert gemini_sees(project, files, env)[1]["privacy"] == {"usageStatisticsEnabled": False}
