"""Setting a workspace up for tests: the first time, and again when its dependencies change."""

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
from roundtable.workspace.lock_files import MANIFESTS, MANIFESTS_BY_LOCK_FILE

_DEPENDENCY_FILES = (
    *MANIFESTS,
    *MANIFESTS_BY_LOCK_FILE,
    *(
        "*.lock",
        "*.lockfile",
        "*-lock.json",
        "*-lock.yaml",
        "*.lock.json",
        "pnpm-workspace.yaml",
        "*.gemspec",
    ),
    *(
        "*requirements*.txt",
        "*requirements*.in",
        "*constraints*.txt",
        "pylock*.toml",
        "setup.py",
        "setup.cfg",
    ),
    *("pom.xml", "*.gradle", "*.gradle.kts", "*.versions.toml", "*.[cf]sproj", "Directory.Packages.props"),
)
_match_dependency_file = re.compile("|".join(map(fnmatch.translate, _DEPENDENCY_FILES))).match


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
    return not any(_is_read_by_set_up(tooling, path) for path in differences(git, one, other))


def _key(tooling: Tooling, shell: Shell, copies: list[str], commit: str) -> str:
    """Return a fingerprint of set-up's inputs: lock files, copied files, the command and the machine."""
    checkout = shell.workspace.source.checkout
    locks = {
        path: entry.object_id
        for path, entry in shell.workspace.objects.entries(commit).items()
        if entry.mode == SUBMODULE
        or _is_read_by_set_up(tooling, path)
        or is_among(path, copies)  # a patch has committed a copied file, and the next reset would delete it
    }
    machine = [shell.sandbox.kind, shell.sandbox.image, tooling.python, tooling.env, bool(shell.cluster)]
    copied = last_changes(checkout, copies) if checkout else {}
    return fingerprint(locks, copied, tooling.setup_command, machine)


def _is_read_by_set_up(tooling: Tooling, path: str) -> bool:
    """Return whether a file lists dependencies, or is one that `setup_command` names."""
    if not tooling.setup_command:
        return False
    *folders, name = path.split("/")
    is_in_requirements = "requirements" in folders and name.endswith((".txt", ".in"))
    is_named = "." in name and name in re.split(r"[\s/=;&|<>()\"']", tooling.setup_command)
    return is_in_requirements or is_named or bool(_match_dependency_file(name))
