"""Token counts, in the one form into which every provider's report is turned."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_MAX_COUNT = 10**12


class Tokens(NamedTuple):
    """The tokens that one model has used."""

    input: int = 0  # includes cache writes, but not cache reads
    output: int = 0  # includes reasoning
    cache_reads: int = 0
    cache_writes: int = 0

    def plausible(self) -> "Tokens":
        """Return whole counts that are neither negative nor too large to store."""
        return Tokens(*(min(max(int(count), 0), _MAX_COUNT) for count in self))

    def minus(self, earlier: "Tokens") -> "Tokens":
        return Tokens(*map(operator.sub, self, earlier))

    def at_most(self, limit: "Tokens") -> "Tokens":
        return Tokens(*map(min, self, limit))


def total(counts: Iterable[Tokens]) -> Tokens:
    return Tokens(*map(sum, zip(*counts, strict=True))).plausible()


def from_anthropic(usage: Mapping[str, Any]) -> Tokens:
    """Return the counts in a `usage` object of Anthropic's Messages API."""
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    fresh, output, reads, writes = (usage.get(name) or 0 for name in names)
    return Tokens(fresh + writes, output, reads, writes)
