"""Resolving the resource ids that callers write, and hashing the resources' text."""

import contextlib
import errno
import hashlib
import itertools
import os.path
import re
import stat
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from roundtable import symbols
from roundtable.core import globs
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.paths import OutsideTheRoot, path_from_root
from roundtable.core.spelling import ignores_case
from roundtable.core.text import one_line
from roundtable.table.claims import Claim
from roundtable.table.resources import PATH_TYPES, Resource

ABSENT = "absent"  # the hash of a file or a symbol that is not there
_ID_FORMS = "file:PATH, directory:PATH, glob:PATTERN, symbol:PATH#NAME, or TYPE:NAME for a named lock"
# Without these aliases, such ids would be named locks and would protect no file.
_TYPE_ALIASES = {"dir": "directory", "folder": "directory", "path": "file"}


def resource_id_from(resource_id: str | None, type: str | None, path: str | None, symbol: str | None) -> str:
    """Return the resource id that a caller gave either whole or as a type, a path and a symbol."""
    if not (resource_id or path):
        raise ConfigError(f"name a resource: its id ({_ID_FORMS}), or its type and path")
    type = type or ("symbol" if symbol else None)
    if resource_id and ":" in resource_id:
        given_type, _, rest = resource_id.partition(":")
        if type not in (None, given_type) or (path and path not in rest) or (symbol and symbol not in rest):
            raise ConfigError(
                f"the id `{resource_id}` and the type, path or symbol disagree; give only the id"
            )
        return resource_id
    if symbol and type != "symbol":
        raise ConfigError(f"a symbol goes with the type `symbol`, not `{type}`")
    if resource_id and (not type or (path and type in PATH_TYPES)):
        raise ConfigError(f"`{one_line(resource_id, 100)}` is not a resource id; write {_ID_FORMS}")
    return f"{type or 'file'}:{path or resource_id}" + (f"#{symbol}" if symbol else "")


def resolve(root: Path, resource_id: str) -> Resource:
    """Return the resource that an id names, in canonical form. The result depends on the current files."""
    resource = _resolve(root, resource_id)
    return replace(resource, any_case=True) if ignores_case(root) else resource


def _resolve(root: Path, resource_id: str) -> Resource:
    type, _, rest = resource_id.partition(":")
    type = _TYPE_ALIASES.get(type.strip().lower(), type.strip().lower())
    if not (
        re.fullmatch(r"[\w.-]{1,50}", type) and rest.strip() and len(rest) <= 2000 and rest.isprintable()
    ):
        raise ConfigError(f"`{one_line(resource_id, 100)}` is not a resource id; write {_ID_FORMS}")
    if rest != rest.strip() and not os.path.lexists(root / rest):
        rest = rest.strip()  # as in `file: a.py`
    if type == "glob":
        return Resource("glob", _glob(root, rest))
    if type == "symbol":
        return _symbol(root, rest)
    if type not in PATH_TYPES:
        return Resource(type, rest.strip())
    path = path_from_root(root, rest)
    if status := _status(root, path):
        return Resource("directory" if stat.S_ISDIR(status.st_mode) else "file", path)
    if "*" in path:
        raise ConfigError(f"there is no {type} `{path}`; to claim by a pattern, write glob:{path}")
    if (part := re.fullmatch(r"(.+?)(#[^/]+|:[\d:-]+)", path)) and (root / part[1]).is_file():
        # A path like a.py#f or a.py:10 would be claimed as a new file, and would protect nothing.
        raise ConfigError(f"there is no {type} `{path}`; write file:{part[1]}, or symbol:{part[1]}#NAME")
    return Resource("directory" if rest.endswith("/") else type, path)


def stored_id(root: Path, resource_id: str) -> str:
    """Return the canonical form of an id for use in a filter, or the id as given if it does not resolve.

    A claim can outlive the file or the symbol that it was about.
    """
    try:
        return resolve(root, resource_id).id
    except RoundtableError:
        return resource_id


def resolve_path(root: Path, text: str) -> Resource:
    """Return the resource that `PATH` or `PATH#SYMBOL` names."""
    path, mark, _ = text.partition("#")
    is_a_symbol = mark and symbols.is_supported(path) and not os.path.lexists(root / text)
    return resolve(root, f"{'symbol' if is_a_symbol else 'file'}:{text}")


def current_hash(root: Path, resource: Resource) -> str | None:
    """Return the hash of a file's or a symbol's text, or None for any other type of resource."""
    if resource.type not in ("file", "symbol"):
        return None
    if not ((status := _status(root, resource.path)) and stat.S_ISREG(status.st_mode)):
        return ABSENT
    file = root / resource.path
    if resource.type == "symbol":
        return symbol_hash(resource, symbols.read_source(file))
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def size_of(root: Path, resource: Resource) -> int:
    """Return the size in bytes of a resource's file, or 0 if there is none."""
    return status.st_size if (status := _status(root, resource.path)) else 0


def _status(root: Path, path: str) -> os.stat_result | None:
    """Return a file's status, or None where `Path.exists` is false. Making a `Path` costs more than this."""
    try:
        return os.stat(f"{root}/{path}")  # noqa: PTH116
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    except UnicodeError:  # no file has a name that the locale cannot encode
        return None


def hashes_of(root: Path, claims: Iterable[Claim]) -> dict[str, str | None]:
    """Return the current hash of each claim's resource, by claim id.

    A file that cannot be read gives None and no error, because the grant or landing has already happened.
    """
    hashes: dict[str, str | None] = {}
    for claim in claims:
        hashes[claim.id] = None
        with contextlib.suppress(RoundtableError, OSError):
            hashes[claim.id] = current_hash(root, claim.resource)
    return hashes


def symbol_hash(resource: Resource, source: bytes) -> str:
    """Return the hash of a symbol's definitions in a file's source, or `ABSENT` if it has none."""
    definitions = [each for each in symbols.symbols_in(resource.path, source) if each.name == resource.symbol]
    return symbols.digest(source, definitions) if definitions else ABSENT


def is_same_hash(stored: str, current: str) -> bool:
    return stored.lower().removeprefix("sha256:") == current


def _symbol(root: Path, text: str) -> Resource:
    # The path or the name may itself contain a #: C# in a folder's name, or a private member in JavaScript.
    splits = [(text[: mark.start()], text[mark.end() :]) for mark in re.finditer("#", text)]
    if not splits or not all(splits[0]):
        raise ConfigError(f"`symbol:{text}` lacks a path or a name; write symbol:PATH#NAME")
    spelling, name = next((each for each in splits if symbols.is_supported(each[0])), splits[0])
    path = path_from_root(root, spelling)
    if not (root / path).is_file():
        raise RoundtableError(
            f"there is no file {path}; to write a new one, claim file:{path}", code="not_found"
        )
    if not symbols.is_supported(path):
        raise RoundtableError(
            f"the symbols of {path} cannot be read; claim file:{path}", code="unsupported_language"
        )
    first = symbols.named(symbols.symbols_in(path, symbols.read_source(root / path)), name.strip(), path)[0]
    return Resource("symbol", path, first.name, first.scope)


def _glob(root: Path, text: str) -> str:
    """Return a glob in its canonical form. The folders before its first wildcard are resolved like a path."""
    if len(text.removeprefix(f"{root}/")) > globs.MAX_GLOB_CHARS:
        raise ConfigError(f"a glob is at most {globs.MAX_GLOB_CHARS} characters")
    text = globs.with_slashes(text.removeprefix(f"{root}/"))
    names = (f"{text}**" if text.endswith("/") else text).split("/")
    plain = list(itertools.takewhile(lambda name: not globs.has_wildcard(name), names))
    start = path_from_root(root, "/".join([*plain, "."]))
    rest = [unicodedata.normalize("NFC", name) for name in names[len(plain) :] if name not in ("", ".")]
    if not rest and (root / start).is_dir():
        rest = ["**"]
    glob = "/".join([globs.escape(start)] * (start != ".") + rest)
    if any({"", ".", ".."} & set(each.split("/")) for each in globs.alternatives(glob)):
        raise OutsideTheRoot(
            f"`{text}` could lead outside the root: leave `.`, `..` and `//` out of its wild part"
        )
    if sum(map(len, globs.alternatives("/".join(rest)))) > globs.MAX_SPELLED_OUT:
        raise ConfigError(
            f"with its braces spelled out, a glob is at most {globs.MAX_SPELLED_OUT} characters"
        )
    globs.parse(glob)
    return glob
