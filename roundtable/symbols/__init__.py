"""Finding the definitions (symbols) in a source file: their names, positions and hashes."""

from roundtable.symbols.extraction import symbols_in
from roundtable.symbols.languages import is_supported
from roundtable.symbols.naming import named
from roundtable.symbols.source import Symbol, digest, read_source

__all__ = ["Symbol", "digest", "is_supported", "named", "read_source", "symbols_in"]
