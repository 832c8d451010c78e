"""A seat's side of sharing the budget: what a call asks for as it begins, and asking for more as it runs."""

from collections.abc import Callable

from roundtable.journal.budget import Share, amount_of
from roundtable.journal.records import Usage
from roundtable.journal.shares import Demand, Growth
from roundtable.providers.failures import ProviderError
from roundtable.providers.pricing import enforces_cost_cap
from roundtable.providers.stream import priced_usage, prompt_at_most
from roundtable.providers.tokens import Tokens, total
from roundtable.providers.turn import Turn

CLI_OVERHEAD_TOKENS = 20_000  # a guess at what an agent CLI adds to a prompt: its instructions and its tools


def demand_of(turn: Turn, parallel_calls: int) -> Demand:
    """Return what a call may need. `parallel_calls` is how many calls its run may be making at once."""
    is_cli, output = turn.provider.has_tools, turn.agent.max_tokens
    tokens = total([prompt_at_most(turn), Tokens(CLI_OVERHEAD_TOKENS if is_cli else 0, output)])
    return Demand(
        usage=priced_usage(turn, {"": tokens}, is_estimate=True),
        max_output_tokens=None if is_cli else output,
        cost_divided_by=parallel_calls if enforces_cost_cap(turn) else None,
    )


class HeldShare:
    """The share of a call in flight. `grow` asks the store for a larger one."""

    def __init__(self, share: Share, grow: Callable[[Share, Usage], Growth]) -> None:
        self._share, self._grow = share, grow

    def cover(self, used: Usage) -> None:
        """Make the share cover what the call has used, or raise `ProviderError` if there is no room."""
        if any(amount_of(used, measure) > held for measure, held in self._share.items()):
            growth = self._grow(self._share, used)
            if growth.stopped_by:
                raise ProviderError("stopped", f"stopped in mid-call at {growth.stopped_by}")
            self._share = growth.share
