"""What a change does to tests and their settings, and the commits that mix its two sides with the start's."""

import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from roundtable.checks.suite import Location
from roundtable.checks.test_code import names
from roundtable.checks.test_code.definitions import Definition, Definitions, lost_lines
from roundtable.checks.test_code.mixed import Mixed
from roundtable.checks.test_code.roles import Role, Roles
from roundtable.checks.test_code.snapshot import Snapshot, to_bytes
from roundtable.workspace import contents
from roundtable.workspace.git import Entry, File, Git

# Ways for a Python or Go test file to alter what other files' tests see, as they share one process.
_SIDE_EFFECT = re.compile(
    r"(?m)^[ \t]*(?!self\.)\w+(\.\w+)+(\[.*\])?\s*=(?!=)|(?<![.\w])(setattr|exec|vars)\(|\.start\(\)"
    r"|__dict__|sys\.(modules|path)|MonkeyPatch\(|^pytest_plugins|^func init\(|^var _\b"
)


class _MixedFile(NamedTuple):
    """A file of which only a part is for the tests. Its two paths differ if it was moved."""

    format: Mixed
    old: str
    new: str


class TestChanges:
    """The test side of the commit `change`, which was made on `start`.

    `folder` is the project's subfolder, such as "" or "web/". All paths are from the top of the repository.
    """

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
        self._git, self._old, self._new = git, Snapshot(git, start), Snapshot(git, change)
        self.folder = folder
        self._definitions: dict[tuple[Snapshot, str], Definitions] = {}
        self.edited: list[str] = []  # files whose tests, fixtures, snapshots or helpers changed or are gone
        self.added: list[str] = []  # new files of those kinds, and source files that only gained tests
        self.settings: list[str] = []  # files in which something that decides how tests run has changed
        self.test_files: list[str] = []  # the edited and added files that a runner can be given
        self._code: list[str] = []
        self._whole: list[str] = []  # the files that are for the tests from top to bottom
        self._mixed: list[_MixedFile] = []

        self._roles = roles = Roles(self._old, self._new, folder, test_command, known_test_files)
        moves = list(_touched(git, start, change))
        self._moved_from = {new: old for old, new in moves if old != new}
        for side in (self._old, self._new):
            side.load([path for move in moves for path in move if names.SOURCE_FILE.search(path)])
        for old, new in moves:
            found = {path: roles.of(path) for path in (old, new)}
            if not isinstance(role := found[new], str) and role == found[old] and role.holds_tests:
                self._add_mixed(_MixedFile(role, old, new))
                continue
            for path, role in found.items():
                if isinstance(role, str):
                    self._add_whole(path, role)
                else:
                    self._add_mixed(_MixedFile(role, path, path))

    def _add_whole(self, path: str, role: Role) -> None:
        if role == "code":
            self._code.append(path)
            return
        self._whole.append(path)
        (self.settings if role == "settings" else self.edited if path in self._old else self.added).append(
            path
        )
        if role == "test" and path in self._new:
            self.test_files.append(path)

    def _add_mixed(self, file: _MixedFile) -> None:
        old, new = self._old.text(file.old), self._new.text(file.new)
        before, after = file.format.test_side(old), file.format.test_side(new)
        if not file.format.holds_tests and file.new in self._new and not self._new.is_readable(file.new):
            self._add_whole(file.new, "settings")  # a symlink, say, which could lead to any settings
        elif before == after:
            self._code += {file.old, file.new}
        elif not file.format.holds_tests:
            self._mixed.append(file)
            self.settings.append(file.new)
        else:
            self._mixed.append(file)
            only_gained = not before or before == file.format.test_side(self._without_new_tests(file))
            (self.added if only_gained else self.edited).append(file.new if only_gained else file.old)
            if after:
                self.test_files.append(file.new)

    def _without_new_tests(self, file: _MixedFile) -> str:
        old, new = self._read(self._old, file.old), self._read(self._new, file.new)
        text = self._new.text(file.new)
        for name in set(new.tests) - set(old.tests):
            if test := new.get(name):
                text = text.replace(test.text, "", 1)
        return text

    @cached_property
    def may_affect_old_tests(self) -> bool:
        """Whether an added file could alter what old tests see: a mock, a helper or a test that patches."""
        return any(map(self._reaches_other_files, self.added))

    @property
    def may_affect_other_files(self) -> bool:
        """Whether an added or edited file could alter what the tests of other files see."""
        return any(map(self._reaches_other_files, (*self.added, *self.edited)))

    def _reaches_other_files(self, path: str) -> bool:
        is_a_helper = path not in self.test_files
        return is_a_helper or bool(
            path.endswith((".py", ".go")) and _SIDE_EFFECT.search(self._new.text(path))
        )

    def with_old_tests(self) -> str:
        """Return a commit with the change's code, and the start's tests and test settings."""
        files = {path: self._old.entries.get(path) for path in self._whole}
        for new, old in self._moved_with_their_code():
            if old in files and new in files:
                files[old], files[new] = None, files[old]
        for file in self._mixed:
            if file.new in self._new:
                files[file.new] = self._combined(file.format, (self._new, file.new), (self._old, file.old))
            elif not file.format.holds_tests:
                files[file.old] = self._old.entries[file.old]
        return self._commit(files, "The change with the tests of its start")

    def _moved_with_their_code(self) -> list[tuple[str, str]]:
        """Return the new and old paths of the files that moved along with all the source in their folder."""
        whole = set(self._whole)

        def folders(*paths: str) -> tuple[str, ...]:
            return tuple(map(posixpath.dirname, paths))

        moved_code = {folders(*move) for move in self._moved_from.items() if move[1] not in whole}
        still_there = set(folders(*filter(names.SOURCE_FILE.search, self._new.entries)))
        return [
            (new, old)
            for new, old in self._moved_from.items()
            if folders(new, old) in moved_code and posixpath.dirname(old) not in still_there
        ]

    def with_old_code(self) -> str:
        """Return a commit with the start's code, and the change's tests, test settings and dependencies."""
        files = {path: self._old.entries.get(path) for path in self._code}
        for file in self._mixed:
            if file.format.holds_tests:
                files[file.new] = None
            if file.old in self._old:
                files[file.old] = self._combined(file.format, (self._old, file.old), (self._new, file.new))
        kept = {path: entry for path, entry in files.items() if not names.DEPENDENCY_FILE.search(path)}
        return self._commit(kept, "The change's tests with the code of its start")

    def _combined(
        self, format: Mixed, code: tuple[Snapshot, str], tests: tuple[Snapshot, str]
    ) -> Entry | None:
        """Store one version of a file with the test side of another, and return its entry."""
        (ours, path), (theirs, their_path) = code, tests
        if not ours.is_readable(path):
            return theirs.entries.get(their_path, ours.entries[path])
        text = format.combine(ours.text(path), theirs.text(their_path))
        for side, name in (code, tests):
            if text == side.text(name) and name in side:  # with its own line ends
                return side.entries[name]
        file = File(ours.entries[path].mode, to_bytes(text))
        return contents.store(self._git, ours.commit, {path: file})[path]

    def _commit(self, files: dict[str, Entry | None], message: str) -> str:
        return self._git.commit(self._git.tree_with(self._new.commit, files), self._new.commit, message)

    def old_test(self, at: Location) -> Definition | None:
        """Return a test as the start has it. A moved file may be given by either of its paths."""
        return self._read(self._old, self._moved_from.get(at.file, at.file)).get(at.name)

    def new_test(self, at: Location) -> Definition | None:
        return self._read(self._new, at.file).get(at.name)

    def written(self) -> list[Definition]:
        """Return the tests that the change adds or edits."""
        tests = (
            Location(path, name) for path in self.test_files for name in self._read(self._new, path).tests
        )
        return [new for at in tests if (new := self.new_test(at)) and new != self.old_test(at)]

    def shortened(self) -> list[Location]:
        """Return the tests that are still there and have lost lines."""
        tests = (Location(path, name) for path in self.edited for name in self._read(self._old, path).tests)
        pairs = ((at, self.old_test(at), self.new_test(at)) for at in tests)
        return [at for at, old, new in pairs if old and new and lost_lines(old, new)]

    def removed(self) -> list[Location]:
        """Return the tests whose name and body are both gone. A deleted file with none has the name ""."""
        new = [self._read(self._new, path) for path in {*self.test_files, *self.edited, *self.added}]
        kept = {test.body for each in new for name in each.tests if (test := each.get(name))}
        moved = dict(_touched(self._git, self._old.commit, self._new.commit))
        found = []
        for path in self.edited:
            old, now_at = self._read(self._old, path), moved[path]
            if not old.tests and now_at not in self._new:
                found.append(Location(path, ""))
            gone = (name for name in old.tests if not self.new_test(Location(now_at, name)))
            found += [Location(path, name) for name in gone if (t := old.get(name)) and t.body not in kept]
        return found

    @cached_property
    def brings_first_tests(self) -> bool:
        """Whether the change adds tests or their settings to a start that has neither."""

        def is_for_tests(path: str) -> bool:
            role = self._roles.of(path)
            return role != "code" if isinstance(role, str) else bool(role.test_side(self._old.text(path)))

        # Python loads these by itself, so they could rig a check that is written in the test command.
        is_rigged = any(path.endswith(("customize.py", ".pth")) for path in self.settings)
        old = (path for path in self._old.entries if path.startswith(self.folder))
        return bool(self.added or self.settings) and not is_rigged and not any(map(is_for_tests, old))

    def _read(self, side: Snapshot, path: str) -> Definitions:
        if (side, path) not in self._definitions:
            self._definitions[side, path] = Definitions(path, side.text(path))
        return self._definitions[side, path]


def _touched(git: Git, start: str, change: str) -> Iterator[tuple[str, str]]:
    """Yield the old and the new path of each file that differs. They are the same unless it was moved."""
    records = iter(git.records("diff-tree", "-r", "-M", "--name-status", start, change))
    for status in records:
        path = next(records)
        yield path, next(records) if status.startswith("R") else path
