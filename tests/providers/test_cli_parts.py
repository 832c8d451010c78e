import json
import os
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.config.provider import Provider
from roundtable.providers.cli import base
from roundtable.providers.process import JsonLines
from roundtable.providers.readiness import environment_for
from roundtable.providers.reset_times import reset_time
from tests.support.turns import SCHEMA, ask

NOW = datetime(2026, 12, 25, 9, 0).timestamp()


@pytest.fixture
def ask_script(tmp_path):
    def ask_script(cli, script, *args, extra_args=(), **fields):
        program = tmp_path / "program"
        program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > argv; cat > stdin\n{script}\n')
        program.chmod(0o755)
        provider = {"type": "cli", "cli": cli, "binary": str(program), "extra_args": extra_args}
        return ask(provider, tmp_path, {"PATH": os.defpath, "HOME": str(tmp_path)}, *args, **fields)

    return ask_script


def says(*events):
    return "\n".join(f"printf '%s\\n' '{json.dumps(event)}'" for event in events)


@given(
    st.lists(st.dictionaries(st.text(), st.text(), min_size=1), max_size=5),
    st.integers(1, 40),
    st.sampled_from([None, 2]),
)
def test_events_arrive_whole_however_the_output_is_cut(events, size, indent):
    output = "".join(
        f"a banner\n[1]\n{json.dumps(each, ensure_ascii=False, indent=indent)}\n" for each in events
    ).encode()
    heard = []
    lines = JsonLines(heard.append)
    for start in range(0, len(output), size):
        lines.feed(output[start : start + size])
    assert heard == events


@pytest.mark.parametrize(
    ("message", "moment"),
    [
        ("or try again at 11:53 AM.", datetime(2026, 12, 25, 11, 53, 59)),
        ("5-hour limit · resets 7am", datetime(2026, 12, 26, 7, 0, 59)),
        ("try again at Dec 27th, 2026 12:05 PM", datetime(2026, 12, 27, 12, 5, 59)),
        ("Try again in 2 days 3 hours 5 minutes.", datetime(2026, 12, 27, 12, 5)),
        ("Your quota will reset after 1h30m15s.", datetime(2026, 12, 25, 10, 30, 15)),
        ("try again at Foo 99 1:00 PM", None),
        ("try again later", None),
    ],
)
def test_reset_times(message, moment):
    assert reset_time(message, NOW) == (moment and moment.timestamp())


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "grok", "agy", "opencode"])
def test_the_prompt_goes_by_stdin_the_knobs_by_flags_and_silence_is_no_answer(ask_script, tmp_path, cli):
    asked = ask_script(cli, "", "the prompt", extra_args=["--mine", "a b"], model="big-model")
    argv = (tmp_path / "argv").read_text().splitlines()
    assert (argv[-2:], "big-model" in argv, "the prompt" in argv) == (["--mine", "a b"], True, False)
    assert "the prompt" in (tmp_path / "stdin").read_text()
    assert asked.kind == "invalid_output"


def test_a_cli_that_answers_and_then_never_exits(ask_script, monkeypatch):
    monkeypatch.setattr(base, "LINGER_S", 0.1)
    assert ask_script("claude", says({"type": "result", "result": "hi"}) + "\nsleep 600").text == "hi"


def test_events_of_unknown_shapes_are_passed_over(ask_script):
    odd = [
        {"type": "assistant", "message": {"usage": "lots", "content": 3}},
        {"type": []},
        {"session_id": {"a": 1}},
    ]
    asked = ask_script("claude", says(*odd, {"type": "result", "result": "hi"}))
    assert asked.text == "hi"


def tool_events(*outputs):
    """Parallel calls, whose results come in the opposite order."""
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "Read"} for n in range(len(outputs))]
    results = [
        {"type": "tool_result", "tool_use_id": f"c{n}", "content": output} for n, output in enumerate(outputs)
    ]
    return says(
        {"type": "assistant", "message": {"content": calls}},
        {"type": "user", "message": {"content": results[::-1]}},
    )


def outputs_of(asked):
    return [tool.output for tool in asked.stream.tools]


def test_parallel_calls_get_their_own_outputs(ask_script):
    blocks = [{"type": "text", "text": "a"}, {"type": "image", "source": {}}, {"type": "text", "text": "b"}]
    asked = ask_script("claude", tool_events("first", blocks, None, "half \ud83d"))
    assert outputs_of(asked) == ["first", "a\nb", "", "half \ufffd"]


@pytest.mark.parametrize(
    ("limit", "preview"),
    [(0, ""), (1, "…"), (27, "one\n  key: …"), (28, "one\n  key: sk-0123456789abcd")],
)
def test_an_output_is_cut_between_words_and_keeps_its_lines(ask_script, limit, preview):
    asked = ask_script("claude", tool_events("one\n  key: sk-0123456789abcd\n"), preview_chars=limit)
    assert outputs_of(asked) == [preview]


def test_groks_records_of_its_tools_become_text(ask_script):
    records = [
        {"type": "ReadFile", "FileContent": {"content": "1→a", "total_lines": 1}},
        {"type": "ReadFile", "FileNotFound": "no such file"},
        {"type": "GrepSearch", "stdout": list("é".encode()), "stderr": []},
        {"type": "Bash", "output": [104], "output_for_prompt": "exit: 0"},
        {"type": "New", "a": 1, "b": 2},
    ]
    asked = ask_script("grok", tool_events(*map(json.dumps, records), "plain"))
    assert outputs_of(asked) == ["1→a", "no such file", "é", "exit: 0", json.dumps(records[-1]), "plain"]


def test_agys_tool_outputs_and_errors(ask_script):
    steps = [("ACTIVE", {}), ("DONE", {"output": "found"}), ("ERROR", {"error": {"message": "denied"}})]
    events = [
        {"event": "step_update", "state": state, "tool_info": {"name": "run_command", **info}}
        for state, info in steps
    ]
    assert outputs_of(ask_script("agy", says(*events), mode="read")) == ["found", "denied"]


def test_a_line_without_end_is_refused(ask_script):
    assert "over 32 MiB" in ask_script("codex", "head -c 40000000 /dev/zero").failure.message


def test_agy_as_its_documents_describe_it(ask_script, tmp_path):
    usage = {"input_tokens": 100, "output_tokens": 20, "thinking_tokens": 5, "total_tokens": 125}
    result = {
        "conversation_id": "c",
        "status": "SUCCESS",
        "structured_output": {"verdict": "ok"},
        "usage": usage,
    }
    events = [
        {"event": "step_update", "step_update": {"text_delta": "Looking"}},
        {"event": "result", "result": result},
    ]
    asked = ask_script("agy", says(*events), "hi", reply_schema=SCHEMA)
    assert (asked.text, asked.tokens, asked.stream.session_id) == ('{"verdict": "ok"}', (100, 25, 0), "c")
    assert json.loads((tmp_path / "stdin").read_text()) == {"event": "user", "message": {"content": "hi"}}
    assert "--add-dir" not in (tmp_path / "argv").read_text()


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (
            {"status": "RESOURCE_EXHAUSTED", "short_error": "Resets in 143h2m", "retryable": True},
            "usage_limit",
        ),
        ({"status": "UNAVAILABLE", "short_error": "overloaded", "retryable": True}, "transient"),
        ({"status": "UNAUTHENTICATED", "short_error": "authentication required"}, "no_login"),
    ],
)
def test_agys_errors(ask_script, error, kind):
    failure = ask_script("agy", f"echo 'AGY_ERROR: {json.dumps(error)}' >&2; exit 3").failure
    assert (failure.kind, failure.retry_at is not None) == (kind, kind == "usage_limit")


def test_a_finished_answer_outlives_the_timeout(ask_script):
    script = says({"type": "result", "result": "hi"}) + "\nsleep 600"
    assert ask_script("claude", script, agent={"timeout_s": 3}).text == "hi"


def test_claude_gets_no_key_of_any_name_and_a_clouds_login_only_on_that_cloud():
    env = dict.fromkeys(("ANTHROPIC_ADMIN_KEY", "ANTHROPIC_BASE_URL", "AWS_PROFILE"), "x")
    provider = Provider(type="cli", cli="claude")
    assert list(environment_for(provider, env)) == ["ANTHROPIC_BASE_URL"]
    assert "AWS_PROFILE" in environment_for(provider, env | {"CLAUDE_CODE_USE_BEDROCK": "1"})
