"""Adding commits to the branch that the user has checked out. Nothing else writes there with git."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from roundtable.workspace.git import Git, display_path

# The files in a git folder that mark an unfinished command, with that command.
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}


@dataclass(frozen=True)
class Outcome:
    """How a merge or a cherry-pick ended. One that failed has been undone."""

    has_succeeded: bool
    output: str  # of git and its hooks
    conflicts: list[str]


class UsersCheckout:
    """A checkout of the user's. `git` must run at its top."""

    def __init__(self, git: Git) -> None:
        self.git = git
        self.git_dir = Path(git.text("rev-parse", "--absolute-git-dir"))

    def branch(self) -> str | None:
        """Return the current branch, or None if HEAD is detached."""
        return self.git.text("symbolic-ref", "-q", "HEAD", ok=(0, 1)).removeprefix("refs/heads/") or None

    def unfinished_command(self) -> str | None:
        """Return the git command that is in progress, such as "rebase", if one is."""
        return next(
            (command for name, command in _UNFINISHED.items() if (self.git_dir / name).exists()), None
        )

    def edited_paths(self) -> list[str]:
        """Return the tracked paths that have changes, whether staged or not."""
        flags = ("--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules=dirty")
        return [record[3:] for record in self.git.records("status", *flags)]

    def untracked_in_the_way(self, new_paths: Iterable[str]) -> list[str]:
        """Return the untracked files that these new files would replace. git would not spare ignored ones."""
        top, tracked, found = self.git.cwd, set(self.git.records("ls-files")), set[str]()
        for path in new_paths:
            for place in map(str, (*reversed(PurePosixPath(path).parents[:-1]), path)):
                if (top / place).is_symlink() or (top / place).is_file():
                    found.add(place)
                    break
            else:  # if it exists, it is a folder
                inside = (each for each in (top / path).rglob("*") if each.is_symlink() or each.is_file())
                found.update(str(each.relative_to(top)) for each in inside)
        return sorted(found - tracked)

    def merge(self, commit: str, message: str) -> Outcome:
        return self._attempt("merge", "-q", "--commit", "--no-squash", "--no-edit", "-m", message, commit)

    def cherry_pick(self, commits: list[str]) -> Outcome:
        return self._attempt("cherry-pick", "-x", "--keep-redundant-commits", *commits)

    def _attempt(self, *args: str) -> Outcome:
        """Run git as the user would, with their hooks, signing and merge drivers. If it fails, undo it."""
        with tempfile.TemporaryFile() as log:  # a hook's background job would keep a pipe open
            try:
                status = subprocess.call(
                    ["git", "-C", self.git.cwd, *args],
                    env=self.git.env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except KeyboardInterrupt:
                self._undo()
                raise
            log.seek(0)
            output = log.read().decode(errors="replace").strip()
        if status == 0:
            return Outcome(True, output, [])
        conflicts = self.git.records("diff-files", "--name-only", "--diff-filter=U")
        if self.unfinished_command() or status < 0:
            self._undo()
        return Outcome(False, output, list(map(display_path, dict.fromkeys(conflicts))))

    def _undo(self) -> None:
        # git refuses to abort if a hook, such as a formatter, has edited a file that the merge had staged.
        staged = self.git.records("diff-index", "--cached", "--name-only", "--diff-filter=AM", "HEAD")
        self.git.run("update-index", "--remove", "-z", "--stdin", stdin=os.fsencode("\0".join(staged)))
        is_picking = self.unfinished_command() == "cherry-pick"
        self.git.run(*(("cherry-pick", "--abort") if is_picking else ("reset", "-q", "--merge")))
