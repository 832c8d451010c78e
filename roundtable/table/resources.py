"""Resources, which are what agents claim, and the test of whether two of them overlap."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

from roundtable.core import globs
from roundtable.core.spelling import fold

PATH_TYPES = ("file", "directory", "glob", "symbol")  # any other type is a plain named lock


@dataclass(frozen=True)
class Resource:
    """A file, a directory, a glob, a symbol or a named lock."""

    type: str
    path: str  # relative to the root; for a glob its pattern, and for a lock its name
    symbol: str | None = None
    scope: tuple[str, ...] = ()  # for a symbol, the names of the enclosing symbols and then its own
    any_case: bool = field(default=False, compare=False)  # whether its file system ignores case

    @property
    def id(self) -> str:
        return f"{self.type}:{self.path}" + (f"#{self.symbol}" if self.symbol else "")

    def overlaps(self, other: "Resource") -> bool:
        """Return whether some text, or the same named lock, belongs to both resources."""
        if not (self.head.startswith(other.head) or other.head.startswith(self.head)):
            return False
        if self.type not in PATH_TYPES or other.type not in PATH_TYPES:
            return self == other
        if self.scope[: len(other.scope)] != other.scope[: len(self.scope)]:
            return False
        if self.path == other.path and "glob" not in (self.type, other.type):
            return True
        any_case = self.any_case or other.any_case
        pairs = itertools.product(self._patterns, other._patterns)
        return any(globs.intersect(*pair, any_case=any_case) for pair in pairs)

    # Two resources can overlap only if one's head starts with the other's, and likewise for their tails.
    # The store indexes both, to find the candidates for an overlap quickly. Both are folded, so that this
    # holds whether or not case matters.

    @cached_property
    def head(self) -> str:
        """The literal prefix that every path in the resource shares."""
        if self.type == "glob":
            return fold(f"/{globs.literal_ends(self.path)[0]}")
        if self.type not in PATH_TYPES:
            return fold(f"{self.id}\n")
        symbols = "".join(f"#{name}/" for name in self.scope)
        return "/" if self.path == "." else fold(f"/{self.path}/{symbols}")

    @cached_property
    def tail(self) -> str:
        """The literal suffix that every path in the resource shares, reversed so that an index can use it."""
        if self.type == "glob":
            return fold(globs.literal_ends(self.path)[1])[::-1]
        return "" if self.type == "directory" else fold(self.path)[::-1]

    @cached_property
    def depth(self) -> int:
        """The smallest number of components in a path that the resource covers."""
        if self.type != "glob":
            return sum(name != "." for name in self.path.split("/"))
        return min(len(pattern) - pattern.count(None) for pattern in self._patterns)

    @cached_property
    def max_depth(self) -> int | None:
        """The largest number of components in a path that the resource covers, or None if unlimited."""
        return None if any(None in each for each in self._patterns) else max(map(len, self._patterns))

    @cached_property
    def _patterns(self) -> list[globs.Pattern]:
        if self.type == "glob":
            return globs.parse(self.path)
        return [(*globs.literal_pattern(self.path), *[None] * (self.type == "directory"))]
