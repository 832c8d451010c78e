"""An MCP server on stdio that passes each message to the table, for an agent that cannot use HTTP.

It runs inside the seat's sandbox, on the image's interpreter: keep it to the standard library of 3.7.
"""

from __future__ import annotations

import http.client
import json
import os
import sys
import threading
from urllib.parse import urlsplit

_printing = threading.Lock()


def _emit(line: bytes) -> None:
    with _printing:
        sys.stdout.buffer.write(line.strip() + b"\n")
        sys.stdout.buffer.flush()


def _post(line: bytes) -> None:
    url = urlsplit(os.environ["ROUNDTABLE_MCP_URL"])
    headers = {
        "authorization": f"Bearer {os.environ['ROUNDTABLE_MCP_TOKEN']}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    connection = http.client.HTTPConnection(url.netloc)
    try:
        connection.request("POST", url.path, line, headers)
        response = connection.getresponse()
        if response.status >= 400:
            raise OSError(f"HTTP {response.status} {response.read(500).decode(errors='replace')}")
        if response.getheader("content-type", "").startswith("text/event-stream"):
            for event in response:
                if event.startswith(b"data:") and event[5:].strip():
                    _emit(event[5:])
        elif response.status == 200:
            _emit(response.read())
    finally:
        connection.close()


def _forward(line: bytes) -> None:
    try:
        _post(line)
    except (OSError, http.client.HTTPException) as problem:
        request = json.loads(line)
        if "id" in request:
            error = {"code": -32603, "message": f"the table did not answer: {problem}"}
            _emit(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}).encode())


if __name__ == "__main__":
    for message in filter(bytes.strip, sys.stdin.buffer):  # a tool may wait, so each has its own thread
        threading.Thread(target=_forward, args=(message,), daemon=True).start()
