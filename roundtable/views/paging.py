"""Showing a list that grows at its end, one page at a time."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Window:
    """A page of a list: the slice from `start` to `stop`. Its `stop` names it, however the list grows."""

    start: int
    stop: int
    count: int  # of the whole list
    size: int

    @classmethod
    def ending_at(cls, stop: int, count: int, size: int) -> Self:
        """Return the page that ends with item number `stop`, counting from 1. With 0, return the newest."""
        stop = min(stop or count, count)
        return cls(max(stop - size, 0), stop, count, size)

    @property
    def is_newest(self) -> bool:
        return self.stop == self.count

    @property
    def next_stop(self) -> int:
        """The `stop` of the next newer page, or 0 if that is the newest."""
        return self.stop + self.size if self.stop + self.size < self.count else 0
