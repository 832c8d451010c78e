"""Three-way merge of an edit into a file that has changed since the edit was made.

git treats changes on adjacent lines as a conflict. So each symbol that only one side changed is first
reverted, git merges what remains, and then those symbols get their new texts.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from roundtable.core.errors import GitError, RoundtableError
from roundtable.core.outages import outage_in
from roundtable.core.scratch import scratch_folder
from roundtable.patches.apply import Edit, File
from roundtable.patches.hunks import lines_of
from roundtable.patches.outline import Outline, outline, spliced, texts
from roundtable.patches.scope import Scope
from roundtable.symbols import Symbol
from roundtable.workspace.git import SYMLINK, Git

_BODIES = ("function", "method", "constructor")  # if both sides change one of these, they conflict


class Conflict(RoundtableError):
    """The text that a patch changes has itself changed since the patch was made."""

    def __init__(self, path: str, hunk: int, what: str) -> None:
        super().__init__(f"{path}: hunk {hunk} no longer applies: {what} since the patch was made")
        self.path = path


class _MergeFailure(Exception):
    """The two sides cannot be merged. `symbol` is the one that both changed, if that is known."""

    def __init__(self, symbol: Symbol | None = None) -> None:
        self.symbol = symbol


class _Text(NamedTuple):
    """One version of a file, with its symbols."""

    source: bytes
    symbols: Outline

    def of(self, scope: Scope) -> list[bytes]:
        """Return the text of each definition with this scope."""
        return texts(self.source, self.symbols.get(scope, ()))

    def with_texts(self, new: Mapping[Scope, list[bytes]]) -> bytes:
        """Return the source with the definitions of these scopes replaced by the given texts."""
        if any(len(self.of(scope)) != len(each) for scope, each in new.items()):
            raise _MergeFailure
        return spliced(
            self.source, [pair for scope in new for pair in zip(self.symbols[scope], new[scope], strict=True)]
        )


def merged(
    path: str,
    edit: Edit,
    now: File | None,
    env: Mapping[str, str],
    is_union: Callable[[str], bool] = lambda _: False,
) -> File | None:
    """Merge an edit into the file as it is `now`. Return the result (None if deleted) or raise `Conflict`.

    `is_union` says whether a path is marked `merge=union`, so that it keeps the lines of both sides.
    """
    base, ours = edit.before, edit.after
    if now in (base, ours):
        return ours
    keeps_both = is_union(path)
    if keeps_both and ours and not base:  # both sides have created it
        base = File(ours.mode, b"")
    if not (base and ours and now):
        what = "has been created" if not base else "has been deleted or moved" if not now else "has changed"
        raise Conflict(path, 1, f"the file {what}")
    mode = now.mode if ours.mode == base.mode else ours.mode
    try:
        if SYMLINK in (base.mode, ours.mode, now.mode):
            raise _MergeFailure
        if keeps_both:  # the lines that are there already come first
            return File(mode, _by_lines(base.data, now.data, ours.data, env, "--union"))
        return File(mode, _contents(path, base.data, ours.data, now.data, env))
    except _MergeFailure as failure:
        what = failure.symbol.name if failure.symbol else "the text that it changes"
        number = _hunk_at_fault(edit, base.data, now.data, failure.symbol)
        raise Conflict(path, number, f"{what} has changed") from None


def _contents(path: str, base: bytes, ours: bytes, theirs: bytes, env: Mapping[str, str]) -> bytes:
    """Return the three-way merge of a file's contents, or raise `_MergeFailure`."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours

    def parsed(source: bytes) -> _Text:
        return _Text(source, outline(path, source))

    was, sides = parsed(base), (parsed(ours), parsed(theirs))

    def around(new: dict[Scope, list[bytes]]) -> bytes:
        """Merge everything but the symbols in `new` line by line, then give those their new texts."""
        old = {scope: was.of(scope) for scope in new}
        rests = [parsed(side.with_texts(old)) for side in sides]
        for scope, definitions in was.symbols.items():
            is_a_body = definitions[0].kind in _BODIES
            if is_a_body and len({tuple(each.of(scope)) for each in (was, *rests)}) == 3:
                raise _MergeFailure(definitions[0])
        rest = parsed(_by_lines(base, rests[0].source, rests[1].source, env))
        # With a syntax error a symbol may now end elsewhere, and its new text would replace the wrong span.
        if any(each.of(scope) != old[scope] for each in (*rests, rest) for scope in new):
            return around({})
        return rest.with_texts(new)

    return around(dict(_changed_by_one(was, *sides)))


def _changed_by_one(was: _Text, ours: _Text, theirs: _Text) -> Iterator[tuple[Scope, list[bytes]]]:
    """Yield the outermost symbols that only one side changed, with their new texts."""
    taken: set[Scope] = set()
    for scope in sorted(was.symbols, key=len):
        old, versions = was.of(scope), (ours.of(scope), theirs.of(scope))
        if any(scope[:depth] in taken for depth in range(len(scope))):
            continue
        if old in versions and versions[0] != versions[1] and len(versions[0]) == len(versions[1]):
            taken.add(scope)
            yield scope, versions[versions[0] == old]


def _by_lines(base: bytes, ours: bytes, theirs: bytes, env: Mapping[str, str], *options: str) -> bytes:
    if base in (ours, theirs):
        return theirs if base == ours else ours
    with scratch_folder() as folder:
        files = {Path(folder, "ours"): ours, Path(folder, "base"): base, Path(folder, "theirs"): theirs}
        for file, content in files.items():
            file.write_bytes(content)
        try:
            return Git(Path(folder), env).run("merge-file", "--stdout", "--quiet", *options, *files)
        except GitError as error:
            if outage_in(error):
                raise
            raise _MergeFailure from None  # a conflict, or files that are binary


def _hunk_at_fault(edit: Edit, base: bytes, now: bytes, symbol: Symbol | None) -> int:
    """Return the number of the hunk to blame for a conflict, counted from 1."""
    lines = lines_of(base)
    for number, (start, end) in enumerate(edit.hunks, start=1):
        if (
            (start < symbol.end_line and end >= symbol.start_line)
            if symbol
            else b"".join(lines[start:end]) not in now
        ):
            return number
    return 1
