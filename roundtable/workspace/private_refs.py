"""The refs that protect a workspace's commits from `git gc`."""

from dataclasses import dataclass, replace
from pathlib import Path

from roundtable.workspace.git import Git
from roundtable_supervisor.locks import locked


@dataclass(frozen=True)
class PrivateRefs:
    """The refs below `prefix` in a repository."""

    git: Git
    repository: Path
    prefix: str

    def set(self, name: str, commit: str) -> None:
        self.git.run("update-ref", f"{self.prefix}/{name}", commit)

    def keep(self, commit: str) -> None:
        self.set(f"kept/{commit}", commit)

    def matching(self, pattern: str) -> list[str]:
        """Return the full names of the refs that match a pattern."""
        return self.git.text("for-each-ref", "--format=%(refname)", f"{self.prefix}/{pattern}").split()

    def delete(self, full_names: list[str]) -> None:
        deletions = "".join(f"delete {ref}\n" for ref in full_names)
        with locked(self.repository) as lock:  # deleting takes git's one lock on packed-refs
            replace(self.git, hold=(lock,)).run("update-ref", "--stdin", stdin=deletions.encode())
