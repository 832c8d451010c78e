"""The `Symbol` type, reading a source file, and hashing a symbol's text."""

import hashlib
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.errors import RoundtableError
from roundtable.core.text import well_formed

MAX_SOURCE_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Symbol:
    """One definition in a file. If two symbols overlap, the scope of one is a prefix of the other's."""

    kind: str
    name: str  # the scope, joined with dots. In one file, one name has one scope
    scope: tuple[str, ...]  # the names of the enclosing symbols, outermost first, and then its own
    start_line: int  # counted from 1; includes decorators, attributes, annotations and `export`
    end_line: int  # inclusive
    start_byte: int
    end_byte: int


def read_source(file: Path) -> bytes:
    """Read a regular file of at most MAX_SOURCE_BYTES, or raise `RoundtableError`."""
    shown = well_formed(str(file))
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise RoundtableError(f"{shown} is not a regular file")
        with open(file, "rb", opener=_open_nonblocking) as stream:
            source = stream.read(MAX_SOURCE_BYTES + 1) or b""
    except OSError as error:
        raise RoundtableError(f"{shown} cannot be read: {error.strerror}") from None
    if len(source) > MAX_SOURCE_BYTES:
        raise RoundtableError(f"{shown} is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB")
    return source


def _open_nonblocking(path: str, flags: int) -> int:
    """Open a file without blocking, in case it was replaced by a FIFO after it was checked."""
    return os.open(path, flags | os.O_NONBLOCK)


def digest(source: bytes, definitions: Sequence[Symbol]) -> str:
    """Return a hash of the definitions' text. It stays the same when they move or other code changes."""
    texts = (source[each.start_byte : each.end_byte] for each in definitions)
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
