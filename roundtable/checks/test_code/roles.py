"""Deciding what part each file plays in a project's tests."""

from collections.abc import Collection
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

from roundtable.checks.test_code import names
from roundtable.checks.test_code.snapshot import Snapshot

# test: a runner can be given it. support: a fixture, snapshot or helper. settings: decides how tests run.
Role = Literal["test", "support", "settings", "code"]


class Roles:
    """Gives each path its role, which is the same in the start and in the change."""

    def __init__(self, old: Snapshot, new: Snapshot, folder: str, known: Collection[str]) -> None:
        self._old, self._new, self._folder, self._known = old, new, folder, known

    def of(self, path: str) -> Role:
        if names.SETTINGS_FILE.search(path):
            return "settings"
        if names.TEST_FILE.search(path) or (path in self._known and not path.endswith(".rs")):
            return "test"
        if names.SUPPORT_FILE.search(path) or any(map(self._is_test_folder, PurePosixPath(path).parents)):
            return "support"
        return "code"

    def _is_test_folder(self, folder: PurePosixPath) -> bool:
        return bool(names.TEST_FOLDER.fullmatch(folder.name)) and folder in self._folders_with_tests

    @cached_property
    def _folders_with_tests(self) -> set[PurePosixPath]:
        tests = filter(names.TEST_FILE.search, self._old.entries | self._new.entries)
        return {folder for path in (*tests, *self._known) for folder in PurePosixPath(path).parents}
