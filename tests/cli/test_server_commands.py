"""`init`, `start`, `ps` and `mcp`, as the operator types them."""

import json
import os
import shutil
import signal

import httpx
import pytest

from roundtable.tools import TOOLS
from tests.support.waiting import until


def test_init_keeps_what_is_there_unless_forced(table):
    shutil.rmtree(table.own)
    assert "run `roundtable init`" in table.cli("mcp", "inspect", expect=2).stderr
    table.cli("init")
    assert table.query("PRAGMA user_version")[0][0] > 0
    tracked = ".gitignore config.yaml policy.yaml PROTOCOL.md tasks/README.md memory/README.md"
    tracked += " mcp/AGENT_MCP_MANIFEST.md mcp/tools.schema.json mcp/server.json"
    assert set(table.git("ls-files", "-o", "--exclude-standard", cwd=table.own).split()) == set(
        tracked.split()
    )
    assert table.cli("mcp", "inspect").stdout.split() == sorted(TOOLS)

    table.write({".roundtable/policy.yaml": "approvals_required: 2\n"})
    assert table.cli("init", "--json")["written"] == []
    table.write({".roundtable/config.yaml": "\tbroken"})
    assert "config.yaml:1" in table.cli("init", expect=2).stderr
    table.cli("init", "--force")
    assert "approvals_required: 1" in (table.own / "policy.yaml").read_text()


def test_generated_files_are_written_all_or_not_at_all(table):
    table.cli("mcp", "inspect", "--write")
    schemas = json.loads((table.own / "mcp/tools.schema.json").read_text())["tools"]
    assert [tool["name"] for tool in schemas] == sorted(TOOLS)
    table.write({".roundtable/mcp/AGENT_MCP_MANIFEST.md": "stale"})
    (table.own / "mcp/server.json").unlink()
    (table.own / "mcp/server.json").mkdir()
    assert "server.json" in table.cli("mcp", "inspect", "--write", expect=1).stderr
    assert (table.own / "mcp/AGENT_MCP_MANIFEST.md").read_text() == "stale"


@pytest.mark.parametrize(
    "signum",
    [signal.SIGINT, pytest.param(signal.SIGTERM, marks=[pytest.mark.slow, pytest.mark.real_processes])],
)
def test_start_logs_and_stops_cleanly(table, signum):
    server = table.serve("start", "--interval", "250ms")
    session = table.call("roundtable", prompt="Logs \x1b[2J", agents=["ann", "bob"])["sessionID"]
    server.send_signal(signum)
    log = server.finish(0).stdout
    assert f"{session}: opened, ann→bob: Logs \\x1b[2J" in log
    assert f"{session}: succeeded" in log
    assert log.endswith("stopped\n")
    assert not (table.own / "mcp/roundtable.sock").exists()
    table.assert_nothing_is_left()
    assert "no supervisor is running" in table.cli("ps", expect=1).stderr


@pytest.mark.real_processes
def test_a_second_owner_is_told_who_the_first_is(served):
    for command in (["start"], ["mcp", "serve"]):
        refusal = served.cli(*command, expect=1).stderr
        assert f"`roundtable start` (pid {served.server.pid}" in refusal
        assert served.url in refusal


@pytest.mark.real_processes
def test_health_follows_the_actors_and_ps_counts_restarts(served):
    def health():
        return httpx.get(served.url.replace("/mcp", "/healthz"), trust_env=False)

    storage = served.pid_of("storage")
    assert health().status_code == 200
    os.kill(storage, signal.SIGSTOP)
    assert (health().status_code, health().json()["for"]) == (503, ["storage"])
    os.kill(storage, signal.SIGKILL)
    until(lambda: health().status_code == 200 and served.pid_of("storage"))
    row = next(row for row in served.cli("ps", "--json").json if row["name"] == "storage")
    assert row == {"name": "storage", "pid": served.pid_of("storage"), "state": "running", "restarts": 1}
    assert f"storage (pid {storage}) was killed by SIGKILL" in served.server.output


@pytest.mark.real_processes
def test_start_waits_for_a_temporary_owner(table, model):
    hold = model.hold()
    table.script(ann=[hold])
    debate = table.launch("debate", "Wait", "--agents", "ann,bob")
    hold.wait()
    server = table.launch("start")
    until(lambda: f"waiting for another roundtable command (pid {debate.pid}" in server.output)
    hold.released.set()
    debate.finish(0)
    until(lambda: "MCP at" in server.output)
    assert table.speakers == ["ann", "bob", "observer"]


def test_call_works_alone_and_through_mcp_serve(table):
    far = table.repo / ("far-" * 30) / "table.sock"  # longer than a socket's address
    table.config["mcp"]["socket_path"] = str(far)
    table.save()
    table.write({"ask.json": json.dumps({"prompt": "Call", "agents": ["ann", "bob"]}).encode("utf-16")})
    call = ("mcp", "call", "--tool", "roundtable", "--args-file", "ask.json")
    alone = table.cli(*call)
    assert "nothing listens" in table.cli(*call, "--socket", expect=1).stderr
    table.serve("mcp", "serve")
    results = [alone, table.cli(*call, "--socket")]
    until(lambda: table.query("SELECT sum(collected) FROM debates") == [(2,)], "the delivery to be stored")
    results.append(table.cli(*call))
    assert table.url is None
    assert [result["summary"] for result in results] == ["They agree."] * 3
    assert len({result["sessionID"] for result in results}) == 3
    assert "serves no HTTP" in table.cli("mcp", "stdio", expect=1).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("start --interval 5", "write it with a unit"),
        ("start --address 7117", "HOST:PORT"),
        ("start extra", "unexpected extra argument"),
        ("start --root nowhere", "is not a folder"),
        ("mcp lsit", "No such command"),
        ("mcp call --tool=", "it is empty"),
        ("mcp call --tool roundtable --args-file calc.py", "calc.py:1: this is not JSON"),
        ("mcp stdio --url localhost", "a full address"),
    ],
)
def test_wrong_usage_changes_nothing(table, words, advice):
    assert advice in table.cli(*words.split(), expect=2).stderr
    assert not table.database.exists()


def test_a_file_in_the_sockets_place_is_kept(table):
    table.write({".roundtable/mcp/roundtable.sock": "mine"})
    assert "that is a file, not a socket" in table.cli("start", expect=1).stderr
    assert (table.own / "mcp/roundtable.sock").read_text() == "mine"
