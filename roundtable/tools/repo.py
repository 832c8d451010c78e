"""The tools that read the project's files."""

import hashlib
import re
from typing import Annotated

from pydantic import Field

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import listing, plural
from roundtable.repo.dependencies import Dependencies
from roundtable.repo.read import MAX_CHARACTERS, Position, excerpt, is_binary
from roundtable.repo.scan import BAD_CURSOR, ScanPage
from roundtable.repo.search import search
from roundtable.repo.visible import VisibleFiles
from roundtable.symbols import Symbol, digest, is_supported, symbols_in
from roundtable.tools.arguments import Arguments, Page, Result
from roundtable.tools.context import Context
from roundtable.tools.declaration import SEATS, tool

MAX_IMPORTS = 500
MORE = "There may be more: call again with next_cursor as the cursor."
FilePath = Annotated[str, Field(description="A file, from the project's root, such as src/app.py.")]


class ReadFileArgs(Arguments):
    """The arguments of `repo.read_file`."""

    path: FilePath
    start_line: Annotated[int, Field(ge=1, description="The first line to read, counting from 1.")] = 1
    end_line: Annotated[int | None, Field(ge=1, description="The last one. Default: the file's last.")] = None
    start_column: Annotated[
        int, Field(ge=1, description="Where to start in the first line. Only needed for a huge line.")
    ] = 1


class RepoSearchArgs(Page):
    """The arguments of `repo.search`."""

    query: Annotated[
        str,
        Field(
            min_length=1,
            max_length=1000,
            description="Plain text, not a pattern. Case counts only if it has a capital letter.",
        ),
    ]
    path: Annotated[str, Field(description="A folder or a file to search. Default: the whole project.")] = "."


class FilePageArgs(Page):
    """The arguments of `repo.symbols` and `repo.dependency_context`."""

    path: FilePath


@tool("repo.read_file", roles=SEATS, needs_a_table=False)
def read_file(context: Context, args: ReadFileArgs) -> Result:
    """Read a text file of the project, or a range of its lines. `hash` is the SHA-256 of the whole file.

    A long result is cut, and its note says how to read on. Ignored files and .git cannot be read.
    """
    files = VisibleFiles(context.root, context.env)
    source = files.read(path := files.file(args.path))
    if is_binary(source):
        raise RoundtableError(
            f"{path} is not text: it is a binary file of {plural(len(source), 'byte')}", code="not_text"
        )
    text = source.decode(errors="replace")
    part = excerpt(text, Position(args.start_line, args.start_column), args.end_line)
    file = {
        "path": path,
        "content": part.content,
        "hash": hashlib.sha256(source).hexdigest(),
        "start_line": args.start_line,
        "end_line": part.end_line,
        "total_lines": part.total_lines,
        "truncated": part.rest is not None,
    }
    return {"file": file} | _note(
        part.rest and f"Cut at the limit of {MAX_CHARACTERS:,} characters. {_how_to_read_on(part.rest)}",
        None if text.encode() == source else "Bytes that are not UTF-8 are shown as \ufffd.",
    )


@tool("repo.search", roles=SEATS, needs_a_table=False)
def search_files(context: Context, args: RepoSearchArgs) -> Result:
    """Find the lines of the project's files that hold a text. Binary and ignored files are left out."""
    found = search(VisibleFiles(context.root, context.env), args.query, args.path, args.limit, args.cursor)
    matches = [hit._asdict() for hit in found.hits]
    return {"matches": matches, "next_cursor": found.next_cursor} | _note(*_omissions(found))


@tool("repo.symbols", roles=SEATS, needs_a_table=False)
def list_symbols(context: Context, args: FilePageArgs) -> Result:
    """List the functions, classes, methods and types of a Python, Go, TypeScript, JavaScript, Rust or Java
    file, with their lines.

    Give a symbol's `resource_id` to resource.claim to hold it and leave the rest of the file to others.
    """
    if not re.fullmatch(r"[0-9]{0,9}", args.cursor or ""):
        raise ConfigError(BAD_CURSOR)
    files = VisibleFiles(context.root, context.env)
    if not is_supported(path := files.file(args.path)):
        return {"symbols": [], "next_cursor": None} | _note("Symbols are not read from files of this type.")
    symbols = symbols_in(path, source := files.read(path))
    start = int(args.cursor or 0)
    page = symbols[start : (end := start + args.limit)]
    definitions: dict[str, list[Symbol]] = {}
    for symbol in symbols:
        definitions.setdefault(symbol.name, []).append(symbol)
    hashes = {name: digest(source, definitions[name]) for name in {symbol.name for symbol in page}}
    records = [
        {
            "resource_id": f"symbol:{path}#{symbol.name}",
            "kind": symbol.kind,
            "name": symbol.name,
            "path": path,
            "start_line": symbol.start_line,
            "end_line": symbol.end_line,
            "hash": hashes[symbol.name],
        }
        for symbol in page
    ]
    next_cursor = str(end) if end < len(symbols) else None
    return {"symbols": records, "next_cursor": next_cursor} | _note(next_cursor and MORE)


@tool("repo.dependency_context", roles=SEATS, needs_a_table=False)
def dependency_context(context: Context, args: FilePageArgs) -> Result:
    """Tell what a source file imports, and which files of the project import it. `imported_by` is paged.

    An import's `path` is the project's file, or the folder of a Go or Java package; it is null for a module
    from elsewhere. Files of one Go or Java package use each other with no import.
    """
    files = VisibleFiles(context.root, context.env)
    dependencies = Dependencies(files, path := files.file(args.path))
    imports, importers = dependencies.imports(), dependencies.importers(args.limit, args.cursor)
    left_out = imports[MAX_IMPORTS:]
    return {
        "path": path,
        "imports": [each._asdict() for each in imports[:MAX_IMPORTS]],
        "imported_by": [{"path": hit.path, "line": hit.line, "module": hit.text} for hit in importers.hits],
        "next_cursor": importers.next_cursor,
    } | _note(
        f"Imports were cut at {MAX_IMPORTS}; read on from line {left_out[0].line}." if left_out else None,
        *_omissions(importers),
    )


def _how_to_read_on(rest: Position) -> str:
    column = f" and start_column {rest.column}" if rest.column > 1 else ""
    return f"Read on with start_line {rest.line}{column}."


def _omissions(findings: ScanPage) -> list[str | None]:
    """Return the sentences that say what a search has left out."""
    unread = f"Too large or unreadable, so left out: {listing(findings.unread, 10)}."
    return [findings.next_cursor and MORE, unread if findings.unread else None]


def _note(*sentences: str | None) -> Result:
    """Return a result's `note` entry, or an empty dict if there is nothing to say."""
    return {"note": note} if (note := " ".join(filter(None, sentences))) else {}
