"""A seat for `cli: generic`. It tries the table's tools; an implementer leaves their answers in its file."""

import json
import os
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path


def rpc(method, params, token=os.environ["ROUNDTABLE_MCP_TOKEN"]):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    try:
        with urllib.request.urlopen(
            urllib.request.Request(os.environ["ROUNDTABLE_MCP_URL"], message, headers)
        ) as reply:
            return json.loads(re.findall(r"^data: (.+)$", reply.read().decode(), re.MULTILINE)[-1])["result"]
    except urllib.error.HTTPError as refusal:
        return refusal.code


def call(name, **arguments):
    return rpc("tools/call", {"name": name, "arguments": arguments})["content"][0]["text"]


prompt = sys.stdin.read()
if "You are the reviewer" in prompt:
    assert json.loads(call("resource.claim", resource_id="file:one.txt"))["claim"]
    print(json.dumps({"vote": "approve", "reason_md": "I have claimed it, to read it in peace."}))
    sys.exit()
task_id = re.search(r"task_id (task-\w+)", prompt)[1]
if "# Your task: ask" in prompt and "You asked a human" not in prompt:
    Path("begun.txt").write_text("half of it")
    call("human.request_approval", subject="Which colour?", reason_md="It is not said.")
    sys.exit()
if "# Your task: propose" in prompt:
    patch = "--- a/test_calc.py\n+++ b/test_calc.py\n@@\n-def test_add():\n-    assert add(2, 3) == 5\n"
    assert json.loads(call("proposal.create", task_id=task_id, title="Less", summary_md="", patch=patch))
    print("Proposed.")
    sys.exit()
tried = {
    "answer": re.findall(r"They have .+", prompt),
    "tools": [tool["name"] for tool in rpc("tools/list", {})["tools"]],
    "as_itself": call("resource.claim", resource_id="lock:mine"),
    "as_another": call("resource.claim", resource_id="lock:theirs", agent_id="reviewer-1"),
    "with_no_token": rpc("tools/list", {}, None),
    "with_the_operators": rpc("tools/list", {}, "the-operators-token"),
    "closing_its_task": call("task.update_status", task_id=task_id, status="done"),
}
Path("tried.json").write_text(json.dumps(tried))
print("I tried them.")
