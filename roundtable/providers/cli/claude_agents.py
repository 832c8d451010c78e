"""Finds Claude Code's named agents, and keeps only the parts of a definition that are safe for a seat."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from roundtable.providers.cli.agent_files import is_name, markdown_agents, project_folders

EFFORTS = ("low", "medium", "high", "xhigh", "max")
_TOOL_RULE = re.compile(r"[\w*][\w*-]*(?:\([^()\0]*\))?", re.ASCII)  # Read, or Bash(git log:*)


class ClaudeAgent(NamedTuple):
    """A named agent's definition, with its rules for allowed and denied tools."""

    definition: dict[
        str, str
    ]  # passed to --agents; it has no hooks, servers, skills, memory or permission mode
    allowed: list[str] | None  # None stands for every tool
    denied: list[str]

    def rules_for(self, tools: list[str]) -> list[str]:
        """Return the agent's allow rules that concern these tools."""
        if self.allowed is None:
            return tools
        return [rule for rule in self.allowed if tool_of(rule) in tools]


def tool_of(rule: str) -> str:
    """Return the tool that a rule is about, such as `Bash` for `Bash(git log:*)`."""
    return rule.partition("(")[0]


def settings_folder(env: Mapping[str, str]) -> Path:
    """Return the folder of the user's own settings and agents."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", "/"), ".claude"))


def find_agents(env: Mapping[str, str], project: Path) -> dict[str, ClaudeAgent]:
    """Return the user's and the project's agents by name. The definition nearest to `project` wins."""
    return {
        fields["name"]: _agent(fields)
        for folder in (settings_folder(env), *(each / ".claude" for each in project_folders(project)))
        for _, fields in markdown_agents(folder / "agents")
        if is_name(fields.get("name")) and isinstance(fields.get("description"), str)
    }


def _agent(fields: dict[str, Any]) -> ClaudeAgent:
    # --agents rejects an empty description or prompt.
    definition = {key: fields[key] or fields["name"] for key in ("description", "prompt")}
    if is_name(fields.get("model")):
        definition["model"] = fields["model"]
    if fields.get("effort") in EFFORTS:
        definition["effort"] = fields["effort"]
    allowed = _rules(fields.get("tools"))
    everything = fields.get("tools") is None or "*" in allowed
    return ClaudeAgent(definition, None if everything else allowed, _rules(fields.get("disallowedTools")))


def _rules(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [rule for item in items if isinstance(item, str) for rule in _TOOL_RULE.findall(item)]
