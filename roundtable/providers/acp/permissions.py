"""Answers an agent's requests for permission, by its seat's mode."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from acp.schema import PermissionOption

from roundtable.providers.turn import Turn

_READING_KINDS = ("read", "search", "think")


@dataclass
class ToolUse:
    """What an agent has said so far of one of its tool calls."""

    kind: str = "other"
    titles: list[str] = field(default_factory=list)  # its names and titles, oldest first
    output: object = None
    has_ended: bool = False


def is_allowed(turn: Turn, tool: ToolUse) -> bool:
    """Return whether a seat may use a tool: any in agent mode, none in answer mode, and else those that read.

    A reader may also use the table's tools, since the table decides which of them its role gets.
    """
    if turn.mode != "read":
        return turn.mode == "agent"
    return tool.kind in _READING_KINDS or bool(turn.mcp and _is_served_by(turn.mcp.name, tool))


def _is_served_by(server: str, tool: ToolUse) -> bool:
    """Tell an MCP server's tool by its title, as ACP has no field for that.

    Only the kind `other` counts, since the model may write the title of a command or an edit.
    """
    name = re.escape(server)
    title = re.compile(rf"(mcp[_.]+)?{name}(__?|[-./]|: )\w|[\w.-]+ \({name} MCP Server\)", re.IGNORECASE)
    return tool.kind == "other" and any(map(title.match, tool.titles))


def option_for(allowed: bool, options: Sequence[PermissionOption]) -> PermissionOption | None:
    """Return the option that gives an answer, or None. An agent may save an "always" in the user's files."""
    kinds = ("allow_once", "allow_always") if allowed else ("reject_once",)
    return next((option for kind in kinds for option in options if option.kind == kind), None)
