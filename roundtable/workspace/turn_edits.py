"""Committing what a seat writes in a workspace, whether its turn finishes or is cut off.

`unfinished` lets the next turn go on from there.
"""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.errors import FilterError
from roundtable.core.files import write_atomically
from roundtable.workspace import job_commits
from roundtable.workspace.edit_log import EditLog
from roundtable.workspace.git import Git
from roundtable.workspace.layout import Layout
from roundtable.workspace.sanitize import crosses_symlink, prepare_destination
from roundtable.workspace.tree import WorkingTree

CUT_OFF_EDITS = "Engineer's unfinished edits"  # a commit's subject, by which `prune` knows that it may go


@dataclass(frozen=True)
class TurnEdits:
    """The edits of the turns in one workspace."""

    layout: Layout

    @property
    def marker(self) -> Path:
        return self.layout.run_folder / "editing"

    @property
    def log(self) -> EditLog:
        return EditLog(self.layout.run_folder / "edits")

    @property
    def work_under_way(self) -> str:
        """The work of the turn whose edits are in the worktree and are not yet saved, or ""."""
        with contextlib.suppress(FileNotFoundError):
            return self.marker.read_text().partition(" ")[2]
        return ""

    def begin(self, tree: WorkingTree, work: str) -> None:
        """Begin a turn at `work`, inside `Workspace.at`. Its edits are saved even if it is killed."""
        write_atomically({self.marker: f"{tree.commit} {work}"})

    def recover_job_commits(self, tree: WorkingTree) -> list[str]:
        """Bring back edits that a job left only in a stash or on another branch. Return any warnings."""
        tree.sanitize()
        return job_commits.recover(
            self.layout.last_job_repository, tree.git, self.layout.run_folder / "set-aside-git"
        )

    def commit(self, tree: WorkingTree) -> str:
        """Commit the edits of a turn that has finished. Raises `FilterError` if a file cannot be stored."""
        commit, refusal = self._snapshot(tree, "Engineer's edits")
        if refusal:
            raise FilterError(refusal)
        self.layout.refs.keep(commit)
        self.log.add(self.work_under_way, tree.commit, commit)  # the reply may yet be lost in a crash
        self.marker.unlink()
        return commit

    def save(self, git: Git) -> list[str]:
        """Save the edits of a turn that was cut off, if there was one. Return any warnings."""
        refusal = ""
        if marker := self.marker.exists() and self.marker.read_text():
            since, _, work = marker.partition(" ")
            tree = self.layout.working_tree(git, since)
            subject = CUT_OFF_EDITS if work else "Edits made by hand"
            if git.commit_id(since):
                self.recover_job_commits(tree)
                commit, refusal = self._snapshot(tree, subject)
                self.add_saved(work, since, commit)
            elif edits := tree.snapshot_without_parent(subject):  # collected after its ref was deleted
                self.add_saved("", since, edits)
        self.marker.unlink(missing_ok=True)
        return [refusal] if refusal else []

    def saved_refs(self) -> list[str]:
        """Return the refs that hold the unfinished edits of interrupted turns."""
        return self.layout.refs.matching("recovered-*") if (self.layout.repository / "HEAD").exists() else []

    def add_saved(self, work: str, since: str, edits: str) -> None:
        """Record the commit `edits`, made on `since`, as what the newest turn at `work` has left."""
        git = self.layout.objects
        for last_since, last in self.log.turns_at(work)[-1:]:
            if last_since == since and git.commit_id(last) and git.tree_id(last) == git.tree_id(edits):
                return
        if edits != since:
            self.layout.refs.set(f"recovered-{len(self.saved_refs()) + 1}", edits)
        self.log.add(work, since, edits)

    def forget_saved(self) -> None:
        self.layout.refs.delete(self.saved_refs())

    def _snapshot(self, tree: WorkingTree, message: str) -> tuple[str, str]:
        """Commit the files, and set aside those that a filter refuses. Return the commit, and why or ""."""
        commit, refusals = tree.snapshot_and_refusals(message)
        if not refusals:
            return commit, ""
        aside = self.layout.run_folder / "set-aside-refused" / (self.work_under_way or "by-hand")
        for path in refusals:
            if (file := self.layout.path / path).is_file() and not crosses_symlink(self.layout.path, file):
                prepare_destination(aside, aside / path)
                shutil.copy(file, aside / path)
        kept = f". The refused files are kept in {aside}" if aside.exists() else ""
        return commit, f"{next(iter(refusals.values()))}{kept}"
