"""Setting a workspace up for tests: the first time, and again when its dependencies change."""

import contextlib
import fnmatch
import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.errors import SetUpFailed
from roundtable.core.files import write_atomically
from roundtable.executors import executor_for
from roundtable.executors.shared_set_up import SetUp, Sharing
from roundtable.journal.journal import fingerprint
from roundtable.workspace.branch import differences
from roundtable.workspace.copies import last_changes
from roundtable.workspace.excludes import is_among
from roundtable.workspace.git import SUBMODULE, Git
from roundtable.workspace.lock_files import MANIFESTS, MANIFESTS_BY_LOCK_FILE
from roundtable.workspace.workspace import Workspace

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
    # The package managers' settings
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "bunfig.toml", "uv.toml", "poetry.toml"),
    *(".python-version", ".node-version", ".nvmrc", ".tool-versions"),
)
# The files that a program reads without being told to.
_READ_BY_PROGRAM = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}
_match_dependency_file = re.compile("|".join(map(fnmatch.translate, _DEPENDENCY_FILES))).match


class _Note(BaseModel):
    """The record of a workspace's last set-up."""

    key: str  # the fingerprint of its inputs
    base: str
    prepared: str  # the base, with whatever set-up changed


def set_up_start(tooling: Tooling, shell: Shell, copies: list[str], start: str) -> tuple[str, list[str]]:
    """Recreate the workspace at a trusted commit, set up. Return a commit of the result, and any warnings."""
    key = _key(tooling, shell, copies, start)
    made = _set_up(tooling, shell, copies, key, start, is_trusted=True, is_new_start=True)
    prepared = _with_changes(shell.workspace.objects, made.base, made.prepared, start)
    return (prepared if prepared == made.prepared else shell.workspace.keep(prepared)), made.warnings


def ensure_set_up(
    tooling: Tooling,
    shell: Shell,
    copies: list[str],
    commit: str,
    releases_commits: bool = True,
    is_trusted: bool = False,
    rather_at: str | None = None,
) -> str:
    """Set the workspace up for `commit`, and return a commit that adds set-up's changes to it.

    The last set-up is reused if its inputs are the same. With `releases_commits`, a new set-up lets git
    collect the commits that the workspace has kept. If the commit `is_trusted`, other workspaces may copy it.
    A new set-up runs on the commit `rather_at` if that has the same inputs, so no code of `commit` shapes it.
    """
    workspace, git = shell.workspace, shell.workspace.objects
    key = _key(tooling, shell, copies, commit)
    with contextlib.suppress(OSError, ValidationError):
        last = _Note.model_validate_json(_note_of(workspace).read_bytes())
        if last.key == key and workspace.set_up_at == last.base and git.commit_id(last.prepared):
            return _with_changes(git, last.base, last.prepared, commit)
    if releases_commits:
        workspace.release_kept()
    made = None
    if rather_at and rather_at != commit and _key(tooling, shell, copies, rather_at) == key:
        with contextlib.suppress(SetUpFailed):  # `commit` may be what mends it
            made = _set_up(tooling, shell, copies, key, rather_at, is_trusted=False)
    made = made or _set_up(tooling, shell, copies, key, commit, is_trusted=is_trusted)
    return _with_changes(git, made.base, made.prepared, commit)


def _set_up(
    tooling: Tooling,
    shell: Shell,
    copies: list[str],
    key: str,
    commit: str,
    *,
    is_trusted: bool,
    is_new_start: bool = False,
) -> SetUp:
    _note_of(shell.workspace).unlink(missing_ok=True)
    if tooling.setup_command and (sharing := Sharing.of(tooling, shell, copies)):
        made = sharing.set_up(key, commit, is_trusted=is_trusted, is_new_start=is_new_start)
    else:
        made = SetUp(commit, *executor_for(shell.cluster).set_up(tooling, shell, copies, commit))
    note = _Note(key=key, base=made.base, prepared=made.prepared)
    write_atomically({_note_of(shell.workspace): note.model_dump_json()})
    return made


def _note_of(workspace: Workspace) -> Path:
    return workspace.run_folder / "set-up.json"


def _with_changes(git: Git, base: str, prepared: str, commit: str) -> str:
    """Return `commit` with the changes that set-up made to `base`."""
    if commit == base:
        return prepared
    if prepared == base:
        return commit
    ours = differences(git, base, prepared)
    for path in differences(git, base, commit):
        ours.pop(path, None)  # where both changed a file, the commit's version is kept
    return git.commit(git.tree_with(commit, ours), commit, "Set-up") if ours else commit


def has_same_dependencies(tooling: Tooling, git: Git, one: str, other: str) -> bool:
    """Return whether set-up would install the same things at two commits."""
    return not _read_by_set_up(tooling, differences(git, one, other))


def _key(tooling: Tooling, shell: Shell, copies: list[str], commit: str) -> str:
    """Return a fingerprint of set-up's inputs: lock files, copied files, the command and the machine."""
    checkout = shell.workspace.source.checkout
    entries = shell.workspace.objects.entries(commit)
    paths = _read_by_set_up(tooling, entries)
    paths += [path for path, entry in entries.items() if entry.mode == SUBMODULE]
    # If a patch has committed a copied file, the next reset would delete it.
    paths += [path for path in entries if is_among(path, copies)] if copies else []
    locks = {path: entries[path].object_id for path in paths}
    machine = [shell.sandbox.kind, shell.sandbox.image, tooling.python, tooling.env, bool(shell.cluster)]
    copied = last_changes(checkout, copies) if checkout else {}
    return fingerprint(locks, copied, tooling.setup_command, machine)


def _read_by_set_up(tooling: Tooling, paths: Iterable[str]) -> list[str]:
    """Return the files that list or patch dependencies, or that `setup_command` names."""
    if not tooling.setup_command:
        return []
    named = set(re.split(r"[\s/=;&|<>()\"']", tooling.setup_command))
    named.update(*(names for program, names in _READ_BY_PROGRAM.items() if program in named))
    return [
        path
        for path in paths
        if (name := path.rpartition("/")[2]) in named
        or _match_dependency_file(name)
        or (name.endswith((".txt", ".in")) and "/requirements/" in f"/{path}")
        or (name.endswith(".patch") and "/patches/" in f"/{path}")
    ]
