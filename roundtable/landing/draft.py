"""Turning a patch's text into a revision: each file as it was, and as the patch leaves it."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterator
from functools import partial

from roundtable.core.errors import BadPatch, FilterError, GitError
from roundtable.core.text import listing
from roundtable.landing.inspection import normalize_patch_path, path_problems
from roundtable.landing.proposal_commands import Revision
from roundtable.landing.records import Change
from roundtable.landing.repository import LandingRepo
from roundtable.landing.stored_patches import edits_of_stored_files, readable_patch
from roundtable.landing.targets import Target
from roundtable.patches.apply import Edit, File, applied
from roundtable.patches.diffs import FilePatch, parse
from roundtable.patches.merge import Conflict, merged
from roundtable.patches.secrets import added_secrets
from roundtable.workspace import contents
from roundtable.workspace.git import Entry

RECENT_LANDINGS = 50


def draft(
    repo: LandingRepo, target: Target, db: sqlite3.Connection, patch: str, has_git_paths: bool
) -> Revision:
    """Apply a patch in memory and return the resulting revision, or raise `BadPatch`.

    With `has_git_paths`, the patch's paths are known to start at the top of the git repository. Otherwise
    they may start there or at the project root, and the function guesses which.
    """
    patches = parse(patch)
    will_exist = _make_paths_root_relative(repo, target, patches, has_git_paths)
    if problem := next(path_problems(repo, target, will_exist), None):
        raise BadPatch(problem, code="forbidden_path")
    try:
        files = target.read(will_exist)
        edits, others = edits_of_stored_files(repo, target, patches)
        if others:
            rest = {path: file for path, file in files.items() if path not in edits}
            edits |= applied(others, rest, partial(_earlier_versions, repo, target, db, files), repo.git.env)
        for edit in edits.values():
            _redact_own_keys(repo, edit)
        for path, file in target.as_written({path: edit.after for path, edit in edits.items()}).items():
            edits[path].after = file
    except FilterError as error:
        raise BadPatch(str(error), code=error.code) from None
    try:
        results = {
            path: merged(path, edit, files[path], repo.git.env, target.is_union_merged)
            for path, edit in edits.items()
        }
    except Conflict as conflict:
        raise BadPatch(str(conflict), code="merge_conflict") from None
    if all(file == files[path] for path, file in results.items()):
        raise BadPatch(f"{next(iter(edits))}: hunk 1 does not apply: the change is there already")
    if others != patches:  # reviewers could not judge ciphertext or an LFS pointer
        patch = readable_patch(repo, target, edits) or patch
    return Revision(patch=patch, changes=repo.store(edits), secrets=added_secrets(edits))


def _make_paths_root_relative(
    repo: LandingRepo, target: Target, patches: list[FilePatch], has_git_paths: bool
) -> dict[str, bool]:
    """Rewrite the patches' paths to start at the root, which may be a subfolder of the repository.

    Return each path with whether a file will exist there afterwards.
    """
    names = {name: normalize_patch_path(name) for each in patches for name in (each.old, each.new) if name}
    prefix = repo.workspace.source.subfolder
    outside = [path for path in names.values() if not path.startswith(prefix)]
    if has_git_paths and outside:
        raise BadPatch(f"only files under {prefix} may change, and not {listing(outside, 10)}")
    if has_git_paths or (prefix and not outside and not target.kind_of(prefix.rstrip("/"))):
        names = {name: path.removeprefix(prefix) for name, path in names.items()}
    for each in patches:
        each.old, each.new = each.old and names[each.old], each.new and names[each.new]
    return {each.old: each.keeps_old for each in patches if each.old} | {
        each.new: True for each in patches if each.new
    }


def _earlier_versions(
    repo: LandingRepo, target: Target, db: sqlite3.Connection, files: dict[str, File | None], patch: FilePatch
) -> Iterator[File]:
    """Yield earlier versions of a file that the patch may have been written against.

    Its author may have read the file before another patch landed, or have diffed against a commit.
    """
    if not (now := files[patch.name]):
        return
    landings = db.execute("SELECT changes FROM transactions ORDER BY number DESC LIMIT ?", (RECENT_LANDINGS,))
    changes = [
        Change.model_validate(each)
        for row in landings.fetchall()
        for each in json.loads(row[0])
        if each["path"] == patch.name
    ]
    git, path = repo.git, repo.workspace.source.subfolder + patch.name
    head = repo.workspace.checkout.commit_id("HEAD")

    def committed(name: str) -> Iterator[File]:
        with contextlib.suppress(GitError, FilterError):
            blob = git.text("rev-parse", "--verify", name)
            yield File(
                now.mode, contents.read(git, head or target.snapshot(), {path: Entry(now.mode, blob)})[path]
            )

    for old_id in re.findall(r"^[0-9a-f]{7,64}", patch.index):
        yield from committed(f"{old_id}^{{blob}}")
    for change in changes:
        with contextlib.suppress(GitError):
            if before := repo.load([change])[patch.name].before:
                yield File(now.mode, before.data)
    if head:
        yield from committed(f"{head}:{path}")


def _redact_own_keys(repo: LandingRepo, edit: Edit) -> None:
    """Redact any secret from Roundtable's environment that an edit adds, so that not even git stores it.

    The placeholder that replaces the secret then fails the `secrets` gate.
    """
    for key in repo.redact.secrets:
        if edit.after and not (edit.before and key.encode() in edit.before.data):
            edit.after = File(
                edit.after.mode, edit.after.data.replace(key.encode(), repo.redact(key).encode())
            )
