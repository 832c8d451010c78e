"""The tools. Each is declared once, with `@tool`, for MCP, the socket, the command line and the docs."""

from roundtable.config.sections import suggest
from roundtable.core.errors import RoundtableError
from roundtable.core.text import one_line
from roundtable.tools import claims, debates, memory, proposals, repo, reviews, runs, table, tasks
from roundtable.tools.context import Caller
from roundtable.tools.declaration import Tool

TOOLS = {
    tool.name: tool
    for tool in sorted(
        (
            value
            for module in (claims, debates, memory, proposals, repo, reviews, runs, table, tasks)
            for value in vars(module).values()
            if isinstance(value, Tool)
        ),
        key=lambda tool: tool.name,
    )
}
_BY_UNDERSCORE_NAME = {name.replace(".", "_"): tool for name, tool in TOOLS.items()}


def tools_for(caller: Caller) -> list[Tool]:
    """Return the tools that a caller may use."""
    return [tool for tool in TOOLS.values() if tool.is_open_to(caller)]


def tool_for(name: str, caller: Caller) -> Tool:
    """Return the tool with this name, or raise `RoundtableError` if it is unknown or not permitted.

    The name may have `_` in place of `.`, which some agent CLIs do not allow in a tool's name.
    """
    if not (tool := _BY_UNDERSCORE_NAME.get(name.replace(".", "_"))):
        known = [each.name for each in tools_for(caller)]
        raise RoundtableError(
            f"there is no tool `{one_line(name, 100)}`; {suggest(name[:100], known)}", code="unknown_tool"
        )
    if caller.seat and not tool.is_open_to(caller):
        raise RoundtableError(
            tool.refusal_for_seats or f"a {caller.seat.role} may not use {tool.name}", code="not_permitted"
        )
    return tool
