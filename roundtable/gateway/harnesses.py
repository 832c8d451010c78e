"""Configuration snippets that make a harness (an agent CLI) launch the stdio bridge or the edit hook."""

import json
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from roundtable.config.backends import CLIS
from roundtable.store.tokens import TOKEN_VARIABLE

DEBATE_S = 3600  # some harnesses cut a tool call off after minutes, and a debate can take longer
GROK_DEBATE_S = 6000  # Grok's own default; older versions wait only a minute
STARTUP_S = 60
# A supervisor that the bridge starts has only what the harness gave the bridge. Gemini withholds whatever
# looks like a secret, and Codex all but a few basics, unless the snippet names it.
_CLI_SECRETS = {name for cli in CLIS.values() for name in (cli.key_variable, *cli.forwarded_secrets) if name}
SECRETS = [TOKEN_VARIABLE, *sorted(_CLI_SECRETS)]
SETTINGS = [
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *(name for cli in CLIS.values() for name in cli.forwarded_settings),
    *("HTTPS_PROXY", "NO_PROXY"),
]


class Snippet(NamedTuple):
    """Settings to add to one of a harness's configuration files."""

    file: str
    settings: dict[str, Any]

    @property
    def text(self) -> str:
        """The settings in the file's own format, JSON or TOML."""
        if not self.file.endswith(".toml"):
            return json.dumps(self.settings, indent=2, ensure_ascii=False)
        values = self.settings["mcp_servers"]["roundtable"].items()
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values)
        return "\n".join(["[mcp_servers.roundtable]", *lines])


def _servers(file: str, key: str = "mcpServers", **more: Any) -> Callable[[list[str]], Snippet]:
    """Return a function that builds the snippet for `file` from the command that starts the bridge."""
    return lambda command: Snippet(
        file, {key: {"roundtable": {"command": command[0], "args": command[1:], **more}}}
    )


def claude_hook(command: list[str]) -> Snippet:
    """Return the settings that make Claude Code run `command` before each edit."""
    hook = {"type": "command", "command": shlex.join(command)}
    edits = {"matcher": "Edit|MultiEdit|Write|NotebookEdit", "hooks": [hook]}
    return Snippet(".claude/settings.json", {"hooks": {"PreToolUse": [edits]}})


def _opencode(command: list[str]) -> Snippet:
    server = {"type": "local", "command": command, "timeout": DEBATE_S * 1000}
    return Snippet("opencode.json", {"mcp": {"roundtable": server}})


def _grok(command: list[str]) -> Snippet:
    """Return Grok's snippet, with plain names: Grok silently drops any tool with a dot in its name."""
    timeouts = {"startup_timeout_sec": STARTUP_S, "tool_timeout_sec": GROK_DEBATE_S}
    return _servers(".grok/config.toml", "mcp_servers", **timeouts)([*command, "--plain-names"])


HARNESSES: dict[str, Callable[[list[str]], Snippet]] = {
    "claude": _servers(".mcp.json"),  # it waits for as long as progress is reported
    # Not `required`, with which Codex would not start at all for someone who lacks Roundtable.
    "codex": _servers(
        ".codex/config.toml",
        "mcp_servers",
        env_vars=[*SECRETS, *SETTINGS],
        startup_timeout_sec=STARTUP_S,
        tool_timeout_sec=DEBATE_S,
    ),
    "gemini": _servers(
        ".gemini/settings.json", env={name: f"${name}" for name in SECRETS}, timeout=DEBATE_S * 1000
    ),
    "opencode": _opencode,
    "grok": _grok,
    **{name: _servers(cli.mcp_config_file) for name, cli in CLIS.items() if cli.mcp_config_file},
}
