"""A store that a release has made, kept so that each test can start from it."""

import contextlib
import copy
import shutil

from tests.compatibility.outputs import changed_values
from tests.compatibility.releases import RELEASES, running_code_from
from tests.support.model import FakeModel


class ReleasedStore:
    """A project on which a release has worked, with what the release's read-only commands printed for it."""

    def __init__(self, project, release, results, commands):
        self.project, self.results = project, results
        assert project.query("PRAGMA user_version")[0][0] in RELEASES
        with running_code_from(release, project):
            self._printed = {command: self._read(command) for command in commands}
        self._config = copy.deepcopy(project.config)
        self._backup = project.root.with_name(f"{project.root.name}-backup")
        shutil.copytree(project.root, self._backup, symlinks=True, ignore=shutil.ignore_patterns("*.sock"))

    def restore(self):
        """Put the project back as the release left it, in the same place because a store holds paths."""
        self.project.close()
        shutil.rmtree(self.project.root)
        shutil.copytree(self._backup, self.project.root, symlinks=True)
        self.project.config = copy.deepcopy(self._config)
        self.project.model.requests.clear()
        return self.project

    def assert_reads_the_same(self):
        """Check that today's read-only commands print every value that the release printed."""
        changes = {
            command: changed_values(old, self._read(command)) for command, old in self._printed.items()
        }
        assert not any(changes.values()), "\n".join(
            f"`{command}`: {line}" for command, lines in changes.items() for line in lines
        )

    def _read(self, command):
        return self.project.cli(*command.split(), "--json").json


@contextlib.contextmanager
def new_project(kind, tmp_path_factory):
    """Make a `Project`, `Table` or `Team` with a model of its own, to last for more than one test."""
    folder = tmp_path_factory.mktemp(kind.__name__.lower())
    with contextlib.closing(FakeModel()) as model, contextlib.closing(kind(folder, model)) as project:
        yield project


@contextlib.contextmanager
def store_is_not_written(project):
    """Check that the commands in the block leave every byte of the database as it was."""

    def contents():
        log = project.database.with_name(f"{project.database.name}-wal")  # a reader may create an empty one
        return project.database.read_bytes(), log.read_bytes() if log.exists() else b""

    before = contents()
    yield
    is_unchanged = contents() == before
    assert is_unchanged, f"a read-only command wrote to {project.database}"
