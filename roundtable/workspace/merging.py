"""Merging two commits with no working files, and with a commit as the result even if they conflict."""

from dataclasses import dataclass
from pathlib import Path

from roundtable.core.errors import ConfigError, GitError
from roundtable.core.scratch import scratch_folder
from roundtable.workspace.git import Entry, Git

_BASE, _OURS, _THEIRS = "123"  # git's stages
_UNKNOWN_OPTION = 129  # git's exit status


@dataclass(frozen=True)
class Merge:
    """The merge of `theirs` into `ours`. Where they conflict, its tree has their side and no markers."""

    git: Git
    ours: str
    theirs: str
    tree: str
    conflicts: list[str]
    left_out: str  # as a diff from `tree`, our side of each conflict

    def commit(self, message: str) -> str:
        """Make the merge commit, without moving any branch."""
        parents = "-p", self.ours, "-p", self.theirs
        git = self.git.with_identity()
        return git.text("commit-tree", "--no-gpg-sign", *parents, self.tree, stdin=message.encode())


def merge(git: Git, ours: str, theirs: str) -> Merge:
    """Merge two commits as `git merge` would, renames included."""
    options = "--write-tree", "--no-messages"
    if not (records := git.records("merge-tree", *options, ours, theirs, ok=(0, 1, _UNKNOWN_OPTION))):
        raise ConfigError("this git cannot merge without a checkout", fix="install git 2.38 or newer")
    marked, sides = records[0], dict[str, dict[str, Entry]]()
    for record in filter(None, records[1:]):
        details, _, path = record.partition("\t")
        mode, object_id, stage = details.split()
        sides.setdefault(path, {})[stage] = Entry(mode, object_id)
    if not sides:
        return Merge(git, ours, theirs, marked, [], "")
    with_ours, with_theirs = (
        git.tree_with(marked, {path: _resolved(git, stages, side) for path, stages in sides.items()})
        for side in (_OURS, _THEIRS)
    )
    left_out = git.run("diff-tree", "-p", with_theirs, with_ours).decode(errors="replace")
    return Merge(git, ours, theirs, with_theirs, list(sides), left_out)


def _resolved(git: Git, stages: dict[str, Entry], side: str) -> Entry | None:
    """Return a file with one side's lines where they conflict. If it is not text, return that side's file."""
    if not (_OURS in stages and _THEIRS in stages and all(each.is_file for each in stages.values())):
        return stages.get(side)
    texts = dict(zip(stages, git.blobs([each.object_id for each in stages.values()]), strict=True))
    with scratch_folder() as folder:
        files = [Path(folder, stage) for stage in (_OURS, _BASE, _THEIRS)]
        for file in files:
            file.write_bytes(texts.get(file.name, b""))
        try:
            text = git.run("merge-file", "--stdout", "--ours" if side == _OURS else "--theirs", *files)
        except GitError:  # it is binary
            return stages[side]
    return Entry(stages[side].mode, git.write_blobs([text])[0])
