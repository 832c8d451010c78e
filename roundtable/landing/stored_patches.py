"""Patches to filtered files as git stores them, such as `git diff` prints for an LFS pointer."""

import contextlib
import re

from roundtable.core.errors import BadPatch, FilterError
from roundtable.landing.repository import LandingRepo, commits_of
from roundtable.landing.targets import Checkout, Target
from roundtable.patches.apply import MAX_FILE_BYTES, Edit, File, applied, has_id
from roundtable.patches.diffs import MAX_PATCH_BYTES, FilePatch
from roundtable.workspace import contents, filters
from roundtable.workspace.git import FILE, Entry, Git


def edits_of_stored_files(
    repo: LandingRepo, target: Target, patches: list[FilePatch]
) -> tuple[dict[str, Edit], list[FilePatch]]:
    """Return the edits to contents that the patches to filtered blobs come to, and the other patches.

    A patch is one to a blob if it applies to the blob that its `index` line names, and gives the other.
    """
    git, prefix = repo.git, repo.workspace.source.subfolder
    named = [each for each in patches if re.fullmatch(r"[0-9a-f]{7,64}\.\.[0-9a-f]{7,64}", each.index)]
    if not (named and (names := filters.configured(git, "smudge"))):
        return {}, patches
    edits: dict[str, Edit] = {}
    with git.scratch_objects() as scratch:
        start, others = target.snapshot(), list(patches)
        tree = contents.with_attributes_from(scratch, start, _new_attributes(repo, target, patches))
        attributes = filters.attributes_of(scratch, {prefix + each.name for each in named}, tree)
        for patch in (each for each in named if attributes[prefix + each.name].filter in names):
            with contextlib.suppress(BadPatch):
                edits |= _edits_of_blobs(scratch, tree, prefix, target, patch)
                others.remove(patch)
    if isinstance(target, Checkout):
        for path, edit in edits.items():
            if edit.after and filters.lfs_size(edit.after.data) is not None:
                limit = f"{MAX_FILE_BYTES // 2**20} MiB"
                raise BadPatch(f"{path} is an LFS file that is not downloaded, or is over {limit}")
    return edits, others


def readable_patch(repo: LandingRepo, target: Target, edits: dict[str, Edit]) -> str | None:
    """Return edits as a patch to the plain text of their files, or None if no patch could hold that."""
    folder = repo.workspace.source.subfolder
    with repo.git.scratch_objects() as scratch:
        commits = commits_of(scratch, target.snapshot(), folder, edits)
        with contents.readable_trees(scratch, *commits, MAX_PATCH_BYTES, text_only=True) as (git, *trees):
            options = ("-p", "-M", "--binary", f"--relative={folder}")
            patch = git.run("diff-tree", *options, *trees).decode(errors="replace")
    return patch if patch and "\0" not in patch and len(patch.encode()) <= MAX_PATCH_BYTES else None


def _new_attributes(repo: LandingRepo, target: Target, patches: list[FilePatch]) -> dict[str, File | None]:
    """Return the .gitattributes files as the patches leave them, by their paths from the top."""
    rules = [each for each in patches if filters.is_attributes_file(each.name)]
    files = target.read({path for each in rules for path in (each.old, each.new) if path})
    with contextlib.suppress(BadPatch):  # it is reported when the other patches are applied
        edits = applied(rules, files, lambda _: (), repo.git.env) if rules else {}
        return {repo.workspace.source.subfolder + path: edit.after for path, edit in edits.items()}
    return {}


def _edits_of_blobs(git: Git, tree: str, prefix: str, target: Target, patch: FilePatch) -> dict[str, Edit]:
    """Apply a patch to the blob that it names, and undo the filter. Raises `BadPatch` if it is not such."""
    old_id, new_id = patch.index.split("..")
    files: dict[str, File | None] = {patch.name: None}
    if patch.old:
        now = target.read([patch.old])[patch.old]
        if git.text("cat-file", "-t", old_id, ok=(0, 128)) != "blob":
            raise BadPatch(f"{patch.name}: the repository has no blob {old_id}")
        files[patch.old] = File(now.mode if now else FILE, git.run("cat-file", "blob", old_id))
    edits = applied([patch], files, lambda _: (), git.env)
    blob = edits[patch.name].after
    if blob and not has_id(blob.data, new_id):
        raise BadPatch(f"{patch.name}: the patch does not give the blob {new_id}")
    is_known = bool(patch.old or git.run("cat-file", "-t", new_id, ok=(0, 128)))
    versions = [file.data for each in edits.values() for file in (each.before, each.after) if file]
    blob_ids = dict(zip(versions, git.write_blobs(versions), strict=True))

    def readable(path: str, file: File | None) -> File | None:
        if not file:
            return None
        entry = Entry(file.mode, blob_ids[file.data])
        return File(file.mode, contents.read(git, tree, {prefix + path: entry})[prefix + path])

    if blob and not is_known and filters.lfs_size(blob.data) is None:
        # A new file's id may be that of its plain text, from a diff that was made outside the repository.
        again = None
        with contextlib.suppress(FilterError):
            again = contents.store(git, tree, {prefix + patch.name: readable(patch.name, blob)})
        if again != {prefix + patch.name: Entry(blob.mode, blob_ids[blob.data])}:
            raise BadPatch(f"{patch.name}: the filter did not make the blob {new_id}")
    return {
        path: Edit(readable(path, each.before), readable(path, each.after)) for path, each in edits.items()
    }
