"""Filling a worktree's submodules. `git submodule` would write to the user's configuration, and fetch what
their checkout already has. Their git folders lie in `modules`, outside the worktree, where no job can
change their configuration."""

import hashlib
import os
import posixpath
import re
import shutil
from dataclasses import replace
from pathlib import Path

from roundtable.core.errors import GitError
from roundtable.workspace.git import SUBMODULE, Git
from roundtable.workspace.sanitize import leads_elsewhere, remove_tree


def pinned(git: Git, commit: str) -> dict[str, str]:
    return {path: entry.object_id for path, entry in git.entries(commit).items() if entry.mode == SUBMODULE}


def populate(git: Git, commit: str, checkout: Path | None, modules: Path) -> list[str]:
    """Clone each submodule, and theirs, at its pinned commit. Warns of each that cannot be had."""
    warnings = []
    for path, pin in pinned(git, commit).items():
        users_copy = checkout / path if checkout and (checkout / path / ".git").exists() else None
        inner, own = _inner(git, path, modules), _git_folder(git.cwd / path, modules)
        for folder in (inner.cwd, own.parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            if users_copy and Git(users_copy, git.env).commit_id(pin):
                _clone(inner, own, "--shared", "--", str(users_copy))
            elif git.commit_id(pin):  # as on a cluster's node, which is sent it
                _borrow(inner, own, git)
            else:
                _clone(inner, own, "--", _url(git, path, checkout))
            inner.run("checkout", "-q", "--detach", pin)
        except GitError as error:
            remove_tree(own)
            remove_tree(inner.cwd)
            inner.cwd.mkdir()
            fix = "run `git submodule update --init` in the checkout"
            warnings.append(f"the submodule {path} is empty; if it is needed, {fix}. {error}")
        else:
            warnings += populate(inner, pin, users_copy, modules)
            _forget_any_password(inner)
    return warnings


def mend(git: Git, commit: str, modules: Path) -> None:
    """git runs itself in each submodule, by whatever `.git` it finds there. Let that be ours, or none."""
    for path, pin in pinned(git, commit).items():
        place, own = git.cwd / path, _git_folder(git.cwd / path, modules)
        if not leads_elsewhere(git.cwd, place) and place.is_dir():
            remove_tree(place / ".git")
            if own.exists():
                (place / ".git").write_bytes(os.fsencode(f"gitdir: {own}\n"))
                mend(_inner(git, path, modules), pin, modules)


def restore(git: Git, commit: str, modules: Path) -> None:
    """Undo edits inside submodules: tests must see only what the branch will hold."""
    populated = _populated(git, commit, modules)
    for inner, pin in populated.values():
        if not leads_elsewhere(git.cwd, inner.cwd):
            inner.run("checkout", "-q", "--force", "--detach", pin)
            inner.run("clean", "-ffdq")
            restore(inner, pin, modules)
    if populated:
        mend(git, commit, modules)


def changed(git: Git, commit: str, modules: Path) -> list[str]:
    return [
        path
        for path, (inner, pin) in _populated(git, commit, modules).items()
        if leads_elsewhere(git.cwd, inner.cwd)
        or inner.commit_id("HEAD") != pin
        or inner.run("status", "--porcelain")
    ]


def _populated(git: Git, commit: str, modules: Path) -> dict[str, tuple[Git, str]]:
    if not modules.exists():  # as in most projects, which are spared a listing of the whole tree
        return {}
    return {
        path: (_inner(git, path, modules), pin)
        for path, pin in pinned(git, commit).items()
        if _git_folder(git.cwd / path, modules).exists() and (git.cwd / path).is_dir()
    }


def _git_folder(place: Path, modules: Path) -> Path:
    return modules / hashlib.sha256(bytes(place)).hexdigest()[:16]


def _inner(git: Git, path: str, modules: Path) -> Git:
    settings = (word for word in git.options if not word.startswith("--"))
    place = git.cwd / path
    return replace(
        git, cwd=place, options=(*settings, f"--git-dir={_git_folder(place, modules)}", "--work-tree=.")
    )


def _clone(inner: Git, own: Path, *source: str) -> None:
    replace(inner, options=()).run("clone", "-q", "--no-checkout", f"--separate-git-dir={own}", *source, ".")


def _borrow(inner: Git, own: Path, lender: Git) -> None:
    """Not by `clone --shared`, which takes the lender's tags, and shares nothing with a shallow one."""
    store = lender.cwd / lender.text("rev-parse", "--git-common-dir")
    how = f"--object-format={lender.object_format}", f"--separate-git-dir={own}"
    replace(inner, options=()).run("init", "-q", "--template=", *how)
    (own / "objects/info/alternates").write_bytes(bytes(store / "objects") + b"\n")
    if (store / "shallow").exists():
        shutil.copyfile(store / "shallow", own / "shallow")


def _forget_any_password(inner: Git) -> None:
    """A sandboxed job can read the submodule's configuration."""
    url = inner.text("config", "remote.origin.url", ok=(0, 1))
    if (bare := re.sub(r"^(https?://)[^/]*@", r"\1", url)) != url:
        inner.run("config", "remote.origin.url", bare)


def _url(git: Git, path: str, checkout: Path | None) -> str:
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
