"""The git folder that a sandboxed job finds in place of the user's. Nothing outside ever reads it."""

import os
import shutil
from pathlib import Path

from roundtable.workspace.git import Git, config_file

_HARMLESS_SETTINGS = r"^(core\.(autocrlf|eol|filemode|symlinks|ignorecase)|extensions\.objectformat)$"
_OWN_SETTINGS = {
    "core.repositoryformatversion": "1",
    "core.checkstat": "minimal",  # a file's owner may have another number inside
    "gc.auto": "0",
    "user.name": "Roundtable",
    "user.email": "roundtable@localhost",
}


def build(folder: Path, git: Git, notes: Path, repository: Path, excludes: Path) -> None:
    """With the worktree's HEAD and index, the tags, and the repository's objects borrowed."""
    for part in ("objects/info", "refs", "info"):
        (folder / part).mkdir(parents=True)
    ignored = (path.read_bytes() for path in (excludes, repository / "info/exclude") if path.is_file())
    files = {
        "HEAD": git.run("rev-parse", "HEAD"),
        "config": config_file(git.settings(_HARMLESS_SETTINGS) | _OWN_SETTINGS),
        "packed-refs": git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"),
        "objects/info/alternates": os.fsencode(f"{repository / 'objects'}\n"),
        "info/exclude": b"\n".join(ignored),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    for original in (notes / "index", repository / "shallow"):
        if original.exists():
            shutil.copy2(original, folder)


def object_stores(objects: Path) -> list[Path]:
    """This one, and all that it borrows from."""
    found = [objects]
    for store in found:
        listed = store / "info/alternates"
        for line in os.fsdecode(listed.read_bytes()).splitlines() if listed.is_file() else ():
            other = Path(os.path.normpath(store / line))
            if not line.startswith("#") and other.is_dir() and other not in found:
                found.append(other)
    return found
