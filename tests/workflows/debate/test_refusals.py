"""Bad input and nesting: a clear refusal, and no model call."""

import json
import os
import shlex
import sys

import pytest

from tests.support.table import ACCEPT, Refusal
from tests.workflows.debate.helpers import begin, debate, outcome

KNOWN = "Available agents: ann, bob, cat"


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"agents": ["ann"]}, f"at least 2 agents, and this has 1. {KNOWN}"),
        ({"agents": []}, f"at least 2 agents, and this has 0. {KNOWN}"),
        ({"agents": ["ann", "ann"]}, "`ann` is named twice"),
        ({"agents": ["ann", "zed"]}, f"unknown agent `zed`. {KNOWN}"),
        ({"agents": ["ann", "codex"]}, "`codex` is not on PATH"),
        ({"observer": "zed"}, f"unknown agent `zed`. {KNOWN}"),
        ({"rounds": 0}, "at least 1"),
        ({"rounds": 11}, "maxRounds is 10"),
        ({"rounds": 51}, "the ceiling is 50"),
        ({"sessionID": "ses_nope"}, "unknown sessionID `ses_nope`"),
        ({"prompt": ""}, "the prompt is empty"),
        ({"prompt": " \n"}, "the prompt is empty"),
        ({"summary_path": "../out.md"}, "name a file inside"),
        ({"summary_path": ".git/notes.md"}, "not hidden"),
        ({"summary_path": "calc.py"}, "exists already"),
        ({"summary_path": "calc.py/notes.md"}, "cannot be saved"),
    ],
)
def test_bad_arguments(served, asked, complaint):
    before = served.query("SELECT count(*) FROM runs")
    with pytest.raises(Refusal) as refusal:
        debate(served, **asked)
    assert complaint in str(refusal.value)
    assert (served.speakers, served.query("SELECT count(*) FROM runs")) == ([], before)


def test_the_ceiling_holds_whatever_the_settings(served):
    served.config["debate"] = {"maxRounds": 100}
    with pytest.raises(Refusal, match="51 rounds are too many: the ceiling is 50"):
        debate(served, rounds=51)


def test_extending_a_running_debate_or_with_other_agents(served):
    hold = served.model.hold("Tabs.")
    served.script(ann=[hold])
    session = begin(served)
    hold.wait()
    with pytest.raises(Refusal, match="still running"):
        debate(served, "More?", sessionID=session)
    assert "still running" in served.cli("debate", "--resume", session, expect=1).stderr
    hold.released.set()
    outcome(served, session)
    with pytest.raises(Refusal, match=r"the same agents \(ann, bob\)"):
        debate(served, "More?", ["ann", "cat"], sessionID=session)
    assert served.speakers == ["ann", "bob", "observer"]


def test_a_broken_roundtable_json(served):
    settings = served.home / ".config/opencode/roundtable.json"
    served.write({settings: '{"maxRounds": }'})
    try:
        with pytest.raises(Refusal, match=r"roundtable\.json:1: this is not JSON"):
            debate(served)
        assert "roundtable.json:1" in served.debate(expect=2).stderr
    finally:
        settings.unlink()
    assert served.speakers == []


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["Why?", "--agents", "ann,zed"], KNOWN),
        (["-", "--agents", "ann,bob"], "the prompt is empty"),
        (["Why?", "--agents", "ann,bob", "--save", "../pipe"], "cannot be saved"),
        (["--resume", "ses_1", "--rounds", "0"], "use --extend"),
    ],
)
def test_the_command_exits_2_and_leaves_nothing(table, words, complaint):
    os.mkfifo(table.root / "pipe")
    refused = table.cli("debate", *words, expect=2)
    assert (complaint in refused.stderr, refused.stdout, table.speakers) == (True, "", [])
    assert os.listdir(table.own) == ["config.yaml"]  # noqa: PTH208


INNER = {"prompt": "Help me", "agents": ["bob", "cat"]}
OVER_HTTP = """
import http.client, sys
address, headers, body = sys.argv[1:]
connection = http.client.HTTPConnection(address)
connection.request("POST", "/mcp", body, __import__("json").loads(headers))
print(connection.getresponse().read().decode())
"""
OVER_THE_SOCKET = """
import os, socket, sys
os.chdir(sys.argv[1])
line = socket.socket(socket.AF_UNIX)
line.connect("roundtable.sock")
line.sendall(sys.argv[2].encode() + b"\\n")
print(line.makefile().readline())
"""


@pytest.mark.parametrize("way", ["command", "http", "socket"])
def test_a_speaker_cannot_start_a_debate_even_with_no_environment(served, way):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    call["params"] = {"name": "roundtable", "arguments": INNER}
    headers = ACCEPT | {"content-type": "application/json"}
    words = {
        "command": ["-m", "roundtable", "debate", "Help", "--agents", "bob,cat", "--root", str(served.repo)],
        "http": ["-c", OVER_HTTP, served.url.split("/")[2], json.dumps(headers), json.dumps(call)],
        "socket": [
            *("-c", OVER_THE_SOCKET, str(served.own / "mcp")),
            json.dumps({"tool": "roundtable", "args": INNER}),
        ],
    }[way]
    bare = ["env", "-i", f"HOME={served.home}", f"PATH={served.bin}", sys.executable, *words]
    served.seat_script("ann", f"{shlex.join(bare)} 2>&1; true", mode="answer")
    result = outcome(served, debate(served, observer="bob")["sessionID"])
    assert "nested roundtables are not allowed" in result["turns"][0]["text"]
    assert served.speakers == ["bob", "observer"]
