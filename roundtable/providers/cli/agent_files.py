"""Reads the files that define a CLI's named agents. A file that cannot be read or parsed is skipped."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from roundtable.core.errors import ConfigError
from roundtable.core.text import read_text

MAX_FILE_BYTES = 2**20
MAX_FRONT_MATTER_CHARS = 50_000
MAX_FOLDERS = 500  # a link may lead to a huge tree

_NAME = re.compile(r"(?!-)[^{}]{1,200}")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PROSE_FIELD = re.compile(r"^(description):[ \t]+([^\s|>].*)$", re.MULTILINE)


def text_of(path: Path) -> str | None:
    """Return a regular file's text, or None if it is missing, unreadable or too large."""
    with contextlib.suppress(ConfigError, OSError, ValueError):
        if path.is_file():  # opening a pipe would block
            return read_text(path, MAX_FILE_BYTES)
    return None


def mapping(value: object) -> dict[str, Any]:
    """Return `value` with its keys as strings if it is a dict, and otherwise an empty dict."""
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def is_name(value: object) -> bool:
    """Return whether `value` is safe as a name: neither a flag, nor an `{env:...}` for OpenCode to expand."""
    return isinstance(value, str) and value.isprintable() and bool(_NAME.fullmatch(value))


def project_folders(project: Path) -> list[Path]:
    """Return the folders from the repository's root down to `project`, so that the nearest comes last."""
    upwards = [project.absolute(), *project.absolute().parents]
    root = next((n for n, folder in enumerate(upwards) if os.path.lexists(folder / ".git")), 0)
    return upwards[root::-1]


def markdown_agents(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and fields of each Markdown agent in `folder`.

    The name is the file's path below `folder` without `.md`. The fields are its front matter, with the body
    as `prompt`.
    """
    for path in _markdown_files(folder):
        if (text := text_of(path)) is None:
            continue
        head = _FRONT_MATTER.match(text)
        if (fields := _front_matter(head[1]) if head else {}) is not None:
            body = text[head.end() :] if head else text
            yield path.relative_to(folder).as_posix().removesuffix(".md"), fields | {"prompt": body.strip()}


def _markdown_files(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, subfolders, names in itertools.islice(os.walk(folder, followlinks=True), MAX_FOLDERS):
        if (real := os.path.realpath(parent)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".md"))


def _front_matter(source: str) -> dict[str, Any] | None:
    if len(source) > MAX_FRONT_MATTER_CHARS:
        return None
    # The CLIs accept a description with ": " in it, although it is not valid YAML.
    quoted = _PROSE_FIELD.sub(lambda found: f"{found[1]}: {json.dumps(found[2])}", source)
    for attempt in (source, quoted):
        with contextlib.suppress(Exception):  # PyYAML raises many types for a bad date or tag
            return mapping(yaml.load(attempt, _FrontMatterLoader))
    return None


class _FrontMatterLoader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > 1000:  # merges of merges grow without bound
            raise yaml.YAMLError
