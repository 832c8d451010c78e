"""A parser for unified diffs, as git or a model writes them.

Models miscount, so a hunk's line counts are only a hint. Anything ambiguous is refused.
"""

import codecs
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from roundtable.core.errors import BadPatch
from roundtable.core.text import one_line

MAX_PATCH_BYTES = 2 * 2**20
MAX_FILES = 2000
_RANGES = re.compile(r"@@+ *-(\d{1,9})(?:,(\d{1,9}))? +\+\d{1,9}(?:,(\d{1,9}))? *@@")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_EPOCH = re.compile(r"\t(1970-01-01 \d\d:\d\d:00|1969-12-31 \d\d:\d\d:00)")  # how `diff -N` marks no file
_GIT_HEADER = re.compile(
    r"((?:new file|deleted file|old|new) mode|(?:rename|copy) (?:from|to)|(?:\w*similarity )?index) (.+)"
)


class Line(NamedTuple):
    """One line of a hunk."""

    sign: str  # " ", "-" or "+"
    text: bytes  # with its line end, if it has one


@dataclass
class Hunk:
    """One `@@` section of a diff."""

    header: str
    start: int | None  # the first old line according to the header, counted from 0
    lines: list[Line]


@dataclass
class FilePatch:
    """The part of a diff that concerns one file."""

    old: str | None  # None: the file is new
    new: str | None  # None: the file is deleted
    old_mode: str | None = None
    mode: str | None = None
    keeps_old: bool = False  # a copy, not a rename
    hunks: list[Hunk] = field(default_factory=list)
    index: str = ""  # OLD..NEW, git's ids of the two contents
    binary: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.new or self.old or ""


def parse(patch: str) -> list[FilePatch]:
    """Parse a diff into one patch for each file, or raise a `BadPatch` that says what to fix."""
    if not patch.strip():
        raise BadPatch("the patch is empty; send a unified diff, as `git diff` prints it")
    if len(patch.encode()) > MAX_PATCH_BYTES:
        raise BadPatch(
            f"the patch is over the limit of {MAX_PATCH_BYTES // 2**20} MiB; split it into several"
        )
    if not re.search(r"(?<!\r)\n", patch):  # the patch itself was saved with CRLF
        patch = patch.replace("\r\n", "\n")
    files = _Reader(patch.lstrip("\ufeff").removesuffix("\n").split("\n")).files()
    if not files:
        raise BadPatch("the patch is not a unified diff: it needs lines `--- a/PATH`, `+++ b/PATH` and `@@`")
    if len(files) > MAX_FILES:
        raise BadPatch(f"the patch changes more than {MAX_FILES} files; split it into several")
    return files


class _Reader:
    """Reads a diff's lines in order, skipping any prose around the files."""

    def __init__(self, lines: list[str]) -> None:
        self._lines, self._at, self._is_fenced = lines, 0, False

    def files(self) -> list[FilePatch]:
        found: list[FilePatch] = []
        while self._at < len(self._lines):
            line = self._lines[self._at]
            if line.startswith("diff --git ") or self._names_a_file(self._at):
                found.append(self._file())
            elif line.startswith("@@"):
                raise BadPatch(
                    f"line {self._at + 1} of the patch begins a hunk, and no `---` and `+++` name its file"
                )
            elif line.startswith("--- ") and self._peek(1).startswith("+++ "):
                raise BadPatch(
                    f"{one_line(self._peek(1)[4:], 200)}: hunk 1 is missing; it begins with a line `@@`"
                )
            elif line.startswith(("Binary files ", "Only in ")):
                raise BadPatch(
                    f"the patch lacks the content of `{one_line(line, 200)}`; use `git diff --binary`"
                )
            else:  # prose, or a mail's headers
                self._is_fenced |= line.startswith("```")
                self._at += 1
        return found

    def _peek(self, ahead: int = 0) -> str:
        return self._lines[self._at + ahead] if self._at + ahead < len(self._lines) else ""

    def _names_a_file(self, at: int) -> bool:
        """Return whether a file header (`---`, `+++`, `@@`) starts at this line.

        All three lines are checked, because a hunk may remove a line that starts with two dashes.
        """
        starts = ("--- ", "+++ ", "@@")
        return len(lines := self._lines[at : at + 3]) == 3 and all(map(str.startswith, lines, starts))

    def _file(self) -> FilePatch:
        headers: dict[str, str] = {}
        old = new = None
        if is_git_diff := self._peek().startswith("diff --git "):
            old = new = _name_in_both_halves(self._peek().removeprefix("diff --git ").rstrip())
            self._at += 1
            while header := _GIT_HEADER.fullmatch(self._peek().rstrip("\r")):
                headers[header[1]], self._at = header[2], self._at + 1
        if self._peek().startswith("--- ") and self._peek(1).startswith("+++ "):
            old, new = _names(self._peek()[4:], self._peek(1)[4:], new, is_git_diff)
            self._at += 2
        for how in ("rename", "copy"):
            if f"{how} from" in headers and f"{how} to" in headers:
                old, new = _unquoted(headers[f"{how} from"]), _unquoted(headers[f"{how} to"])
        index, _, same_mode = headers.get("index", "").partition(" ")
        file = FilePatch(
            old=None if "new file mode" in headers else old,
            new=None if "deleted file mode" in headers else new,
            old_mode=headers.get("old mode") or headers.get("deleted file mode") or same_mode or None,
            mode=headers.get("new mode") or headers.get("new file mode"),
            keeps_old="copy from" in headers,
            index=index,
        )
        if not file.name:
            raise BadPatch(f"no file is named in the header that ends at line {self._at} of the patch")
        if self._peek() == "GIT binary patch":
            file.binary = self._section()
        while self._peek().startswith("@@"):
            file.hunks.append(self._hunk(f"{file.name}: hunk {len(file.hunks) + 1}", file.old is None))
        needs_no_hunk = file.mode or file.old != file.new or self._peek().startswith("Binary")
        if not (file.hunks or file.binary or (needs_no_hunk and not self._changes_follow())):
            raise BadPatch(f"{file.name}: hunk 1 is missing; it begins with a line `@@`")
        return file

    def _changes_follow(self) -> bool:
        """Return whether changed lines follow without an `@@`. They would be skipped as prose."""
        at = self._at
        while at < len(self._lines) and self._lines[at][:1] in " \r":
            at += 1
        line = self._peek(at - self._at)
        return line.startswith(("+", "-")) and line != "-- " and not self._names_a_file(at)

    def _section(self) -> list[str]:
        """Consume and return the current line and those up to the next hunk or file."""
        start, self._at = self._at, self._at + 1
        while self._at < len(self._lines):
            if self._peek().startswith(
                ("@@", "diff -", "Index: ", "Binary files ", "Only in ")
            ) or self._names_a_file(self._at):
                break
            self._at += 1
        return self._lines[start : self._at]

    def _hunk(self, where: str, is_new: bool) -> Hunk:
        first_line = self._at + 2
        header, *section = self._section()
        ranges = _RANGES.match(header)
        length = next((at for at, line in enumerate(section) if line[:1] not in " +-\\\r"), len(section))
        counted = ranges and _length_by_counts(section[:length], int(ranges[2] or 1), int(ranges[3] or 1))
        if counted is None:
            while length and section[length - 1] in ("", "\r"):
                length -= 1
        body, rest = (
            section[: counted or length],
            [line for line in section[counted or length :] if line.strip()],
        )
        # A ``` line that is followed by more hunk lines belongs to the file, and does not end the patch.
        goes_on = any(line.startswith((" ", "+", "-")) for line in section[length + 1 : length + 2])
        is_fence = rest and self._is_fenced and rest[0].startswith("```") and (counted or not goes_on)
        is_closed = rest and (rest[0] == "-- " or is_fence)
        if rest and not is_closed and (not counted or any(line[0] in "+-" for line in rest)):
            line = first_line + section.index(rest[0], len(body))
            raise BadPatch(f"{where}: line {line} of the patch starts with none of ` `, `+` and `-`")
        lines = _parse_lines(body)
        is_an_empty_file = is_new and not lines and ranges and ranges[3] == "0"
        if all(line.sign == " " for line in lines) and not is_an_empty_file:
            raise BadPatch(f"{where} changes nothing: no line of it starts with `+` or `-`")
        has_old_lines = any(line.sign != "+" for line in lines)
        return Hunk(one_line(header, 100), ranges and max(int(ranges[1]) - has_old_lines, 0), lines)


def _length_by_counts(body: list[str], old: int, new: int) -> int | None:
    """Return a hunk's number of lines according to its header, or None if the counts do not fit."""
    for at, line in enumerate([*body, ""]):
        if old == new == 0 and not line.startswith("\\"):
            is_over = line == "-- " or not any(each.strip() for each in body[at:])
            return at if is_over and at else None
        old, new = old - (line[:1] not in ("+", "\\")), new - (line[:1] not in ("-", "\\"))
    return None


def _parse_lines(body: list[str]) -> list[Line]:
    lines: list[Line] = []
    for line in body:
        if line in ("", "\r"):  # an empty line of context that has lost its space
            lines.append(Line(" ", f"{line}\n".encode()))
        elif line[0] in " +-":
            lines.append(Line(line[0], f"{line[1:]}\n".encode()))
        elif line[0] == "\\" and lines:  # no newline at end of file
            lines[-1] = Line(lines[-1].sign, lines[-1].text.removesuffix(b"\n"))
    return lines


def _name_in_both_halves(names: str) -> str | None:
    """Return NAME from `a/NAME b/NAME`, where it may contain spaces. None if the two names differ.

    A rename gives its names on other lines.
    """
    quoted = re.fullmatch(f"({_QUOTED}) ({_QUOTED})", names)
    old, new = map(
        _unquoted, quoted.groups() if quoted else (names[: len(names) // 2], names[len(names) // 2 + 1 :])
    )
    if old == new:
        return new
    return new.partition("/")[2] if old.partition("/")[2] == new.partition("/")[2] else None


def _names(
    old_text: str, new_text: str, known: str | None, is_git_diff: bool
) -> tuple[str | None, str | None]:
    """Return the old and new paths from the `---` and `+++` lines, without prefixes. None means no file."""
    old, new = (_unquoted(text.partition("\t")[0].strip()) for text in (old_text, new_text))
    is_new, is_gone = (
        name == "/dev/null" or bool(_EPOCH.search(text)) for name, text in ((old, old_text), (new, new_text))
    )
    if known and known in (old, new, old.partition("/")[2], new.partition("/")[2]):
        old = new = known
    elif (
        old != new and old.partition("/")[2] == new.partition("/")[2] != "" and "/dev/null" not in (old, new)
    ):
        old = new = new.partition("/")[2]  # a/ and b/, or two folders that were compared
    elif old.startswith("a/") or new.startswith("b/"):
        old, new = old.removeprefix("a/"), new.removeprefix("b/")
    if not is_git_diff and old.startswith(new):  # x.orig and x
        old = new
    elif not is_git_diff and new.startswith(f"{old}."):  # x and x.new
        new = old
    return None if is_new else old, None if is_gone else new


def _unquoted(name: str) -> str:
    if not re.fullmatch(_QUOTED, name):
        return name
    try:
        return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        raise BadPatch(f"the file name {one_line(name, 200)} is not UTF-8") from None
