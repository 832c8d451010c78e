"""What a change does to tests and their settings, and the commits that mix its two sides with the start's."""

from collections.abc import Collection

from roundtable.checks.suite import Location
from roundtable.checks.test_code import names
from roundtable.checks.test_code.definitions import Definition, definitions
from roundtable.checks.test_code.roles import Roles
from roundtable.checks.test_code.snapshot import Snapshot
from roundtable.workspace.git import Git


class TestChanges:
    """The test side of the commit `change`, which was made on `start`."""

    __test__ = False  # pytest would collect it for its name

    def __init__(
        self,
        git: Git,
        start: str,
        change: str,
        folder: str,
        test_command: str,
        known_test_files: Collection[str],
    ) -> None:
        self._git = git
        self._old, self._new = old, new = Snapshot(git, start), Snapshot(git, change)
        roles = Roles(old, new, folder, known_test_files)
        paths = git.records("diff-tree", "-r", "--name-only", "--no-renames", start, change)
        self._roles = {path: roles.of(path) for path in paths}
        tests = [path for path, role in self._roles.items() if role in ("test", "support")]
        self.edited = [path for path in tests if path in old]
        self.added = [path for path in tests if path not in old]
        self.settings = [path for path, role in self._roles.items() if role == "settings"]
        self.test_files = [path for path in tests if path in new and self._roles[path] == "test"]

    def with_old_tests(self) -> str:
        files = {path: self._old.entries.get(path) for path, role in self._roles.items() if role != "code"}
        return self._git.commit(self._git.tree_with(self._new.commit, files), self._new.commit, "Old tests")

    def with_old_code(self) -> str:
        files = {
            path: self._old.entries.get(path)
            for path, role in self._roles.items()
            if role == "code" and not names.DEPENDENCY_FILE.search(path)
        }
        return self._git.commit(self._git.tree_with(self._new.commit, files), self._new.commit, "Old code")

    def old_test(self, at: Location) -> Definition | None:
        return definitions(at.file, self._old.text(at.file)).get(at.name)

    def new_test(self, at: Location) -> Definition | None:
        return definitions(at.file, self._new.text(at.file)).get(at.name)

    def shortened(self) -> list[Location]:
        found = []
        for path in self.edited:
            old, new = (definitions(path, side.text(path)) for side in (self._old, self._new))
            for name in old.keys() & new.keys():
                if set(old[name].text.split("\n")) - set(new[name].text.split("\n")):
                    found.append(Location(path, name))
        return sorted(found)
