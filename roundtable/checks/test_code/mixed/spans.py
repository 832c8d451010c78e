"""Exchanging stretches of text between two versions of a file."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from roundtable.checks.test_code.snapshot import to_bytes, to_text

Key = tuple[bytes, ...]
TOP: Key = ()


class Span(NamedTuple):
    """A stretch of a file that is for the tests."""

    key: Key  # names it in every version of the file
    start: int
    end: int
    content: bytes  # what must differ for it to count as changed; empty if it holds no test
    parent: Key | None = TOP  # the `Opening` that takes it, in a version with no span of this key


class Opening(NamedTuple):
    """A place where spans can be added, such as the end of a module."""

    key: Key
    offset: int


class SpanFormat(ABC):
    """A mixed format whose parts for the tests are stretches of text."""

    holds_tests = True

    @abstractmethod
    def scan(self, source: bytes) -> Iterable[Span | Opening]:
        """Yield the file's spans, which do not overlap, and its openings other than its end."""

    def test_side(self, text: str) -> list[bytes]:
        spans, _ = self._read(to_bytes(text))
        return [span.content for span in spans.values() if span.content]

    def combine(self, code: str, tests: str) -> str:
        ours, theirs = to_bytes(code), to_bytes(tests)
        (here, openings), (there, _) = self._read(ours), self._read(theirs)
        edits = [
            (span.start, span.end, b"") for key, span in here.items() if span.content and key not in there
        ]
        for key, span in there.items():
            written = theirs[span.start : span.end]
            if key in here and here[key].content != span.content:
                edits.append((here[key].start, here[key].end, written))
            elif key not in here and span.content and span.parent in openings:
                edits.append((openings[span.parent], openings[span.parent], b"\n" + written + b"\n"))
        pieces, at = [], 0
        for start, end, written in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [ours[at:start], written]
            at = end
        return to_text(b"".join(pieces) + ours[at:])

    def _read(self, source: bytes) -> tuple[dict[tuple[Key, int], Span], dict[Key | None, int]]:
        spans, seen = {}, Counter[Key]()
        openings: dict[Key | None, int] = {TOP: len(source)}
        for found in self.scan(source):
            if isinstance(found, Opening):
                openings[found.key] = found.offset
            else:
                seen[found.key] += 1
                spans[found.key, seen[found.key]] = found
        return spans, openings


def without_layout(source: bytes) -> bytes:
    return b"".join(source.split())
