"""The files of a project that agents may read: those that git would list, without our runtime files.

A single file is checked against the same listing that a search uses, so the two cannot disagree.
"""

import contextlib
import functools
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from roundtable.config.root import Root
from roundtable.core.errors import GitError, RoundtableError
from roundtable.core.paths import path_from_root
from roundtable.core.secrets import without_git_location
from roundtable.core.text import well_formed
from roundtable.symbols import read_source
from roundtable.workspace.git import SUBMODULE, Git

_IGNORED_ANYWHERE = (".env", ".env.local", ".env.*.local")  # even if no .gitignore lists them
_IGNORED_WITHOUT_GIT = ("node_modules/", ".venv/", "__pycache__/")


class VisibleFiles:
    """Lists and reads the files that agents may read. It caches, so make a new one for each call."""

    def __init__(self, root: Root, env: Mapping[str, str]) -> None:
        self._root, self._env = root.path, without_git_location(env)
        self._runs = f"{root.folder.path.resolve()}/"
        self._database_files = set(map(str, root.database_files))
        self._is_real = functools.cache(lambda folder: os.path.realpath(folder) == folder)

    def file(self, spelling: str) -> str:
        """Return the normalised path of one visible file, or raise an error that says why it is not one."""
        path = path_from_root(self._root, spelling)
        if (self._root / path).is_dir():
            raise RoundtableError(f"{path} is a folder; name a file, or look through it with repo.search")
        return self.named_by(path)[0]

    def named_by(self, spelling: str) -> list[str]:
        """Return the visible files that a path names: the file itself, or all those in a folder."""
        path = path_from_root(self._root, spelling)
        if not (found := self._under(path)) and (why := self._why_hidden(path)):
            raise RoundtableError(f"{path} {why}")
        return found

    def every(self) -> list[str]:
        """Return all visible files, sorted."""
        return self._under(".")

    def read(self, path: str) -> bytes:
        """Return a file's content. `path` must have come from this object, as it is not checked again."""
        return read_source(self._root / path)

    def _under(self, path: str) -> list[str]:
        return sorted(filter(self._is_visible, set(_listed_by_git(Git(self._root, self._env), path))))

    def _is_visible(self, path: str) -> bool:
        """Return whether a listed path may be read. A symlink may not; its target has its own entry."""
        place = f"{self._root}/{path}"
        if self._is_runtime(place) or well_formed(path) != path:
            return False
        try:
            return stat.S_ISREG(os.lstat(place).st_mode) and self._is_real(place.rpartition("/")[0])
        except OSError:  # tracked, but deleted
            return False

    def _is_runtime(self, place: str) -> bool:
        return place in self._database_files or f"{place}/".startswith(self._runs)

    def _why_hidden(self, path: str) -> str | None:
        """Explain why a path has no visible files. Return None for an empty folder or the root."""
        place = self._root / path
        if ".git" in PurePosixPath(path).parts:
            return "is closed: it belongs to git"
        if self._is_runtime(str(place)):
            return "is closed: it is one of Roundtable's runtime files"
        if not place.exists():
            return "does not exist; paths start at the root"
        if place.is_file():
            return "is closed: it is an ignored file, and those may hold secrets"
        if not place.is_dir():
            return "is closed: it is not a regular file"
        return "is closed: all that it holds is ignored" if path != "." and any(place.iterdir()) else None


def _listed_by_git(git: Git, under: str) -> Iterator[str]:
    """Yield the tracked and the unignored files under a path. Nested repositories list their own."""
    wanted = PurePosixPath(under)
    # git finds nothing for a path that leads into another repository, so ask for that repository.
    folders = reversed(wanted.parents[:-1])
    asked = next((folder for folder in folders if os.path.lexists(git.cwd / folder / ".git")), wanted)
    for name, is_repository in _entries(git, str(asked)):
        if not is_repository:
            if asked == wanted or PurePosixPath(name).is_relative_to(wanted):
                yield name
        elif (folder := git.cwd / name).is_dir() and folder.resolve() == folder != git.cwd:
            rest = str(wanted.relative_to(name)) if wanted.is_relative_to(name) else "."
            if os.path.lexists(folder / ".git") and (rest != "." or folder.is_relative_to(git.cwd / wanted)):
                yield from (f"{name}/{inner}" for inner in _listed_by_git(Git(folder, git.env), rest))


def _entries(git: Git, under: str) -> Iterator[tuple[str, bool]]:
    """Yield each path that git lists, and whether it is a nested repository."""
    with _with_a_repository(git) as (git, ignored):
        which = ("--cached", "--others", "--exclude-standard", *(f"--exclude={each}" for each in ignored))
        records = git.records("ls-files", "-t", "--stage", *which, "--", f":(literal){under}")
    for record in records:
        if record.startswith("? "):
            yield record[2:].removesuffix("/"), record.endswith("/")
        else:
            details, _, name = record.partition("\t")
            yield name, details.split()[1] == SUBMODULE


@contextlib.contextmanager
def _with_a_repository(git: Git) -> Iterator[tuple[Git, tuple[str, ...]]]:
    """Yield a `Git` that can list the folder, and extra patterns to ignore.

    If the folder is in no repository, a temporary empty one lets git read its .gitignore files.
    """
    if _is_in_a_repository(git):
        yield git, _IGNORED_ANYWHERE
        return
    with tempfile.TemporaryDirectory(prefix="roundtable-") as empty:
        Git(Path(empty), git.env).run("init", "--quiet", "--bare", "--template=")
        options = (f"--git-dir={empty}", f"--work-tree={git.cwd}")
        yield Git(git.cwd, git.env, options), _IGNORED_ANYWHERE + _IGNORED_WITHOUT_GIT


def _is_in_a_repository(git: Git) -> bool:
    """Return whether the folder is in a git repository that does not ignore it.

    A dotfiles repository in the home folder, for example, may ignore the projects below it.
    """
    try:
        if not git.run("rev-parse", "--show-prefix").strip():
            return True
    except GitError as error:
        if "not a git repository" in str(error):
            return False
        raise  # a repository that git will not read has ignore rules that we cannot know
    # Ask from the parent folder, because git calls "." ignored even if a rule ignores only its contents.
    return not Git(git.cwd.parent, git.env).run("check-ignore", f"./{git.cwd.name}", ok=(0, 1))
