"""Telling which folders belong to one repository: its checkout, its subfolders and its linked worktrees."""

import contextlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from roundtable.core.errors import GitError
from roundtable.workspace.git import Git


class Checkouts:
    """The checkouts of the repository that holds a folder. Outside git, the folder stands alone."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._env = folder, env
        self._held: dict[Path, bool] = {}

    @cached_property
    def git_dir(self) -> Path | None:
        """The git folder that the checkouts share, or None outside git."""
        found = self._ask(self._folder, "rev-parse", "--git-common-dir")
        return (self._folder / found).resolve() if found else None

    @cached_property
    def tops(self) -> list[Path]:
        """The top folder of each checkout, with this folder's own first."""
        if not self.git_dir:
            return []
        lines = self._ask(self._folder, "worktree", "list", "--porcelain").split("\n")
        listed = [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")]
        own = self._ask(self._folder, "rev-parse", "--show-toplevel")  # a submodule's is not in that list
        return list(dict.fromkeys(Path(top) for top in (own, *listed) if top))

    def hold(self, place: Path) -> bool:
        """Return whether a folder is part of the repository, and not of another one nested in it."""
        if place in (self._folder, self.git_dir, *self.tops):
            return True
        if place not in self._held:
            is_inside = any(map(place.is_relative_to, self.tops))
            self._held[place] = is_inside and Checkouts(place, self._env).git_dir == self.git_dir
        return self._held[place]

    def is_tracked(self, file: Path) -> bool:
        """Return whether git tracks a file, which may then have come with a clone."""
        return bool(self._ask(file.parent, "ls-files", "--", file.name))

    def _ask(self, folder: Path, *args: str) -> str:
        with contextlib.suppress(GitError, OSError):  # git may not be installed
            return Git(folder, self._env).text(*args, ok=(0, 128))
        return ""
