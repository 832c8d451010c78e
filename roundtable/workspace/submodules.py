"""Filling a worktree's submodules. `git submodule` would write to the user's configuration, and fetch what
their checkout already has."""

import posixpath
import shutil
from dataclasses import replace
from pathlib import Path

from roundtable.errors import GitError
from roundtable.workspace.git import SUBMODULE, Git


def pinned(git: Git, commit: str) -> dict[str, str]:
    return {path: entry.object_id for path, entry in git.entries(commit).items() if entry.mode == SUBMODULE}


def populate(git: Git, commit: str, checkout: Path | None) -> list[str]:
    """Clone each submodule, and theirs, at its pinned commit. Warns of each that cannot be had."""
    warnings = []
    for path, pin in pinned(git, commit).items():
        users_copy = checkout / path if checkout and (checkout / path / ".git").exists() else None
        inner = replace(git, cwd=git.cwd / path, options=())
        try:
            if users_copy and Git(users_copy, git.env).commit_id(pin):
                _clone(inner, "--shared", "--", str(users_copy))
            else:
                _clone(inner, "--", _url(git, path, checkout))
            inner.run("checkout", "-q", "--detach", pin)
        except GitError as error:
            shutil.rmtree(inner.cwd)
            inner.cwd.mkdir()
            fix = "run `git submodule update --init` in the checkout"
            warnings.append(f"the submodule {path} is empty; if it is needed, {fix}. {error}")
        else:
            warnings += populate(inner, pin, users_copy)
    return warnings


def restore(git: Git, commit: str) -> None:
    """Undo edits inside submodules: tests must see only what the branch will hold."""
    for inner, pin in _populated(git, commit).values():
        inner.run("checkout", "-q", "--force", "--detach", pin)
        inner.run("clean", "-ffdq")
        restore(inner, pin)


def changed(git: Git, commit: str) -> list[str]:
    return [
        path
        for path, (inner, pin) in _populated(git, commit).items()
        if inner.commit_id("HEAD") != pin or inner.run("status", "--porcelain")
    ]


def _populated(git: Git, commit: str) -> dict[str, tuple[Git, str]]:
    return {
        path: (replace(git, cwd=git.cwd / path, options=git.options[:2]), pin)
        for path, pin in pinned(git, commit).items()
        if (git.cwd / path / ".git").exists()
    }


def _clone(inner: Git, *source: str) -> None:
    inner.cwd.mkdir(parents=True, exist_ok=True)
    inner.run("clone", "-q", "--no-checkout", *source, ".")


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
