"""The changed working files that `git add` must not be given, since it would store them without a filter."""

import os
from collections.abc import Mapping

from roundtable.core.errors import FilterError, GitError
from roundtable.workspace import filters, missing_filters
from roundtable.workspace.contents import copies_of_encrypted, with_attributes_from
from roundtable.workspace.filters import Attributes, attributes_of
from roundtable.workspace.git import FILE, File, Git, pathspecs
from roundtable.workspace.sanitize import crosses_symlink


def unstorable_files(git: Git, changed: list[str], start: str | None = None) -> dict[str, FilterError | None]:
    """Return the paths to leave as the index has them, each with its error, or None if it has not changed.

    Give `start`, the index's commit, for an agent's changes: only the user may take a file out of its filter.
    """
    attributes = attributes_of(git, [path for path in changed if _is_file(git, path)])
    filtered = {path: each.filter for path, each in attributes.items() if each.filter}
    found: dict[str, FilterError | None] = dict.fromkeys(_holding_their_blobs(git, list(filtered)))
    for name in set(filtered.values()):
        paths = [path for path in filtered if filtered[path] == name and path not in found]
        found |= _failures(git, start, name, paths)
    if not start:
        return found
    found |= _taken_out_of_filters(git, start, changed, attributes)
    unfiltered = {path for path, each in attributes.items() if not each.may_be_encrypted}
    if unfiltered and (others := set(changed) - unfiltered):
        found |= copies_of_encrypted(
            git, start, others, unfiltered, lambda path: (git.cwd / path).read_bytes()
        )
    return found


def _taken_out_of_filters(
    git: Git, start: str, changed: list[str], attributes: Mapping[str, Attributes]
) -> dict[str, FilterError]:
    """Return the files that lose a filter which they had in `start`, and the .gitattributes that do that."""
    before = attributes_of(git, attributes, start)
    lost = filters.losing_their_filter(before, attributes)
    rules = {
        path: File(FILE, (git.cwd / path).read_bytes()) if _is_file(git, path) else None
        for path in filter(filters.is_attributes_file, changed)
    }
    if rules:
        before |= attributes_of(git, [path for path in git.entries(start) if _is_file(git, path)], start)
        after = attributes_of(git, before, with_attributes_from(git, start, rules))
        lost += filters.losing_their_filter(before, after)
    return dict.fromkeys([*rules, *lost], filters.exposed(lost[0], before[lost[0]].filter)) if lost else {}


def _is_file(git: Git, path: str) -> bool:
    file = git.cwd / path
    return not crosses_symlink(git.cwd, file) and file.is_file()


def _holding_their_blobs(git: Git, paths: list[str]) -> list[str]:
    """Return the files that are as git stores them. Filtering one would encrypt it twice.

    git leaves a file so where it lacks the filter, as in a sandbox or a locked repository.
    """
    if not paths:
        return []
    staged = (
        record.partition("\t") for record in git.records("ls-files", "--stage", "--", *pathspecs(paths))
    )
    blobs = {path: details.split()[1] for details, _, path in staged}
    raw = git.text("hash-object", "--no-filters", "--stdin-paths", stdin=_quoted(paths)).split()
    return [path for path, blob in zip(paths, raw, strict=True) if blobs.get(path) == blob]


def _failures(git: Git, start: str | None, name: str, paths: list[str]) -> dict[str, FilterError]:
    """Try a filter on its files, without storing them."""
    if name not in filters.configured(git):
        needing = missing_filters.needing(git, start or git.commit_id("HEAD"), name, paths)
        return {path: filters.not_configured(path, name) for path in needing}
    try:
        if paths and name in filters.configured(git, "clean"):
            filters.requiring(git, [name]).run("hash-object", "--stdin-paths", stdin=_quoted(paths))
    except GitError as error:
        return {path: filters.failed(path, name, error) for path in paths}
    return {}


def _quoted(paths: list[str]) -> bytes:
    """Return paths as lines in git's quoting, in which a name may hold any byte."""
    return b"".join(b'"%b"\n' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path)) for path in paths)
