"""A wrapper around the git command, which turns off the user's hooks, signing and background work."""

import contextlib
import os
import re
import subprocess
import threading
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from roundtable.core.disk import disk_problem, temporary_folder
from roundtable.core.errors import GitError
from roundtable.core.scratch import scratch_folder
from roundtable.workspace.ref_locks import lock_problem
from roundtable.workspace.tree_objects import Item, changed_trees, folders_holding
from roundtable_supervisor.log import log

SYMLINK, SUBMODULE, FILE = "120000", "160000", "100644"
_MAX_PATHSPECS = 50  # few enough to fit on a command line
_MIN_REMEMBERED_FILES = 1000  # a smaller tree is listed as fast as it is compared
_QUIET_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.quotePath=false",
    "color.ui=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_QUIET_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",  # or `status` would rewrite the user's index
    "LC_ALL": "C",
    # An editor that starts us from git may have set these, and our paths would then match other files.
    **{f"GIT_{how}_PATHSPECS": "0" for how in ("LITERAL", "GLOB", "NOGLOB", "ICASE")},
}
_FALLBACK_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Roundtable"), ("EMAIL", "roundtable@localhost"))
}


class Entry(NamedTuple):
    """A file in a git tree."""

    mode: str
    object_id: str
    size: int = 0

    @property
    def is_file(self) -> bool:
        """Whether it is a regular file, and not a symlink or a submodule."""
        return self.mode.startswith("100")


class File(NamedTuple):
    """A file's git mode and content."""

    mode: str
    data: bytes


class _Listing(NamedTuple):
    place: list[Path]  # where its repository is
    commit: str
    entries: dict[str, Entry]


_last_listing = deque[_Listing](maxlen=1)  # of this process
_listing_lock = threading.Lock()  # seats that start together would each list the whole tree


def pathspecs(paths: Collection[str]) -> list[str]:
    """Return the arguments that limit a command to these paths, or none if it has to look at all files."""
    # On macOS, git composes the accents in its arguments, which then miss a name that is stored decomposed.
    if len(paths) > _MAX_PATHSPECS or not all(unicodedata.is_normalized("NFC", path) for path in paths):
        return []
    return [f":(literal){path}" for path in paths]


def is_git_dir_name(name: str) -> bool:
    """Return whether some file system would treat this name as `.git`."""
    return bool(re.fullmatch(r"(\.git|git~1)[. ]*(:.*)?", name, re.IGNORECASE))


def display_path(path: str) -> str:
    """Return a path as valid text, replacing any bytes of its name that are not UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")


def config_file(settings: Mapping[str, str]) -> bytes:
    """Render settings such as `core.eol` as the contents of a git configuration file."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n") + '"'

    lines = []
    for key, value in settings.items():
        section, *between, name = key.split(".")
        heading = f"{section} {quoted('.'.join(between))}" if between else section
        lines.append(f"[{heading}]\n{name} = {quoted(value)}\n")
    return os.fsencode("".join(lines))


@dataclass(frozen=True)
class Git:
    """Runs git commands in one folder, with a fixed environment and fixed global options."""

    cwd: Path
    env: Mapping[str, str]
    options: tuple[str, ...] = ()
    hold: tuple[int, ...] = ()  # lock descriptors that git inherits, so they stay held if we are killed

    def run(self, *args: str | Path, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        """Run a git command and return its output. Raise `GitError` unless its exit status is in `ok`.

        The error's code is `disk_full` or `branch_busy` if a full disk or a locked ref explains the failure.
        """
        done = self._execute(args, stdin)
        if done.returncode not in ok and args[0] == "update-ref":
            words = [*map(str, args), *os.fsdecode(stdin).split()]
            refs = [word for word in words if word.startswith("refs/")]
            if problem := lock_problem(self.common_dir, refs, packed_too=True):
                raise problem
            done = self._execute(args, stdin)  # a lock may have gone just after git gave up on it
        if done.returncode in ok:
            return done.stdout
        if full := disk_problem([self.cwd, *self._named_git_dirs, temporary_folder(self.env)]):
            raise GitError(full.cause, fix=full.fix, code=full.code)
        raise GitError(f"git {args[0]} failed in {self.cwd}: {done.stderr.decode(errors='replace').strip()}")

    def _execute(self, args: Sequence[str | Path], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        settings = [word for setting in _QUIET_SETTINGS for word in ("-c", setting)]
        done = subprocess.run(
            ["git", "-C", self.cwd, *settings, *self.options, *args],
            env={**self.env, **_QUIET_ENVIRONMENT},
            input=stdin,
            capture_output=True,
            pass_fds=self.hold,
        )
        log(f"git {args[0]} in {self.cwd}: exit status {done.returncode}")
        return done

    @property
    def _named_git_dirs(self) -> list[Path]:
        return [self.cwd / each.partition("=")[2] for each in self.options if each.startswith("--git-dir=")]

    @property
    def common_dir(self) -> Path:
        """The git folder that holds the refs, which all of a repository's worktrees share."""
        return self.cwd / self.text("rev-parse", "--git-common-dir")

    def text(self, *args: str | Path, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        """Run a git command and return its output as text, without trailing newlines."""
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).rstrip("\n")

    def records(self, command: str, *args: str, ok: tuple[int, ...] = (0,)) -> list[str]:
        """Run a git command with `-z` and return its NUL-separated records."""
        return os.fsdecode(self.run(command, "-z", *args, ok=ok)).split("\0")[:-1]

    def settings(self, pattern: str) -> dict[str, str]:
        """Return the configuration settings whose keys match a regular expression."""
        records = (
            each.partition("\n") for each in self.records("config", "--get-regexp", pattern, ok=(0, 1))
        )
        return {key: value if has_value else "true" for key, has_value, value in records}

    @property
    def object_format(self) -> str:
        return self.text("rev-parse", "--show-object-format")

    def commit_id(self, name: str) -> str | None:
        """Return the id of the commit that a name refers to, or None if there is none."""
        found = self.text("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", ok=(0, 1))
        return found or None

    def is_ancestor(self, commit: str, of: str) -> bool:
        """Return whether `commit` is in the history of `of`, or is that commit."""
        return not self.text("rev-list", "-1", commit, f"^{of}", "--")

    def tree_id(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}")

    def entries(self, commit: str, at_least: Collection[str] = ()) -> dict[str, Entry]:
        """Return the files of a commit, by path.

        Pass the paths that you need in `at_least` to make it faster. Other files may then be left out.
        """
        if only := pathspecs(at_least):
            return self._list(commit, *only)
        is_lasting = re.fullmatch(r"[0-9a-f]{40,}", commit) and "GIT_OBJECT_DIRECTORY" not in self.env
        place = self._named_git_dirs or [self.cwd]
        with _listing_lock:
            known = [last for last in _last_listing if last.place == place]
            found = (known and self._list_from(known[0], commit)) or self._list(commit)
            if is_lasting and len(found) >= _MIN_REMEMBERED_FILES:
                _last_listing.append(_Listing(place, commit, dict(found)))
        return found

    def _list(self, commit: str, *only: str) -> dict[str, Entry]:
        found = {}
        for record in self.records("ls-tree", "-r", "-l", "--full-tree", commit, "--", *only):
            details, _, path = record.partition("\t")
            mode, _, object_id, size = details.split()
            found[path] = Entry(mode, object_id, int(size) if size.isdigit() else 0)
        return found

    def _list_from(self, last: _Listing, commit: str) -> dict[str, Entry] | None:
        """Return a commit's files by correcting another's, or None if the two are far apart."""
        try:
            how = ("-r", "--name-only", "--ignore-submodules=none")
            changed = self.records("diff-tree", *how, last.commit, commit, "--")
        except GitError:  # git has collected the other commit
            return None
        if not changed:
            return dict(last.entries)
        if not (only := pathspecs(changed)):
            return None
        now = self._list(commit, *only)
        found = last.entries | now
        for path in set(changed) - now.keys():
            del found[path]
        return found if now.keys() <= last.entries.keys() else {path: found[path] for path in sorted(found)}

    def blobs(self, object_ids: list[str]) -> Iterator[bytes]:
        """Yield the contents of these objects in order, using one git process."""
        output, at = self.run("cat-file", "--batch", stdin="\n".join(object_ids).encode()), 0
        for object_id in object_ids:
            start = output.index(b"\n", at) + 1
            if not (size := output[at:start].split()[-1]).isdigit():
                raise GitError(f"the object {object_id} is missing from {self.cwd}")
            yield output[start : start + int(size)]
            at = start + int(size) + 1

    def write_blobs(self, contents: list[bytes]) -> list[str]:
        """Store contents as blobs, with no filter or other conversion, and return their ids."""
        return self._write_objects("blob", contents) if contents else []

    def _write_objects(self, kind: str, contents: list[bytes]) -> list[str]:
        with scratch_folder() as folder:
            files = [Path(folder, str(number)) for number in range(len(contents))]
            for file, content in zip(files, contents, strict=True):
                file.write_bytes(content)
            names = b"".join(bytes(file) + b"\n" for file in files)
            # Without --literally, a newer git refuses a tree that has, say, a symlink as .gitignore.
            how = ("-w", "-t", kind, "--literally", "--no-filters", "--stdin-paths")
            return self.text("hash-object", *how, stdin=names).split()

    @contextlib.contextmanager
    def scratch_objects(self) -> Iterator[Self]:
        """Yield a `Git` that reads the repository's objects, and writes new ones to a temporary folder."""
        objects = self.cwd / self.text("rev-parse", "--git-path", "objects")
        with scratch_folder() as folder:
            Path(folder, "info").mkdir()
            Path(folder, "info/alternates").write_bytes(bytes(objects) + b"\n")
            yield replace(self, env={**self.env, "GIT_OBJECT_DIRECTORY": folder})

    def has_identity(self) -> bool:
        """Return whether git knows the user's name and address."""
        return all(self.run("var", f"GIT_{who}_IDENT", ok=(0, 128)) for who in ("AUTHOR", "COMMITTER"))

    def with_identity(self) -> Self:
        """Return a `Git` that can commit: as the user if git knows them, otherwise as Roundtable."""
        return self if self.has_identity() else replace(self, env={**self.env, **_FALLBACK_IDENTITY})

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        """Commit a tree without moving any branch. If the tree equals the parent's, return the parent."""
        if parent and self.tree_id(parent) == tree:
            return parent
        parents = ("-p", parent) if parent else ()
        text = message.replace("\0", "").encode()
        return self.with_identity().text("commit-tree", "--no-gpg-sign", *parents, tree, stdin=text)

    @contextlib.contextmanager
    def scratch_index(self, commit: str | None) -> Iterator[Self]:
        """Yield a `Git` that uses a temporary index, filled from `commit` or empty."""
        with scratch_folder() as folder:
            git = replace(self, env={**self.env, "GIT_INDEX_FILE": f"{folder}/index"})
            if commit:
                git.run("read-tree", commit)
            yield git

    def stage(self, entries: Mapping[str, Entry]) -> None:
        """Put entries into the index. git skips a path that it does not allow, such as one inside `.git`."""
        if lines := "".join(f"{each.mode} {each.object_id}\t{path}\0" for path, each in entries.items()):
            self.run("update-index", "-z", "--index-info", stdin=os.fsencode(lines))

    def is_union_merged(self, path: str, commit: str | None = None) -> bool:
        """Return whether a path is marked `merge=union`, in a commit or else in the working files."""
        with self.scratch_index(commit) if commit else contextlib.nullcontext(self) as git:
            source = ["--cached"] if commit else []
            return git.records("check-attr", *source, "merge", "--", path)[-1] == "union"

    def tree_with(self, commit: str, changes: Mapping[str, Entry | None]) -> str:
        """Return the id of the commit's tree with `changes` applied; None removes an entry.

        No working file is read or written.
        """
        added = {}
        if new := {path: entry for path, entry in changes.items() if entry}:
            with self.scratch_index(None) as git:  # git checks the paths, the modes and the objects
                git.stage(new)
                added = {path: entry[:2] for path, entry in git._list(git.text("write-tree")).items()}
        removed = [path for path, entry in changes.items() if not entry]
        old = self._items_in(commit, folders_holding([*removed, *added]))
        trees = changed_trees(old, removed, added, "sha1" if len(commit) == 40 else "sha256")
        return self._write_objects("tree", trees)[-1]

    def _items_in(self, commit: str, folders: set[str]) -> dict[str, Item]:
        """Return at least the files and folders that lie directly in these folders of a commit."""
        only = pathspecs(folders - {""})
        what = [commit, "--", ".", *only] if only or folders == {""} else ["-r", commit]
        records = (each.partition("\t") for each in self.records("ls-tree", "-t", "--full-tree", *what))
        return {path: (details[:6], details.rpartition(" ")[2]) for details, _, path in records}
