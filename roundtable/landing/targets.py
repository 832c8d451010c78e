"""Where a patch lands: the checkout's working files, or a branch. HEAD and the index are never touched."""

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

Files = Mapping[str, File | None]  # by path from the root. None is no file
Kind = Literal["file", "symlink", "folder", "repository", "special file"]


class Target(Protocol):
    def kind_of(self, path: str) -> Kind | None: ...

    def files_under(self, folder: str) -> list[str]: ...

    def read(self, paths: Iterable[str]) -> dict[str, File | None]: ...

    def snapshot(self) -> str:
        """A commit of all that is there now."""

    def snapshot_with(self, snapshot: str, files: Files) -> str: ...

    def write(self, files: Files, message: str) -> list[str]:
        """Durably. If it is cut short, each file is wholly old or wholly new. Returns warnings."""


def target_of(site: LandingRepo, branch: str | None) -> Target:
    return Branch(site, branch) if branch else Checkout(site)


def start_of(branch: str) -> str:
    """The ref that says where a branch is to start, if that is not HEAD."""
    return f"refs/{branch}/start"


def folders_above(path: str) -> list[str]:
    """The outermost first."""
    return [str(folder) for folder in reversed(PurePosixPath(path).parents[:-1])]


class Checkout:
    def __init__(self, site: LandingRepo) -> None:
        self._site, self._top = site, site.root.path

    def kind_of(self, path: str) -> Kind | None:
        try:
            mode = (self._top / path).lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(mode):
            return "repository" if self._is_a_repository(path) else "folder"
        return "symlink" if stat.S_ISLNK(mode) else "file" if stat.S_ISREG(mode) else "special file"

    def _is_a_repository(self, folder: str) -> bool:
        """A submodule that is not checked out is an empty folder, which only the index tells from others."""
        if any((self._top / folder).iterdir()):
            return (self._top / folder / ".git").exists()
        name = self._site.workspace.source.subfolder + folder
        staged = self._site.workspace.checkout.records("ls-files", "--stage", "--", f":(literal){name}")
        return any(each.startswith(SUBMODULE) and each.endswith(f"\t{name}") for each in staged)

    def files_under(self, folder: str) -> list[str]:
        found = (self._top / folder).rglob("*")
        return [str(each.relative_to(self._top)) for each in found if each.is_symlink() or not each.is_dir()]

    def read(self, paths: Iterable[str]) -> dict[str, File | None]:
        return {path: self._read(path) for path in paths}

    def _read(self, path: str) -> File | None:
        file, kind = self._top / path, self.kind_of(path)
        if kind == "symlink":
            return File(SYMLINK, bytes(file.readlink()))
        if kind != "file":
            return None
        _require_small(path, (status := file.stat()).st_size)
        return File(EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE, file.read_bytes())

    def snapshot(self) -> str:
        return snapshot_checkout(self._site.workspace)

    def snapshot_with(self, snapshot: str, files: Files) -> str:
        """Each file passes through the filters that .gitattributes names for it, as the snapshot's did."""
        git, prefix = self._site.workspace.checkout, self._site.workspace.source.subfolder
        entries = git.entries(snapshot, [prefix + path for path in files])

        def entry(path: str, file: File) -> Entry:
            mode, is_raw = file.mode, file.mode == SYMLINK
            if (now := self._read(path)) and (held := entries.get(prefix + path)):
                mode = held.mode if now.mode == file.mode else mode  # they differ under core.fileMode=false
                is_raw |= b"\r\n" in now.data and held.size == len(now.data)  # text=auto spares such a file
            how = "--no-filters" if is_raw else f"--path={prefix}{path}"
            return Entry(mode, git.text("hash-object", "-w", "--stdin", how, stdin=file.data))

        changes = {prefix + path: file and entry(path, file) for path, file in files.items()}
        return git.commit(git.tree_with(snapshot, changes), snapshot, "The checkout, with a patch")

    def write(self, files: Files, message: str) -> list[str]:
        """All are written aside first, so that a full disk changes none."""
        aside = self._site.workspace.run_folder / "incoming"
        remove_tree(aside)
        aside.mkdir()
        drafts = {
            path: self._draft(aside / str(number), path, file)
            for number, (path, file) in enumerate(files.items())
            if file
        }
        for path in files.keys() - drafts.keys():
            (self._top / path).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # at the first that is not empty
                for folder in reversed(folders_above(path)):
                    (self._top / folder).rmdir()
        for path, draft in drafts.items():
            (self._top / path).parent.mkdir(parents=True, exist_ok=True)
            if self.kind_of(path) == "folder" and not self.files_under(path):
                shutil.rmtree(self._top / path)
            _move(draft, self._top / path)
        for folder in {".", *(folder for path in files for folder in folders_above(path))}:
            if self.kind_of(folder) in ("folder", "repository"):
                _sync(self._top / folder)
        return []

    def _draft(self, draft: Path, path: str, file: File) -> Path:
        if file.mode == SYMLINK:
            draft.symlink_to(os.fsdecode(file.data))
            return draft
        draft.write_bytes(file.data)
        bits = stat.S_IMODE((self._top / path if self.kind_of(path) == "file" else draft).stat().st_mode)
        if bool(bits & stat.S_IXUSR) != (file.mode == EXECUTABLE):
            bits = bits | (bits & 0o444) >> 2 if file.mode == EXECUTABLE else bits & ~0o111
        draft.chmod(bits)
        _sync(draft)
        return draft


class Branch:
    """It is read once, and a write checks that it has not moved."""

    def __init__(self, site: LandingRepo, name: str) -> None:
        self._site, self._git, self._name, self._prefix = (
            site,
            site.git,
            name,
            site.workspace.source.subfolder,
        )

    def snapshot(self) -> str:
        return self._tip

    @cached_property
    def _tip(self) -> str:
        tip = (
            self._git.commit_id(f"refs/heads/{self._name}")
            or self._git.commit_id(start_of(self._name))
            or self._site.workspace.checkout.commit_id("HEAD")
        )
        if not tip:
            raise RoundtableError(
                f"there is no commit to start the branch {self._name} from", code="not_found"
            )
        return tip

    @cached_property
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

    def snapshot_with(self, snapshot: str, files: Files, message: str = "The branch, with a patch") -> str:
        blobs = iter(self._site.hash_all([file.data for file in files.values() if file]))
        changes = {
            self._prefix + path: file and Entry(file.mode, next(blobs)) for path, file in files.items()
        }
        return self._git.commit(self._git.tree_with(snapshot, changes), snapshot, message)

    def write(self, files: Files, message: str) -> list[str]:
        site, commit, warnings = self._site, self.snapshot_with(self._tip, files, message), list[str]()
        if site.config.git.sign or site.config.git.hooks:
            if not site.workspace.is_ready:  # no tests have been run
                site.workspace.create(commit)
            shell = Shell(
                site.workspace, site.environment.test_setup.env, site.config.python, site.redact, lambda: None
            )
            commit, warnings = commit_as_the_user(site.config, shell, self._tip, commit)
        publish(self._git, self._name, commit, ours=[self._tip])
        return warnings


class _Listing(NamedTuple):
    entries: dict[str, Entry]  # by path from the root
    folders: set[str]


_latest_listing: dict[tuple[str, str], _Listing] = {}


def _listing_of(git: Git, commit: str, prefix: str) -> _Listing:
    """The latest is kept: a commit never changes, and each step of a landing looks at it."""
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


def _move(draft: Path, file: Path) -> None:
    if draft.parent.stat().st_dev != file.parent.stat().st_dev:  # a rename is whole only within a file system
        draft = Path(shutil.copy2(draft, file.with_name(".roundtable-incoming"), follow_symlinks=False))
    draft.replace(file)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
