"""One call to an ACP agent, and each way in which the agent can misbehave."""

import json
import time

import pytest

from roundtable.config.schema import Price
from roundtable.providers.acp import channel, conversation
from roundtable.providers.acp.usage import tokens_in
from tests.providers.real_clis.mcp_server import ANSWER, TOOL, PingServer
from tests.support.acp import acp_provider, calls_table, reads, runs, writes
from tests.support.model import Error, Reply
from tests.support.turns import ask as ask_provider
from tests.support.waiting import processes_with_home


@pytest.fixture
def ask(project, model):
    """Asks the agent with these habits, or a shell script, and checks that no process is left."""

    def ask(*habits, script=None, prompt="Say hello.", **fields):
        provider = (
            {"type": "acp", "command": ["sh", "-c", script]} if script else acp_provider(model, *habits)
        )
        asked = ask_provider(provider, project.repo, project.env, prompt, **{"model": ""} | fields)
        assert processes_with_home(project.home) == []
        return asked

    return ask


def time_passes_once(monkeypatch, condition):
    monkeypatch.setattr(
        "roundtable.providers.stream.awake_time", lambda: time.monotonic() + 3600 * condition()
    )


def test_the_last_message_is_the_reply_and_a_banner_is_skipped(ask, model):
    model.script(None, reads("calc.py"), "It subtracts.")
    prompt = "é\ud800 " + "x" * 1_000_000
    asked = ask("banner", "reports", prompt=prompt, mode="read", model="Large", agent={"effort": "low"})
    assert (asked.text, asked.stream.model) == ("It subtracts.", "large")
    [tool] = asked.stream.tools
    assert (tool.name, tool.input, "return a - b" in tool.output) == ("read", '{"path": "calc.py"}', True)
    assert (asked.tokens, asked.usage.cost_usd, asked.usage.estimated) == ((200, 40, 80), 0.5, False)
    assert model.requests[0].body["settings"] == {"model": "large", "mode": "default", "effort": "low"}
    assert model.requests[0].prompt.endswith(prompt[2:])


@pytest.mark.parametrize(("mode", "allowed"), [("answer", []), ("read", [0, 1]), ("agent", [0, 1, 2, 3, 4])])
def test_permission_is_given_by_the_mode_and_a_refusal_does_not_end_the_call(
    ask, project, model, mode, allowed
):
    tools = [
        reads("calc.py"),
        calls_table(TOOL),
        writes("new.txt", "new"),
        runs("touch ran", title="table__ping"),
    ]
    tools.append(Reply(tool=(f"other__{TOOL}", {})))
    model.script(None, *tools[: 3 if mode == "answer" else None], "Done.")
    with PingServer() as server:
        asked = ask("stops-if-refused", mode=mode, mcp=server.attachment)
    assert asked.text == "Done."
    assert [number for number, tool in enumerate(asked.stream.tools) if tool.output != "refused"] == allowed
    assert project.git("status", "--porcelain") == ("?? new.txt\n?? ran\n" if mode == "agent" else "")


def test_tool_calls_that_share_an_id_are_told_apart_and_counted(ask, model):
    model.script(None, reads("calc.py"), reads("test_calc.py"), "Done.")
    asked = ask("one-id", mode="read")
    assert (asked.text, len(asked.stream.tools)) == ("Done.", 2)

    model.script(None, runs("true"))
    asked = ask("one-id", "stops-if-refused", agent={"max_turns": 2})
    assert asked.failure.code == "out_of_turns"


def test_a_request_for_what_was_not_offered_gets_an_error(ask, model):
    requests = {"terminal/create": {"command": "true"}, "fs/read_text_file": {"path": "/a"}, "_own": {}}
    calls = [Reply(tool=("client", {"method": name, "params": given})) for name, given in requests.items()]
    model.script(None, *calls, "Done.")
    assert [json.loads(tool.output)["error"]["code"] for tool in ask(mode="agent").stream.tools] == [
        -32601
    ] * 3


def test_an_agent_without_http_reaches_the_table_over_stdio(ask, model):
    model.script(None, calls_table(TOOL), "Done.", calls_table(TOOL), "Done.")
    with PingServer() as server:
        asked = ask("stdio", mode="read", mcp=server.attachment)
        refused = ask("stdio", mode="read", mcp=server.attachment.model_copy(update={"token": "wrong"}))
    assert (ANSWER in asked.stream.tools[0].output, server.calls) == (True, [TOOL])
    assert "HTTP 401" in refused.stream.tools[0].output


def test_a_turn_that_times_out_is_cancelled_and_its_session_goes_on(ask, project, model, monkeypatch):
    kept = {"mode": "agent", "session_file": project.root / "session"}
    model.script(None, runs("setsid sleep 600 >/dev/null 2>&1 &"), hold := model.hold(), "Done.")
    with monkeypatch.context() as patch:
        time_passes_once(patch, hold.reached.is_set)
        patch.setattr(conversation, "GRACE_S", 60)
        cut = ask("reports", prompt="The word is aubergine.", **kept)
    assert (cut.kind, cut.failure.outage, cut.usage.cost_usd) == ("timeout", None, 0.25)

    resumed = ask("reports", **kept)
    assert (resumed.text, resumed.stream.session_id) == ("Done.", cut.stream.session_id)
    assert (resumed.stream.tools, resumed.usage.cost_usd) == ([], 0.25)
    assert ["aubergine" in model.requests[-1].prompt, "cancelled" in model.requests[-1].prompt] == [
        True,
        True,
    ]

    (project.home / f"{cut.stream.session_id}.json").unlink()
    assert ask(**kept).text == "Done."
    assert "aubergine" not in model.requests[-1].prompt


def test_no_session_is_kept_for_an_agent_that_cannot_resume(ask, project):
    assert ask("forgets", mode="agent", session_file=project.root / "session").text == "pong"
    assert not (project.root / "session").exists()


def test_usage_that_is_not_reported_is_estimated_and_held_to_the_caps(ask, project, model):
    asked = ask(prompt="x" * 4000)
    assert (asked.usage.input_tokens, asked.usage.estimated, asked.usage.cost_usd) == (1000, True, None)

    project.write({"big.txt": "x" * 40_000})
    model.script(None, reads("big.txt"), reads("big.txt"), reads("big.txt"), model.hold())
    asked = ask(mode="read", price=Price(input=100, output=100), allowance={"cost_usd": 2.5})
    assert (asked.kind, asked.failure.message) == ("stopped", "stopped in mid-call at max_cost_usd")
    assert 20_000 < asked.usage.input_tokens < 21_000
    assert asked.usage.estimated


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"input": 140, "output": 20, "cachedRead": 40, "total": 160}, (100, 20, 40, 0)),
        ({"input": 140, "output": 15, "thought": 5, "cachedRead": 40, "total": 160}, (100, 20, 40, 0)),
        ({"input": 90, "output": 20, "cachedRead": 40, "cachedWrite": 10, "total": 160}, (100, 20, 40, 10)),
        ({"input": 140, "output": 5, "thought": 15, "cachedRead": 40, "total": 145}, (100, 20, 40, 0)),
        ({"total": 160}, (160, 0, 0, 0)),
        ({"input": "many", "output": 20, "total": None}, (0, 20, 0, 0)),
    ],
)
def test_each_way_of_counting_gives_the_same_tokens(usage, tokens):
    assert tokens_in({f"{name}Tokens": count for name, count in usage.items()}) == tokens


@pytest.mark.parametrize(
    ("reply", "kind", "outage"),
    [
        (Error(503), "transient", "provider_down"),
        ("", "transient", "provider_down"),
        (Error(401), "no_login", "login_expired"),
        (Error(429, "You exceeded your current quota"), "usage_limit", None),
        (Error(400, "The prompt is too long"), "rejected", None),
        (Reply("Half", finish="length"), "invalid_output", None),
        (runs("kill -9 $PPID"), "transient", None),
        (runs("true"), "rejected", None),  # again and again, until max_turns
    ],
)
def test_a_failure_in_the_turn_has_its_kind(ask, model, reply, kind, outage):
    model.script(None, reply)
    asked = ask(mode="agent", agent={"max_turns": 2})
    assert (asked.kind, asked.failure.outage) == (kind, outage), asked.failure


def response(**fields):
    return f"read line; echo '{json.dumps({'jsonrpc': '2.0', 'id': 0} | fields)}'; cat >/dev/null"


@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        ("version-2", "rejected", "it speaks version 2 of ACP"),
        ("no-login", "no_login", "Authentication required. To log in"),
        ({"model": "huge"}, "rejected", "no model `huge`. Use one of: small, large"),
        (
            {"script": "echo Usage: agent PROMPT; exit 2"},
            "rejected",
            "status 2, after printing: Usage: agent",
        ),
        ({"script": "echo Please log in. >&2; exit 1"}, "no_login", "Please log in"),
        ({"script": "exec no-such-agent"}, "rejected", "cannot start"),
        ({"script": "yes 'Loading, please wait'"}, "rejected", "over 1 MiB that is not ACP"),
        ({"script": "head -c 40000000 /dev/zero"}, "rejected", "a line of its output is over 32 MiB"),
        ({"script": """yes '{"jsonrpc": "2.0", "method": "x", "id": 1}'"""}, "rejected", "over 500 messages"),
        (
            {"script": response(result={"name": "an MCP server"})},
            "rejected",
            "not valid ACP (protocolVersion",
        ),
        ({"script": response(error="no")}, "transient", "sh: no"),
    ],
)
def test_an_agent_that_fails_before_its_turn_is_named_and_costs_nothing(ask, monkeypatch, how, kind, words):
    monkeypatch.setattr(channel, "MAX_MESSAGES", 500)
    asked = ask(how) if isinstance(how, str) else ask(**how)
    assert (asked.kind, words in asked.failure.message, asked.tokens) == (kind, True, (0, 0, 0)), (
        asked.failure
    )


def test_an_agent_that_hangs_times_out_and_only_a_silent_model_is_an_outage(ask, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conversation, "HANDSHAKE_TIMEOUT_S", 0)
        mute = ask(script="sleep 600")
    assert (mute.kind, mute.failure.outage, "`initialize`" in mute.failure.message) == ("timeout", None, True)

    model.script(None, hold := model.hold())
    time_passes_once(monkeypatch, hold.reached.is_set)
    assert ask().failure.outage == "provider_down"
