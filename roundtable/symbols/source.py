"""A file's bytes, and a symbol's share of them."""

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
    """One definition. Two whose texts overlap have scopes of which one is a prefix of the other."""

    kind: str
    name: str  # the scope, joined with dots. In one file, one name has one scope
    scope: tuple[str, ...]  # the symbols whose text holds it, outermost first, and then itself
    start_line: int  # from 1, with decorators, attributes, annotations and `export`
    end_line: int  # inclusive
    start_byte: int
    end_byte: int


def read_source(file: Path) -> bytes:
    """A regular file of up to MAX_SOURCE_BYTES bytes."""
    shown = well_formed(str(file))
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise RoundtableError(f"{shown} is not a regular file")
        with open(file, "rb", opener=_without_waiting) as stream:
            source = stream.read(MAX_SOURCE_BYTES + 1) or b""
    except OSError as error:
        raise RoundtableError(f"{shown} cannot be read: {error.strerror}") from None
    if len(source) > MAX_SOURCE_BYTES:
        raise RoundtableError(f"{shown} is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB")
    return source


def _without_waiting(path: str, flags: int) -> int:
    """A FIFO may have taken the file's place since we looked."""
    return os.open(path, flags | os.O_NONBLOCK)


def digest(source: bytes, definitions: Sequence[Symbol]) -> str:
    """Of their own text, so it stays the same when lines move or a neighbour changes."""
    texts = (source[each.start_byte : each.end_byte] for each in definitions)
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
