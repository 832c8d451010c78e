"""A change as a judge is shown it: the list of files, then every source hunk, in parts that fit a prompt."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from roundtable.checks.attention import Attention, about_files
from roundtable.core.text import keep_start, printable, shortened
from roundtable.workspace.file_changes import MAX_FILE_BYTES, FileChange, file_changes
from roundtable.workspace.git import SUBMODULE, SYMLINK, Git, display_path
from roundtable.workspace.lock_files import MANIFESTS_BY_LOCK_FILE

MAX_PARTS = 20  # each part costs a call to every judge
MAX_LISTED_FILES = 200
MIN_PART_CHARS = 200
_MODES = {SYMLINK: "symlink", SUBMODULE: "submodule", "100755": "executable"}
_PICTURE_FONT_OR_SOUND = re.compile(
    r"\.(png|jpe?g|gif|webp|avif|ico|bmp|woff2?|[ot]tf|mp[34]|ogg|wav)$", re.I
)
_LINE_GOES_ON = "\n\\ The line goes on\n"


@dataclass(frozen=True)
class ReviewDiff:
    """What the judges are shown of a change, and what they are not."""

    files: str  # a line for each file, which says why if the file is only named
    parts: list[str]  # at least one
    attention: list[Attention]


def diff_for_review(git: Git, start: str, change: str, max_chars: int) -> ReviewDiff:
    """Return the change in at most `MAX_PARTS` parts, each of at most `max_chars` characters.

    A `max_chars` below `MIN_PART_CHARS` is raised to it.
    """
    files, max_chars = file_changes(git, start, change), max(max_chars, MIN_PART_CHARS)
    source = [file for file in files if file.kind == "source"]
    parts, unshown = _parts(source, max_chars)
    if unshown:  # the smallest first, so that one huge file does not push the others out
        parts, unshown = _parts(sorted(source, key=lambda file: sum(map(len, file.hunks))), max_chars)

    reasons = {
        f"No judge saw all of these files, since the change is too long for {MAX_PARTS} calls": unshown,
        f"No judge saw these files, which are over {MAX_FILE_BYTES // 2**20} MiB": _written(
            files, "too large"
        ),
        "No judge saw these generated files": _written(files, "generated"),
        "No judge saw these binary files": [
            path for path in _written(files, "binary") if not _PICTURE_FONT_OR_SOUND.search(path)
        ],
        "No judge saw these new lock files, which have no manifest beside them": _lock_files_without_manifest(
            git, change, files
        ),
    }
    attention = [item for why, paths in reasons.items() for item in about_files("not_reviewed", why, paths)]
    return ReviewDiff(_list_of_files(files, set(unshown)), parts or ["(No source file changed.)"], attention)


def _written(files: list[FileChange], kind: str) -> list[str]:
    """Return the paths of the files of this kind that have new content."""
    return [
        file.path
        for file in files
        if file.kind == kind and file.new and not (file.old and file.old.entry == file.new.entry)
    ]


def _lock_files_without_manifest(git: Git, change: str, files: list[FileChange]) -> list[str]:
    new = [PurePosixPath(file.path) for file in files if file.kind == "lock file" and not file.old]
    present = git.entries(change) if new else {}
    return [
        str(path)
        for path in new
        if not any(str(path.with_name(name)) in present for name in MANIFESTS_BY_LOCK_FILE[path.name])
    ]


def _list_of_files(files: list[FileChange], unshown: set[str]) -> str:
    if len(files) > MAX_LISTED_FILES:  # the others are named in the parts
        files = sorted(files, key=lambda file: file.kind == "source" and file.path not in unshown)
    lines = [f"- {_name(file.path)}: {_description(file, file.path in unshown)}" for file in files]
    more = len(lines) - MAX_LISTED_FILES
    return "\n".join(lines[:MAX_LISTED_FILES] + [f"- and {more:,} more files"] * (more > 0))


def _description(file: FileChange, is_past_limit: bool) -> str:
    old, new = file.old, file.new
    if old and new:
        facts = ["changed" if old.path == new.path else f"renamed from {_name(old.path)}"]
    else:
        facts = ["added" if new else "deleted"]
    modes = [_MODES.get(version.entry.mode, "plain file") for version in (old, new) if version]
    if set(modes) != {"plain file"}:
        facts.append(modes[0] if len(set(modes)) == 1 else f"was {modes[0]}, now {modes[1]}")
    if file.new_line_ends:
        facts.append(f"line ends changed to {file.new_line_ends}")
    if file.kind != "source":
        facts += [f"{new.entry.size:,} bytes"] if new else []
        return f"{', '.join(facts)} ({file.kind}: not shown)"
    facts.append(f"+{file.count('+')} -{file.count('-')}")
    return ", ".join(facts) + (" (the change is too long: not shown in full)" if is_past_limit else "")


def _parts(files: list[FileChange], max_chars: int) -> tuple[list[str], list[str]]:
    """Pack the files into parts. Return the parts, and the paths of the files that did not wholly fit."""
    parts: list[str] = []
    for index, file in enumerate(files):
        for piece in _pieces(file, max_chars):
            if parts and len(parts[-1]) + len(piece) <= max_chars:
                parts[-1] += piece
            elif len(parts) < MAX_PARTS:
                parts.append(piece)
            else:
                return parts, [each.path for each in files[index:]]
    return parts, []


def _pieces(file: FileChange, max_chars: int) -> Iterator[str]:
    """Yield a file's diff in pieces that each have its header and fit a part."""
    header = shortened(_header(file), max_chars // 2) + "\n"
    room = max_chars - len(header)
    hunks = (piece for hunk in file.hunks for piece in _split_hunk(printable(hunk), room))
    return (header + text for text in _packed(hunks, room))


def _split_hunk(hunk: str, room: int) -> Iterator[str]:
    if len(hunk) <= room:
        yield hunk
        return
    heading, *lines = hunk.removesuffix("\n").split("\n")
    heading = heading[: heading.index("@@", 2) + 2]
    continued = f"{heading} (continued)\n"
    room -= len(continued)
    texts = _packed((piece for line in lines for piece in _split_line(line, room)), room)
    yield from (f"{heading}\n{text}" for text in islice(texts, 1))
    yield from (continued + text for text in texts)


def _split_line(line: str, room: int) -> Iterator[str]:
    """Yield a diff's line in pieces of at most `room` characters. Each piece starts with the line's sign."""
    sign, at, width = line[:1], 1, room - len(_LINE_GOES_ON) - 1
    while len(line) - at > width:
        piece = keep_start(line[at : at + width + 1], width) or line[at : at + width]
        yield sign + piece + _LINE_GOES_ON
        at += len(piece)
    yield f"{sign}{line[at:]}\n"


def _packed(texts: Iterable[str], room: int) -> Iterator[str]:
    """Join neighbouring texts for as long as they fit. Yields at least one text, which may be empty."""
    joined = ""
    for text in texts:
        if joined and len(joined) + len(text) > room:
            yield joined
            joined = ""
        joined += text
    yield joined


def _header(file: FileChange) -> str:
    """Return the lines that git would print above the file's hunks."""
    old, new = file.old, file.new
    before, after = _name(old.path if old else file.path), _name(file.path)
    lines = [f"diff --git a/{before} b/{after}"]
    if old and new:
        if old.entry.mode != new.entry.mode:
            lines += [f"old mode {old.entry.mode}", f"new mode {new.entry.mode}"]
        if old.path != new.path:
            lines += [f"rename from {before}", f"rename to {after}"]
    elif only := old or new:
        lines.append(f"{'new' if new else 'deleted'} file mode {only.entry.mode}")
    if file.hunks:
        lines += [
            f"--- {f'a/{before}' if old else '/dev/null'}",
            f"+++ {f'b/{after}' if new else '/dev/null'}",
        ]
    return "\n".join(lines)


def _name(path: str) -> str:
    """Return a path as one line of visible text."""
    return printable(display_path(path).replace("\n", "\\n"))
