"""Applying a parsed patch to file contents in memory."""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roundtable.core.errors import BadPatch, GitError
from roundtable.core.scratch import scratch_folder
from roundtable.patches.diffs import FilePatch
from roundtable.patches.hunks import Span, apply_hunks
from roundtable.workspace.git import FILE, SYMLINK, Git
from roundtable.workspace.git import File as File

MAX_FILE_BYTES = 32 * 2**20
EXECUTABLE = "100755"


@dataclass
class Edit:
    """A path's file before and after a patch; None means no file. A rename is two edits."""

    before: File | None
    after: File | None
    hunks: list[Span] = field(default_factory=list)


def applied(
    patches: list[FilePatch],
    files: Mapping[str, File | None],
    earlier: Callable[[FilePatch], Iterable[File]],
    env: Mapping[str, str],
) -> dict[str, Edit]:
    """Apply patches to `files`, and return an edit for each path that changes. Raises `BadPatch`.

    If a patch does not fit its file, the older versions of the file that `earlier` returns are tried. The
    first version that fits becomes the edit's `before`.
    """
    edits = {path: Edit(file, file) for path, file in files.items()}
    for patch in patches:  # remove renamed files first, so that two files can swap names
        if patch.old and patch.new and patch.old != patch.new and not patch.keeps_old:
            edits[patch.old].after = None
    for patch in patches:
        in_place = patch.new in (None, patch.old)
        source = (edits[patch.old].after if in_place else files[patch.old]) if patch.old else None
        edit = edits[patch.name]
        if not in_place and edit.after:
            raise BadPatch(f"{patch.name} exists already, and the patch would create it; patch it instead")
        try:
            edit.after, edit.hunks = _result(patch, source, env)
        except BadPatch:
            if not (
                in_place
                and source == edit.before
                and _apply_to_earlier_version(edit, patch, earlier(patch), env)
            ):
                raise
    if not (changed := {path: edit for path, edit in edits.items() if edit.before != edit.after}):
        raise BadPatch(f"the patch changes nothing in {patches[0].name}")
    return changed


def _apply_to_earlier_version(
    edit: Edit, patch: FilePatch, versions: Iterable[File], env: Mapping[str, str]
) -> bool:
    """Apply a patch to the first version that it fits, updating `edit`. Return whether any version fit."""
    for version in versions:
        try:
            edit.after, edit.hunks = _result(patch, version, env)
        except BadPatch:
            continue
        edit.before = version
        return True
    return False


def _result(patch: FilePatch, source: File | None, env: Mapping[str, str]) -> tuple[File | None, list[Span]]:
    """Return the file that one patch produces (None if deleted), and the lines that each hunk covered."""
    only_adds = patch.hunks and all(line.sign == "+" for hunk in patch.hunks for line in hunk.lines)
    if patch.old and source is None and not (only_adds and patch.old == patch.new):
        raise BadPatch(f"{patch.old}: hunk 1 does not apply: there is no such file. Paths are from the root")
    if source and source.mode == SYMLINK and patch.old_mode != SYMLINK and (patch.hunks or patch.binary):
        raise BadPatch(f"{patch.old} is a symlink, and a patch may not go through one; patch the file itself")
    if (
        only_adds
        and source
        and source.data
        and not patch.index
        and [each.start for each in patch.hunks] == [0]
    ):
        why = "it may be the whole file, or go before it. Give lines of context"
        raise BadPatch(f"{patch.name}: hunk 1 is written as for an empty file, and this one is not: {why}")
    data, spans = source.data if source else b"", list[Span]()
    if patch.binary:
        data = _binary(patch, data, env)
    elif patch.hunks:
        data, spans = apply_hunks(patch, data)
        _require_small(patch, len(data))  # a larger file could be neither patched again nor rolled back
    if patch.new is None:
        if data.strip() and patch.hunks:
            raise BadPatch(f"{patch.name}: hunk 1 deletes the file, which has more lines than it shows")
        # git shows no lines of an empty or a binary file, so only its object id can be checked.
        if (
            source
            and (patch.binary or _matches_old_id(b"", patch))
            and not _matches_old_id(source.data, patch)
        ):
            raise BadPatch(
                f"{patch.name}: hunk 1 deletes the file, which has changed since the patch was made"
            )
        return None, spans
    mode = patch.mode or (source.mode if source else FILE)
    if mode == SYMLINK:
        _require_safe_symlink(patch.name, data)
    elif not re.fullmatch(r"100[0-7]{3}", mode):
        raise BadPatch(f"{patch.name}: mode {mode[:20]} is that of no file; a submodule cannot be patched")
    else:
        mode = EXECUTABLE if int(mode, 8) & 0o100 else FILE
    return File(mode, data), spans


def _matches_old_id(data: bytes, patch: FilePatch) -> bool:
    """Return whether the data has the patch's old object id. True if the patch gives no id."""
    return has_id(data, patch.index.partition("..")[0])


def has_id(data: bytes, object_id: str) -> bool:
    """Return whether a blob with this data has an object id, which may be abbreviated."""
    blob = b"blob %d\0%b" % (len(data), data)
    return any(hashlib.new(kind, blob).hexdigest().startswith(object_id) for kind in ("sha1", "sha256"))


def _require_small(patch: FilePatch, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadPatch(f"{patch.name} would be over the limit of {MAX_FILE_BYTES // 2**20} MiB")


def _require_safe_symlink(path: str, data: bytes) -> None:
    """Refuse a symlink whose target could be outside the project, or in .git or .roundtable."""
    if len(data) > 1024:
        raise BadPatch(f"{path}: a symlink's target is too long")
    target = os.fsdecode(data)
    names = posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).lower().split("/")
    climbs_back = re.search(r"(^|/)(?!\.\.?/)[^/]+/(.*/)?\.\.(/|$)", target)  # `x/..`, and x may be a link
    if (
        not target.isprintable()
        or not target
        or climbs_back
        or {"", "..", ".git", ".roundtable"} & set(names)
    ):
        raise BadPatch(f"{path}: a symlink must lead straight to a file of the project")


def _binary(patch: FilePatch, data: bytes, env: Mapping[str, str]) -> bytes:
    """Apply a binary patch with git, which checks the old and new content against the patch's ids."""
    sizes = [
        int(size) for line in patch.binary for size in re.findall(r"^(?:literal|delta) (\d{1,18})", line)
    ]
    _require_small(patch, max(sizes, default=0))
    if patch.new is None:
        return b""
    is_new = "new file mode 100644\n" * (patch.old is None)
    text = f"diff --git a/f b/f\n{is_new}index {patch.index}\n" + "\n".join(patch.binary).rstrip() + "\n\n"
    with scratch_folder() as folder:
        file, git = Path(folder, "f"), Git(Path(folder), env, ("-c", "core.autocrlf=false"))
        git.run(
            "init", "-q", "--template=", f"--object-format={'sha256' if len(patch.index) > 100 else 'sha1'}"
        )
        if patch.old:
            file.write_bytes(data)
        try:
            git.run("apply", stdin=text.encode())
        except GitError:
            why = "it is damaged, or the file has changed. Make it again with `git diff --binary`"
            raise BadPatch(f"{patch.name}: hunk 1, which is binary, does not apply: {why}") from None
        _require_small(patch, file.stat().st_size)  # a small delta can make a large file
        return file.read_bytes()
