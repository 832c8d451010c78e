"""Our side of the protocol: what an agent sends during its turn becomes the reply, previews and usage."""

import contextlib
import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

from acp import RequestError, schema

from roundtable.providers.acp.agent import AcpAgent
from roundtable.providers.acp.permissions import ToolUse, is_allowed, option_for
from roundtable.providers.acp.usage import Meter
from roundtable.providers.failures import ProviderError

_RETRY = re.compile(r"\[Retry \d+/\d+\]")  # a notice that Gemini CLI sends as a thought

ToolReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class SeatClient:
    """Handles an agent's updates and requests. It offers no files or terminals: the agent uses its own."""

    def __init__(self, call: AcpAgent, fail: Callable[[ProviderError], None]) -> None:
        """`fail` ends the call. The SDK would only log an exception that a handler raises."""
        self._call, self._stream, self._fail = call, call.stream, fail
        self.meter = Meter(call)
        self.session_id = ""
        self.is_cancelled = False
        self.is_in_turn = False  # before that, an agent replays its history or greets
        self.stopped_at_refusal = False  # it has said nothing since we refused a tool
        self.error_text = ""  # its last words, if they are an error of its own
        self._tools: dict[str, ToolUse] = {}
        self._message_id: str | None = None
        self._is_in_message = self._is_in_response = False

    def begin_turn(self) -> None:
        self.is_in_turn, self.stopped_at_refusal = True, False
        self._is_in_message = self._is_in_response = False
        for tool in self._tools.values():
            tool.has_ended = True
        self.meter.begin_turn()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if self.is_in_turn and session_id == self.session_id:  # another id is a subagent's
            try:
                self.on_update(update)
            except ProviderError as error:
                self._fail(error)

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        option = None
        if self.is_in_turn and not self.is_cancelled:
            try:
                allowed = is_allowed(self._call.turn, self._on_tool(tool_call))
                option, self.stopped_at_refusal = option_for(allowed, options), not allowed
            except ProviderError as error:
                self._fail(error)
        if not option:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=chosen)

    async def create_terminal(self, **_: Any) -> NoReturn:
        """Refuse, since the SDK would report success for a command that nobody has run."""
        raise RequestError.method_not_found("terminal/create")

    def on_update(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if text:
                    self._on_text(text, update.message_id)
                if isinstance(usage := (update.field_meta or {}).get("usage"), dict):  # from Qwen Code
                    self.meter.on_request_usage(usage)
            case schema.AgentMessageChunk(content=schema.ResourceContentBlock(uri=uri)):
                self._on_text(uri, update.message_id)
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                if not _RETRY.match(text):
                    self._on_model_output(text)
                    self._stream.add_thinking(text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                with contextlib.suppress(RecursionError):  # its input or output is nested too deeply to show
                    self._on_tool(update)
            case schema.UsageUpdate():
                self.meter.on_context(update)
            case schema.SessionUpdateTokenUsage():
                self.meter.on_request_usage(update.usage.model_dump(by_alias=True), update.model or "")

    def _on_model_output(self, text: str) -> None:
        if not self._is_in_response:
            self._is_in_response = True
            self.meter.count_request()
        self.meter.add_to_context(len(text))

    def _on_text(self, text: str, message_id: str | None) -> None:
        """Add to the reply, which is the agent's last message. Earlier ones were notes on its progress."""
        call = self._call
        is_new = not self._is_in_message or bool(message_id and message_id != self._message_id)
        self.error_text = text if call.error_pattern and re.match(call.error_pattern, text) else ""
        if is_new and (self.error_text or (call.notice_pattern and re.match(call.notice_pattern, text))):
            return
        self._on_model_output(text)
        (self._stream.set_text if is_new else self._stream.add_text)(text)
        self._is_in_message, self.stopped_at_refusal = True, False
        self._message_id = message_id or self._message_id

    def _on_tool(self, report: ToolReport) -> ToolUse:
        """Record a report on a tool call. Each may add to the earlier ones, or be the first."""
        call_id, title, given = report.tool_call_id, report.name or report.title, report.raw_input
        tool, is_last = self._tools.get(call_id), report.status in ("completed", "failed")
        # An agent may pass on its model's ids, and some models give each of their calls the same one.
        if not tool or (tool.has_ended and not is_last and not isinstance(report, schema.ToolCallProgress)):
            tool = self._tools[call_id] = ToolUse()
            self._is_in_message = False
            self._on_model_output(json.dumps(given))
            name = title or report.kind or "tool"
            self._stream.add_thinking("" if given else name)  # or a turn of such calls would seem free
            self._call.count_tool(name, given or "", call_id=call_id)
        elif given:
            self._stream.set_tool_input(call_id, given)
        tool.kind = report.kind or tool.kind
        tool.titles = [*tool.titles, *filter(None, (report.name, report.title))][:8]
        tool.output = _output_of(report) or tool.output
        if is_last:
            self._stream.set_tool_output(call_id, tool.output)
            self.meter.add_to_context(len(str(tool.output or "")))
            tool.output, tool.has_ended, self._is_in_response = None, True, False
        return tool


def _output_of(report: ToolReport) -> object:
    """Return a tool's text, or else its raw output. An edit is shown by its path."""
    texts = []
    for part in report.content or []:
        match part:
            case schema.ContentToolCallContent(content=schema.TextContentBlock(text=text)):
                texts.append(text)
            case schema.FileEditToolCallContent(path=path):
                texts.append(f"an edit of {path}")
    return "\n".join(texts) or report.raw_output
