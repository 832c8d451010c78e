"""What can be claimed, and when two claims are about the same text."""

from dataclasses import dataclass
from functools import cached_property

from roundtable.core import globs

PATH_TYPES = ("file", "directory", "glob", "symbol")  # any other type is a plain named lock


@dataclass(frozen=True)
class Resource:
    type: str
    path: str  # from the root. A glob's pattern, or a lock's name
    symbol: str | None = None
    scope: tuple[str, ...] = ()  # of a symbol: those whose text holds it, and then itself

    @property
    def id(self) -> str:
        return f"{self.type}:{self.path}" + (f"#{self.symbol}" if self.symbol else "")

    def overlaps(self, other: "Resource") -> bool:
        if not (self.head.startswith(other.head) or other.head.startswith(self.head)):
            return False
        if self.type not in PATH_TYPES or other.type not in PATH_TYPES:
            return self == other
        if self.head == other.head and "glob" not in (self.type, other.type):
            return True
        return any(globs.intersect(ours, theirs) for ours in self._patterns for theirs in other._patterns)

    # Two resources can overlap only if one's head starts with the other's, and likewise for their tails.
    # That is a question which an index can answer.

    @cached_property
    def head(self) -> str:
        if self.type == "glob":
            return f"/{globs.literal_ends(self.path)[0]}"
        if self.type not in PATH_TYPES:
            return f"{self.id}\n"
        return "/" if self.path == "." else f"/{self.path}/" + "".join(f"#{name}/" for name in self.scope)

    @cached_property
    def tail(self) -> str:
        """Written backwards."""
        if self.type == "glob":
            return globs.literal_ends(self.path)[1][::-1]
        return "" if self.type == "directory" else self.path[::-1]

    @cached_property
    def depth(self) -> int:
        """The fewest names in a path that it covers."""
        if self.type != "glob":
            return sum(name != "." for name in self.path.split("/"))
        return min(len(pattern) - pattern.count(None) for pattern in self._patterns)

    @cached_property
    def deepest(self) -> int | None:
        """The most, if there is a limit."""
        return None if any(None in each for each in self._patterns) else max(map(len, self._patterns))

    @cached_property
    def _patterns(self) -> list[globs.Pattern]:
        if self.type == "glob":
            return globs.parse(self.path)
        return [(*globs.literal_pattern(self.path), *[None] * (self.type == "directory"))]
