"""What was spent: against the caps, and by seat."""

from dataclasses import dataclass
from typing import NamedTuple

from roundtable.core.text import duration
from roundtable.journal.budget import Spend, dollars
from roundtable.reports.html.model import RunUsage


class Gauge(NamedTuple):
    name: str
    used: str
    cap: str = ""
    share: float = 0  # of the cap, in percent


@dataclass
class SeatBill:
    spent: Spend
    models: dict[str, None]  # a set, in the order of first use
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = False


def gauges(ledger: RunUsage) -> list[Gauge]:
    spent, caps = ledger.spent, ledger.run.budget
    calls, tokens, money, seconds = (
        Gauge(name, spell(used), "" if cap is None else spell(cap), min(100 * used / cap, 100) if cap else 0)
        for name, used, cap, spell in (
            ("Calls", spent.calls, caps.max_calls, _count),
            ("Tokens", spent.tokens, caps.max_tokens, _count),
            ("Cost", spent.known_cost_usd, caps.max_cost_usd, dollars),
            ("Time", ledger.run.seconds_at(ledger.last_seen_at), caps.max_seconds, duration),
        )
    )
    return [calls, tokens, money._replace(used=cost(spent)), seconds]


def cost(spent: Spend) -> str:
    if not spent.unpriced_calls:
        return dollars(spent.known_cost_usd)
    return f"{dollars(spent.known_cost_usd)}+" if spent.known_cost_usd else "unknown"


def bills(ledger: RunUsage) -> dict[str, SeatBill]:
    by_seat = {seat: SeatBill(spent, {}) for seat, spent in ledger.by_seat.items()}
    for call in ledger.calls:
        bill, model = by_seat[call.seat or ""], call.result.get("answering_model") or call.model
        bill.models[" · ".join(filter(None, (call.provider, model)))] = None
        bill.input_tokens += call.usage.input_tokens
        bill.output_tokens += call.usage.output_tokens
        bill.cached_tokens += call.usage.cached_tokens
        bill.estimated |= call.usage.estimated
    return by_seat


def _count(number: float) -> str:
    return f"{number:,.0f}"
