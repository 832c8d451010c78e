"""What to put in a harness's configuration so that it launches the stdio bridge."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

DEBATE_S = 3600  # harnesses cut a tool call off after a minute or so, and a debate takes longer
STARTUP_S = 60


class Snippet(NamedTuple):
    file: str
    settings: dict[str, Any]

    @property
    def text(self) -> str:
        if not self.file.endswith(".toml"):
            return json.dumps(self.settings, indent=2, ensure_ascii=False)
        values = self.settings["mcp_servers"]["roundtable"].items()
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values)
        return "\n".join(["[mcp_servers.roundtable]", *lines])


def _servers(file: str, key: str = "mcpServers", **more: Any) -> Callable[[list[str]], Snippet]:
    return lambda command: Snippet(
        file, {key: {"roundtable": {"command": command[0], "args": command[1:], **more}}}
    )


def _opencode(command: list[str]) -> Snippet:
    server = {"type": "local", "command": command, "timeout": DEBATE_S * 1000}
    return Snippet("opencode.json", {"mcp": {"roundtable": server}})


HARNESSES: dict[str, Callable[[list[str]], Snippet]] = {
    "claude": _servers(".mcp.json"),
    "codex": _servers(
        ".codex/config.toml", "mcp_servers", startup_timeout_sec=STARTUP_S, tool_timeout_sec=DEBATE_S
    ),
    "gemini": _servers(".gemini/settings.json", timeout=DEBATE_S * 1000),
    "opencode": _opencode,
    "grok": _servers(
        ".grok/config.toml", "mcp_servers", startup_timeout_sec=STARTUP_S, tool_timeout_sec=DEBATE_S
    ),
    "agy": _servers(".agents/mcp_config.json"),
}
