"""What a person should know about the files of a change: stray files, a large diff, and unplanned files.

An ordinary change must give no item, so each rule leans towards silence.
"""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath

from roundtable.checks.attention import Attention, about_files
from roundtable.checks.planned_files import PlannedFiles
from roundtable.workspace.excludes import is_leftover
from roundtable.workspace.file_changes import FileChange, file_changes
from roundtable.workspace.git import Entry, Git

LARGE_FILE_BYTES = 2**20
LARGE_CHANGE_LINES = 2000  # added and removed
REFORMATTED_LINES = 300
_BINARY_LEFTOVER = re.compile(r"core(\.\d+)?|.+\.(o|class|py[co]|exe)")
_SCRATCH = re.compile(r"(scratch|tmp|untitled)\d*\.\w+|(test[_-])?(out|output|results?)\.txt|.+\.out", re.I)
_COPY_SUFFIX = re.compile(r"(?<=.)[._-](old|orig(inal)?|bak|backup|copy)\d*$")
_PROGRAM_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_TEST_DATA = re.compile(r"(^|/)_*(fixtures?|test_?data|snapshots|golden|tests?/(\w+/)?(data|resources))_*/")


def file_attention(git: Git, start: str, change: str, *, planned: str | None) -> list[Attention]:
    """Return the `outside_plan`, `stray_file` and `large_diff` items of a change.

    `planned` is the text of the task and the plan, or None if there is none.
    """
    files, existing = file_changes(git, start, change), git.entries(start)
    plan = PlannedFiles(planned or "", {*existing, *(file.path for file in files)})
    new = [file for file in files if not (file.path in existing or plan.names_file(file.path))]
    leftovers = _leftovers(new, existing)
    large = [file.path for file in new if _is_large(file) and file.path not in leftovers]
    stray = {*leftovers, *large}
    outside = plan.outside([file for file in files if file.path not in stray])
    return [
        *about_files("outside_plan", "The task and the plan do not mention these changed files", outside),
        *about_files("stray_file", "These new files look like backups, logs or other leftovers", leftovers),
        *about_files("stray_file", f"These new files are over {LARGE_FILE_BYTES // 2**20} MiB", large),
        *_large_diffs(files),
    ]


def _leftovers(new: list[FileChange], existing: Mapping[str, Entry]) -> list[str]:
    """Return the new files that look left behind, except where the repository keeps such files on purpose."""
    candidates = (file for file in new if not _TEST_DATA.search(file.path))
    found = [file.path for file in candidates if _looks_left_behind(file) or _is_copy(file, existing)]
    folders_of_logs = {PurePosixPath(path).parent for path in existing if path.endswith(".log")}
    return [
        path
        for path in found
        if not (path.endswith(".log") and PurePosixPath(path).parent in folders_of_logs)
    ]


def _looks_left_behind(file: FileChange) -> bool:
    name = PurePosixPath(file.path).name
    if (
        file.kind == "binary"
        and file.new
        and (_BINARY_LEFTOVER.fullmatch(name) or file.new.data.startswith(_PROGRAM_MARKS))
    ):
        return True
    return is_leftover(name) or bool(_SCRATCH.fullmatch(name))


def _is_copy(file: FileChange, existing: Mapping[str, Entry]) -> bool:
    """Return whether a new file holds the old text of a neighbour and is named after it, as calc_old.py."""
    path = PurePosixPath(file.path)
    original = existing.get(str(path.with_name(_COPY_SUFFIX.sub("", path.stem) + path.suffix)))
    return bool(original and file.new and original.object_id == file.new.entry.object_id)


def _is_large(file: FileChange) -> bool:
    is_expected = file.kind in ("lock file", "generated") or file.old
    return not is_expected and bool(file.new and file.new.entry.size > LARGE_FILE_BYTES)


def _large_diffs(files: list[FileChange]) -> list[Attention]:
    converted = [file.path for file in files if file.new_line_ends]
    items = about_files("large_diff", "The line ends were converted, so every line differs, in", converted)
    others = [file for file in files if not file.new_line_ends]

    layout = +Counter({file.path: sum(map(_reformatted_lines, file.hunks)) for file in others})
    sizes = +Counter({file.path: file.count("+") + file.count("-") for file in others})
    if layout.total() >= REFORMATTED_LINES:
        text = f"About {layout.total():,} lines were only reformatted, which hides the real change, in"
        items += about_files("large_diff", text, [path for path, _ in layout.most_common()])
    elif sizes.total() >= LARGE_CHANGE_LINES:
        text = f"The change is large: it adds or removes {sizes.total():,} lines, in"
        items += about_files("large_diff", text, [path for path, _ in sizes.most_common()])
    return items


def _reformatted_lines(hunk: str) -> int:
    """Return the size of a hunk in which nearly all words and operators stay as they were, or else 0."""
    removed, added = (re.findall(rf"(?m)^[{sign}](.*)", hunk) for sign in "-+")
    before, after = (
        Counter(re.findall(r"\w+|[-+*/%<>=!&|^]", " ".join(lines))) for lines in (removed, added)
    )
    different = (before - after).total() + (after - before).total()
    return max(len(removed), len(added)) if before and different * 25 <= before.total() else 0
