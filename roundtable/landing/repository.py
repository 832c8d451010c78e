"""The repository as a landing sees it: the configuration, the test workspace, and the versions of files."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from roundtable.config.cluster import cluster_for
from roundtable.config.load import load_policy, load_root_config, secrets_of
from roundtable.config.policy import Policy
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, GitError
from roundtable.core.secrets import Redactor, command_environment
from roundtable.landing.records import Change, Version
from roundtable.patches.apply import Edit, File
from roundtable.sandbox import sandbox_config
from roundtable.table import runs
from roundtable.workspace.branch import PREFIX, ref_name
from roundtable.workspace.copies import files_to_copy, secrets_among
from roundtable.workspace.git import FILE, Git
from roundtable.workspace.source import Source, locate
from roundtable.workspace.workspace import Workspace

OWN_NAME = ".table"  # under runs/, where no run can have it
_DURABLY = ("-c", "core.fsync=loose-object,reference", "-c", "core.fsyncMethod=batch")


class ProjectContext:
    """The configuration, and where it puts things. It writes nothing."""

    def __init__(self, root: Root, env: Mapping[str, str]) -> None:
        if not shutil.which("git", path=env.get("PATH", os.defpath)):
            raise ConfigError("patches need git, which is not on the PATH of the supervisor; install it")
        self.root, self._env = root, env
        self.config, self.document = load_root_config(root, env)
        self.command_env = command_environment(env, self.config.env, self.config.key_names)
        source = locate(root.path, env)
        assert source.checkout
        with self.document.errors_at("copy_files"):
            self.copies = [name for each in self.config.copy_files for name in files_to_copy(source, each)]
        self.redact = Redactor(secrets_of(self.config, env) | secrets_among(source, self.copies))
        report = [source.subfolder + str(Path(self.config.test_report))] if self.config.test_report else []
        self.workspace = _workspace(root, source, command_environment(env, {}, self.config.key_names))
        self.workspace.borrowed = [*root.own_files(source.checkout), *self.copies, *report]
        self.sandbox = sandbox_config(self.config.sandbox, "container", env, root.folder)
        self.cluster = cluster_for(self.config, self.sandbox.kind, env, self.copies)

    @cached_property
    def policy(self) -> Policy:
        """Not read until it is needed, so that a mistake in it keeps no crash from being mended."""
        return load_policy(self.root, self._env)

    def branch_named(self, run_id: str) -> str:
        if not self.workspace.source.repository:
            problem = "a branch needs a git repository with a commit; make one, or set `land: checkout`"
            raise ConfigError(self.document.message_at(("land",), problem))
        return f"{PREFIX}/{ref_name(run_id)}"


class LandingRepo(ProjectContext):
    """For one request, so that each reads the configuration and the policy as they are then."""

    def __init__(self, root: Root, env: Mapping[str, str]) -> None:
        super().__init__(root, env)
        self.workspace.run_folder.mkdir(parents=True, exist_ok=True)
        self.workspace.initialise()
        self.git: Git = replace(self.workspace.objects, options=(*self.workspace.objects.options, *_DURABLY))

    def branch_for(self, db: sqlite3.Connection, run_id: str | None) -> str | None:
        """Where a new proposal is to land. None is the checkout."""
        if (fixed := runs.branch_of(db, run_id)) is not None:
            return fixed or None
        return self.branch_named(run_id or "table") if self.config.land == "branch" else None

    def store(self, edits: Mapping[str, Edit]) -> list[Change]:
        """Their bytes go into git, unfiltered, where a private ref holds them against `git gc`."""
        contents = list({file.data for edit in edits.values() for file in (edit.before, edit.after) if file})
        blobs = dict(zip(contents, self.hash_all(contents), strict=True))
        listing = "".join(f"{FILE} blob {blob}\t{blob}\n" for blob in blobs.values())
        tree = self.git.text("mktree", stdin=listing.encode())
        self.git.run("update-ref", f"refs/{PREFIX}/table/files/{tree}", tree)

        def version(file: File | None) -> Version | None:
            return Version(file.mode, blobs[file.data]) if file else None

        return [
            Change(path=path, before=version(edit.before), after=version(edit.after), hunks=edit.hunks)
            for path, edit in sorted(edits.items())
        ]

    def load(self, changes: Iterable[Change]) -> dict[str, Edit]:
        changes = list(changes)
        blobs = list({each.blob for change in changes for each in (change.before, change.after) if each})
        contents = dict(zip(blobs, self._contents(blobs), strict=True))

        def file(version: Version | None) -> File | None:
            return File(version.mode, contents[version.blob]) if version else None

        return {each.path: Edit(file(each.before), file(each.after), each.hunks) for each in changes}

    def _contents(self, blobs: list[str]) -> list[bytes]:
        """What was stored before the project had a commit is in a repository of our own."""
        for git in (self.git, self.workspace.model_copy(update={"source": Source()}).objects):
            with contextlib.suppress(GitError):
                return list(git.blobs(blobs))
        raise GitError(f"the repository no longer has this patch's files, under refs/{PREFIX}/table/")

    def hash_all(self, contents: list[bytes]) -> list[str]:
        with tempfile.TemporaryDirectory(prefix="roundtable-") as folder:
            files = [Path(folder, str(number)) for number in range(len(contents))]
            for file, content in zip(files, contents, strict=True):
                file.write_bytes(content)
            names = b"".join(bytes(file) + b"\n" for file in files)
            return self.git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).split()


def bench_left_by(root: Root, env: Mapping[str, str]) -> Workspace | None:
    if not (root.folder.path / OWN_NAME / "ready").exists():
        return None
    return _workspace(root, locate(root.path, env), env)


def _workspace(root: Root, source: Source, env: Mapping[str, str]) -> Workspace:
    path, notes = root.folder.workspace(OWN_NAME, source.checkout, env), root.folder.path / OWN_NAME
    return Workspace(run_id="table", run_folder=notes, path=path, source=source, env=dict(env))
