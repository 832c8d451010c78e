"""The repository as the merge queue sees it: its configuration, its test workspace and its patches' files."""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from roundtable.config.kept_gates import KeptGates, config_for, policy_for
from roundtable.config.load import load_root_config
from roundtable.config.policy import Policy
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor
from roundtable.executors.environment import RunEnvironment
from roundtable.landing.patch_files import DURABLY, QUEUE_FOLDER, PatchFiles
from roundtable.landing.records import Change
from roundtable.landing.run_branch import RunBranch, last_landing
from roundtable.patches.apply import Edit
from roundtable.store.rpc import Write
from roundtable.table import runs
from roundtable.table.tick import TightenPolicy
from roundtable.workspace.branch import PREFIX, ref_name
from roundtable.workspace.contents import commit_files
from roundtable.workspace.copies import files_to_copy, secrets_among
from roundtable.workspace.git import Git
from roundtable.workspace.source import Source, locate
from roundtable.workspace.workspace import Workspace


class ProjectContext:
    """A project root's configuration, and the paths and environment that follow from it.

    Given the gates that a run keeps, they take the place of the files' own. Creating this object writes
    nothing to disk.
    """

    def __init__(self, root: Root, env: Mapping[str, str], kept: KeptGates | None = None) -> None:
        if not shutil.which("git", path=env.get("PATH", os.defpath)):
            raise ConfigError("patches need git, which is not on the PATH of the supervisor; install it")
        self.root, self._env, self._kept = root, env, kept
        self.config, self.document = config_for(root, env, kept)
        self.environment = RunEnvironment(
            self.config, self.document, env, root.folder, default_sandbox="container"
        )
        source = locate(root.path, env)
        assert source.checkout
        with self.document.errors_at("copy_files"):
            copies = [name for each in self.config.copy_files for name in files_to_copy(source, each)]
        if kept:
            copies = list(dict.fromkeys(copies + _copies_named_now(root, env, source)))
        self.environment.add_copies(copies, secrets_among(source, copies))
        self.redact = Redactor(self.environment.secrets)
        report = [source.subfolder + str(Path(self.config.test_report))] if self.config.test_report else []
        self.workspace = _workspace(root, source, self.environment.git_env)
        self.workspace.borrowed = [*root.own_files(source.checkout), *copies, *report]

    @cached_property
    def policy(self) -> Policy:
        """The landing policy.

        It is read only on use, so a mistake in it cannot block recovery from a crash.
        """
        return policy_for(self.root, self._env, self._kept)

    def branch_named(self, run_id: str) -> str:
        """Return the name of the branch on which a run's patches land."""
        if not self.workspace.source.repository:
            problem = "a branch needs a git repository with a commit; make one, or set `land: checkout`"
            raise ConfigError(self.document.message_at(("land",), problem))
        return f"{PREFIX}/{ref_name(run_id)}"


class LandingRepo(ProjectContext):
    """A project root's git repository, and the files of its patches.

    A new object is made for each request, so that each request sees the current configuration and policy.
    """

    def __init__(self, root: Root, env: Mapping[str, str], kept: KeptGates | None = None) -> None:
        super().__init__(root, env, kept)
        self.workspace.run_folder.mkdir(parents=True, exist_ok=True)
        self.workspace.initialise()
        self.git: Git = replace(self.workspace.objects, options=(*self.workspace.objects.options, *DURABLY))
        self.run_branch: RunBranch | None = None  # set for the work of an unfinished run

    def branch_for(self, db: sqlite3.Connection, run_id: str | None) -> str | None:
        """Return the branch on which a new proposal of this run will land, or None for the checkout."""
        if (fixed := runs.branch_of(db, run_id)) is not None:
            return fixed or None
        return self.branch_named(run_id or "table") if self.config.land == "branch" else None

    def store(self, edits: Mapping[str, Edit]) -> list[Change]:
        """Keep the files of edits, and return the changes that name them."""
        return PatchFiles(self.root, self.workspace).store(edits)

    def load(self, changes: Iterable[Change]) -> dict[str, Edit]:
        """Read back the files of changes that `store` returned."""
        return PatchFiles(self.root, self.workspace).load(changes)


def commits_of(git: Git, target: str, folder: str, edits: Mapping[str, Edit]) -> tuple[str, str]:
    """Return two commits of `target`: with a revision's files as its author found them, and as it left them.

    `folder` is the project's subfolder of the repository.
    """
    found = {folder + path: edit.before for path, edit in edits.items()}
    left = {folder + path: edit.after for path, edit in edits.items()}
    before = commit_files(git, target, found, "Before the patch")
    return before, commit_files(git, before, left, "With the patch")


def repo_for_run(
    root: Root, env: Mapping[str, str], write: Write, db: sqlite3.Connection, run_id: str | None
) -> LandingRepo:
    """Return the repository under the gates of a run, or under those of the files if there is no run."""
    kept = runs.kept_gates(db, run_id)
    repo = LandingRepo(root, env, kept)
    if run_id and kept and repo.policy != kept.policy:
        write(TightenPolicy(run_id=run_id, policy=repo.policy))
    if run_id:
        shared = root.folder.shared(run_id, repo.workspace.source.checkout, repo.workspace.env)
        repo.workspace.shared_folder = shared if shared.is_dir() else None  # nobody would remove a new one
    if run_id and kept:
        last = last_landing(db, run_id)
        name, landed = (last["branch"], last["commit_id"]) if last else (repo.branch_for(db, run_id), None)
        repo.run_branch = RunBranch(repo.git, name, run_id, landed, write) if name else None
    return repo


def _copies_named_now(root: Root, env: Mapping[str, str], source: Source) -> list[str]:
    """Return the files that `copy_files` names in config.yaml as it is now, leaving out what has a mistake.

    A run takes these up at once: a test that fails for want of a file would excuse a patch that breaks it.
    """
    found = []
    with contextlib.suppress(ConfigError):
        for pattern in load_root_config(root, env)[0].copy_files:
            with contextlib.suppress(ConfigError):
                found += files_to_copy(source, pattern)
    return found


def test_workspace_left_by(root: Root, env: Mapping[str, str]) -> Workspace | None:
    """Return the workspace of the merge queue's tests, or None if it has not been set up."""
    if not (root.folder.path / QUEUE_FOLDER / "ready").exists():
        return None
    return _workspace(root, locate(root.path, env), env)


def _workspace(root: Root, source: Source, env: Mapping[str, str]) -> Workspace:
    path, folder = root.folder.workspace(QUEUE_FOLDER, source.checkout, env), root.folder.path / QUEUE_FOLDER
    return Workspace(run_id="table", run_folder=folder, path=path, source=source, env=dict(env))
