"""Reading the files of one commit."""

from functools import cached_property

from roundtable.symbols.source import MAX_SOURCE_BYTES
from roundtable.workspace import contents
from roundtable.workspace.git import Entry, Git
from roundtable.workspace.tree_objects import folders_holding


class Snapshot:
    """The files of a commit. Each is read when it is first needed."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git, self.commit = git, commit
        self._texts: dict[str, str] = {}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return self._git.entries(self.commit)

    @cached_property
    def folders(self) -> set[str]:
        return {folder.removesuffix("/") or "." for folder in folders_holding(self.entries)}

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def text(self, path: str) -> str:
        """Return a file's text without a BOM and with LF line ends. `to_bytes` restores any invalid bytes.

        The text is empty for a missing file, a symlink, a submodule or a file over `MAX_SOURCE_BYTES`.
        """
        self.load([path])
        return self._texts.get(path, "")

    def load(self, paths: list[str]) -> None:
        """Read several files with one git process."""
        if wanted := [path for path in paths if path not in self._texts and self.is_readable(path)]:
            entries = {path: self.entries[path] for path in wanted}
            for path, data in contents.read_if_possible(
                self._git, self.commit, entries, MAX_SOURCE_BYTES
            ).items():
                self._texts[path] = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")

    def files_with_word(self, word: str) -> list[str]:
        found = self._git.records(
            "grep", "-lIwF", "--full-name", "-e", word, self.commit, "--", ":/", ok=(0, 1)
        )
        return [each.partition(":")[2] for each in found]

    def is_readable(self, path: str) -> bool:
        entry = self.entries.get(path)
        return bool(entry and entry.mode.startswith("100") and entry.size <= MAX_SOURCE_BYTES)


def to_bytes(text: str) -> bytes:
    """Encode text that `Snapshot.text` returned."""
    return text.encode(errors="surrogateescape")


def to_text(source: bytes) -> str:
    return source.decode(errors="surrogateescape")
