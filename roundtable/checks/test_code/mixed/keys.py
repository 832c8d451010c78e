"""Files of keys and values, in which some keys are test settings."""

import configparser
import datetime
import io
import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

Table = dict[str, Any]
Path = tuple[str, ...]


@dataclass(frozen=True)
class Notation:
    """How to read and write one kind of file."""

    loads: Callable[[str], Any]
    dumps: Callable[[Table], str]

    def parse(self, text: str) -> Table | None:
        """Return a file's keys, or None if it is not valid."""
        try:
            table = self.loads(text) if text.strip() else {}
        except (ValueError, RecursionError, configparser.Error):
            return None
        return table if isinstance(table, dict) else None


@dataclass(frozen=True)
class Keys:
    """A mixed format whose test settings are the keys that match `pattern`, written as `table/key`."""

    notation: Notation
    pattern: str
    holds_tests = False

    def test_side(self, text: str) -> dict[Path, Any] | str:
        table = self.notation.parse(text)
        return text if table is None else dict(self._settings(table))

    def combine(self, code: str, tests: str) -> str:
        ours, theirs = self.notation.parse(code), self.notation.parse(tests)
        if ours is None:
            return tests
        for path, _ in list(self._settings(ours)):
            _remove(ours, path)
        for (*parents, key), value in self._settings(theirs or {}):
            table = ours
            for parent in parents:
                if not isinstance(table.get(parent), dict):
                    table[parent] = {}
                table = table[parent]
            table[key] = value
        return tests if ours == theirs else self.notation.dumps(ours)

    def _settings(self, table: Table, parents: Path = ()) -> Iterator[tuple[Path, Any]]:
        for key, value in table.items():
            path = (*parents, key)
            if re.fullmatch(self.pattern, "/".join(path)):
                yield path, value
            elif isinstance(value, dict) and len(path) < _MAX_DEPTH:
                yield from self._settings(value, path)


def _remove(table: Table, path: Path) -> None:
    """Remove a key, and the tables that this leaves empty: an empty `[pytest]` still has an effect."""
    if len(path) > 1:
        _remove(table[path[0]], path[1:])
    if len(path) == 1 or not table[path[0]]:
        del table[path[0]]


def _read_ini(text: str) -> Table:
    if re.search(r"[^\S\n]{200}", text):  # configparser takes quadratic time over a run of blanks
        raise ValueError("too many blanks in a row")
    parser = configparser.RawConfigParser(strict=False, default_section="\0")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _write_ini(table: Table) -> str:
    parser, text = configparser.RawConfigParser(default_section="\0"), io.StringIO()
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_dict(table)
    parser.write(text)
    return text.getvalue()


def _write_toml(table: Table, parents: Path = ()) -> str:
    lines = [f"[{'.'.join(map(_toml_key, parents))}]\n"] if parents else []
    lines += [f"{_toml_key(k)} = {_toml_value(v)}\n" for k, v in table.items() if not isinstance(v, dict)]
    lines += [_write_toml(v, (*parents, k)) for k, v in table.items() if isinstance(v, dict)]
    return "".join(lines)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml_value(key)


def _toml_value(value: object) -> str:
    match value:
        case dict():
            return "{" + ", ".join(f"{_toml_key(k)} = {_toml_value(v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_toml_value, value)) + "]"
        case float() | datetime.date() | datetime.time():
            return str(value)
        case _:
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


_MAX_DEPTH = 6
JSON = Notation(json.loads, lambda table: json.dumps(table, indent=2) + "\n")
TOML = Notation(tomllib.loads, _write_toml)
INI = Notation(_read_ini, _write_ini)
# Lines of `key=value`, with no sections.
PROPERTIES = Notation(
    lambda text: dict(re.findall(r"(?m)^[ \t]*([^#;=\s][^=\n]*?)[ \t]*=(.*)", text)),
    lambda table: "".join(f"{key}={value}\n" for key, value in table.items()),
)

_TOX = r"(?!(deps|extras|dependency_groups|requires|envlist|env_list)$)[^/]+"  # any key but dependencies
SETUP_CFG = Keys(INI, r"(tool:)?pytest|coverage:.*|options\.entry_points/pytest11")
TOX_INI = Keys(INI, rf"pytest|coverage:.*|(tox|testenv[^/]*)/{_TOX}")
CARGO_CONFIG = Keys(
    TOML,
    r"alias|env|(build|target/.*)/(runner|rust(doc)?flags|rustc(-.*wrapper)?|rustdoc)|profile/(dev|test)",
)
BY_NAME = {
    "pyproject.toml": Keys(
        TOML,
        r"tool/(pytest|coverage|poe/tasks/test.*|(pdm|rye)/scripts/test.*|taskipy/tasks/test.*)"
        r"|tool/hatch/envs/[^/]+/(scripts|env-vars|default-args|extra-args)"
        rf"|tool/tox/(legacy_tox_ini|(env_run_base|env/[^/]+)/{_TOX})"
        r"|(project/entry-points|tool/poetry/plugins)/pytest11",
    ),
    "setup.cfg": SETUP_CFG,
    "Cargo.toml": Keys(
        TOML,
        r"test|package/autotests|lib/(test|doctest|harness)|workspace/default-members"
        r"|profile/(test|dev/(debug-assertions|overflow-checks))",
    ),
    "bunfig.toml": Keys(TOML, r"test|preload"),
    ".npmrc": Keys(PROPERTIES, r"script-shell|node-options|ignore-scripts|if-present"),
}


def package_json(scripts: Collection[str]) -> Keys:
    """Return the format of a package.json, of which the test command runs these scripts."""
    return Keys(
        JSON, rf"jest|jest-junit|vitest|mocha|ava|tap|c8|nyc|scripts/({'|'.join(map(re.escape, scripts))})"
    )
