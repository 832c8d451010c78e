"""Reading a commit's files through git's filters, and storing files as `git add` would.

A file's contents are what a person means by it: its blob or, if it has a filter, what that makes of the blob.
So they are neither ciphertext nor an LFS pointer, and they are in UTF-8 under any `working-tree-encoding`.
The contents of a filtered file must never become an object in the user's repository.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby

from roundtable.core.errors import FilterError, GitError
from roundtable.workspace import filters, missing_filters
from roundtable.workspace.filters import Attributes, attributes_of, empty_worktree
from roundtable.workspace.git import FILE, Entry, File, Git, display_path

MAX_LFS_BYTES = 32 * 2**20  # the contents of a larger file are its pointer


def read(git: Git, commit: str, entries: Mapping[str, Entry]) -> dict[str, bytes]:
    """Return the contents of entries, under the attributes of `commit`. Raises `FilterError`."""
    found, errors = _read(git, commit, entries, MAX_LFS_BYTES)
    if errors:
        raise errors[0]
    return found


def read_if_possible(
    git: Git, commit: str, entries: Mapping[str, Entry], max_lfs_bytes: int = MAX_LFS_BYTES
) -> dict[str, bytes]:
    """Return the contents of entries, or their blobs where a filter is not set up or fails."""
    if entries and filters.configured(git, "smudge"):
        return _read(git, commit, entries, max_lfs_bytes)[0]
    return _blobs(git, entries)


def _blobs(git: Git, entries: Mapping[str, Entry]) -> dict[str, bytes]:
    return dict(zip(entries, git.blobs([entry.object_id for entry in entries.values()]), strict=True))


def _read(
    git: Git, commit: str, entries: Mapping[str, Entry], max_lfs_bytes: int
) -> tuple[dict[str, bytes], list[FilterError]]:
    found, errors = _blobs(git, entries), []
    filtered = {
        path: each.filter
        for path, each in attributes_of(
            git, [path for path in entries if entries[path].is_file], commit
        ).items()
        if each.filter and (filters.lfs_size(found[path]) or 0) <= max_lfs_bytes
    }
    for name, paths in _by_filter(filtered):
        if name in filters.configured(git, "smudge"):
            try:
                found |= _checked_out(
                    filters.requiring(git, [name]), commit, {at: entries[at] for at in paths}
                )
            except GitError as error:
                errors.append(filters.failed(paths[0], name, error))
        elif name not in filters.configured(git):
            needing = missing_filters.needing(git, commit, name, paths)
            errors += [filters.not_configured(path, name) for path in needing]
    return found, errors


def store(git: Git, commit: str, files: Mapping[str, File | None]) -> dict[str, Entry | None]:
    """Store the contents that these paths get on top of `commit`, and return their entries.

    None stands for a deleted file. Raises `FilterError` rather than store a file in any other way.
    """
    tree = with_attributes_from(git, commit, files)
    written = {path: file for path, file in files.items() if file and file.mode.startswith("100")}
    attributes = attributes_of(git, written, tree)
    _require_filters_kept(git, commit, tree, files, attributes)
    converted = {
        path: attributes[path].filter
        for path, file in written.items()
        if any(attributes[path]) or b"\r\n" in file.data
    }
    as_they_are = {path: file for path, file in files.items() if file and path not in converted}
    blobs = dict(zip(as_they_are, git.write_blobs([file.data for file in as_they_are.values()]), strict=True))
    for name, paths in _by_filter(converted):
        if name and name not in filters.configured(git):
            for path in missing_filters.needing(git, commit, name, paths):
                raise filters.not_configured(path, name)
        contents = {path: written[path].data for path in paths}
        blobs |= _added(git, tree, name, contents | _encoded(git, tree, contents, attributes))
    return {path: file and Entry(file.mode, blobs[path]) for path, file in files.items()}


def commit_files(git: Git, parent: str, files: Mapping[str, File | None], message: str) -> str:
    """Store files on top of `parent`, and return the commit."""
    return git.commit(git.tree_with(parent, store(git, parent, files)), parent, message)


def with_attributes_from(git: Git, commit: str, files: Mapping[str, File | None]) -> str:
    """Return `commit`, or its tree with the .gitattributes among `files` if there are any."""
    changes = {
        path: file and Entry(file.mode, git.write_blobs([file.data])[0])
        for path, file in files.items()
        if filters.is_attributes_file(path)
    }
    return git.tree_with(commit, changes) if changes else commit


def from_blobs(git: Git, commit: str, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the working files that git would make of these blobs. It stores nothing."""
    with git.scratch_objects() as scratch:
        entries = (Entry(FILE, blob) for blob in scratch.write_blobs(list(blobs.values())))
        return _checked_out(scratch, commit, dict(zip(blobs, entries, strict=True)))


@contextlib.contextmanager
def readable_trees(
    git: Git, start: str, change: str, max_lfs_bytes: int = MAX_LFS_BYTES, *, text_only: bool = False
) -> Iterator[tuple[Git, str, str]]:
    """Yield a `Git` and two trees that differ as two commits do, with contents in place of filtered blobs.

    Whatever that `Git` writes is thrown away afterwards. With `text_only`, binary files stay as stored.
    """
    with git.scratch_objects() as scratch:
        has_filters = filters.configured(git, "smudge")
        paths = git.records("diff-tree", "-r", "--name-only", start, change) if has_filters else []

        def readable(commit: str) -> str:
            filtered = {path for path, each in attributes_of(git, paths, commit).items() if each.filter}
            if not filtered:
                return commit
            entries = git.entries(commit, filtered)
            files = {path: entry for path, entry in entries.items() if path in filtered and entry.is_file}
            found = read_if_possible(git, commit, files, max_lfs_bytes)
            found = {path: data for path, data in found.items() if not (text_only and b"\0" in data)}
            blobs = zip(found, scratch.write_blobs(list(found.values())), strict=True)
            changes = {path: Entry(files[path].mode, blob) for path, blob in blobs}
            return scratch.tree_with(commit, changes)

        yield scratch, readable(start), readable(change)


def copies_of_encrypted(
    git: Git, commit: str, changed: Iterable[str], unfiltered: Iterable[str], data_of: Callable[[str], bytes]
) -> dict[str, FilterError]:
    """Return an error for each `unfiltered` file that holds what a `changed` file had encrypted in `commit`.

    That is what renaming an encrypted file, or keeping a backup of it, leaves behind.
    """
    hidden = {
        path: each.filter
        for path, each in attributes_of(git, [*changed], commit).items()
        if each.may_be_encrypted
    }
    entries = git.entries(commit, hidden) if hidden else {}
    entries = {path: entry for path, entry in entries.items() if path in hidden and entry.is_file}
    if not entries:
        return {}
    versions = zip(read_if_possible(git, commit, entries).items(), _blobs(git, entries).values(), strict=True)
    names = {data: hidden[path] for (path, data), blob in versions if data and data != blob}
    return {path: filters.exposed(path, name) for path in unfiltered if (name := names.get(data_of(path)))}


def _require_filters_kept(
    git: Git, commit: str, tree: str, files: Mapping[str, File | None], attributes: Mapping[str, Attributes]
) -> None:
    """Refuse a change that takes an encrypted file out of its filter. `tree` has the new attributes."""
    if tree != commit:
        paths = [path for path in {*git.entries(commit), *files} if files.get(path, True)]
        before = attributes_of(git, sorted(paths), commit)
        for path in filters.losing_their_filter(before, attributes_of(git, before, tree)):
            raise filters.exposed(path, before[path].filter)
    unfiltered = {
        path: file.data
        for path, each in attributes.items()
        if not each.may_be_encrypted and (file := files[path])
    }
    if unfiltered and (others := files.keys() - unfiltered.keys()):
        for error in copies_of_encrypted(git, commit, others, unfiltered, unfiltered.__getitem__).values():
            raise error


def _by_filter(names: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    """Group paths by the name of their filter."""
    groups = groupby(sorted(names, key=names.__getitem__), key=names.__getitem__)
    return [(name, list(paths)) for name, paths in groups]


def _checked_out(git: Git, commit: str, entries: Mapping[str, Entry]) -> dict[str, bytes]:
    with empty_worktree(git, commit, entries) as place:
        place.stage({path: Entry(FILE, entry.object_id) for path, entry in entries.items()})
        place.run("checkout-index", "-z", "--stdin", stdin=_listed(entries))
        return {path: (place.cwd / path).read_bytes() for path in entries}


def _added(git: Git, tree: str, name: str, working: Mapping[str, bytes]) -> dict[str, str]:
    """Add working files that all have the filter `name`, or none, and return their blobs."""
    cleans = name and name in filters.configured(git, "clean")
    with empty_worktree(filters.requiring(git, [name] if cleans else []), tree, working) as place:
        for path, data in working.items():
            (place.cwd / path).parent.mkdir(parents=True, exist_ok=True)
            (place.cwd / path).write_bytes(data)
        try:
            place.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=_listed(working))
        except GitError as error:
            raise filters.failed(next(iter(working)), name, error) if name else error from None
        entries = place.entries(place.text("write-tree"), working)
    return {path: entries[path].object_id for path in working}


def _encoded(
    git: Git, tree: str, contents: Mapping[str, bytes], attributes: Mapping[str, Attributes]
) -> dict[str, bytes]:
    """Return the working files of those contents that have a `working-tree-encoding`."""
    texts = {path: data for path, data in contents.items() if attributes[path].encoding}
    smudging = filters.configured(git, "smudge") if texts else set()  # these give working files
    texts = {path: data for path, data in texts.items() if attributes[path].filter not in smudging}
    working = from_blobs(git, tree, texts) if texts else {}
    for path, data in working.items():
        # Where git cannot encode a file, it only warns, and leaves it in UTF-8.
        encoding, wide = attributes[path].encoding, re.findall(rb"[\0\x80-\xff]+", texts[path])
        is_left = wide and re.findall(rb"[\0\x80-\xff]+", data) == wide
        if is_left and encoding.upper().replace("-", "") != "UTF8":
            raise FilterError(
                f"{display_path(path)} has `working-tree-encoding={encoding}`, and cannot be written in it",
                fix="give it as UTF-8 text, with only the characters that this encoding has",
            )
    return working


def _listed(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
