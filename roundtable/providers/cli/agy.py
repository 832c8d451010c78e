"""The backend for Google's Antigravity CLI. It follows the CLI's documentation, and has not been run."""

import contextlib
import json
import math
from typing import Any, ClassVar

from roundtable.providers.cli.base import AgentCli
from roundtable.providers.cli.errors import CliError
from roundtable.providers.process import Exit
from roundtable.providers.tokens import Tokens

ERROR_MARK = "AGY_ERROR:"


class Agy(AgentCli):
    """One call to `agy`, with stream-json input and output."""

    install_hint = "see Google's Antigravity CLI install page"
    login_hint = "run `agy` and sign in"
    settings_pattern = r"AGY_\w+"
    keys_pattern = "(GEMINI|GOOGLE)_API_KEY"
    hosts = ("generativelanguage.googleapis.com",)
    model_aliases: ClassVar = {"": "gemini-pro-latest"}
    enforces_read_only = False  # it has no read-only mode, and no mode without tools

    def arguments(self) -> list[str]:
        turn = self.turn
        folders = [] if turn.mode == "answer" else [self.folder]
        if turn.mcp:  # there is no flag, but it reads this file from any folder that it is given
            server = {"serverUrl": turn.mcp.url, "headers": {"Authorization": f"Bearer {turn.mcp.token}"}}
            self.write_file(".agents/mcp_config.json", json.dumps({"mcpServers": {turn.mcp.name: server}}))
            folders.append(self.scratch)
        return [
            *("--input-format", "stream-json", "--output-format", "stream-json", "--disable-slash-commands"),
            *("--print-timeout", f"{math.ceil(turn.agent.timeout_s / 60) + 1}m"),  # later than our timeout
            *(word for folder in folders for word in ("--add-dir", str(folder))),
            *(["--dangerously-skip-permissions"] if turn.mode == "agent" else ()),
            *self.option("--model", turn.model),
            *self.option("--effort", turn.effort),
            *self.option("--json-schema", turn.reply_schema and json.dumps(turn.reply_schema)),
        ]

    def stdin(self) -> str:
        return json.dumps({"event": "user", "message": {"content": self.turn.text}}) + "\n"

    def on_event(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        body = event[kind] if isinstance(event.get(kind), dict) else event
        self.stream.session_id = body.get("conversation_id") or self.stream.session_id
        if kind == "step_update":
            self.stream.add_text(body.get("text_delta") or "")
            if (tool := body.get("tool_info")) and str(body.get("state")).upper() in ("DONE", "ERROR"):
                name = str(tool.get("name") or body.get("step_type"))
                self.count_tool(name, tool.get("parameters"), tool.get("error") or tool.get("output"))
        elif kind == "result":
            self._on_result(body)

    def _on_result(self, result: dict[str, Any]) -> None:
        structured = result.get("structured_output")
        self.stream.set_text(result.get("response") or "" if structured is None else json.dumps(structured))
        unfinished = result.get("finished_reason") or (
            self.turn.mode == "agent" and result.get("denied_actions")
        )
        if result.get("status") != "SUCCESS":
            self.error = CliError(str(result.get("error") or result.get("status")))
        elif unfinished and structured is None:
            self.error = CliError(f"its answer is incomplete: {unfinished}", kind="invalid_output")
        elif self.stream.text.strip():
            self.finish()
        usage = result.get("usage") or {}
        prompt, cached = usage.get("input_tokens", 0), usage.get("cache_read_tokens", 0)
        output = max(usage.get("output_tokens", 0), usage.get("total_tokens", 0) - prompt - cached)
        self.stream.set_usage(self.session.new_tokens(Tokens(prompt, output, cached)))

    def on_exit(self, ended: Exit) -> None:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            error = json.loads(ended.stderr.rpartition(ERROR_MARK)[2].splitlines()[0])
            message = f"{error['status']}: {error.get('short_error')}"
            self.error = CliError(message, status=None if error.get("retryable") else 400)
        # It may mark an exhausted quota as retryable even when the reset is days away.
        if self.error and "RESOURCE_EXHAUSTED" in self.error.message:
            self.error = self.error._replace(kind="usage_limit")


CLI = Agy
