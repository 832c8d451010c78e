"""The files of patches, before and after, kept in a git repository of Roundtable's own.

They are not kept in the user's repository, because they may be the plain text of encrypted files.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from roundtable.config.root import Root
from roundtable.core.errors import GitError
from roundtable.landing.records import Change, Version
from roundtable.patches.apply import Edit, File
from roundtable.workspace.git import Entry, Git
from roundtable.workspace.workspace import Workspace

QUEUE_FOLDER = ".table"  # the merge queue's folder under runs/; no run can have this name
DURABLY = ("-c", "core.fsync=loose-object,reference", "-c", "core.fsyncMethod=batch")


class PatchFiles:
    """Stores and loads the files of a project root's patches. `workspace` is any workspace of that root."""

    def __init__(self, root: Root, workspace: Workspace) -> None:
        self._folder, self._users = root.folder.path / QUEUE_FOLDER / "repo.git", workspace.objects
        self._git = Git(root.folder.path, workspace.env, (f"--git-dir={self._folder}", *DURABLY))

    def store(self, edits: Mapping[str, Edit]) -> list[Change]:
        """Keep the edited files byte for byte, and return the changes that name them."""
        if not (self._folder / "objects").exists():  # `git init` makes this last
            self._git.run("init", "-q", "--bare", "--template=")
        contents = list({file.data for edit in edits.values() for file in (edit.before, edit.after) if file})
        blobs = dict(zip(contents, self._git.write_blobs(contents), strict=True))

        def version(file: File | None) -> Version | None:
            return Version(file.mode, blobs[file.data]) if file else None

        return [
            Change(path=path, before=version(edit.before), after=version(edit.after), hunks=edit.hunks)
            for path, edit in sorted(edits.items())
        ]

    def load(self, changes: Iterable[Change]) -> dict[str, Edit]:
        """Read back the files of changes that `store` returned."""
        changes = list(changes)
        blobs = list({each.blob for change in changes for each in (change.before, change.after) if each})
        contents = dict(zip(blobs, self._contents(blobs), strict=True))

        def file(version: Version | None) -> File | None:
            return File(version.mode, contents[version.blob]) if version else None

        return {each.path: Edit(file(each.before), file(each.after), each.hunks) for each in changes}

    def _contents(self, blobs: list[str]) -> list[bytes]:
        for git in (self._git, self._users):  # earlier releases kept them in the user's repository
            with contextlib.suppress(GitError):
                return list(git.blobs(blobs))
        raise GitError(f"this patch's files are no longer in {self._folder}")


@contextlib.contextmanager
def as_trees(root: Root, env: Mapping[str, str], changes: Sequence[Change]) -> Iterator[tuple[Git, str, str]]:
    """Yield a `Git` and two temporary trees, which hold the changed files before and after a patch."""
    own = root.folder.path / QUEUE_FOLDER / "repo.git"
    holders = [Git(own, env, ("--git-dir=.",))] * own.is_dir() + [Git(root.path, env)]  # as in `_contents`
    sides = [{each.path: each.before for each in changes}, {each.path: each.after for each in changes}]
    for holder in holders:
        with contextlib.ExitStack() as stack:
            try:
                git = stack.enter_context(holder.scratch_objects())
                empty = git.text("mktree")
                before, after = (
                    git.tree_with(empty, {path: Entry(*version) for path, version in side.items() if version})
                    for side in sides
                )
            except GitError:
                continue
            yield git, before, after
            return
    raise GitError(f"this patch's files are no longer in {own}")
