"""A request far over the limit gets an answer that names the limit, and the gateway goes on."""

import json
import urllib.error
import urllib.request

import pytest

PARAMS = {"name": "task.list", "arguments": {"status": "x" * 20 * 2**20}}
LIMIT = "over the limit of 4 MiB"


def refusal_of(url, body, **headers):
    """Post with a client that sends all before it reads, and asks for the connection to be closed."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refused:
        opener.open(urllib.request.Request(url, body, {"content-type": "application/json", **headers}))
    with refused.value as response:
        return response.status, json.load(response)["error"]


@pytest.mark.parametrize("in_chunks", [False, True])
def test_over_http(served, in_chunks):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PARAMS}).encode()
    status, error = refusal_of(served.url, iter([body]) if in_chunks else body)
    assert status == 413
    assert LIMIT in error["message"]
    assert served.call("task.list")


def test_any_other_refusal_of_it_arrives_too(served):
    assert refusal_of(served.url, json.dumps(PARAMS).encode(), authorization="Bearer wrong")[0] == 401


def test_over_the_socket(served):
    with served.line_socket() as ask:
        assert LIMIT in ask({"tool": "task.list", "args": PARAMS})["error"]
        assert ask({"tool": "task.list"})["ok"]


def test_the_bridge_answers_with_the_id_even_if_that_comes_last(served):
    messages = [{"method": "tools/call", "params": PARAMS, "id": 1}, {"method": "ping", "id": 2}]
    file = served.root / "input"
    file.write_text("".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n" for each in messages))
    with file.open() as stdin:
        output = served.launch("mcp", "stdio", stdin=stdin).finish(0).stdout
    refusal, pong = map(json.loads, output.splitlines())
    assert (refusal["id"], pong["id"], pong["result"]) == (1, 2, {})
    assert LIMIT in refusal["error"]["message"]
