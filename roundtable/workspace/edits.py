"""Turn the files in a model's reply into a commit.

The commit is built from git objects, so nothing in a checkout or a workspace is opened for writing.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from roundtable.core import globs
from roundtable.core.errors import FilterError, InvalidReply
from roundtable.core.secrets import Redactor
from roundtable.core.spelling import clashes, fold
from roundtable.core.text import listing
from roundtable.workspace import contents, left_out, text_files
from roundtable.workspace.branch import differences
from roundtable.workspace.excludes import is_among, is_cache
from roundtable.workspace.git import FILE, SUBMODULE, SYMLINK, File, display_path, is_git_dir_name
from roundtable.workspace.workspace import Workspace


def require_within(workspace: Workspace, since: str, commit: str, allowed: list[str]) -> None:
    """Raise `InvalidReply` if `commit` changes a path outside the `allowed` files, folders and globs.

    An empty `allowed` permits every path.
    """
    folder = workspace.source.subfolder
    changed = list(map(display_path, differences(workspace.objects, since, commit))) if allowed else []
    in_project = [path.removeprefix(folder) for path in changed if path.startswith(folder)]
    permitted = {
        folder + path for path in globs.matching(in_project, allowed, any_case=workspace.ignores_case)
    }
    if outside := [path for path in changed if path not in permitted]:
        raise InvalidReply(f"only {listing(allowed)} may be changed, not {listing(outside)}")


@contextlib.contextmanager
def _as_invalid_reply() -> Iterator[None]:
    try:
        yield
    except FilterError as error:
        raise InvalidReply(str(error)) from None


class Draft:
    """A model's edits to a commit, collected in memory until `commit` is called.

    An invalid edit raises `InvalidReply`, with a message that tells the model how to fix it.
    """

    def __init__(self, workspace: Workspace, commit: str, redact: Redactor) -> None:
        self._workspace, self._git, self._commit, self._redact = workspace, workspace.objects, commit, redact
        self._entries = self._git.entries(commit)
        self._texts: dict[str, str | None] = {}
        self._originals: dict[str, bytes] = {}

    def write(self, name: str, content: str, seen_in_part: bool = False) -> None:
        """Create or overwrite a file. `seen_in_part` means that the model was shown only excerpts of it."""
        path = self._validated_path(name)
        if seen_in_part and len(content) * 2 < len(self._text(path) or ""):
            raise InvalidReply(
                f"you saw only excerpts of `{name}`, and this would drop the rest. Use `edits`"
            )
        for other in self._paths():
            if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
                raise InvalidReply(f"`{name}` clashes with `{other}`: one name cannot be a file and a folder")
        self._require_encodable(name, path, content)
        self._texts[path] = self._adapt_to_file(self._text(path) or "", content)

    def replace(self, name: str, old: str, new: str) -> None:
        """Replace `old` with `new` in a file, where `old` must occur exactly once."""
        path = self._validated_path(name)
        if (text := self._text(path)) is None:
            raise InvalidReply(f"cannot edit `{name}`: there is no such file. Give a new file under `files`")
        self._require_encodable(name, path, new)
        if old not in text:
            old = self._adapt_to_file(text, old)
        if not old or text.count(old) != 1:
            found = f"is there {text.count(old)} times" if old else "is empty"
            raise InvalidReply(f"cannot edit `{name}`: `old` must be in the file exactly once, and {found}")
        self._texts[path] = text.replace(old, self._adapt_to_file(text, new))

    def delete(self, name: str) -> None:
        """Delete a file, or all the files in a folder."""
        path = self._validated_path(name, deleting=True)
        to_delete = [other for other in self._paths() if is_among(other, [path])]
        if not to_delete:
            raise InvalidReply(f"cannot delete `{name}`: there is no such file")
        self._texts |= dict.fromkeys(to_delete)

    def leave_out_ignored(self) -> dict[str, str]:
        """Drop the new files that git ignores, as it would for a seat with tools, and set them aside.

        Returns where each is kept, by path.
        """
        new = [path for path in self._paths() if path not in self._entries and not is_cache(path)]
        if not new:
            return {}
        names = (path for path in self._paths() if PurePosixPath(path).name == ".gitignore")
        rules = {path: self._text(path) or "" for path in names if self._mode(path) != SYMLINK}
        ignored = left_out.ignored_among(self._workspace, new, rules)
        return left_out.keep(self._workspace, {path: self._texts.pop(path) or "" for path in ignored})

    def commit(self) -> str:
        """Commit the edits on top of the original commit, and return the new commit's id."""
        if self._workspace.ignores_case:
            self._require_one_spelling()
        files = {
            path: None if text is None else self._file(path, text)
            for path, text in self._texts.items()
            if path in self._entries or not is_cache(path)
        }
        with _as_invalid_reply():
            return contents.commit_files(self._git, self._commit, files, "Engineer's edits")

    def _require_one_spelling(self) -> None:
        """Refuse a commit that could not be checked out, because two of its paths differ only in case."""
        paths = self._paths()
        old = [path for path in paths if path in self._entries]
        for path, other in clashes((path for path in paths if path not in self._entries), old):
            raise InvalidReply(f"`{path}` clashes with `{other}`: this file system ignores case")

    def _is_private(self, path: str) -> bool:
        spell = fold if self._workspace.ignores_case else str
        return is_among(spell(path), map(spell, self._workspace.borrowed))

    def _validated_path(self, name: str, deleting: bool = False) -> str:
        """Return the path from the top of the workspace, or refuse one that a model may not change."""
        parts = PurePosixPath(name).parts
        path = self._workspace.source.subfolder + "/".join(parts)
        path_and_parents = [str(place) for place in (PurePosixPath(path), *PurePosixPath(path).parents[:-1])]
        if not parts or re.search(r"[\x00-\x1f\\]", name) or max(len(part.encode()) for part in parts) > 255:
            problem = "is not a valid file name"
        elif len(path) > 1024:
            problem = "is too long"
        elif re.match(r"/|~/|[A-Za-z]:/", name) or ".." in parts:
            problem = "leaves the workspace"
        elif any(map(is_git_dir_name, parts)):
            problem = "is inside .git"
        elif self._is_private(path):
            problem = "is a private file"
        elif any(self._mode(place) == SUBMODULE for place in path_and_parents):
            problem = "is in a submodule"
        elif any(
            self._mode(place) == SYMLINK for place in (path_and_parents[1:] if deleting else path_and_parents)
        ):
            problem = "goes through a symlink"
        else:
            return path
        raise InvalidReply(
            f"the path {name[:200]!r} is refused: it {problem}. Use a relative path in the project"
        )

    def _mode(self, path: str) -> str | None:
        if path in self._entries:
            return self._entries[path].mode
        return SYMLINK if (self._workspace.path / path).is_symlink() else None  # set-up may have made one

    def _paths(self) -> list[str]:
        return [path for path in self._entries | self._texts if self._texts.get(path, "") is not None]

    def _text(self, path: str) -> str | None:
        if path in self._texts or path not in self._entries:
            return self._texts.get(path)
        return text_files.decode(self._original(path))

    def _original(self, path: str) -> bytes:
        """Return a file's contents before any edit, which for a new file are empty."""
        if path in self._entries and path not in self._originals:
            with _as_invalid_reply():
                self._originals |= contents.read(self._git, self._commit, {path: self._entries[path]})
        return self._originals.get(path, b"")

    def _require_encodable(self, name: str, path: str, text: str) -> None:
        """Refuse to put UTF-8 into a file in an encoding that nothing names, such as Latin-1."""
        if not text.isascii() and re.search("[\udc80-\udcff]", self._text(path) or ""):
            raise InvalidReply(
                f"`{name}` is not in UTF-8, and has no `working-tree-encoding` in .gitattributes to say "
                "what it is in. Change it with `edits` whose text is all ASCII"
            )

    def _adapt_to_file(self, original: str, text: str) -> str:
        """Give a model's text the file's own line ends, and put back secrets that the repository holds.

        A model is shown LF line ends, and placeholders instead of secrets.
        """
        if original.count("\r\n") * 2 > original.count("\n"):
            text = re.sub(r"\r?\n", "\r\n", text)
        elif "\n" in original and "\r" not in original:
            text = text.replace("\r\n", "\n")
        for secret, placeholder in self._redact.placeholders_in(text).items():
            search = ("grep", "-lF", "-f", "-", self._commit)
            if secret in original or self._git.run(*search, stdin=secret.encode(), ok=(0, 1)):
                text = text.replace(placeholder, secret)  # the repository already contains it
            elif placeholder not in original:
                raise InvalidReply(f"{placeholder} stands for a secret, which must not be written to a file")
        return text

    def _file(self, path: str, text: str) -> File:
        new_mode = "100755" if text.startswith("#!") else FILE
        mode = self._entries[path].mode if path in self._entries else new_mode
        return File(mode, text_files.encode(text, like=self._original(path)))
