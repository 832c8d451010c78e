"""The targets that a patch lands on: the checkout's working files, or a branch.

HEAD and the index are never changed.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple, Protocol

from roundtable.checks.shell import Shell
from roundtable.checks.signing import commit_as_the_user
from roundtable.core.errors import RoundtableError
from roundtable.landing.repository import LandingRepo
from roundtable.patches.apply import EXECUTABLE, MAX_FILE_BYTES, File
from roundtable.workspace.branch import publish
from roundtable.workspace.git import FILE, SUBMODULE, SYMLINK, Entry, Git
from roundtable.workspace.start import snapshot_checkout
from roundtable.workspace.tree import remove_tree

Files = Mapping[str, File | None]  # by path from the root; None means that there is no file
Kind = Literal["file", "symlink", "folder", "repository", "special file"]


class Target(Protocol):
    """A tree of files that patches land on. Its paths are relative to the root."""

    def kind_of(self, path: str) -> Kind | None:
        """Return what is at a path, or None if nothing is."""

    def files_under(self, folder: str) -> list[str]:
        """Return the paths of all the files in a folder, at any depth."""

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        """Return the file at each path, or None where there is no file."""

    def is_union_merged(self, path: str) -> bool:
        """Return whether the target's git attributes mark a path `merge=union`."""

    def snapshot(self) -> str:
        """Return a commit of everything that the target holds now."""

    def snapshot_with(self, snapshot: str, files: Files) -> str:
        """Return a commit of a snapshot with these files changed. The target itself is not changed."""

    def write(self, files: Files, message: str) -> list[str]:
        """Write the files durably, and return any warnings.

        If it is interrupted, each file is either wholly old or wholly new.
        """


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

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        return {path: self._read(path) for path in paths}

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
        """Pass each file through its filters from .gitattributes, as `snapshot` does, and commit them."""
        git, prefix = self._repo.workspace.checkout, self._repo.workspace.source.subfolder
        entries = git.entries(snapshot, [prefix + path for path in files])

        def entry(path: str, file: File) -> Entry:
            mode, is_raw = file.mode, file.mode == SYMLINK
            if (now := self._read(path)) and (held := entries.get(prefix + path)):
                mode = held.mode if now.mode == file.mode else mode  # they differ under core.fileMode=false
                is_raw |= b"\r\n" in now.data and held.size == len(now.data)  # text=auto keeps its CRLFs
            how = "--no-filters" if is_raw else f"--path={prefix}{path}"
            return Entry(mode, git.text("hash-object", "-w", "--stdin", how, stdin=file.data))

        changes = {prefix + path: file and entry(path, file) for path, file in files.items()}
        return git.commit(git.tree_with(snapshot, changes), snapshot, "The checkout, with a patch")

    def write(self, files: Files, message: str) -> list[str]:
        """Write all the files to a staging folder, then move them, so that a full disk changes no file."""
        staging = self._repo.workspace.run_folder / "incoming"
        remove_tree(staging)
        staging.mkdir()
        staged_files = {
            path: self._stage(staging / str(number), path, file)
            for number, (path, file) in enumerate(files.items())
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
                _sync(self._root / folder)
        return []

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
        _sync(staged_file)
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

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        files: dict[str, File | None] = dict.fromkeys(paths)
        present = {
            path: self._listing.entries[path] for path in files if self.kind_of(path) in ("file", "symlink")
        }
        for path, entry in present.items():
            _require_small(path, entry.size)
        contents = self._git.blobs([entry.object_id for entry in present.values()])
        return files | {
            path: File(present[path].mode, data) for path, data in zip(present, contents, strict=True)
        }

    def is_union_merged(self, path: str) -> bool:
        return self._git.is_union_merged(self._prefix + path, self._tip)

    def snapshot_with(self, snapshot: str, files: Files, message: str = "The branch, with a patch") -> str:
        blobs = iter(self._repo.hash_all([file.data for file in files.values() if file]))
        changes = {
            self._prefix + path: file and Entry(file.mode, next(blobs)) for path, file in files.items()
        }
        return self._git.commit(self._git.tree_with(snapshot, changes), snapshot, message)

    def write(self, files: Files, message: str) -> list[str]:
        repo, commit, warnings = self._repo, self.snapshot_with(self._tip, files, message), list[str]()
        if repo.config.git.sign or repo.config.git.hooks:
            if not repo.workspace.is_ready:  # no tests have been run
                repo.workspace.create(commit)
            shell = Shell(
                repo.workspace, repo.environment.test_setup.env, repo.config.python, repo.redact, lambda: None
            )
            commit, warnings = commit_as_the_user(repo.config, shell, self._tip, commit)
        publish(self._git, self._name, commit, ours=[self._tip])
        self._tip = commit
        return warnings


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


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
