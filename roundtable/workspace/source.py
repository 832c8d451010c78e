"""What a run starts from: a git checkout, a plain folder, or nothing."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from roundtable.core.errors import ConfigError, GitError
from roundtable.workspace.git import Git, display_path


class Source(BaseModel):
    """The location of the user's files, and of their git repository if they have one."""

    checkout: Path | None = None  # the top of the user's files
    repository: Path | None = None  # their git directory; without one, the run makes its own
    subfolder: str = ""  # the project's place in a larger repository, with a trailing slash

    @property
    def folder(self) -> Path | None:
        """The project's folder in the user's checkout, if there is a checkout."""
        return self.checkout and self.checkout / self.subfolder


def locate(repo: Path | None, env: Mapping[str, str]) -> Source:
    """Return the source for `repo`: a git checkout, a plain folder or, if it is None, an empty project."""
    if repo is None:
        return Source()
    if not repo.is_dir():
        raise ConfigError(f"{repo} is not a folder; paths are relative to the project file")
    git = Git(repo, env)
    try:
        top = git.text("rev-parse", "--show-toplevel")
    except GitError as error:
        if "not a git repository" in str(error) and not (repo / ".git").exists():
            return Source(checkout=repo)
        raise ConfigError(f"{error}; name a working checkout or a plain folder") from None
    subfolder = git.text("rev-parse", "--show-prefix")
    if not git.commit_id("HEAD") or (subfolder and not git.run("ls-tree", "HEAD")):
        return Source(checkout=repo)  # git knows nothing of these files
    repository = (repo / git.text("rev-parse", "--git-common-dir")).resolve()
    return Source(checkout=Path(top), repository=repository, subfolder=subfolder)


def top_of(folder: Path, env: Mapping[str, str]) -> Path:
    """Return the top of the checkout that holds a folder, or the folder itself if git knows of none."""
    try:
        return Path(Git(folder, env).text("rev-parse", "--show-toplevel"))
    except (GitError, OSError):
        return folder


def require_repository(folder: Path, env: Mapping[str, str]) -> None:
    """Raise `ConfigError` unless a folder is in a git checkout that has a commit."""
    if not shutil.which("git", path=env.get("PATH", os.defpath)):
        raise ConfigError("git is not on PATH", fix="install it")
    if locate(folder, env).repository:
        return
    commit = '`git add -A && git commit -m "Start"`'
    if (folder / ".git").exists():
        raise ConfigError(f"the repository {folder} has no commit to start from", fix=f"run {commit}")
    raise ConfigError(
        f"{folder} is not in a git repository",
        fix=f"go to one, name one with --root, or run `git init` and {commit} here",
    )


def uncommitted_paths(git: Git) -> list[str]:
    """Return the paths that are modified, staged or untracked in a checkout."""
    records = git.records("status", "--porcelain", "--no-renames", "--untracked-files=all")
    return [display_path(record[3:]) for record in records]
