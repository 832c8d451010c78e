"""Deciding what part each file plays in a project's tests."""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

from roundtable.checks.test_code import names, python
from roundtable.checks.test_code.command import TestCommand
from roundtable.checks.test_code.mixed import Mixed, builds, inline, keys, rust
from roundtable.checks.test_code.snapshot import Snapshot

# test: a runner can be given it. support: a fixture, snapshot or helper. settings: decides how tests run.
Role = Literal["test", "support", "settings", "code"]

_JS_FILE = re.compile(rf"\.{names.JS}\Z")
_DEFINES_TESTS = re.compile(
    r"(?m)^[ \t]*(async )?def test([_A-Z0-9]|\(\))|^class \w+\(.*TestCase\b|^assert\b"
    r"""|^[ \t]*(it|test|describe|suite)(\.\w+)*\(\s*["'`\[]"""
    r"""|\b(require\(|from )["'](node:test|(node:)?assert(/strict)?)["']"""
)
_TEST_MAIN = re.compile(r"(?m)^func\s+TestMain\s*\((?s:.*?)(?:^}|\Z)")


class Roles:
    """Gives each path its role, which is the same in the start and in the change."""

    def __init__(
        self, old: Snapshot, new: Snapshot, folder: str, test_command: str, known: Collection[str]
    ) -> None:
        self._old, self._new, self._folder, self._known = old, new, folder, known
        self._command = TestCommand(test_command, folder, old, new)
        self._is_used: dict[tuple[str, str], bool] = {}

    def of(self, path: str) -> Role | Mixed:
        """Return the role of a whole file or, if only a part of it is for the tests, its format."""
        if self._is_settings(path):
            return "settings"
        if self._is_test(path):
            return "test"
        if self._is_support(path):
            return "support"
        return self._format(path) or ("settings" if path in self._command.scripts else "code")

    def _first(self, path: str) -> Snapshot:
        """Return the commit that says what a file is, so that an edit cannot change its role."""
        return self._old if path in self._old else self._new

    def _in_project(self, path: str) -> str:
        return path.removeprefix(self._folder)

    def _is_settings(self, path: str) -> bool:
        name, old, new, command = posixpath.basename(path), self._old, self._new, self._command
        if name == "conftest.py":
            return python.without_fixtures(old.text(path)) != python.without_fixtures(new.text(path)) or (
                path in new and not new.is_readable(path)
            )
        if name.endswith("_test.go"):
            return _TEST_MAIN.findall(old.text(path)) != _TEST_MAIN.findall(new.text(path))
        if name in ("go.mod", "go.work") and path not in old:  # `./...` stops at another module
            below = path.removesuffix(name)
            return any(each.startswith(below) and each.endswith("_test.go") for each in old.entries)
        if names.VITE_CONFIG.search(path):
            return command.uses("vitest") or "vitest" in old.text(path.removesuffix(name) + "package.json")
        if names.BABEL_CONFIG.search(path):
            return command.uses("jest")
        return bool(
            names.SETTINGS_FILE.search(path)
            or names.START_UP_MODULE.fullmatch(self._in_project(path))
            or self._shadows_the_runner(path)
            or (name == "noxfile.py" and command.uses("nox"))
            or (name.endswith(".py") and path in command.python_plugins)
            or (_JS_FILE.search(name) and path in command.javascript_set_up)
        )

    def _shadows_the_runner(self, path: str) -> bool:
        """Return whether a file starts a new module with the name of one that pytest imports."""
        if not (found := names.RUNNER_MODULE.fullmatch(self._in_project(path))):
            return False
        module = self._folder + found["module"]
        is_new = f"{module}.py" not in self._old and f"{module}/__init__.py" not in self._old
        return is_new and self._command.uses(r"(python[\d.]*|pytest|tox|nox)")

    def _is_test(self, path: str) -> bool:
        if names.TEST_FILE.search(self._in_project(path)):
            return True
        if names.POSSIBLE_TEST_FILE.search(path) and _DEFINES_TESTS.search(self._first(path).text(path)):
            return True
        return path in self._known and not self._format(path)

    def _is_support(self, path: str) -> bool:
        inner = self._in_project(path)
        if names.REQUIREMENTS_FILE.search(path) and inner.count("/") <= 1:
            return False
        return bool(
            names.SUPPORT_FILE.search(inner)
            or posixpath.basename(path) == "conftest.py"
            or self._is_in_test_folder(inner)
            or (path.endswith(".rs") and rust.is_test_module(path, self._first(path)))
            or ((found := names.POSSIBLE_SUPPORT.search(inner)) and not self._code_mentions(found, path))
        )

    def _is_in_test_folder(self, inner: str) -> bool:
        for folder in PurePosixPath(inner).parents:
            is_top = len(folder.parts) == 1
            if names.TEST_FOLDER.fullmatch(folder.name) and (is_top or folder in self._folders_with_tests):
                return True
            # Go keeps tests beside their code, whatever the package is called.
            if is_top and names.POSSIBLE_TEST_FOLDER.fullmatch(folder.name) and not inner.endswith(".go"):
                return folder in self._folders_with_tests
        return False

    @cached_property
    def _folders_with_tests(self) -> set[PurePosixPath]:
        paths = map(self._in_project, self._old.entries | self._new.entries)
        return {folder for path in filter(_has_test_name, paths) for folder in PurePosixPath(path).parents}

    def _code_mentions(self, found: re.Match[str], path: str) -> bool:
        """Return whether source that is not for the tests has the name that `POSSIBLE_SUPPORT` found."""
        name, commit = found["folder"] or found["helper"] or found["mock"] or found["data"], self._first(path)
        if (key := (name, commit.commit)) not in self._is_used:
            self._is_used[key] = any(map(self._is_plain_source, commit.files_with_word(name)))
        return self._is_used[key]

    def _is_plain_source(self, path: str) -> bool:
        inner = self._in_project(path)
        patterns = (names.SUPPORT_FILE, names.POSSIBLE_SUPPORT, names.SETTINGS_FILE, names.VITE_CONFIG)
        is_for_tests = _has_test_name(inner) or any(each.search(inner) for each in patterns)
        return bool(names.SOURCE_FILE.search(inner)) and not (is_for_tests or self._is_in_test_folder(inner))

    def _format(self, path: str) -> Mixed | None:
        name, command = posixpath.basename(path), self._command
        if name.endswith(".rs"):
            return rust.RUST
        if name.endswith(".py"):
            text = self._old.text(path)
            is_run = path in self._known or (">>>" in text and self._runs_doctests)
            return inline.DOCTESTS if is_run and ">>>" in text and not _DEFINES_TESTS.search(text) else None
        if _JS_FILE.search(name):
            return inline.VITEST if "import.meta.vitest" in self._first(path).text(path) else None
        if name == "package.json":
            return keys.package_json(command.npm_scripts)
        if name == "tox.ini":
            return keys.TOX_INI if command.uses("tox") else keys.SETUP_CFG
        if path.endswith((".cargo/config.toml", ".cargo/config")):
            return keys.CARGO_CONFIG
        return command.makefiles.get(path) or keys.BY_NAME.get(name) or builds.format_of(name)

    @cached_property
    def _runs_doctests(self) -> bool:
        texts = (self._old.text(self._folder + name) for name in names.PYTEST_CONFIGS)
        return self._command.uses("doctest") or any("--doctest-modules" in text for text in texts)


def _has_test_name(path: str) -> bool:
    is_pytest_file = re.search(r"(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py\Z", path)
    return bool(is_pytest_file or names.TEST_FILE.search(path))
