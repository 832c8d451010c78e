"""From a patch's text to a revision: the files as they were, and as the patch leaves them."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterator
from functools import partial

from roundtable.core.errors import BadPatch, GitError
from roundtable.core.text import listing
from roundtable.landing.inspection import faults_of_paths, plain_path
from roundtable.landing.proposal_commands import Revision
from roundtable.landing.records import Change
from roundtable.landing.repository import LandingRepo
from roundtable.landing.targets import Target
from roundtable.patches.apply import Edit, File, applied
from roundtable.patches.diffs import FilePatch, parse
from roundtable.patches.merge import Conflict, merged
from roundtable.patches.secrets import added_secrets

RECENT_LANDINGS = 50


def draft(
    site: LandingRepo, target: Target, db: sqlite3.Connection, patch: str, has_git_paths: bool
) -> Revision:
    """`has_git_paths`: its paths are known to be git's, so that nothing need be guessed."""
    patches = parse(patch)
    will_exist = _name_from_the_root(site, target, patches, has_git_paths)
    if fault := next(faults_of_paths(site, target, will_exist), None):
        raise BadPatch(fault, code="forbidden_path")
    files = target.read(will_exist)
    edits = applied(patches, files, partial(_earlier_versions, site, db, files), site.git.env)
    try:
        results = {path: merged(path, edit, files[path], site.git.env) for path, edit in edits.items()}
    except Conflict as conflict:
        raise BadPatch(str(conflict), code="merge_conflict") from None
    if all(file == files[path] for path, file in results.items()):
        raise BadPatch(f"{next(iter(edits))}: hunk 1 does not apply: the change is there already")
    for edit in edits.values():
        _hide_our_keys(site, edit)
    return Revision(patch=patch, changes=site.store(edits), secrets=added_secrets(edits))


def _name_from_the_root(
    site: LandingRepo, target: Target, patches: list[FilePatch], has_git_paths: bool
) -> dict[str, bool]:
    """Returns each path, and whether a file will be there. git names them from its own top."""
    names = {name: plain_path(name) for each in patches for name in (each.old, each.new) if name}
    prefix = site.workspace.source.subfolder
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
    site: LandingRepo, db: sqlite3.Connection, files: dict[str, File | None], patch: FilePatch
) -> Iterator[File]:
    """The author may have read the file before another patch landed, or have diffed against a commit."""
    if not (now := files[patch.name]):
        return
    landings = db.execute("SELECT changes FROM transactions ORDER BY number DESC LIMIT ?", (RECENT_LANDINGS,))
    changes = [
        Change.model_validate(each)
        for row in landings.fetchall()
        for each in json.loads(row[0])
        if each["path"] == patch.name
    ]
    names = [
        *re.findall(r"^[0-9a-f]{7,64}", patch.index),
        *(each.before.blob for each in changes if each.before),
    ]
    for name in [*names, f"HEAD:{site.workspace.source.subfolder}{patch.name}"]:
        with contextlib.suppress(GitError):
            yield File(now.mode, site.workspace.checkout.run("cat-file", "blob", name))


def _hide_our_keys(site: LandingRepo, edit: Edit) -> None:
    """A key of ours is not stored even in git. Its mark then shuts the gate of secrets."""
    for key in site.redact.secrets:
        if edit.after and not (edit.before and key.encode() in edit.before.data):
            edit.after = File(
                edit.after.mode, edit.after.data.replace(key.encode(), site.redact(key).encode())
            )
