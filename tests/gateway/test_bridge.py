"""The stdio bridge: finding its own gateway, starting one, and riding out restarts."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import tomllib

import pytest

from roundtable.gateway.harnesses import HARNESSES
from tests.support.table import Table
from tests.support.waiting import until


async def agents_of(client):
    return (await client.call_tool("available_agents", {})).content[0].text


@pytest.mark.slow
@pytest.mark.real_processes
def test_two_repositories_never_reach_each_others_table(table, tmp_path, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        same_port = {"http_address": f"127.0.0.1:{free.getsockname()[1]}"}
    with contextlib.closing(Table(tmp_path / "other", model)) as other:
        table.config["mcp"] = other.config["mcp"] = same_port
        other.config["agents"] = {"zed": {"provider": "fake"}}
        other.save()
        table.serve()

        refused = other.cli("mcp", "stdio", expect=1)
        assert (refused.stdout, "no gateway is running" in refused.stderr) == ("", True)
        assert f"is in use by pid {table.server.pid} (" in other.cli("start", expect=1).stderr
        assert other.with_client(agents_of, bridge=["--autostart"]) == "Available agents: zed"
        assert table.with_client(agents_of, bridge=["--autostart"]) == "Available agents: ann, bob, cat"
        other.assert_nothing_is_left()  # what was started on demand ends with its last bridge


@pytest.mark.real_processes
def test_a_call_rides_out_the_death_of_the_gateway_and_of_the_supervisor(table, model):
    first, second = model.hold("One."), model.hold()
    table.script(ann=[first], bob=[second])
    table.serve()

    def kill_the_gateway_then_everything():
        first.wait()
        os.kill(table.pid_of("gateway"), signal.SIGKILL)
        first.released.set()
        second.wait()
        table.server.kill()
        table.server.wait()
        table.serve()  # on another port

    async def work(client):
        calling = client.call_tool("roundtable", {"prompt": "Survive", "agents": ["ann", "bob"]})
        return (await asyncio.gather(calling, asyncio.to_thread(kill_the_gateway_then_everything)))[0]

    assert table.with_client(work, bridge=[]).structured_content["summary"] == "They agree."
    assert table.speakers == ["ann", "bob", "bob", "observer"]


def test_only_protocol_frames_reach_stdout(served):
    lines = [
        "not json",
        "[]",
        "",
        json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json.dumps({"jsonrpc": "2.0", "id": "a", "method": "nothing"}),
        json.dumps({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "\u2028"}}),
        json.dumps({"jsonrpc": "2.0", "id": 8, "method": "ping", "params": {"x": "y" * 5 * 2**20}}),
    ]
    (served.root / "input").write_text("\n".join(lines))
    with (served.root / "input").open() as stdin:
        output = served.launch("mcp", "stdio", "--url", served.url, stdin=stdin).finish(0).stdout
    replies = [json.loads(line) for line in output.splitlines()]
    by_id = {reply["id"]: reply for reply in replies}
    assert [reply["error"]["code"] for reply in replies if reply["id"] is None] == [-32700, -32600]
    assert by_id["a"]["error"]["code"] == -32601
    assert by_id[7]["result"]["isError"]
    assert "over the limit of 4 MiB" in by_id[8]["error"]["message"]
    assert len(replies) == 5


def test_autostart_tells_why_it_failed(table):
    table.config["agents"]["ann"]["provider"] = "fkae"
    table.save()
    assert "did you mean `fake`" in table.cli("mcp", "stdio", "--autostart", expect=1).stderr


def test_bridges_that_start_at_once_share_one_supervisor(table):
    bridges = [table.launch("mcp", "stdio", "--autostart", stdin=subprocess.PIPE) for _ in range(3)]
    for bridge in bridges:
        bridge.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        bridge.stdin.flush()
    until(lambda: all('"result"' in bridge.output for bridge in bridges))
    for bridge in bridges:
        bridge.stdin.close()
        bridge.finish(0)
    table.assert_nothing_is_left()
    assert (table.folder / "start.log").read_text().count("MCP at") == 1


def test_each_snippet_is_valid_and_names_the_root(served):
    for harness, snippet_for in HARNESSES.items():
        snippet = snippet_for(["/odd path/é", "--root", 'a"b'])
        parse = tomllib.loads if snippet.file.endswith(".toml") else json.loads
        assert parse(snippet.text) == snippet.settings, harness
    printed = served.cli("mcp", "config", "claude")
    assert str(served.repo) in printed["mcpServers"]["roundtable"]["args"]
    assert ".mcp.json" in printed.stderr
    assert "'opencode'" in served.cli("mcp", "config", "emacs", expect=2).stderr


@pytest.mark.slow
def test_a_bridge_starts_afresh_after_git_clean(table):
    table.git("add", ".roundtable/config.yaml")

    async def work(client):
        await client.call_tool("resource.claim", {"path": "a", "agent_id": "ann"})
        table.git("clean", "-xfd")
        return await client.call_tool("resource.claim", {"path": "b", "agent_id": "bob"})

    assert not table.with_client(work, bridge=["--autostart"]).is_error
    assert table.query("SELECT agent_id FROM claims") == [("bob",)]
