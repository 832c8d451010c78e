"""A record of the commits that each turn in a worktree began and ended with."""

from dataclasses import dataclass
from pathlib import Path

from roundtable.core.files import write_atomically


@dataclass(frozen=True)
class EditLog:
    """A folder with a file for each piece of work, and a line there for each turn at it."""

    folder: Path

    def turns_at(self, work: str) -> list[tuple[str, str]]:
        """Return each turn's first and last commit, oldest first."""
        file = self.folder / work
        words = file.read_text().split() if file.is_file() else []
        return list(zip(words[::2], words[1::2], strict=True))

    def add(self, work: str, since: str, edits: str) -> None:
        """Record a turn. Edits that belong to no work, such as the user's own, are not recorded."""
        if work:
            lines = (" ".join(commits) + "\n" for commits in [*self.turns_at(work), (since, edits)])
            write_atomically({self.folder / work: "".join(lines)})

    def superseded(self) -> set[str]:
        """Return the last commits of the turns that a later turn at the same work has followed."""
        return {edits for file in self.folder.glob("[!.]*") for _, edits in self.turns_at(file.name)[:-1]}
