"""What to put in Claude Code's settings so that it asks before each edit."""

import shlex

from roundtable.gateway.harnesses import Snippet


def claude_hook(command: list[str]) -> Snippet:
    hook = {"type": "command", "command": shlex.join(command)}
    edits = {"matcher": "Edit|MultiEdit|Write|NotebookEdit", "hooks": [hook]}
    return Snippet(".claude/settings.json", {"hooks": {"PreToolUse": [edits]}})
