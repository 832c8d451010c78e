"""Real CLIs' output, recorded against a loopback model, replayed through our adapters as a real process."""

import os
from pathlib import Path

import pytest

from tests.support.turns import ask

RECORDINGS = Path(__file__).with_name("recordings")
CASES = [line.split("\t")[0] for line in (RECORDINGS / "index.tsv").read_text().splitlines()[1:]]
NOT_CALLS = {"claude/auth_status", "codex/login_status"}  # replayed in test_doctor
HELLO, VERDICT = "Hello from the mock.", '{"verdict": "accept"}'

FAILURES = {
    "no_login": "no_login",
    "http_401": "no_login",
    "http_429": "transient",
    "http_500": "transient",
    "server_down_bounded": "transient",
    "usage_limit": "usage_limit",
    "max_turns": "rejected",
    "resume_unknown": "rejected",
    "root_bypass": "rejected",
    "too_big": "rejected",
    "non_git": "rejected",
    "untrusted": "rejected",
    "edit_unapproved": "invalid_output",
    "outside_read": "invalid_output",
    "grok/mcp_unapproved": "invalid_output",
    # These three had to be killed when they were recorded.
    "codex/server_down": "timeout",
    "opencode/usage_limit": "timeout",
    "grok/http_500": "timeout",
}


def replayer(case, folder):
    """A program that prints what the CLI printed, and ends as it ended."""
    recording = RECORDINGS / case
    status = recording.with_suffix(".exit").read_text().strip()
    ending = "sleep 600" if status == "timeout" else f"exit {status}"
    program = folder / case.partition("/")[0]
    program.write_text(f"#!/bin/sh\ncat '{recording}.stdout'; cat '{recording}.stderr' >&2; {ending}\n")
    program.chmod(0o755)
    return program


def replay(case, folder):
    program = replayer(case, folder)
    timeout_s = 0.5 if FAILURES.get(case) == "timeout" else 60
    provider = {"type": "cli", "cli": program.name, "binary": str(program)}
    env = {"PATH": os.defpath, "HOME": str(folder)}
    return ask(provider, folder, env, mode="agent", agent={"timeout_s": timeout_s})


@pytest.mark.parametrize("case", [case for case in CASES if case not in NOT_CALLS])
def test_every_recording(case, tmp_path):
    name = case.partition("/")[2].removesuffix("_stream").removesuffix("_json")
    asked = replay(case, tmp_path)
    assert asked.kind == FAILURES.get(case, FAILURES.get(name)), asked.failure
    if not asked.failure:
        expected = {
            "answer": [HELLO, "FIRSTMARK"],
            "edit": ["Done."],
            "schema": [VERDICT, VERDICT.replace(" ", "")],
        }
        assert asked.text in expected.get(name, [asked.text or "some text"])
        assert asked.stream.session_id
        assert (asked.usage.tokens > 0, asked.usage.estimated) == (True, False)


@pytest.mark.parametrize(
    ("case", "tokens", "cost", "tools"),
    [
        ("claude/read", (330, 60, 120), 0.002574, ["Read", "Write"]),
        ("codex/edit", (240, 80, 160), None, ["patch", "shell"]),
        ("codex/mcp", (180, 60, 120), None, ["rt.ping", "rs.ping"]),
        ("gemini/edit", (180, 75, 120), 0.00042525, ["write_file", "run_shell_command"]),
        ("opencode/edit", (180, 60, 120), 0.000312, ["write", "bash"]),
        ("grok/answer_stream", (60, 20, 40), None, []),
    ],
)
def test_usage_cost_and_tool_previews(case, tokens, cost, tools, tmp_path):
    asked = replay(case, tmp_path)
    assert (asked.tokens, asked.usage.cost_usd) == (tokens, cost and pytest.approx(cost))
    assert [tool.name for tool in asked.stream.tools] == tools


@pytest.mark.parametrize(
    ("case", "outputs"),
    [
        ("claude/read", ["1\talpha\n2", "No such tool available: Write"]),
        ("claude/mcp", ["pong:a", "pong:b"]),
        ("codex/read", ["alpha"]),
        ("codex/edit", ["", "CODEX_VERSION"]),
        ("codex/mcp", ["pong:a", "pong:b"]),
        ("codex/mcp_unapproved", ["requires approval", "requires approval"]),
        ("gemini/read", ["", 'Tool "write_file" not found']),
        ("gemini/mcp", ["pong:a", "pong:b"]),
        ("opencode/read", ["<content>\n1: alpha\n", "unavailable tool"]),
        ("grok/edit_unapproved_stream", ["User cancelled the execution"]),
    ],
)
def test_a_preview_holds_the_tools_output_or_error(case, outputs, tmp_path):
    for tool, expected in zip(replay(case, tmp_path).stream.tools, outputs, strict=True):
        assert expected in tool.output if expected else tool.output == ""


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("claude/usage_limit", "It resets at 2026-12-25"),
        ("codex/usage_limit", " 07:53 "),
        ("gemini/usage_limit", "It does not say when it resets"),
        ("claude/no_login", "`claude auth login`"),
        ("codex/no_login", "`codex login`"),
        ("gemini/no_login", "export GEMINI_API_KEY"),
        ("opencode/no_login", "`opencode auth login`"),
        ("grok/no_login_stream", "To log in: run `grok login`"),
        ("grok/max_turns", "Raise max_turns"),
        ("codex/too_big", "exceeds the maximum length"),
    ],
)
def test_a_failure_says_what_to_do(case, says, tmp_path):
    assert says in replay(case, tmp_path).failure.message.replace("2026-12-24", "2026-12-25")  # any time zone
