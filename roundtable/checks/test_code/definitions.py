"""Finding the text of each test in a file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from roundtable.checks.test_code.snapshot import to_bytes
from roundtable.symbols import symbols_in


class Definition(NamedTuple):
    """A test as it is written."""

    text: str
    body: str  # without its name and layout, so that it stays the same when the test is renamed or moved


def definitions(path: str, text: str) -> dict[str, Definition]:
    """Return the functions of a file by name. Those that share a name are joined."""
    found = defaultdict(list)
    for name, written in _functions(path, to_bytes(text)):
        found[name].append(written.decode(errors="replace"))
    return {
        name: Definition(
            "\n\n".join(texts), "".join(re.sub(r"\s", "", t.replace(name, "", 1)) for t in texts)
        )
        for name, texts in found.items()
    }


def _functions(path: str, source: bytes) -> Iterator[tuple[str, bytes]]:
    for symbol in symbols_in(path, source):
        if symbol.kind in ("function", "method"):
            yield symbol.name.rpartition(".")[2], source[symbol.start_byte : symbol.end_byte]
