"""Reads a YAML file as plain data, and remembers the line of each key for error messages.

Every scalar stays text, and the schema decides what it means. So `name: 007`, `model: 4.10` and `effort: no`
arrive as they were typed.
"""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from roundtable.core.errors import ConfigError
from roundtable.core.text import read_text, well_formed

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 20_000  # counted after aliases are expanded, as are the characters
MAX_CHARACTERS = 4 * 2**20

Location = tuple[str | int, ...]  # the keys and list indexes that lead to a value
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}", re.ASCII)
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Document:
    """A parsed YAML file. `data` holds its contents, with each `${VARIABLE}` expanded."""

    def __init__(
        self,
        path: Path,
        env: Mapping[str, str] | None,
        *,
        allow_unset: bool = False,
        optional: bool = False,
        text: str | None = None,
    ) -> None:
        """Read the file, or `text` in its place. It may be empty or missing if it is `optional`.

        An unset `${VARIABLE}` is an error or, with `allow_unset`, is left as it was written. With no `env`,
        every variable is left as it was written.
        """
        self.path = path
        self.locates_missing_keys = True  # whether an error names the file even for a key that it lacks
        self._env, self._allow_unset = env, allow_unset
        self._lines: dict[Location, int] = {}
        self._files: dict[Location, Path] = {}  # of the keys that `add_defaults` took from another file
        self._values = self._characters = 0
        if text is None:
            absent = optional and not (path.exists() or path.is_symlink())
            text = "" if absent else read_text(path, MAX_FILE_BYTES)
        root = _compose(path, text)
        if not (isinstance(root, yaml.MappingNode) or (optional and root is None)):
            found = "is empty" if root is None else "is not a set of `key: value` lines"
            raise ConfigError(f"{path}: the file {found}")
        self.data: dict[str, Any] = self._to_data(root, (), depth=0) if root else {}

    def replace(self, keys: Collection[str], written: Mapping[str, Any]) -> None:
        """Drop these top-level keys, and add others whose variables have not been expanded yet."""
        added = self.with_keys(written).data
        stale = {key for key in keys if self.data.get(key) != added.get(key)}
        self._lines = {place: line for place, line in self._lines.items() if place[0] not in stale}
        self.data = {key: value for key, value in self.data.items() if key not in keys} | added

    def with_keys(self, written: Mapping[str, Any]) -> "Document":
        """Return a document of the same name that holds only these keys, with their variables expanded."""
        document = Document(self.path, self._env, text=yaml.safe_dump(dict(written), sort_keys=False))
        document._lines.clear()
        return document

    def add_defaults(self, other: "Document") -> None:
        """Take from `other` the keys that are missing or empty here, at the top or directly in a section."""

        def fill(mine: dict[str, Any], theirs: dict[str, Any], location: Location) -> None:
            for key, value in theirs.items():
                if mine.get(key) in (None, ""):
                    mine[key] = value
                    taken.add((*location, key))
                elif not location and isinstance(mine[key], dict) and isinstance(value, dict):
                    fill(mine[key], value, (key,))

        taken: set[Location] = set()
        fill(self.data, other.data, ())
        for place, line in other._lines.items():
            if place[:1] in taken or place[:2] in taken:
                self._lines[place], self._files[place] = line, other._files.get(place, other.path)

    @contextlib.contextmanager
    def errors_at(self, *location: str | int) -> Iterator[None]:
        """Prefix any `ConfigError` raised in the block with the file, line and name of this key."""
        try:
            yield
        except ConfigError as error:
            raise ConfigError(self.message_at(location, str(error))) from None

    def message_at(self, location: Location, problem: str) -> str:
        """Return "FILE:LINE: KEY: PROBLEM". If the key is missing, the line is its nearest parent's."""
        known = (location[:length] for length in range(len(location), 0, -1))
        place = next((place for place in known if place in self._lines), None)
        if not (place or self.locates_missing_keys):
            return problem
        where = f"{self._files.get(place, self.path)}:{self._lines[place]}" if place else self.path
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
        return f"{where}: {key[1:] + ': ' if key else ''}{problem}"

    def _to_data(self, node: yaml.Node, location: Location, depth: int) -> Any:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if depth > MAX_DEPTH:
            raise ConfigError(self.message_at(location[:2], f"aliases nest deeper than {MAX_DEPTH} levels"))
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // 2**20} MiB"
            problem = f"the file is past the limit of {limit}, counted as its aliases expand"
            raise ConfigError(self.message_at(location[:2], problem))
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, depth)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[*location, index] = item.start_mark.line + 1
            return [
                self._to_data(item, (*location, index), depth + 1) for index, item in enumerate(node.value)
            ]
        if "\0" in node.value:
            raise ConfigError(self.message_at(location, "a value cannot hold a NUL character"))
        return None if node.tag == _NULL else well_formed(self._expand(node.value, location))

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(
                    f"{self.path}:{line}: a key must be text; quote a value that starts with {{"
                )
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise ConfigError(f"{self.path}:{line}: `<<` takes an alias of a mapping")
                    merged = self._to_data(source, location, depth + 1) | merged
                continue
            here = (*location, name := well_formed(key.value))
            first_line, self._lines[here] = self._lines.get(here), line
            if name in own:
                raise ConfigError(
                    self.message_at(here, f"duplicate key, also on line {first_line}; keep one")
                )
            own[name] = self._to_data(value, here, depth + 1)
        return merged | own

    def _expand(self, text: str, location: Location) -> str:
        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            if self._env is None:
                return found[0]
            if default is not None:
                return self._env.get(name) or default
            if name not in self._env and not self._allow_unset:
                fix = f"export it, or write ${{{name}:-default}}"
                raise ConfigError(self.message_at(location, f"the variable {name} is not set; {fix}"))
            return self._env.get(name, found[0])

        return _VARIABLE.sub(value, text)


def as_plain_text(text: str) -> str:
    """Return text in which `${NAME}` is not replaced by a variable when it is read from a document."""
    return text.replace("${", "${DOLLAR:-$}{")


class _BoundedLoader(yaml.SafeLoader):
    """A YAML loader that limits nesting and size, and reports bad escapes as syntax errors."""

    depth = nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        self.nodes += 1
        if self.depth > MAX_DEPTH or self.nodes > 2 * MAX_VALUES:
            problem = f"past the limit of {MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def fetch_more_tokens(self) -> Any:
        try:
            return super().fetch_more_tokens()
        except (ValueError, OverflowError):  # PyYAML hands its digits to `chr` and `int` unchecked
            problem = "an escape or a number is out of range; for a plain backslash, use single quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark()) from None


@functools.lru_cache(8)  # an actor reads the file again for each request, and parsing is most of that
def _compose(path: Path, text: str) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(text, _BoundedLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        problem = f"{error.context}: {error.problem}" if error.context else str(error.problem)
        if error.context_mark and error.context_mark.line != line:
            problem += f" (it began on line {error.context_mark.line + 1})"
        source = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])  # the cause may be a line earlier
        raise ConfigError(f"{path}:{line + 1}: {_syntax_advice(problem, source)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: remove the control character {chr(error.character)!r}") from None
    return node


def _syntax_advice(problem: str, source: str) -> str:
    """Return advice for a common YAML error, or else PyYAML's own description of it."""
    if "'\\t'" in problem or re.search(r"^ *\t", source, re.MULTILINE):
        return "YAML does not allow a tab here; use spaces"
    if "\xa0" in source:
        return "there is a no-break space here or on the line before; type ordinary spaces"
    if "```" in source:
        return "remove the Markdown fence (```)"
    if "${" in source and "flow" in problem:
        return 'inside { } or [ ], put a variable in quotes: "${NAME}"'
    if "mapping values are not allowed" in problem:
        return "check the indentation, and put quotes around a value that holds `: `"
    return problem
