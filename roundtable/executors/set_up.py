"""Setting a workspace up for tests: the first time, and again when a lock file changes."""

import contextlib
import fnmatch
import re

from pydantic import BaseModel, ValidationError

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.files import write_atomically
from roundtable.executors import executor_for
from roundtable.journal.journal import fingerprint
from roundtable.workspace.branch import differences
from roundtable.workspace.copies import last_changes
from roundtable.workspace.excludes import is_among
from roundtable.workspace.git import SUBMODULE, Git

LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "package.json"),
    *("*requirements*.txt", "*constraints*.txt", "pyproject.toml", "pylock*.toml", "setup.py", "setup.cfg"),
    *("environment.y*ml", "go.mod", "go.sum", "Cargo.toml", "pom.xml", "*.gradle", "*.gradle.kts"),
)

_match_lock_file = re.compile("|".join(map(fnmatch.translate, LOCK_FILES))).match


class _SetUp(BaseModel):
    """The record of a workspace's last set-up."""

    key: str  # the fingerprint of its inputs
    base: str
    prepared: str  # the base, with whatever set-up changed


def ensure_set_up(
    tooling: Tooling, shell: Shell, copies: list[str], commit: str, releases_commits: bool = True
) -> str:
    """Set the workspace up for `commit`, and return a commit that adds set-up's changes to it.

    The last set-up is reused if its inputs are the same. With `releases_commits`, a new set-up lets git
    collect the commits that the workspace has kept.
    """
    workspace, git, note = (
        shell.workspace,
        shell.workspace.objects,
        shell.workspace.run_folder / "set-up.json",
    )
    key, made = _key(tooling, shell, copies, commit), None
    with contextlib.suppress(OSError, ValidationError):
        made = _SetUp.model_validate_json(note.read_bytes())
    if not (made and made.key == key and workspace.set_up_at == made.base and git.commit_id(made.prepared)):
        note.unlink(missing_ok=True)
        if releases_commits:
            workspace.release_kept()
        prepared, _ = executor_for(shell.cluster).set_up(tooling, shell, copies, commit)
        made = _SetUp(key=key, base=commit, prepared=prepared)
        write_atomically({note: made.model_dump_json()})
    ours = differences(git, made.base, made.prepared)
    for path in differences(git, made.base, commit) if ours else ():
        ours.pop(path, None)  # where both changed a file, the commit's version is kept
    return git.commit(git.tree_with(commit, ours), commit, "Set-up") if ours else commit


def has_same_dependencies(tooling: Tooling, git: Git, one: str, other: str) -> bool:
    """Return whether set-up would install the same things at two commits."""
    return not (tooling.setup_command and any(map(_is_lock_file, differences(git, one, other))))


def _key(tooling: Tooling, shell: Shell, copies: list[str], commit: str) -> str:
    """Return a fingerprint of set-up's inputs: lock files, copied files, the command and the machine."""
    checkout = shell.workspace.source.checkout
    assert checkout
    locks = {
        path: entry.object_id
        for path, entry in shell.workspace.objects.entries(commit).items()
        if entry.mode == SUBMODULE
        or (tooling.setup_command and _is_lock_file(path))
        or is_among(path, copies)  # a patch has committed a copied file, and the next reset would delete it
    }
    machine = [shell.sandbox.kind, shell.sandbox.image, tooling.python, tooling.env, bool(shell.cluster)]
    return fingerprint(locks, last_changes(checkout, copies), tooling.setup_command, machine)


def _is_lock_file(path: str) -> bool:
    *folders, name = path.split("/")
    is_in_requirements = folders[-1:] == ["requirements"] and name.endswith((".txt", ".in"))
    return is_in_requirements or bool(_match_lock_file(name))
