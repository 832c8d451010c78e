"""Reads the stream-json event format that Claude Code defined and Grok also uses."""

import json
from typing import Any

from roundtable.providers.cli.base import AgentCli
from roundtable.providers.cli.errors import CliError
from roundtable.providers.stream import token_counts


class MessagesStreamCli(AgentCli):
    """The base class for a CLI that prints events in this format."""

    _message_id = ""
    _resets_at: float | None = None

    def on_event(self, event: dict[str, Any]) -> None:
        self.stream.session_id = event.get("session_id") or self.stream.session_id
        match event:
            case {"type": "assistant", "message": dict(message)} if not event.get("is_api_error_message"):
                self._on_message(message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        self.on_tool_result(block["tool_use_id"], block.get("content"))
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": moment}}:
                self._resets_at = float(moment)
            case {"type": "result"}:
                self._on_result(event)

    def on_tool_result(self, call_id: str, content: object) -> None:
        """Record the output of a tool call."""
        self.stream.set_tool_output(call_id, content)

    def _on_message(self, message: dict[str, Any]) -> None:
        self.finished = False  # it can go on after a result
        self.stream.model = message.get("model") or self.stream.model
        # Each block of a message is its own event and repeats the message's usage, so count that once.
        if not message.get("id") or message["id"] != self._message_id:
            self._message_id = message.get("id", "")
            self.stream.add_usage(*token_counts(message.get("usage") or {}))
        for block in message.get("content") or []:
            match block:
                case {"type": "text", "text": str(text)}:
                    self.stream.set_text(text)
                case {"type": "tool_use", "name": str(name)}:
                    self.stream.add_tool(name, block.get("input"), call_id=str(block.get("id")))
                case {"type": "thinking", "thinking": str(thinking)}:
                    self.stream.add_thinking(thinking)

    def _on_result(self, result: dict[str, Any]) -> None:
        subtype = result.get("subtype")
        message = str(result.get("result") or "; ".join(map(str, result.get("errors") or [])) or subtype)
        if not result.get("is_error"):  # an API error has the subtype "success" too
            structured = result.get("structured_output")
            self.stream.set_text(result.get("result") or "" if structured is None else json.dumps(structured))
            self.finish()
        elif subtype == "error_max_structured_output_retries":
            self.finish()  # its text may still hold the JSON; if not, a repair call follows as usual
        elif subtype == "error_max_turns":
            self.error = self.out_of_turns()
        elif subtype == "error_max_budget_usd":
            self.error = CliError("stopped in mid-call at max_cost_usd", kind="stopped")
        elif result.get("api_error") == "usage_limit_reached" or self._resets_at:
            self.error = CliError(message, kind="usage_limit", retry_at=self._resets_at)
        elif result.get("stop_reason") != "cancelled":  # then only stderr says why
            self.error = CliError(message, result.get("api_error_status"))
        self.stream.set_usage(*token_counts(result.get("usage") or {}))
        self.stream.own_cost_usd = self.cost_of(result) or None  # 0 stands for unknown

    def cost_of(self, result: dict[str, Any]) -> float:
        """Return the call's cost in dollars from its `result` event, or 0 if it is unknown."""
        return float(result.get("total_cost_usd") or 0)
