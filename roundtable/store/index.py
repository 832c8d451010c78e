"""The index of a user's stores, by which a command finds runs that are kept elsewhere.

Each entry is a small file of its own, so commands that write at once need no lock, and damage costs one
entry. The index holds only paths, and nothing fails for want of it.
"""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from roundtable.core.files import write_atomically
from roundtable.core.user_folders import user_folder
from roundtable.store.project_folder import ProjectFolder


@dataclass(frozen=True)
class IndexEntry:
    """A store, with one place that its runs belong to. A store can have several entries."""

    folder: ProjectFolder
    place: Path  # a root, the folder of a project file, or the repository that a project file names
    project_file: Path | None = None

    @classmethod
    def of_root(cls, folder: ProjectFolder) -> Self:
        return cls(folder, folder.path.parents[1])  # a root's runs are in ROOT/.roundtable/runs

    def as_text(self) -> str:
        paths = {
            "folder": self.folder.path,
            "database": self.folder.named_database,
            "place": self.place,
            "project_file": self.project_file,
        }
        return json.dumps({key: str(path) for key, path in paths.items() if path})

    @classmethod
    def from_text(cls, text: bytes) -> Self:
        paths = {key: Path(path) for key, path in dict(json.loads(text)).items()}
        folder = ProjectFolder(paths["folder"], paths.get("database"))
        return cls(folder, paths["place"], paths.get("project_file"))


class StoreIndex:
    """The index in the user's state folder."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.path = user_folder("state", env) / "stores"

    def entries(self) -> list[IndexEntry]:
        """Return the entries that can be read, including those of stores that are gone."""
        return [entry for file in self._files() if (entry := _read(file))]

    def add(self, entry: IndexEntry) -> bool:
        """Write an entry unless it is there already, and return whether the index now has it."""
        text = entry.as_text()
        file = self.path / f"{hashlib.sha256(text.encode()).hexdigest()[:20]}.json"
        try:
            if _read(file) != entry:
                write_atomically({file: text})
        except OSError:
            return False
        return True

    def prune(self) -> None:
        """Remove the entries that cannot be read, and those of stores that are gone."""
        for file in self._files():
            with contextlib.suppress(OSError):
                entry = _read(file)
                if not (entry and (entry.folder.database.exists() or entry.folder.owner())):
                    file.unlink()

    def _files(self) -> list[Path]:
        with contextlib.suppress(OSError):
            return sorted(self.path.glob("*.json"))
        return []


def _read(file: Path) -> IndexEntry | None:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        return IndexEntry.from_text(file.read_bytes())
    return None
