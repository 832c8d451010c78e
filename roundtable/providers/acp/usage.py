"""Counts the tokens and the cost of a call to an ACP agent.

The protocol requires neither, so agents report them in several ways or not at all. Until a report comes, the
input is estimated from the size of the context, so that caps apply in the middle of a call too.
"""

from collections.abc import Mapping
from typing import Any

from acp.schema import UsageUpdate

from roundtable.providers.acp.agent import AcpAgent
from roundtable.providers.stream import CHARS_PER_TOKEN, prompt_tokens
from roundtable.providers.tokens import Tokens, total


def tokens_in(usage: Mapping[str, Any]) -> Tokens:
    """Return the counts in a `usage` object. Its total shows whether the input includes the cache."""
    names = ("total", "input", "output", "thought", "cachedRead", "cachedWrite")
    counts = (usage.get(f"{name}Tokens") for name in names)
    whole, sent, output, thought, reads, writes = (each if isinstance(each, int) else 0 for each in counts)
    if whole - (sent + output + reads + writes) in (0, thought) and whole != sent + output + thought:
        sent += reads + writes
    sent = sent or max(whole - output, 0)
    output += thought if thought > output else 0  # then it cannot include the thinking, as it should
    return Tokens(sent - reads, max(output, whole - sent), reads, writes).plausible()


class Meter:
    """Puts one call's usage into its stream."""

    def __init__(self, call: AcpAgent) -> None:
        self._call, self._stream = call, call.stream
        self.agent_name = ""  # as it gives it
        self._context = prompt_tokens(call.turn)  # the size of the model's next request
        self._sent = 0  # how much of that an earlier request has held
        self._requests = self._reported_context = 0
        self._reports_requests = self._reports_totals = False

    def begin_turn(self) -> None:
        self._requests = 0

    def add_to_context(self, chars: int) -> None:
        self._context += chars // CHARS_PER_TOKEN

    def count_request(self) -> None:
        """Estimate one more request to the model. What an earlier one held counts as read from a cache."""
        request = Tokens(input=max(self._context - self._sent, 0), cache_reads=min(self._sent, self._context))
        self._stream.estimated_input = total([self._stream.estimated_input, request])
        self._sent, self._requests = self._context, self._requests + 1

    def on_request_usage(self, usage: Mapping[str, Any], model: str = "") -> None:
        """Add the tokens of one request."""
        self._reports_requests = True
        self._stream.add_usage(tokens_in(usage), model)

    def on_context(self, update: UsageUpdate) -> None:
        """Take the size of the context, and the session's cost and tokens so far if they are given."""
        if self._sent and (unseen := update.used - self._context) > 0:  # such as its own instructions
            self._stream.estimated_input = total([self._stream.estimated_input, Tokens(input=unseen)])
            self._sent += unseen
        self._context, self._reported_context = update.used or self._context, update.used
        if update.cumulative_usage and not self._reports_requests:
            self._set_session_totals(tokens_in(update.cumulative_usage.model_dump(by_alias=True)))
        # An agent says 0 for a model whose price it does not know.
        if (cost := update.cost) and cost.currency == "USD" and 0 < cost.amount < float("inf"):
            self._stream.own_cost_usd = self._call.session.new_cost(cost.amount) or None

    def on_turn_usage(self, usage: Mapping[str, Any]) -> None:
        """Take the tokens that come with the end of a turn, unless they have been counted already."""
        if self._reports_requests:
            return
        if self._call.totals_cover_session:
            self._set_session_totals(tokens_in(usage))
        elif not self._reports_totals:
            tokens = tokens_in(usage)
            if self._requests > 1 and self._is_one_request(tokens):
                tokens, self._stream.is_estimate = total([tokens] * self._requests), True
            self._stream.add_usage(tokens)

    def _is_one_request(self, tokens: Tokens) -> bool:
        """Return whether a turn's tokens are those of its last request alone."""
        if self._reported_context:  # several requests hold more than the context does
            return tokens.input + tokens.cache_reads <= self._reported_context
        return self.agent_name == "OpenCode"  # which reports no context for a model whose size it lacks

    def _set_session_totals(self, totals: Tokens) -> None:
        self._reports_totals = True
        self._stream.set_usage(self._call.session.new_tokens(totals))
