"""Finding the stores of a repository, or of all the user's repositories. It avoids pydantic."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from roundtable.config.root import OWN_FOLDER, Root
from roundtable.core.errors import RoundtableError
from roundtable.store.index import IndexEntry, StoreIndex
from roundtable.store.project_folder import DATABASE_NAME, ProjectFolder
from roundtable.views.store import Store
from roundtable.workspace.checkouts import Checkouts

_REPOSITORIES = """SELECT DISTINCT coalesce(json_extract(facts, '$.workspace.source.repository'),
                                            json_extract(facts, '$.workspace.source.checkout')) FROM runs"""
_NOT_SEARCHED = (".git", ".venv", "node_modules", OWN_FOLDER)


@dataclass(frozen=True)
class KnownStore:
    """A store, with what is known of where its runs came from."""

    store: Store
    entries: list[IndexEntry] = field(default_factory=list)

    @property
    def root(self) -> Root | None:
        """The root whose store it is, or None for that of a project file."""
        database = self.store.folder.named_database
        return Root(self.entries[0].place, database) if database else None

    @property
    def project_files(self) -> list[Path]:
        return list(dict.fromkeys(entry.project_file for entry in self.entries if entry.project_file))

    @property
    def homes(self) -> list[Path]:
        """The folders from which its runs are started: the root, or those of its project files."""
        return [file.parent for file in self.project_files] or [self.store.folder.path.parents[1]]


class StoreFinder:
    """Finds stores from a root: by the index, and by looking where they are kept by default.

    It adds to the index those that it meets, unless it `only_reads`.
    """

    def __init__(self, root: Root, env: Mapping[str, str], *, only_reads: bool = False) -> None:
        self._root, self._env, self._only_reads = root, env, only_reads
        self._index = StoreIndex(env)
        self.checkouts = Checkouts(root.path, env)

    def here(self) -> list[KnownStore]:
        """Return the stores that have runs about the root's repository. The root's own is always first."""
        entries = self._entries()
        ours = {entry.folder.database for entry in entries if self.checkouts.hold(entry.place)}
        return self._stores(entry for entry in entries if entry.folder.database in ours)

    def everywhere(self) -> list[KnownStore]:
        """Return all the user's stores. The root's own is always first."""
        return self._stores(self._entries())

    def _entries(self) -> list[IndexEntry]:
        indexed = self._index.entries()
        known = {entry.folder.database for entry in indexed if self.checkouts.hold(entry.place)}
        folders = dict.fromkeys([self._root.path, *self.checkouts.tops])
        met = [entry for folder in folders for entry in self._kept_in(folder, known)]
        for entry in () if self._only_reads else met:
            self._index.add(entry)
        return [*met, *indexed]

    def _kept_in(self, folder: Path, known: set[Path]) -> Iterator[IndexEntry]:
        """Yield the entries of a folder's own store, and of those of project files in the folder."""
        yield from _root_entries(folder, self._env)
        with contextlib.suppress(OSError):
            for database in sorted(folder.glob(f"runs/*/{DATABASE_NAME}")):
                # A store names programs and git folders, so one that came with a clone is not taken up.
                if (database := database.resolve()) not in known and not self.checkouts.is_tracked(database):
                    yield from project_entries(ProjectFolder(database.parent), folder)

    def _stores(self, entries: Iterable[IndexEntry]) -> list[KnownStore]:
        own = KnownStore(Store.of(self._root), [IndexEntry.of_root(self._root.folder)])
        stores = {self._root.database: own}
        for entry in entries:
            if os.path.isfile(database := entry.folder.database):  # noqa: PTH113 (`is_file` can raise)
                stores.setdefault(database, KnownStore(Store(entry.folder))).entries.append(entry)
        return list(stores.values())


def project_entries(folder: ProjectFolder, home: Path, file: Path | None = None) -> list[IndexEntry]:
    """Return the entries of a project file's store: for `home`, and for each repository of its runs."""
    places = [home]
    with contextlib.suppress(RoundtableError), Store(folder).snapshot() as db:
        places += [Path(place) for (place,) in db.execute(_REPOSITORIES) if place]
    return [IndexEntry(ProjectFolder(folder.path.resolve()), place, file) for place in places]


def index_project_file(
    file: Path, folder: ProjectFolder, env: Mapping[str, str], about: Path | None = None
) -> None:
    """Index a project file's store. `about` is the folder that a run is about to work on."""
    file = file.absolute().parent.resolve() / file.name  # paths in a linked file start at the link
    entries = project_entries(folder, file.parent, file)
    if about:  # a repository is known by its git folder, which outlives a linked worktree
        entries.append(replace(entries[0], place=Checkouts(about, env).git_dir or about.resolve()))
    for entry in entries:
        StoreIndex(env).add(entry)


def rebuild_index(top: Path, env: Mapping[str, str]) -> None:
    """Forget the stores that are gone, and add every store in a folder or below it."""
    index = StoreIndex(env)
    index.prune()
    for name, folders, files in os.walk(top):
        here = Path(name)
        entries = _root_entries(here, env) if OWN_FOLDER in folders else []
        folders[:] = [each for each in folders if each not in _NOT_SEARCHED]
        if {DATABASE_NAME, ProjectFolder(here).owner_lock.name} <= set(files):
            folders.clear()  # they hold runs' files and workspaces
            if not Checkouts(here, env).is_tracked(here / DATABASE_NAME):
                entries += project_entries(ProjectFolder(here), here.parent.parent)
        if not all(map(index.add, entries)):
            raise RoundtableError(f"cannot write in {index.path}", fix="make it a writable folder")


def _root_entries(folder: Path, env: Mapping[str, str]) -> list[IndexEntry]:
    """Return the entry of the root at a folder, if it has a store."""
    with contextlib.suppress(RoundtableError, OSError):
        if (root := Root.at(folder, env)).database.exists():
            return [IndexEntry.of_root(root.folder)]
    return []
