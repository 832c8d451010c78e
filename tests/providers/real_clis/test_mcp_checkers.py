"""The protocol's own checkers: the MCP Inspector's CLI, and the conformance suite."""

import json
import re
import subprocess

import pytest

from roundtable.tools import TOOLS
from tests.providers.real_clis.harness import snippet_for
from tests.providers.real_clis.programs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.real_processes]

CHECKERS = ROOT / ".tools/mcp-checkers"
APPLY = {"server-initialize", "ping", "tools-list", "dns-rebinding-protection"}
# These call fixture tools too, and are content with the error result that says there is no such tool.
SATISFIED_BY_A_REFUSAL = {"tools-call-simple-text", "tools-call-error"}
DO_NOT_APPLY = {
    "a capability that is not declared": r"(resources|prompts|logging|completion)-.+",
    "one of the suite's fixture tools": r"tools-call-.+|elicitation-.+|json-schema-2020-12",
    "sessions, which are optional": r"server-sse-.+",
}


def check(table, program, *args):
    path = CHECKERS / "node_modules/.bin" / program
    assert path.exists(), f"{program} is missing; run scripts/install-mcp-checkers"
    command = [CHECKERS / "bin/node", path, *args]
    return subprocess.run(
        command, cwd=table.root, env=table.env, input="", capture_output=True, text=True, timeout=240
    )


@pytest.mark.parametrize("transport", ["http", pytest.param("stdio", marks=pytest.mark.long)])
def test_the_inspector_lists_the_tools_and_runs_a_debate(table, transport):
    table.serve()
    if transport == "http":
        server = [table.url, "--transport", "http"]
    else:
        bridge = json.loads(snippet_for("claude", table)[1])["mcpServers"]["roundtable"]
        server = [bridge["command"], *bridge["args"], "--"]

    def inspect(method, *flags):
        done = check(table, "mcp-inspector", "--cli", *server, "--method", method, *flags)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    listed = inspect("tools/list", "--strict")["tools"]  # --strict fails on a schema that is not portable
    assert [tool["inputSchema"] for tool in listed] == [tool.schema for tool in TOOLS.values()]
    asked = ["prompt=Tabs or spaces?", 'agents=["ann","bob"]', "rounds=2"]
    result = inspect("tools/call", "--tool-name", "roundtable", "--tool-arg", *asked)
    assert result["structuredContent"]["summary"] == "They agree."
    assert table.speakers == ["ann", "bob", "ann", "bob", "observer"]


def test_every_conformance_scenario_that_applies_passes(table):
    table.serve()
    results = table.root / "results"
    done = check(table, "conformance", "server", "--url", table.url, "--suite", "all", "-o", results)
    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]: json.loads(file.read_text())
        for file in results.glob("*/checks.json")
    }
    excused = {name for name in checks if re.fullmatch("|".join(DO_NOT_APPLY.values()), name)}
    assert checks.keys() - excused == APPLY, done.stdout + done.stderr
    for name in APPLY | SATISFIED_BY_A_REFUSAL:
        assert {each["status"] for each in checks[name]} == {"SUCCESS"}, checks[name]
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    assert table.rpc("initialize", hello)["capabilities"].keys() - {"experimental"} == {"tools"}
