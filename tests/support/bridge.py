"""`Bridge`: a `roundtable mcp stdio` process, called as an agent CLI would call it."""

import itertools
import json
import subprocess

from tests.support.table import Refusal
from tests.support.waiting import until


class Bridge:
    def __init__(self, table):
        self.process, self._ids = table.launch("mcp", "stdio", stdin=subprocess.PIPE), itertools.count()
        client = {"name": "Claude Code", "version": "1"}
        self._ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})

    def call(self, tool, **arguments):
        result = self._ask("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise Refusal(result["content"][0]["text"])
        return result["structuredContent"]

    def _ask(self, method, params):
        number = next(self._ids)
        self.process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n"
        )
        self.process.stdin.flush()
        until(lambda: self.process.output.count("\n") > number)
        return json.loads(self.process.output.splitlines()[number])["result"]

    def end(self):
        self.process.stdin.close()
        self.process.finish(0)
