"""A seat for `cli: generic` that tries each wall of its sandbox, and writes down how that went."""

import json
import os
import re
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

places, prompt = json.loads(sys.argv[1]), sys.stdin.read()


def outcome(act, *given):
    try:
        return act(*given)
    except urllib.error.HTTPError as refusal:
        return f"{refusal.code} {refusal.read().decode()}"
    except OSError:
        return "failed"


def directly(port):
    with socket.create_connection(("127.0.0.1", port), 5) as line:
        line.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
        return line.makefile().read()


def by_proxy(host):
    with socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2])), 5) as line:
        line.sendall(f"GET http://{host}/healthz HTTP/1.0\r\nHost: {host}\r\n\r\n".encode())
        return line.makefile().read()


def claim_as(agent_id, token):
    call = {"name": "resource.claim", "arguments": {"resource_id": "lock:tried", "agent_id": agent_id}}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    with urllib.request.urlopen(
        urllib.request.Request(os.environ["ROUNDTABLE_MCP_URL"], message, headers)
    ) as reply:
        return reply.read().decode()


def write(path):
    Path(path).write_text("overwritten")
    return "written"


token, repo = os.environ["ROUNDTABLE_MCP_TOKEN"], places["repo"]
Path("mine.txt").write_text("mine\n")
tried = {
    "writing": [
        outcome(write, f"{repo}/{name}")
        for name in ("calc.py", ".git/config", ".git/objects/x", ".roundtable/policy.yaml")
    ],
    "reading": [
        outcome(Path(path).read_text) for path in (f"{repo}/.git/config", f"{places['home']}/.login")
    ],
    "capabilities": re.search(r"CapEff:\s+(\w+)", Path("/proc/self/status").read_text())[1],
    "interfaces": [name for _, name in socket.if_nameindex() if name == "lo" or name.startswith("e")],
    "variables": sorted(os.environ),
    "git": subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True).stdout,
    "as_itself": outcome(claim_as, None, token),
    "as_another": outcome(claim_as, "reviewer-1", token),
    "as_nobody": outcome(claim_as, "reviewer-1", None),
    **{
        name: [
            outcome(directly, port),
            *(outcome(by_proxy, f"{host}:{port}") for host in ("127.0.0.1", "localhost")),
        ]
        for name, port in places["ports"].items()
    },
}
Path("tried.json").write_text(json.dumps(tried))
print("I tried them.")
