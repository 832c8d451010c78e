"""The targets that a patch lands on: the checkout's working files, or a branch.

HEAD and the index are never changed.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple, Protocol

from roundtable.checks.shell import Shell
from roundtable.checks.signing import commit_as_the_user
from roundtable.core.errors import GitError, RoundtableError
from roundtable.core.files import sync
from roundtable.core.folders import remove_tree
from roundtable.core.spelling import as_on_disk
from roundtable.landing.repository import LandingRepo
from roundtable.patches.apply import EXECUTABLE, MAX_FILE_BYTES, File
from roundtable.workspace import contents
from roundtable.workspace.branch import publish
from roundtable.workspace.filters import Attributes, attributes_of, is_attributes_file
from roundtable.workspace.git import FILE, SUBMODULE, SYMLINK, Entry, Git
from roundtable.workspace.start import snapshot_checkout

Files = Mapping[str, File | None]  # by path from the root; None means that there is no file
Kind = Literal["file", "symlink", "folder", "repository", "special file"]


class Step(NamedTuple):
    """The files of one landing or rollback. On a branch, they are one commit."""

    files: Files
    message: str


class Written(NamedTuple):
    """What has become of a step."""

    commit: str | None  # None in the checkout
    warnings: list[str]


class Target(Protocol):
    """A tree of files that patches land on. Its paths are relative to the root."""

    def kind_of(self, path: str) -> Kind | None:
        """Return what is at a path, or None if nothing is."""

    def files_under(self, folder: str) -> list[str]:
        """Return the paths of all the files in a folder, at any depth."""

    def spellings(self, paths: Iterable[str]) -> Iterable[str]:
        """Return paths that the target has, among them all that these spell in another case."""

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        """Return each path's file with its contents (see `workspace.contents`), or None if there is none."""

    def as_written(self, files: Files) -> dict[str, File | None]:
        """Return files as `read` would give them after `write`, or raise `FilterError`."""

    def is_union_merged(self, path: str) -> bool:
        """Return whether the target's git attributes mark a path `merge=union`."""

    def snapshot(self) -> str:
        """Return a commit of everything that the target holds now."""

    def snapshot_with(self, snapshot: str, files: Files) -> str:
        """Return a commit of a snapshot with these files changed. The target itself is not changed."""

    def write(self, steps: Sequence[Step]) -> list[Written]:
        """Write the files of these steps durably, and return the result of each.

        If it is interrupted, each file is either wholly old or wholly new, and a branch has all of the
        commits or none.
        """

    def commit_of(self, line: str) -> str | None:
        """Return the newest commit whose message has this line, or else the tip. None for the checkout."""


def target_of(repo: LandingRepo, branch: str | None) -> Target:
    """Return the target for a branch's name, or the checkout for None."""
    return Branch(repo, branch) if branch else Checkout(repo)


def start_ref(branch: str) -> str:
    """Return the name of the ref that marks where a new branch starts. Without the ref, it is HEAD."""
    return f"refs/{branch}/start"


def folders_above(path: str) -> list[str]:
    """Return the folders that contain a path, outermost first."""
    return [str(folder) for folder in reversed(PurePosixPath(path).parents[:-1])]


class Checkout:
    """The user's working files, as a target."""

    def __init__(self, repo: LandingRepo) -> None:
        self._repo, self._root = repo, repo.root.path
        self._git, self._prefix = repo.workspace.checkout, repo.workspace.source.subfolder

    def kind_of(self, path: str) -> Kind | None:
        try:
            mode = (self._root / path).lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(mode):
            return "repository" if self._is_a_repository(path) else "folder"
        return "symlink" if stat.S_ISLNK(mode) else "file" if stat.S_ISREG(mode) else "special file"

    def _is_a_repository(self, folder: str) -> bool:
        """Return whether a folder is a nested repository or a submodule.

        A submodule that is not checked out is an empty folder, which only the index tells apart from others.
        """
        if any((self._root / folder).iterdir()):
            return (self._root / folder / ".git").exists()
        name = self._repo.workspace.source.subfolder + folder
        staged = self._repo.workspace.checkout.records("ls-files", "--stage", "--", f":(literal){name}")
        return any(each.startswith(SUBMODULE) and each.endswith(f"\t{name}") for each in staged)

    def files_under(self, folder: str) -> list[str]:
        found = (self._root / folder).rglob("*")
        return [str(each.relative_to(self._root)) for each in found if each.is_symlink() or not each.is_dir()]

    def spellings(self, paths: Iterable[str]) -> Iterable[str]:
        places = filter(self.kind_of, {place for path in paths for place in (*folders_above(path), path)})
        return [str(as_on_disk(self._root, place).relative_to(self._root)) for place in places]

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        files = {path: self._read(path) for path in paths}
        for path, file in self._converted(files).items():
            # A file that is not in the encoding that its attributes name stays as it is.
            with contextlib.suppress(GitError), self._git.scratch_objects() as git:
                blob = git.text(
                    "hash-object", "-w", "--stdin", f"--path={self._prefix}{path}", stdin=file.data
                )
                files[path] = File(file.mode, *git.blobs([blob]))
        return files

    def _converted(self, files: Files, tree: str | None = None) -> dict[str, File]:
        """Return the files that are on disk in another encoding, or with `$Id$` filled in."""
        regular = {path: file for path, file in files.items() if file and file.mode != SYMLINK}
        git = self._repo.git if tree else self._git
        found = attributes_of(git, [self._prefix + path for path in regular], tree).values()
        pairs = zip(regular.items(), found, strict=True)
        return {
            path: file for (path, file), each in pairs if (each.encoding or each.ident) and not each.filter
        }

    def as_written(self, files: Files) -> dict[str, File | None]:
        attributes = attributes_of(self._git, _from_top(self._prefix, files))
        if not (any(map(any, attributes.values())) or any(map(is_attributes_file, files))):
            return dict(files)
        git, snapshot = self._repo.git, self.snapshot()
        stored = _stored_and_read(git, snapshot, self._prefix, files)
        written = {**files, **{path: stored[path] for path in self._converted(files)}}
        for path, file in files.items():  # an existing file keeps the line ends that it has
            wants_crlf = attributes[self._prefix + path] == Attributes(eol="crlf")
            if file and wants_crlf and file.mode != SYMLINK and not self.kind_of(path):
                (data,) = contents.from_blobs(git, snapshot, {self._prefix + path: file.data}).values()
                written[path] = File(file.mode, data)
        return written

    def _on_disk(self, files: Files) -> Files:
        """Return files as git would check them out, where their contents differ from that."""
        if not (self._converted(files) or any(map(is_attributes_file, files))):
            return files
        git = self._repo.git
        tree = contents.with_attributes_from(git, self.snapshot(), _from_top(self._prefix, files))
        converted = self._converted(files, tree)
        blobs = {self._prefix + path: file.data for path, file in converted.items()}
        working = zip(converted.items(), contents.from_blobs(git, tree, blobs).values(), strict=True)
        return {**files, **{path: File(file.mode, data) for (path, file), data in working}}

    def _read(self, path: str) -> File | None:
        file, kind = self._root / path, self.kind_of(path)
        if kind == "symlink":
            return File(SYMLINK, bytes(file.readlink()))
        if kind != "file":
            return None
        _require_small(path, (status := file.stat()).st_size)
        return File(EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE, file.read_bytes())

    def is_union_merged(self, path: str) -> bool:
        workspace = self._repo.workspace
        return workspace.checkout.is_union_merged(workspace.source.subfolder + path)

    def snapshot(self) -> str:
        return snapshot_checkout(self._repo.workspace)

    def snapshot_with(self, snapshot: str, files: Files) -> str:
        entries = self._repo.git.entries(snapshot, [self._prefix + path for path in files])

        def as_git_sees(path: str, file: File) -> File:
            # Under core.fileMode=false, a working file's mode is not the one that git holds.
            now, held = self._read(path), entries.get(self._prefix + path)
            return File(held.mode, file.data) if now and held and now.mode == file.mode else file

        changes = {self._prefix + path: file and as_git_sees(path, file) for path, file in files.items()}
        return contents.commit_files(self._repo.git, snapshot, changes, "The checkout, with a patch")

    def commit_of(self, line: str) -> None:
        return None

    def write(self, steps: Sequence[Step]) -> list[Written]:
        """Write all the files to a staging folder, then move them, so that a full disk changes no file."""
        files = {path: file for step in steps for path, file in step.files.items()}
        staging = self._repo.workspace.run_folder / "incoming"
        remove_tree(staging)
        staging.mkdir()
        staged_files = {
            path: self._stage(staging / str(number), path, file)
            for number, (path, file) in enumerate(self._on_disk(files).items())
            if file
        }
        for path in files.keys() - staged_files.keys():
            (self._root / path).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # stop at the first folder that is not empty
                for folder in reversed(folders_above(path)):
                    (self._root / folder).rmdir()
        for path, staged_file in staged_files.items():
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            if self.kind_of(path) == "folder" and not self.files_under(path):
                shutil.rmtree(self._root / path)
            _move(staged_file, self._root / path)
        for folder in {".", *(folder for path in files for folder in folders_above(path))}:
            if self.kind_of(folder) in ("folder", "repository"):
                sync(self._root / folder)
        return [Written(None, []) for _ in steps]

    def _stage(self, staged_file: Path, path: str, file: File) -> Path:
        if file.mode == SYMLINK:
            staged_file.symlink_to(os.fsdecode(file.data))
            return staged_file
        staged_file.write_bytes(file.data)
        bits = stat.S_IMODE(
            (self._root / path if self.kind_of(path) == "file" else staged_file).stat().st_mode
        )
        if bool(bits & stat.S_IXUSR) != (file.mode == EXECUTABLE):
            bits = bits | (bits & 0o444) >> 2 if file.mode == EXECUTABLE else bits & ~0o111
        staged_file.chmod(bits)
        sync(staged_file)
        return staged_file


class Branch:
    """A git branch, as a target. Its tip is read once, and a write checks that it has not moved since."""

    def __init__(self, repo: LandingRepo, name: str) -> None:
        self._repo, self._git, self._name, self._prefix = (
            repo,
            repo.git,
            name,
            repo.workspace.source.subfolder,
        )
        self._of_a_run = repo.run_branch if repo.run_branch and repo.run_branch.name == name else None

    def snapshot(self) -> str:
        return self._tip

    @cached_property
    def _tip(self) -> str:
        tip = (
            (self._of_a_run.tip() if self._of_a_run else self._git.commit_id(f"refs/heads/{self._name}"))
            or self._git.commit_id(start_ref(self._name))
            or self._repo.workspace.checkout.commit_id("HEAD")
        )
        if not tip:
            raise RoundtableError(
                f"there is no commit to start the branch {self._name} from", code="not_found"
            )
        return tip

    @property
    def _listing(self) -> "_Listing":
        return _listing_of(self._git, self._tip, self._prefix)

    def kind_of(self, path: str) -> Kind | None:
        if not (entry := self._listing.entries.get(path)):
            return "folder" if path in self._listing.folders else None
        return "symlink" if entry.mode == SYMLINK else "repository" if entry.mode == SUBMODULE else "file"

    def files_under(self, folder: str) -> list[str]:
        return [path for path in self._listing.entries if path.startswith(f"{folder}/")]

    def spellings(self, paths: Iterable[str]) -> Iterable[str]:
        return self._listing.entries

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        files: dict[str, File | None] = dict.fromkeys(paths)
        present = {
            path: self._listing.entries[path] for path in files if self.kind_of(path) in ("file", "symlink")
        }
        for path, entry in present.items():
            _require_small(path, entry.size)
        return files | _files_of(self._git, self._tip, self._prefix, present)

    def as_written(self, files: Files) -> dict[str, File | None]:
        return _stored_and_read(self._git, self._tip, self._prefix, files)

    def is_union_merged(self, path: str) -> bool:
        return self._git.is_union_merged(self._prefix + path, self._tip)

    def snapshot_with(self, snapshot: str, files: Files, message: str = "The branch, with a patch") -> str:
        return contents.commit_files(self._git, snapshot, _from_top(self._prefix, files), message)

    def commit_of(self, line: str) -> str:
        return self._git.text("rev-list", "-1", "--fixed-strings", f"--grep={line}", self._tip) or self._tip

    def write(self, steps: Sequence[Step]) -> list[Written]:
        """Make all the commits, and then move the branch once, so that it never stops at an untested one."""
        commit, written = self._tip, []
        for step in steps:
            commit, warnings = self._commit(commit, step)
            written.append(Written(commit, warnings))
        try:
            publish(self._git, self._name, commit, ours=[self._tip])
        except GitError:
            if self._git.commit_id(f"refs/heads/{self._name}") in (None, self._tip):
                raise
            # That is no fault of the patch, which is tested again on the new tip.
            raise GitError(f"the branch {self._name} has just been moved", code="branch_busy") from None
        self._tip = commit
        return written

    def _commit(self, parent: str, step: Step) -> tuple[str, list[str]]:
        repo, commit = self._repo, self.snapshot_with(parent, *step)
        if not (repo.config.git.sign or repo.config.git.hooks):
            return commit, []
        if not repo.workspace.is_ready:  # no tests have been run
            repo.workspace.create(commit)
        shell = Shell(
            repo.workspace, repo.environment.test_setup.env, repo.config.python, repo.redact, lambda: None
        )
        return commit_as_the_user(repo.config, shell, parent, commit)


def _from_top(prefix: str, files: Files) -> Files:
    return {prefix + path: file for path, file in files.items()}


def _files_of(git: Git, commit: str, prefix: str, entries: Mapping[str, Entry]) -> dict[str, File | None]:
    found = contents.read(git, commit, {prefix + path: entry for path, entry in entries.items()})
    return {path: File(entry.mode, found[prefix + path]) for path, entry in entries.items()}


def _stored_and_read(git: Git, commit: str, prefix: str, files: Files) -> dict[str, File | None]:
    """Return what is left of files that are stored on top of a commit. Nothing is kept."""
    with git.scratch_objects() as scratch:
        stored = contents.store(scratch, commit, _from_top(prefix, files))
        tree = contents.with_attributes_from(scratch, commit, _from_top(prefix, files))
        entries = {path.removeprefix(prefix): entry for path, entry in stored.items() if entry}
        return dict.fromkeys(files) | _files_of(scratch, tree, prefix, entries)


class _Listing(NamedTuple):
    entries: dict[str, Entry]  # by path from the root
    folders: set[str]


_latest_listing: dict[tuple[str, str], _Listing] = {}


def _listing_of(git: Git, commit: str, prefix: str) -> _Listing:
    """Return the files and folders of a commit. The last result is cached, as each landing reads it often."""
    if not (listing := _latest_listing.get((commit, prefix))):
        every = git.entries(commit).items()
        entries = {path.removeprefix(prefix): entry for path, entry in every if path.startswith(prefix)}
        innermost = {path.rpartition("/")[0] for path in entries}
        listing = _Listing(entries, {above for folder in innermost for above in folders_above(f"{folder}/-")})
        _latest_listing.clear()
        _latest_listing[commit, prefix] = listing
    return listing


def _require_small(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise RoundtableError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB for a file to patch",
            code="file_too_large",
        )


def _move(staged_file: Path, file: Path) -> None:
    # A rename is atomic only on one file system.
    if staged_file.parent.stat().st_dev != file.parent.stat().st_dev:
        staged_file = Path(
            shutil.copy2(staged_file, file.with_name(".roundtable-incoming"), follow_symlinks=False)
        )
    staged_file.replace(file)
