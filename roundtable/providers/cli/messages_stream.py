"""Reads the stream-json event format that Claude Code defined and Grok also uses."""

import json
from functools import cached_property
from typing import Any

from roundtable.providers.cli.base import AgentCli
from roundtable.providers.cli.errors import CUT_OFF, CliError, refused
from roundtable.providers.process import Exit
from roundtable.providers.tokens import Tokens, from_anthropic, total


class MessagesStreamCli(AgentCli):
    """The base class for a CLI that prints events in this format."""

    _resets_at: float | None = None
    _schema_problem = ""

    @cached_property
    def _counted_messages(self) -> set[str]:
        return set()

    def on_event(self, event: dict[str, Any]) -> None:
        self.stream.session_id = event.get("session_id") or self.stream.session_id
        match event:
            case {"type": "assistant", "message": dict(message)} if not event.get("is_api_error_message"):
                self._on_message(message, is_a_subagents=bool(event.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        self.on_tool_result(block["tool_use_id"], block.get("content"))
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                # While paid extra usage covers the calls, the plan's limit stops nothing.
                is_reached = limit["status"] == "rejected" and not limit.get("isUsingOverage")
                self._resets_at = float(limit["resetsAt"]) if is_reached else None
            case {"type": "result"}:
                self._on_result(event)

    def on_tool_result(self, call_id: str, content: object) -> None:
        """Record the output of a tool call."""
        self.stream.set_tool_output(call_id, content)

    def on_exit(self, ended: Exit) -> None:
        if self._schema_problem and ended.status:  # Claude Code exits 1 then, which would look like an outage
            self.error = CliError(
                self._schema_problem, kind="invalid_output", advice="It must fit the schema"
            )

    def _on_message(self, message: dict[str, Any], *, is_a_subagents: bool) -> None:
        self.finished = False  # it can go on after a result
        if not is_a_subagents:
            self.stream.model = message.get("model") or self.stream.model
        # Each block of a message is its own event and repeats the message's usage, so count that once.
        if not message.get("id") or message["id"] not in self._counted_messages:
            self._counted_messages.add(message.get("id", ""))
            self.stream.add_usage(from_anthropic(message.get("usage") or {}), message.get("model") or "")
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
            self._schema_problem = message
        elif subtype == "error_max_turns":
            self.error = self.out_of_turns()
        elif subtype == "error_max_budget_usd":
            self.error = CliError("stopped in mid-call at max_cost_usd", kind="stopped")
        elif result.get("stop_reason") == "refusal":
            self.error = refused(message)
        elif result.get("stop_reason") == "max_tokens" or result.get("api_error") == "max_output_tokens":
            self.error = CUT_OFF
        elif result.get("api_error") == "usage_limit_reached" or self._resets_at:
            self.error = CliError(message, kind="usage_limit", retry_at=self._resets_at)
        elif result.get("stop_reason") != "cancelled":  # then only stderr says why
            self.error = CliError(
                message, result.get("api_error_status"), vendor_codes=[str(result.get("api_error"))]
            )
        self._count(result)

    def _count(self, result: dict[str, Any]) -> None:
        """Record the call's tokens and cost. `usage` leaves out subagents, which `modelUsage` includes."""
        main, cost_usd = from_anthropic(result.get("usage") or {}), float(result.get("total_cost_usd") or 0)
        by_model = {model: _tokens_in(used) for model, used in (result.get("modelUsage") or {}).items()}
        by_model, cost_usd = self.this_calls_part(main, by_model, cost_usd)
        self.stream.set_usage_by_model(by_model if covers(by_model, main) else {"": main})
        self.stream.own_cost_usd = cost_usd or None  # 0 stands for unknown

    def this_calls_part(
        self, main: Tokens, by_model: dict[str, Tokens], cost_usd: float
    ) -> tuple[dict[str, Tokens], float]:
        """Return this call's part of a result's totals. `main` is what its main agent used."""
        return by_model, cost_usd


def covers(by_model: dict[str, Tokens], main: Tokens) -> bool:
    """Return whether these can be the totals of a call in which the main agent alone used `main`."""
    is_valid = all(min(tokens) >= 0 for tokens in by_model.values())
    return is_valid and min(total(by_model.values()).minus(main)) >= 0


def _tokens_in(model_usage: dict[str, Any]) -> Tokens:
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    fresh, output, reads, writes = (model_usage.get(name) or 0 for name in names)
    return Tokens(fresh + writes, output, reads, writes).plausible()
