"""Collects a reply as it arrives, counts its usage, and checks the call's limits."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from roundtable.config.schema import Price
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line, shortened, well_formed
from roundtable.journal.budget import Allowance
from roundtable.journal.records import Usage
from roundtable.providers.failures import ProviderError
from roundtable.providers.turn import Turn

T = TypeVar("T")

MAX_REPLY_CHARS = 2_000_000
MAX_TOOL_PREVIEWS = 200
CHARS_PER_TOKEN = 4  # for estimates, where a provider reports no usage
_MAX_COST_USD = 10**9


class ToolPreview(BaseModel):
    """A tool call that an agent made, with its input and output shortened for display."""

    name: str
    input: str
    output: str = ""


class Outcome(BaseModel):
    """What a turn produced apart from its text."""

    commit: str | None = None  # agent mode: the workspace as the agent left it
    warnings: list[str] = []
    # New files that the seat wrote and git ignores, which no commit holds: where each is kept, by path.
    left_out: dict[str, str] = {}
    tools: list[ToolPreview] = []
    session_id: str | None = None
    answering_model: str | None = None


class _ValidatedField(Generic[T]):
    """An attribute that a provider reports. A value for which `read` returns None leaves it unchanged."""

    def __init__(self, read: Callable[[object], T | None]) -> None:
        self._read = read

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, stream: "Stream", _owner: type) -> T | None:
        return vars(stream).get(self._name)

    def __set__(self, stream: "Stream", reported: object) -> None:
        if (value := self._read(reported)) is not None or reported is None:
            vars(stream)[self._name] = value


def _short_text(reported: object) -> str | None:
    return well_formed(reported[:1000]) if isinstance(reported, str) else None


def _dollars(reported: object) -> float | None:
    """Return the value if it is a plausible cost. A negative sum or a NaN would disable the cost cap."""
    return reported if isinstance(reported, int | float) and 0 <= reported < _MAX_COST_USD else None


class Stream:
    """The reply to one call. A backend writes text, tool calls and usage to it, and calls `check`."""

    session_id = _ValidatedField(_short_text)
    model = _ValidatedField(_short_text)  # the model that answered, according to the provider
    own_cost_usd = _ValidatedField(_dollars)  # the provider's own estimate of the call's cost

    def __init__(self, turn: Turn, allowance: Allowance, cancelled: threading.Event) -> None:
        self._turn, self.allowance, self._cancelled = turn, allowance, cancelled
        self._began = time.monotonic()
        self._parts: list[str] = []
        self._reply_chars = self._unreported_chars = 0
        self._reported: Usage | None = None
        self.tools: list[ToolPreview] = []
        self._awaiting_output: dict[str, ToolPreview] = {}  # by call id, as calls can be parallel
        self.remote_usage: Usage | None = None  # the usage that a cluster node reports for the call
        self.complete = False  # the whole reply has arrived, so stopping at a cap would save nothing

    @property
    def text(self) -> str:
        return well_formed("".join(self._parts))

    @property
    def has_begun(self) -> bool:
        """Whether the model has done anything yet."""
        return bool(self._reported or self._unreported_chars or self.tools)

    def redact(self, redact: Redactor) -> None:
        """Remove secrets from the text and the tool previews."""
        self._parts = [redact("".join(self._parts))]
        for tool in self.tools:
            tool.input, tool.output = redact(tool.input), redact(tool.output)

    def add_text(self, delta: str) -> None:
        """Append to the reply."""
        self._reply_chars += len(_require_text(delta))
        self._unreported_chars += len(delta)
        if self._reply_chars > MAX_REPLY_CHARS:
            raise ProviderError(
                "invalid_output", f"the reply is over the limit of {MAX_REPLY_CHARS:,} characters"
            )
        self._parts.append(delta)

    def add_thinking(self, delta: str) -> None:
        """Count text that is billed but is not part of the reply."""
        self._unreported_chars += len(delta)

    def set_text(self, text: str) -> None:
        """Replace the reply. An agent's last message is its reply; earlier ones were progress notes."""
        _require_text(text)
        self._parts, self._reply_chars = [], 0
        self.add_text(text)

    def add_tool(self, name: str, input: object, *, output: object = None, call_id: str = "") -> None:
        """Record a tool call. Output that comes later goes to `set_tool_output`, with this `call_id`."""
        text = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
        self.add_thinking(text)
        if len(self.tools) < MAX_TOOL_PREVIEWS:
            tool = ToolPreview(name=well_formed(name[:200]), input=one_line(text, 500))
            tool.output = _preview(output, self._turn.preview_chars)
            self.tools.append(tool)
            self._awaiting_output[call_id] = tool

    def set_tool_output(self, call_id: str, output: object) -> None:
        """Record the output of an earlier tool call."""
        if tool := self._awaiting_output.pop(call_id, None):
            tool.output = _preview(output, self._turn.preview_chars)

    def set_usage(self, input: int, output: int, cached: int = 0) -> None:
        """Set the call's token totals so far. `input` excludes cache reads, and all zeros are ignored."""
        input, output, cached = (min(max(int(count), 0), 10**12) for count in (input, output, cached))
        if input or output or cached:
            self._reported = Usage(input_tokens=input, output_tokens=output, cached_tokens=cached)
            self._unreported_chars = 0

    def add_usage(self, input: int, output: int, cached: int = 0) -> None:
        """Add to the call's token totals."""
        so_far = self._reported or Usage()
        self.set_usage(
            so_far.input_tokens + input, so_far.output_tokens + output, so_far.cached_tokens + cached
        )

    def check_run_limits(self) -> None:
        """Raise `ProviderError` if the run is cancelled or out of time. This applies to a queued call too."""
        if self._cancelled.is_set():
            raise ProviderError("stopped", "the run was interrupted")
        limit = self.allowance.seconds
        if not self.complete and limit is not None and time.monotonic() - self._began > limit:
            raise ProviderError("stopped", "stopped in mid-call at max_seconds")

    def check(self) -> None:
        """Raise `ProviderError` if the call must stop: on a cancel, at its timeout, or at a budget cap."""
        self.check_run_limits()
        elapsed, allowed = time.monotonic() - self._began, self.allowance
        if elapsed > self._turn.agent.timeout_s:
            raise ProviderError("timeout", f"timed out after {self._turn.agent.timeout_s:g} s")
        if allowed.seconds is allowed.tokens is allowed.cost_usd is None:
            return
        used = self._usage_so_far()
        for cap, amount, limit in (
            ("max_tokens", used.tokens, allowed.tokens),
            ("max_cost_usd", used.cost_usd or 0, allowed.cost_usd),
        ):
            if not self.complete and limit is not None and amount > limit:
                raise ProviderError("stopped", f"stopped in mid-call at {cap}")

    def usage(self, failure: ProviderError | None) -> Usage:
        """Return the usage to charge. If none was reported it is estimated, so that budgets still apply."""
        if self.remote_usage:
            return self.remote_usage
        if self._reported:
            return self._usage_so_far()
        if (
            failure
            and failure.failure.kind not in ("timeout", "stopped", "invalid_output")
            and not self._unreported_chars
        ):
            return Usage(cost_usd=self.own_cost_usd or 0)  # rejected before any work was done
        return self._with_cost(
            self._usage_so_far().model_copy(update={"input_tokens": prompt_tokens(self._turn)})
        )

    def _usage_so_far(self) -> Usage:
        usage = self._reported or Usage()
        if not (self._reported and self.complete):
            output = usage.output_tokens + self._unreported_chars // CHARS_PER_TOKEN
            usage = usage.model_copy(update={"output_tokens": output, "estimated": True})
        return self._with_cost(usage)

    def _with_cost(self, usage: Usage) -> Usage:
        price = self._turn.price
        return usage.model_copy(update={"cost_usd": _cost(usage, price) if price else self.own_cost_usd})


def _require_text(reported: object) -> str:
    if not isinstance(reported, str):
        raise TypeError(f"the reply's text is a {type(reported).__name__}")
    return reported


def _preview(output: object, limit: int) -> str:
    return shortened(well_formed(_text_of(output).rstrip().lstrip("\r\n")), limit) if limit > 0 else ""


def _text_of(output: object) -> str:
    """Return the text in a string, an error, or MCP's or Anthropic's content blocks. An image has none."""
    match output:
        case str(text) | {"text": str(text)} | {"message": str(text)}:
            return text
        case {"content": content}:
            return _text_of(content)
        case list(blocks):
            return "\n".join(filter(None, map(_text_of, blocks)))
    return ""


def prompt_tokens(turn: Turn) -> int:
    """Estimate the number of tokens in the turn's prompt."""
    return sum(map(len, turn.prompt)) // CHARS_PER_TOKEN


def reservation(turn: Turn) -> Usage:
    """Return the usage that is charged while a call is in flight. It stays charged if the seat dies."""
    usage = Usage(input_tokens=prompt_tokens(turn), estimated=True)
    return usage.model_copy(update={"cost_usd": turn.price and _cost(usage, turn.price)})


def _cost(usage: Usage, price: Price) -> float:
    cached = price.input if price.cached_input is None else price.cached_input
    paid = (
        usage.input_tokens * price.input + usage.output_tokens * price.output + usage.cached_tokens * cached
    )
    return paid / 1e6


def token_counts(usage: Mapping[str, Any]) -> tuple[int, int, int]:
    """Return input, output and cached tokens from usage in Anthropic's form. Cache writes count as input."""
    names = ("input_tokens", "cache_creation_input_tokens", "output_tokens", "cache_read_input_tokens")
    fresh, written, output, cached = (usage.get(name) or 0 for name in names)
    return fresh + written, output, cached
