"""Moving files between machines: commits go to a node as a git bundle, and changes come back as a patch."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from roundtable.core.errors import FilterError, GitError, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.executors.ray.messages import Copy, Patch, Payload
from roundtable.workspace import filters, missing_filters
from roundtable.workspace.branch import differences
from roundtable.workspace.filters import attributes_of
from roundtable.workspace.git import SUBMODULE, Git, display_path
from roundtable.workspace.submodules import pinned
from roundtable.workspace.workspace import Workspace

MAX_TIPS = 64
MAX_COPIED_BYTES = 256 * 2**20
_TIPS, _PINS, _TAGS = "refs/carried", "refs/pinned", "refs/tags"
_TIP_FORMAT = "--format=%(objectname) %(refname)"


def tips(git: Git) -> list[str]:
    """Return the refs that a node's repository has, each as "OBJECT_ID REF_NAME", like a bundle's header."""
    return git.text("for-each-ref", _TIP_FORMAT, _TIPS, _PINS, _TAGS).splitlines()


def make_payload(workspace: Workspace, commits: Collection[str], held: Collection[str]) -> Payload:
    """Return bundles with the parts of `commits` that a node with the tips in `held` lacks.

    Submodules are included, because a node may not be able to reach their URLs. Their objects are stored with
    the project's own there, so their tags are left out.
    """
    git, places = workspace.objects, [workspace.path, *filter(None, [workspace.source.checkout])]
    pins = {pin: submodule for commit in commits for pin, submodule in _submodules(git, commit, places)}
    bundles = [bundle(git, commits, held)]
    bundles += [_bundle(submodule, [f"{pin} {_PINS}/{pin}"], held) for pin, submodule in pins.items()]
    cuts = [commit for each in (git, *pins.values()) for commit in shallow_commits(each)]
    return Payload(bundles=list(filter(None, bundles)), shallow=cuts)


def _submodules(git: Git, commit: str, places: list[Path]) -> Iterator[tuple[str, Git]]:
    """Yield each submodule's pinned commit, recursively, with a clone under `places` that has it."""
    for path, pin in pinned(git, commit).items():
        below = [place / path for place in places]
        clones = (Git(place, git.env) for place in below if (place / ".git").exists())
        if submodule := next((each for each in clones if each.commit_id(pin)), None):
            yield pin, submodule
            yield from _submodules(submodule, pin, below)


def shallow_commits(git: Git) -> list[str]:
    """Return the commits at which a shallow clone's history is cut off."""
    file = git.cwd / git.text("rev-parse", "--git-path", "shallow")
    return file.read_text().split() if file.exists() else []


def bundle(git: Git, commits: Collection[str], held: Collection[str]) -> bytes:
    """Return a bundle of these commits and their tags, without what the tips in `held` already reach.

    The result is empty if nothing is missing.
    """
    merged = (f"--merged={commit}" for commit in commits)
    tags = git.text("for-each-ref", _TIP_FORMAT, *merged, _TAGS).splitlines()
    return _bundle(git, [f"{commit} {_TIPS}/{commit}" for commit in commits] + tags, held)


def _bundle(git: Git, refs: list[str], held: Collection[str]) -> bytes:
    """Write a bundle by hand. `git bundle create` would need new refs in the user's repository."""
    if not (lacking := [ref for ref in refs if ref not in held]):
        return b""
    theirs = "\n".join({tip.split()[0] for tip in held})
    kinds = git.text("cat-file", "--batch-check", stdin=theirs.encode()).splitlines()
    shared = {name: kind for name, kind, *_ in map(str.split, kinds) if kind != "missing"}
    head = [
        "# v3 git bundle",
        f"@object-format={git.object_format}",
        *(f"-{name}" for name, kind in shared.items() if kind == "commit"),
        *lacking,
    ]
    revisions = "".join([*(f"{ref.split()[0]}\n" for ref in lacking), *(f"^{name}\n" for name in shared)])
    pack = git.run("pack-objects", "--revs", "--thin", "--stdout", "-q", stdin=revisions.encode())
    return os.fsencode("\n".join(head) + "\n\n") + pack


def unbundle(git: Git, file: Path) -> None:
    """Import a bundle, and record its refs as tips.

    The oldest tips are deleted, which at worst makes a later bundle larger than necessary.
    """
    older = git.text("for-each-ref", "--format=%(refname)", "--sort=-committerdate", _TIPS).split()[MAX_TIPS:]
    refs = {
        name: target for target, name in map(str.split, git.text("bundle", "unbundle", file).splitlines())
    }
    changes = [f"update {name} {target}\n" for name, target in refs.items()]
    changes += [f"delete {name}\n" for name in older if name not in refs]
    git.run("update-ref", "--stdin", stdin=os.fsencode("".join(changes)))


def patch(git: Git, base: str, commit: str, redact: Redactor) -> Patch:
    """Return the changes from `base` to `commit`. Refuse if they would take a secret off this machine."""
    _require_no_secret(git, base, commit, redact)
    text = git.run("diff-tree", "-p", "--binary", "--full-index", "--no-renames", base, commit)
    return Patch(text=text, tree=git.tree_id(commit))


def _require_no_secret(git: Git, base: str, commit: str, redact: Redactor) -> None:
    def secrets_in(since: str, until: str) -> set[tuple[str, str]]:
        changes = differences(git, since, until).items()
        files = {path: entry.object_id for path, entry in changes if entry and entry.mode != SUBMODULE}
        return {
            (path, name)
            for path, content in zip(files, git.blobs(list(files.values())), strict=True)
            for secret, name in redact.secrets.items()
            if secret in path or os.fsencode(secret) in content
        }

    if redact.secrets and (found := secrets_in(base, commit)) and (found := found - secrets_in(commit, base)):
        path, name = min(found)
        raise RoundtableError(
            f"{display_path(path)} holds the node's secret {name}, so the edits may not leave it"
        )


def commit_patch(git: Git, base: str, patch: Patch, message: str) -> str:
    """Apply a node's patch to `base`, check that it gives the expected tree, and return the commit."""
    with git.scratch_index(base) as index:
        if patch.text:
            _require_no_filter(git, base, patch)
            index.run("apply", "--cached", "--whitespace=nowarn", stdin=patch.text)
        if index.text("write-tree") != patch.tree:
            raise GitError("a node's patch does not give the files that the node has")
    return git.commit(patch.tree, base, message)


def _require_no_filter(git: Git, base: str, patch: Patch) -> None:
    """Refuse a patch to a file that has a git filter. The node lacks the filter, so it sends plain text."""
    with git.scratch_objects() as scratch, scratch.scratch_index(base) as index:
        index.run("apply", "--cached", "--whitespace=nowarn", stdin=patch.text)
        tree = index.text("write-tree")
        written = [path for path, entry in differences(scratch, base, tree).items() if entry]
        found = [each for at in (base, tree) for each in attributes_of(scratch, written, at).items()]
    for path, attributes in found:
        name = attributes.filter
        if name and (name in filters.configured(git) or missing_filters.needing(git, base, name, [path])):
            raise FilterError(
                f"{display_path(path)} needs the git filter `{name}`, which a Ray node lacks",
                fix="make this change in a run on this machine",
            )


def copies(checkout: Path, names: list[str], redact: Redactor) -> list[Copy]:
    """Read the `copy_files` for sending, with each secret in them replaced by its placeholder."""
    found, size = [], 0
    for path, status in (each for name in names for each in _walk(checkout / name, follow=True)):
        if (size := size + status.st_size) > MAX_COPIED_BYTES:
            limit = f"{MAX_COPIED_BYTES // 2**20} MiB"
            raise RoundtableError(
                f"copy_files come to over {limit}; have setup_command make them on the node"
            )
        is_file, is_link = stat.S_ISREG(status.st_mode), stat.S_ISLNK(status.st_mode)
        content = path.read_bytes() if is_file else bytes(path.readlink()) if is_link else b""
        hidden = os.fsencode(redact(os.fsdecode(content)))
        found.append(Copy(path=bytes(path.relative_to(checkout)), mode=status.st_mode, content=hidden))
    return found


def _walk(path: Path, follow: bool = False) -> Iterator[tuple[Path, os.stat_result]]:
    yield path, (status := path.stat(follow_symlinks=follow))
    if stat.S_ISDIR(status.st_mode):
        for each in path.iterdir():
            yield from _walk(each)
