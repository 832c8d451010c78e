"""Collects a reply as it arrives, counts its usage, and checks the call's limits."""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line, shortened, well_formed
from roundtable.journal.budget import Allowance
from roundtable.journal.records import Usage
from roundtable.providers.caching import may_pay_for_writes
from roundtable.providers.failures import InterruptedForMessage, ProviderError
from roundtable.providers.pricing import cost_of
from roundtable.providers.tokens import Tokens, total
from roundtable.providers.turn import Turn
from roundtable_supervisor.clock import awake_time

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
    has_unfinished_edits: bool = False  # agent mode: it was cut off, and the next turn goes on from its edits
    warnings: list[str] = []
    # New files that the seat wrote and git ignores, which no commit holds: where each is kept, by path.
    left_out: dict[str, str] = {}
    tools: list[ToolPreview] = []
    session_id: str | None = None
    answering_model: str | None = None
    vendor: str | None = None  # the maker of that model, if it is known


class Steering(NamedTuple):
    """Messages from the user, worded for an agent that can take them in the middle of its turn."""

    text: str
    mark_read: Callable[[], None]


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
    own_cost_usd = _ValidatedField(_dollars)  # the provider's own figure for the call's cost

    def __init__(
        self,
        turn: Turn,
        allowance: Allowance,
        cancelled: threading.Event,
        cover: Callable[[Usage], None] | None = None,
    ) -> None:
        """`cover` is given the usage so far, and raises `ProviderError` if the budget has no room for it."""
        self._cover = cover
        self._turn, self.allowance, self._cancelled = turn, allowance, cancelled
        self._began = awake_time()
        self._parts: list[str] = []
        self._reply_chars = self._unreported_chars = self._thinking_chars = 0
        self.reported_thinking_tokens = 0
        self._reported: dict[str, Tokens] = {}  # by model; the key "" is the model of the seat
        self.tools: list[ToolPreview] = []
        self._awaiting_output: dict[str, ToolPreview] = {}  # by call id, as calls can be parallel
        self.remote_usage: Usage | None = None  # the usage that a cluster node reports for the call
        self.awaits_server = False  # set by a backend that can tell that its server has not responded yet
        self.on_answer: Callable[[], None] | None = None  # called once, when the model is seen to be at work
        self.interrupted = threading.Event()  # set when the user has a message that cannot wait
        # Set by a backend while its agent can take messages in mid-turn. It is then not interrupted for them.
        self.steer: Callable[[Steering], None] | None = None
        # Returns the messages behind `interrupted`, or None if only a new prompt can deliver them.
        self.take_steering: Callable[[], Steering | None] = lambda: None
        self.estimated_input = Tokens()  # a backend's own estimate, used until the provider reports usage
        self.is_estimate = False  # set by a backend whose reported usage is partly its own guess
        self.complete = False  # the whole reply has arrived, so stopping at a cap would save nothing

    @property
    def text(self) -> str:
        return well_formed("".join(self._parts))

    @property
    def has_begun(self) -> bool:
        """Whether the model has done anything yet."""
        return bool(self._reported or self._unreported_chars or self.tools)

    @property
    def thinking_tokens(self) -> int:
        """How much of the output was thinking, as reported or else as estimated."""
        return self.reported_thinking_tokens or self._thinking_chars // CHARS_PER_TOKEN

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
        self._thinking_chars += len(delta)
        self._unreported_chars += len(delta)

    def set_text(self, text: str) -> None:
        """Replace the reply. An agent's last message is its reply; earlier ones were progress notes."""
        _require_text(text)
        self._parts, self._reply_chars = [], 0
        self.add_text(text)

    def add_tool(self, name: str, input: object, *, output: object = None, call_id: str = "") -> None:
        """Record a tool call. Output that comes later goes to `set_tool_output`, with this `call_id`."""
        text = _as_text(input)
        self.add_thinking(text)
        if len(self.tools) < MAX_TOOL_PREVIEWS:
            tool = ToolPreview(name=well_formed(name[:200]), input=one_line(text, 500))
            tool.output = _preview(output, self._turn.preview_chars)
            self.tools.append(tool)
            self._awaiting_output[call_id] = tool

    def set_tool_input(self, call_id: str, input: object) -> None:
        """Record the input of a tool call that was announced without it, or with a part of it."""
        if tool := self._awaiting_output.get(call_id):
            text = _as_text(input)
            self.add_thinking("" if tool.input else text)
            tool.input = one_line(text, 500)

    def set_tool_output(self, call_id: str, output: object) -> None:
        """Record the output of an earlier tool call."""
        if tool := self._awaiting_output.pop(call_id, None):
            tool.output = _preview(output, self._turn.preview_chars)

    def set_usage(self, tokens: Tokens) -> None:
        """Set the call's token totals so far. All zeros are ignored."""
        self.set_usage_by_model({"": tokens})

    def set_usage_by_model(self, tokens: Mapping[str, Tokens]) -> None:
        """Set the token totals so far of a call that may use several models. All zeros are ignored."""
        plausible = {_short_text(model) or "": counts.plausible() for model, counts in tokens.items()}
        if reported := {model: counts for model, counts in plausible.items() if any(counts)}:
            self._reported, self._unreported_chars = reported, 0

    def add_usage(self, tokens: Tokens, model: str = "") -> None:
        """Add to the call's token totals."""
        self.set_usage_by_model(
            self._reported | {model: total([self._reported.get(model, Tokens()), tokens])}
        )

    def check_run_limits(self) -> None:
        """Raise `ProviderError` if the call is cancelled or interrupted, or the run is out of time or budget.

        This applies to a call that is queued or runs on a cluster node too.
        """
        if self._cancelled.is_set():
            raise ProviderError("stopped", "the run was interrupted")
        if self.interrupted.is_set() and not self.complete:
            self._steer_or_interrupt()
        if self.on_answer and (self._reported or self.tools):
            on_answer, self.on_answer = self.on_answer, None
            on_answer()
        limit = self.allowance.seconds
        if not self.complete and limit is not None and awake_time() - self._began > limit:
            raise ProviderError("stopped", "stopped in mid-call at max_seconds")
        if not self.complete and self._cover and self.allowance.share:
            self._cover(self.usage(None))

    def _steer_or_interrupt(self) -> None:
        if not self.steer:
            raise InterruptedForMessage
        self.interrupted.clear()
        if not (steering := self.take_steering()):
            raise InterruptedForMessage
        if steering.text:
            self.steer(steering)

    def check(self) -> None:
        """Raise `ProviderError` if the call must stop: on a cancel, at its timeout, or at a budget cap."""
        self.check_run_limits()
        elapsed, allowed = awake_time() - self._began, self.allowance
        if elapsed > self._turn.agent.timeout_s:
            raise ProviderError(
                "timeout",
                f"timed out after {self._turn.agent.timeout_s:g} s",
                may_be_outage=self.awaits_server and not self.has_begun,
            )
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
            and (
                failure.failure.kind not in ("timeout", "stopped", "invalid_output") or failure.failure.outage
            )
            and not self._unreported_chars
        ):
            return Usage(cost_usd=self.own_cost_usd or 0)  # rejected before any work was done
        return self._usage_so_far(unreported_input=prompt_tokens(self._turn))

    def _usage_so_far(self, unreported_input: int = 0) -> Usage:
        estimate = self.estimated_input._replace(input=max(self.estimated_input.input, unreported_input))
        tokens = dict(self._reported) or {"": estimate}
        if is_estimate := not (self._reported and self.complete):
            model, counts = next(iter(tokens.items()))
            tokens[model] = counts._replace(output=counts.output + self._unreported_chars // CHARS_PER_TOKEN)
        if self._turn.provider.has_tools and self.model and list(tokens) == [""]:
            tokens = {self.model: tokens[""]}  # a CLI may have chosen the model itself
        return priced_usage(self._turn, tokens, is_estimate or self.is_estimate, self.own_cost_usd)


def _require_text(reported: object) -> str:
    if not isinstance(reported, str):
        raise TypeError(f"the reply's text is a {type(reported).__name__}")
    return reported


def _as_text(input: object) -> str:
    return input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)


def _preview(output: object, limit: int) -> str:
    return shortened(well_formed(_text_of(output).rstrip().lstrip("\r\n")), limit) if limit > 0 else ""


def _text_of(output: object) -> str:
    """Return the text in a string, an error, or MCP's or Anthropic's content blocks. An image has none."""
    match output:
        case str(text) | {"text": str(text)} | {"message": str(text)}:
            return text
        case {"content": content} | {"output": content}:
            return _text_of(content)
        case list(blocks):
            return "\n".join(filter(None, map(_text_of, blocks)))
    return ""


def prompt_tokens(turn: Turn) -> int:
    """Estimate the number of tokens in the turn's prompt."""
    return sum(map(len, turn.prompt)) // CHARS_PER_TOKEN


def prompt_at_most(turn: Turn) -> Tokens:
    """Estimate the prompt's tokens at their dearest: none is read from a cache, and all may be written."""
    count = prompt_tokens(turn)
    return Tokens(input=count, cache_writes=count if may_pay_for_writes(turn) else 0)


def reservation(turn: Turn) -> Usage:
    """Return the usage that is charged while a call is in flight. It stays charged if the seat dies."""
    return priced_usage(turn, {"": prompt_at_most(turn)}, is_estimate=True)


def priced_usage(
    turn: Turn, tokens: Mapping[str, Tokens], is_estimate: bool, reported_usd: float | None = None
) -> Usage:
    """Return the usage to store for the tokens that each model has used."""
    counts, cost = total(tokens.values()), cost_of(turn, tokens, reported_usd)
    return Usage(
        input_tokens=counts.input,
        output_tokens=counts.output,
        cached_tokens=counts.cache_reads,
        estimated=is_estimate,
        cost_usd=cost.usd,
        cost_estimated=cost.is_estimate,
    )
