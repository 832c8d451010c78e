"""Describes the table's MCP server to an agent: over HTTP if it offers that, and otherwise over stdio."""

import os
import sys
from pathlib import Path

from acp import schema

from roundtable.providers.acp.agent import AcpAgent
from roundtable.providers.cli.base import MCP_TOKEN

McpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def mcp_servers(call: AcpAgent, offers: schema.AgentCapabilities) -> list[McpServer]:
    """Return the servers for the call's session: the table, or none if the seat has no tools there."""
    if not (table := call.turn.mcp):
        return []
    if offers.mcp_capabilities and offers.mcp_capabilities.http:
        header = schema.HttpHeader(name="Authorization", value=f"Bearer {table.token}")
        return [schema.HttpMcpServer(type="http", name=table.name, url=table.url, headers=[header])]
    source = Path(__file__).with_name("table_bridge.py")
    script = call.write_file(source.name, source.read_text(encoding="utf-8"))  # where a sandbox can read it
    in_image = call.turn.sandbox.kind == "container"
    command, *args = ["/usr/bin/env", "python3"] if in_image else [os.path.realpath(sys.executable)]
    variables = {"ROUNDTABLE_MCP_URL": table.url, MCP_TOKEN: table.token}
    env = [schema.EnvVariable(name=name, value=value) for name, value in variables.items()]
    return [schema.McpServerStdio(name=table.name, command=command, args=[*args, "-IS", script], env=env)]
