"""Inspecting a proposal against the files: its paths, its merge, and the claims that cover it."""

import contextlib
import re
import sqlite3
from collections.abc import Iterator, Mapping

from roundtable.config.root import OWN_FOLDER
from roundtable.core.errors import BadPatch
from roundtable.core.paths import OutsideTheRoot, path_from_root
from roundtable.core.spelling import clashes, fold, ignores_case
from roundtable.core.text import one_line
from roundtable.landing.gates import Inspection
from roundtable.landing.proposal_commands import own_claims
from roundtable.landing.records import Proposal
from roundtable.landing.repository import LandingRepo
from roundtable.landing.targets import Files, Target, folders_above
from roundtable.patches.apply import Edit
from roundtable.patches.merge import Conflict, merged
from roundtable.patches.scope import changed_among, changes_outside
from roundtable.table.claims import Claim, conflicting
from roundtable.table.resources import Resource
from roundtable.workspace.excludes import is_among
from roundtable.workspace.git import is_git_dir_name


def inspect(
    repo: LandingRepo, target: Target, db: sqlite3.Connection, proposal: Proposal, ahead: Files | None = None
) -> tuple[Inspection, dict[str, Edit]]:
    """Return what the gates need to know about a proposal, and its edits as they would land now.

    `ahead` has the files that the earlier patches of its batch change, as they leave them.
    """
    inspection, edits = (
        Inspection(
            revision=proposal.revision, policy=repo.policy, allow_test_changes=repo.config.allow_test_changes
        ),
        repo.load(proposal.changes),
    )
    inspection.bad_paths = list(
        path_problems(repo, target, {path: bool(edit.after) for path, edit in edits.items()})
    )
    for path, now in {} if inspection.bad_paths else target.read(edits).items():
        now = ahead.get(path, now) if ahead else now
        try:
            edits[path] = Edit(now, merged(path, edits[path], now, repo.git.env, target.is_union_merged))
        except Conflict as conflict:
            inspection.conflicts.append(str(conflict))
    if not (edits := {path: edit for path, edit in edits.items() if edit.before != edit.after}):
        inspection.conflicts.append(
            f"{proposal.paths[0]}: hunk 1 no longer applies: the change is there already"
        )
    for path, edit in edits.items():
        try:
            inspection.claim_ids += [
                claim.id for claim in _covering_claims(path, edit, _claims_on(repo, db, proposal, path))
            ]
        except _Unclaimed as part:
            inspection.unclaimed.append(f"{proposal.agent_id} holds no write claim on {part}")
            inspection.unclaimed_paths.append(path)
    return inspection, edits


def normalize_patch_path(spelling: str) -> str:
    """Return a patch's path in normal form, or raise `BadPatch`. No symlink is resolved."""
    names = [name for name in spelling.split("/") if name not in ("", ".")]
    if spelling.startswith(("/", "~/")) or ".." in names:
        raise BadPatch(f"{one_line(spelling, 200)} leads outside the root; write paths from the root")
    if (
        not names
        or re.search(r"[\x00-\x1f\\]", spelling)
        or len(spelling) > 1024
        or max(len(each.encode()) for each in names) > 255
    ):
        raise BadPatch(f"{spelling[:200]!r} is not a valid path")
    return "/".join(names)


def path_problems(repo: LandingRepo, target: Target, will_exist: Mapping[str, bool]) -> Iterator[str]:
    """Yield a message for each path that a patch may not change.

    `will_exist` has each path of the patch, with whether a file will be there afterwards.
    """
    own_files = repo.root.own_files(repo.root.path)
    any_case = ignores_case(repo.root.path)
    respelled = dict(clashes(will_exist, target.spellings(will_exist))) if any_case else {}
    for path, stays in will_exist.items():
        names = path.split("/")
        above = {folder: target.kind_of(folder) for folder in folders_above(path)}
        barrier = next((each for each, kind in above.items() if kind not in (None, "folder", "file")), None)
        file_above = next(
            (each for each, kind in above.items() if will_exist.get(each, kind == "file")), None
        )
        if any(map(is_git_dir_name, names)):
            yield f"{path} is inside .git, which no patch may change"
        elif OWN_FOLDER in map(str.lower, names) or is_among(fold(path), map(fold, own_files)):
            yield f"{path} is Roundtable's own ({OWN_FOLDER}), which only a human may change"
        elif path in respelled:
            yield f"{path} clashes with {respelled[path]}: this file system ignores case"
        elif barrier:
            yield f"{path} goes through {barrier}, a {above[barrier]}; a patch may not"
        elif stays and file_above:
            yield f"{path} cannot be made, because {file_above} is a file"
        elif (kind := target.kind_of(path)) in ("repository", "special file"):
            yield f"{path} is a {kind}, which cannot be patched"
        elif (
            stays
            and kind == "folder"
            and any(will_exist.get(each, True) for each in target.files_under(path))
        ):
            yield f"{path} is a folder; name the files in it"


def _claims_on(repo: LandingRepo, db: sqlite3.Connection, proposal: Proposal, path: str) -> list[Claim]:
    """Return the author's write claims on a path.

    A claim on a symlink is stored as a claim on the link's target. It counts for the link too, unless another
    agent has claimed the link.
    """
    held = own_claims(db, proposal, path)
    if held or conflicting(db, Resource("file", path), "write", proposal.author):
        return held
    with contextlib.suppress(OutsideTheRoot):
        return own_claims(db, proposal, path_from_root(repo.root.path, path))
    return []


class _Unclaimed(Exception):
    """No claim covers part of an edit. The message names that part."""


def _covering_claims(path: str, edit: Edit, held: list[Claim]) -> list[Claim]:
    """Return the claims that cover an edit, preferring those that last longest, or raise `_Unclaimed`."""
    by_scope = {claim.resource.scope: claim for claim in sorted(held, key=lambda claim: claim.expires_at)}
    if () in by_scope:
        return [by_scope[()]]
    before, after = edit.before, edit.after
    if not (by_scope and before and after and before.mode == after.mode):
        raise _Unclaimed(f"file:{path}")
    if rest := changes_outside(path, before.data, after.data, by_scope):
        raise _Unclaimed(f"what it changes in {path}: {rest}")
    return [by_scope[scope] for scope in changed_among(path, before.data, after.data, by_scope)] or held
