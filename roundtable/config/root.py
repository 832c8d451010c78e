"""Locates the files of a root: the folder that debates and the table work on, with its .roundtable/."""

import os.path
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from roundtable.config.document import Document
from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.core.spelling import real_path
from roundtable.core.user_folders import home_folder
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder

OWN_FOLDER = ".roundtable"
DEFAULT_DATABASE = f"{OWN_FOLDER}/roundtable.db"
IGNORED = "# Runtime files\n/*.db\n/*.db-*\n/runs/\n*.sock\n"
IGNORED_BEFORE_INIT = f"{IGNORED}/.gitignore\n"  # ignores itself too, to keep `git status` clean


@dataclass(frozen=True)
class Root:
    """A root's folder and its database."""

    path: Path
    database: Path

    @classmethod
    def at(cls, path: Path, env: Mapping[str, str]) -> Self:
        """Return the root at `path`. Only `storage` is read, so errors in other sections do not matter."""
        if not (path := path.expanduser()).is_dir():
            raise ConfigError(f"--root {path} is not a folder")
        path = real_path(path)
        document = Document(path / OWN_FOLDER / "config.yaml", env, allow_unset=True, optional=True)
        storage = document.data.get("storage")
        named = storage.get("sqlite_path") if isinstance(storage, dict) else None
        database = named if named and isinstance(named, str) else DEFAULT_DATABASE
        if "${" in database:
            raise ConfigError(document.message_at(("storage", "sqlite_path"), "export its variable"))
        database = f"{home_folder(env)}{database[1:]}" if database[:2] == "~/" else database
        return cls(path, Path(os.path.realpath(path / database)))  # `resolve` raises at a loop of symlinks

    def as_text(self) -> list[str]:
        """Return the root as strings, to pass to a child process. `Root(*map(Path, text))` restores it."""
        return [str(self.path), str(self.database)]

    @property
    def own_folder(self) -> Path:
        """The .roundtable/ folder."""
        return self.path / OWN_FOLDER

    @property
    def config_file(self) -> Path:
        return self.own_folder / "config.yaml"

    @property
    def policy_file(self) -> Path:
        return self.own_folder / "policy.yaml"

    @property
    def folder(self) -> ProjectFolder:
        """The folder of the root's runs."""
        return ProjectFolder(self.own_folder / "runs", self.database)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.database)

    @property
    def bridges_lock(self) -> Path:
        """The file on which each running stdio bridge holds a shared lock."""
        return self.folder.path / "bridges.lock"

    @property
    def bridges_key(self) -> Path:
        """The file, which only the user can read, with the key by which the gateway knows their bridges."""
        return self.folder.path / "bridges.key"

    @property
    def database_files(self) -> list[Path]:
        """The database, SQLite's side files, and the lock file of the process that writes the database."""
        return [Path(f"{self.database}{end}") for end in ("", "-wal", "-shm", "-journal", "-owner")]

    def own_files(self, top: Path) -> list[str]:
        """Return Roundtable's own files below `top`, relative to it. They are not part of the project."""
        ours = (self.own_folder, *self.database_files)
        return [str(path.relative_to(top)) for path in ours if path.is_relative_to(top)]

    def create(self) -> None:
        """Create the folders that the store needs, and a .gitignore. `roundtable init` writes the rest."""
        for folder in (self.folder.path, self.database.parent):
            folder.mkdir(parents=True, exist_ok=True)
        if not (ignore_file := self.own_folder / ".gitignore").exists():
            write_atomically({ignore_file: IGNORED_BEFORE_INIT})
