"""The throwaway git directory that a sandboxed job sees instead of the real one.

The job may write to it, so nothing outside the sandbox ever reads it.
"""

import os
import shutil
from pathlib import Path

from roundtable.workspace.git import Git, config_file

_HARMLESS_SETTINGS = r"^(core\.(autocrlf|eol|filemode|symlinks|ignorecase)|extensions\.objectformat)$"
_OWN_SETTINGS = {
    "core.repositoryformatversion": "1",
    "core.checkstat": "minimal",  # a file's owner may have a different uid in the sandbox
    "gc.auto": "0",
    "user.name": "Roundtable",
    "user.email": "roundtable@localhost",
}


def build(folder: Path, git: Git, admin_dir: Path, repository: Path, excludes: Path) -> None:
    """Create the shadow git directory in `folder`.

    It has the worktree's HEAD and index and the repository's tags, and it shares the repository's objects.
    """
    for part in ("objects/info", "refs", "info"):
        (folder / part).mkdir(parents=True)
    ignored = (path.read_bytes() for path in (excludes, repository / "info/exclude") if path.is_file())
    files = {
        "HEAD": git.run("rev-parse", "HEAD"),
        "config": config_file(git.settings(_HARMLESS_SETTINGS) | _OWN_SETTINGS),
        "packed-refs": git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"),
        "info/exclude": b"\n".join(ignored),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    share_objects(folder, repository)
    if (admin_dir / "index").exists():
        shutil.copy2(admin_dir / "index", folder)


def share_objects(git_dir: Path, repository: Path) -> None:
    """Let `git_dir` read the objects of `repository`, and give it the same shallow history limits."""
    (git_dir / "objects/info/alternates").write_bytes(bytes(repository / "objects") + b"\n")
    if (repository / "shallow").exists():
        shutil.copyfile(repository / "shallow", git_dir / "shallow")


def object_stores(objects: Path) -> list[Path]:
    """Return this object directory and all those that it uses as alternates, directly or not."""
    found = [objects]
    for store in found:
        listed = store / "info/alternates"
        for line in os.fsdecode(listed.read_bytes()).splitlines() if listed.is_file() else ():
            other = Path(os.path.normpath(store / line))
            if not line.startswith("#") and other.is_dir() and other not in found:
                found.append(other)
    return found
