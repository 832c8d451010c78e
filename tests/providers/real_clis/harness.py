"""A real CLI as the user's own harness: it has the snippet from `mcp config`, and a model of its own."""

import json
import re
import subprocess

from roundtable.tools import TOOLS
from tests.providers.real_clis.programs import call, install
from tests.providers.real_clis.seat import in_order
from tests.support.model import Reply
from tests.support.waiting import until

# What a user would approve at a prompt. Codex gives a server one second to start, unless it is required.
HEADLESS = {
    "claude": ["-p", "--allowedTools", "mcp__roundtable"],
    "codex": [
        *("exec", "-c", 'mcp_servers.roundtable.default_tools_approval_mode="approve"'),
        *("-c", "mcp_servers.roundtable.required=true"),
    ],
    "gemini": ["--approval-mode", "yolo"],
    "grok": ["--prompt-file", "/dev/stdin", "--no-auto-update", "--allow", "MCPTool(roundtable__*)"],
    "opencode": ["run", "--title", "Asking"],
}
# These show their model a server's tools only when it asks. One at a time, as they cut a long answer short.
NAMES = [name.replace(".", "_") for name in TOOLS]
LOOK_UP = {
    "claude": [call("ToolSearch", query="select:" + ",".join(f"mcp__roundtable__{name}" for name in NAMES))],
    "codex": [
        Reply(tool=("exec", f"text(ALL_TOOLS.find(tool => tool.name == 'mcp__roundtable__{name}'))"))
        for name in NAMES
    ],
    "grok": [
        call("search_tool", query=f"{tool.name} {tool.description}", limit=2) for tool in TOOLS.values()
    ],
}


def snippet_for(name, table):
    """The file that `mcp config` names, and what it prints."""
    printed = table.cli("mcp", "config", name)
    return re.search(r"Add this to (.+):", printed.stderr)[1], printed.stdout


class Harness:
    def __init__(self, name, table, model):
        self.table, self.model, self.program = table, model, install(name, table, model)
        self.file, self.snippet = snippet_for(name, table)
        table.write({self.file: self.snippet})
        if name == "gemini":  # the others' configurations trust the repository already
            trust = json.dumps({str(table.repo): "TRUST_FOLDER"})
            table.write({".gemini/trustedFolders.json": trust}, under=table.home)

    @property
    def requests(self):
        return [request for request in self.model.requests if not self.program.is_side_call(request)]

    def call(self, tool, /, **arguments):
        return self.program.mcp("roundtable", tool, **arguments)

    def run(self, *replies):
        """One session, in which its model gives these replies. Returns all that the model was told."""
        program, table = self.program, self.table
        script = in_order(program, [*LOOK_UP.get(program.name, []), *replies, "Done."])

        def reply_to(request):
            reply = self._while_connecting(request) or script(request)
            return reply(request) if callable(reply) else reply

        self.model.script(None, reply_to)
        done = subprocess.run(
            [table.bin / program.name, *HEADLESS[program.name], "--model", program.model],
            input="Ask the others.",
            cwd=table.repo,
            env=table.env,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert (done.returncode, "Done." in done.stdout) == (0, True), done.stdout + done.stderr
        return self.requests[-1].prompt

    def _while_connecting(self, request):
        """Grok does not wait for its servers, so its model searches until they are there."""
        program, table = self.program, self.table
        if program.name != "grok" or program.is_side_call(request) or '"status": "ready"' in request.prompt:
            return None
        log = table.folder / "start.log"
        until(lambda: table.server or (log.exists() and "MCP at" in log.read_text()), "the gateway")
        return call("search_tool", query=f"try {len(self.requests)}")  # the same call again would end the run
