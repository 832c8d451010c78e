"""The files of a working tree that its index lacks. One walk of the tree finds them, ignored or not."""

from dataclasses import dataclass
from typing import Self

from roundtable.workspace.git import Git, pathspecs


@dataclass(frozen=True)
class Untracked:
    """The result of one walk. Its methods look only there, and miss what is written elsewhere later."""

    git: Git
    outermost: list[str]  # files, and folders that hold no tracked file

    @classmethod
    def find(cls, git: Git) -> Self:
        return cls(git, git.records("ls-files", "--others", "--directory"))

    def ignored(self) -> list[str]:
        """Return the ignored files and folders. Folders end with a slash."""
        return self._list("--ignored", "--directory")

    def not_ignored(self) -> list[str]:
        """Return the other files and folders, even empty ones. Folders end with a slash."""
        return self._list("--directory")

    def _list(self, *how: str) -> list[str]:
        if not self.outermost:
            return []
        # git fails if all the paths are in one ignored folder. `.git` prevents that, and is never listed.
        where = pathspecs([*self.outermost, ".git"])
        return self.git.records("ls-files", "--others", "--exclude-standard", *how, "--", *where)
