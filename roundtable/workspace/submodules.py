"""Checking out and resetting the submodules of a worktree.

`git submodule` is not used: it would write to the user's configuration, and fetch what their checkout already
has. Roundtable's git folders for the submodules are in the folder `modules`, outside the worktree. Jobs get
git folders of their own.
"""

import hashlib
import posixpath
from dataclasses import replace
from pathlib import Path

from roundtable.core.errors import GitError
from roundtable.core.folders import remove_tree
from roundtable.core.outages import outage_in
from roundtable.workspace.git import SUBMODULE, Git
from roundtable.workspace.job_repository import JobRepository, share_objects
from roundtable.workspace.sanitize import crosses_symlink


def pinned(git: Git, commit: str) -> dict[str, str]:
    """Return the commit that each submodule is pinned to in `commit`, by the submodule's path."""
    folders = git.records("ls-tree", "-r", "-d", "--full-tree", commit)
    found = (record.partition("\t") for record in folders if record.startswith(SUBMODULE))
    return {path: details.split()[2] for details, _, path in found}


def populate(git: Git, commit: str, checkout: Path | None, modules: Path) -> list[str]:
    """Clone each submodule, recursively, at its pinned commit. Return a warning for each that fails."""
    warnings = []
    for path, pin in pinned(git, commit).items():
        users_copy = checkout / path if checkout and (checkout / path / ".git").exists() else None
        submodule, git_dir = _submodule_git(git, path, modules), _git_folder(git.cwd / path, modules)
        for folder in (submodule.cwd, git_dir.parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            if users_copy and Git(users_copy, git.env).commit_id(pin):
                _clone(submodule, git_dir, "--shared", "--", str(users_copy))
            elif git.commit_id(pin):  # on a cluster's node, the parent repository is sent this commit
                _init_from_parent(submodule, git_dir, git)
            else:
                _clone(submodule, git_dir, "--", _url(git, path, checkout))
            submodule.run("checkout", "-q", "--detach", pin)
        except GitError as error:
            if outage_in(error):
                raise
            remove_tree(git_dir)
            remove_tree(submodule.cwd)
            submodule.cwd.mkdir()
            fix = "run `git submodule update --init` in the checkout"
            warnings.append(f"the submodule {path} is empty; if it is needed, {fix}. {error}")
        else:
            warnings += populate(submodule, pin, users_copy, modules)
    return warnings


def repair(git: Git, commit: str, modules: Path) -> None:
    """Give each submodule a new git folder for jobs, or leave it with none if it was not populated.

    git starts another git inside each submodule, which would trust a `.git` that a job had put there.
    """
    for path, pin in pinned(git, commit).items():
        place, git_dir = git.cwd / path, _git_folder(git.cwd / path, modules)
        if not crosses_symlink(git.cwd, place) and place.is_dir():
            remove_tree(place / ".git")
            if git_dir.exists():
                submodule = _submodule_git(git, path, modules)
                job = JobRepository(place / ".git", submodule, git_dir)
                job.create(pin, git_dir / "index", job.job_config(on_host=False))
                repair(submodule, pin, modules)


def restore(git: Git, commit: str, modules: Path) -> None:
    """Undo edits inside submodules, so that tests see only what the branch will contain."""
    for submodule, pin in _populated(git, commit, modules).values():
        if not crosses_symlink(git.cwd, submodule.cwd):
            submodule.run("checkout", "-q", "--force", "--detach", pin)
            submodule.run("clean", "-ffdq")
            restore(submodule, pin, modules)


def changed(git: Git, commit: str, modules: Path) -> list[str]:
    """Return the paths of the submodules that differ from their pinned commits."""
    return [
        path
        for path, (submodule, pin) in _populated(git, commit, modules).items()
        if crosses_symlink(git.cwd, submodule.cwd)
        or submodule.commit_id("HEAD") != pin
        or submodule.run("status", "--porcelain")
    ]


def with_submodules(git: Git, commit: str, modules: Path) -> list[Git]:
    """Return `git`, and a `Git` for each submodule that is checked out below it, at any depth."""
    below = _populated(git, commit, modules).values()
    inside = [(submodule, pin) for submodule, pin in below if not crosses_symlink(git.cwd, submodule.cwd)]
    return [git, *(each for submodule, pin in inside for each in with_submodules(submodule, pin, modules))]


def _populated(git: Git, commit: str, modules: Path) -> dict[str, tuple[Git, str]]:
    if not modules.exists():  # most projects have no submodules, so skip listing the whole tree
        return {}
    return {
        path: (_submodule_git(git, path, modules), pin)
        for path, pin in pinned(git, commit).items()
        if _git_folder(git.cwd / path, modules).exists() and (git.cwd / path).is_dir()
    }


def _git_folder(place: Path, modules: Path) -> Path:
    return modules / hashlib.sha256(bytes(place)).hexdigest()[:16]


def _submodule_git(git: Git, path: str, modules: Path) -> Git:
    settings = (word for word in git.options if not word.startswith("--"))
    place = git.cwd / path
    return replace(
        git, cwd=place, options=(*settings, f"--git-dir={_git_folder(place, modules)}", "--work-tree=.")
    )


def _clone(submodule: Git, git_dir: Path, *source: str) -> None:
    replace(submodule, options=()).run(
        "clone", "-q", "--no-checkout", f"--separate-git-dir={git_dir}", *source, "."
    )


def _init_from_parent(submodule: Git, git_dir: Path, parent: Git) -> None:
    """Create a submodule's repository so that it shares the objects of its parent repository.

    `clone --shared` would copy the parent's tags, and shares nothing with a shallow repository.
    """
    store = parent.cwd / parent.text("rev-parse", "--git-common-dir")
    how = f"--object-format={parent.object_format}", f"--separate-git-dir={git_dir}"
    replace(submodule, options=()).run("init", "-q", "--template=", *how)
    share_objects(git_dir, store)


def _url(git: Git, path: str, checkout: Path | None) -> str:
    """Return a submodule's URL from .gitmodules. A relative URL is resolved against the parent's origin."""
    records = git.records("config", "--file", ".gitmodules", "--list", ok=(0, 128))
    settings = dict(record.partition("\n")[::2] for record in records)
    names = [key.removesuffix(".path") for key in settings if key.endswith(".path") and settings[key] == path]
    if not names or not (url := settings.get(f"{names[0]}.url")):
        raise GitError(".gitmodules gives no address for it")
    if not url.startswith(("./", "../")):
        return url
    base = git.text("config", "remote.origin.url", ok=(0, 1)) or str(checkout)
    host, colon, folder = base.rpartition(":")
    return host + colon + posixpath.normpath(f"{folder}/{url}")
