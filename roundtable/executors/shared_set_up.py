"""Running set-up once for all the workspaces of a run, each of which gets a copy of the result.

A result is kept only from a trusted commit, which holds no seat's unlanded work. It is taken from a new
workspace, before anything else has run there.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.folders import remove_tree
from roundtable.executors import local
from roundtable.executors.shared_folder import SharedFolder
from roundtable.sandbox.job_caches import BUILD_CACHES, INSTALL_CACHES
from roundtable.workspace import ignored, submodules, uv_stamps
from roundtable.workspace.branch import differences
from roundtable.workspace.relocation import NotRelocatable, copy_contents, find_references, relocate
from roundtable.workspace.sanitize import crosses_symlink, prepare_destination
from roundtable.workspace.tree import WorkingTree
from roundtable_supervisor.log import log

_RECORD = "record.json"
_INSTALL = re.compile(
    r"(npm (ci|install|i)|pnpm (install|i)|(yarn|bun) install|uv (sync|venv)|python3? -m venv \.?\w+"
    r"|\.?\w+/bin/(pip3?|python3? -m pip) install|cd)( [^`$]*)?|yarn( --[\w-]+)*|"
)
_INSTALLS_ELSEWHERE = re.compile(r" (-g|--(global|active|user|prefix|target|root|[\w-]*dir\w*))\b| [/~]|\.\.")


class SetUp(NamedTuple):
    """The result of setting a workspace up."""

    base: str  # the commit on which set-up ran
    prepared: str  # the base, with whatever set-up changed
    warnings: list[str]


class _Record(BaseModel):
    """Describes a kept set-up. Its folder also has `files`, and `git` for what it added to `.git`."""

    base: str
    origin: Path  # the workspace in which it ran
    problem: str = ""  # why it cannot be copied
    paths: list[str] = []  # what it made, changed or deleted
    changes_tracked_files: bool = False
    references: list[str] = []  # the files that hold the path `origin`
    git_references: list[str] = []


@dataclass(frozen=True)
class Sharing:
    """One workspace's use of its run's shared folder."""

    tooling: Tooling
    shell: Shell
    copies: list[str]
    folder: SharedFolder

    @classmethod
    def of(cls, tooling: Tooling, shell: Shell, copies: list[str]) -> Self | None:
        """Return the sharing of the shell's workspace, or None if it shares nothing."""
        if tooling.share_setup is False or shell.cluster or not (path := shell.workspace.shared_folder):
            return None
        return cls(tooling, shell, copies, SharedFolder(path, shell.check))

    def set_up(self, key: str, commit: str, *, is_trusted: bool, is_new_start: bool = False) -> SetUp:
        """Recreate the workspace with a copy of the set-up whose inputs are `key`, or else run set-up.

        With `is_new_start`, nothing is copied from another commit. Even an install may build the code, as
        a `prepare` script does, and the baseline must test this commit's.
        """
        self.shell.workspace.make_shared_folder()
        if not self._may_be_copied:
            return self._run(commit, is_trusted=is_trusted)
        with self.folder.turn(key):
            record = self._record(key)
            is_missing = not record or (is_new_start and record.base != commit)
            if is_missing and is_trusted:
                return self._run_and_keep(key, commit)
        return (None if is_missing else self._copy(key)) or self._run(commit, is_trusted=is_trusted)

    @contextlib.contextmanager
    def with_caches(self, names: Sequence[str], *, keeps: bool) -> Iterator[Shell]:
        """Yield a shell whose sandbox has a copy of these caches. With `keeps`, later jobs copy from that."""
        if self.shell.sandbox.is_host:
            yield self.shell
            return
        with self.folder.scratch() as home:
            self.folder.copy_caches(names, home)
            yield replace(self.shell, home=home)
            if keeps:
                self.folder.keep_caches(names, home)

    @property
    def _may_be_copied(self) -> bool:
        """Whether all that set-up leaves is in the workspace, as in a sandbox, or the user says so."""
        is_contained = not self.shell.sandbox.is_host or only_installs(self.tooling, self.shell.env)
        return self.tooling.share_setup or is_contained

    def _record(self, key: str) -> _Record | None:
        """Return the record of a kept set-up, unless there is none or git has collected its commit."""
        with contextlib.suppress(OSError, ValueError):
            record = _Record.model_validate_json((self.folder.set_up(key) / _RECORD).read_bytes())
            return record if self.shell.workspace.objects.commit_id(record.base) else None
        return None

    def _run(self, commit: str, *, is_trusted: bool, then: local.AfterSetUp | None = None) -> SetUp:
        with self.with_caches(INSTALL_CACHES + BUILD_CACHES, keeps=is_trusted) as shell:
            return SetUp(commit, *local.set_up(self.tooling, shell, self.copies, commit, then))

    def _run_and_keep(self, key: str, commit: str) -> SetUp:
        workspace = self.shell.workspace
        record = _Record(base=commit, origin=workspace.path)
        with self.folder.scratch() as made:
            result = self._run(
                commit, is_trusted=True, then=partial(self._keep_files, made / "files", record)
            )
            try:
                if not record.problem:
                    self._keep_git_folder(made / "git", record)
                if record.problem:
                    log(f"each workspace is set up by itself: {record.problem}")
                    remove_tree(made / "files")
                (made / _RECORD).write_text(record.model_dump_json())
                self.folder.add_set_up(key, made)
            except (OSError, ValueError) as error:  # this workspace is ready all the same
                log(f"the set-up was not kept: {error}")
        return result

    def _keep_files(self, files: Path, record: _Record, tree: WorkingTree, prepared: str) -> None:
        """Move what set-up has made to the folder `files`, and give the workspace a copy like any other.

        After a failure the files are moved back, which works even on a full disk.
        """
        top, moved = tree.git.cwd, []
        record.changes_tracked_files = prepared != tree.commit
        record.paths = [*differences(tree.git, tree.commit, prepared), *_untracked(tree)]
        try:
            if any(Path(path).name == ".pnp.cjs" for path in record.paths):
                raise NotRelocatable("Yarn's .pnp.cjs has relative paths that lead out of the workspace")
            files.mkdir()
            for path in record.paths:
                if os.path.lexists(top / path) and not crosses_symlink(top, (top / path).parent):
                    (files / path).parent.mkdir(parents=True, exist_ok=True)
                    (top / path).rename(files / path)
                    moved.append(path)
            with ThreadPoolExecutor(1) as pool:
                references = pool.submit(find_references, files, top)
                copy_contents(files, top, self.shell.check, tree.git.hold)
            record.references = references.result()
        except (OSError, NotRelocatable) as error:
            record.problem = str(error)
            for path in reversed(moved):
                remove_tree(top / path)
                (files / path).rename(top / path)

    def _keep_git_folder(self, copy: Path, record: _Record) -> None:
        copy.mkdir()
        if self._git_additions.exists():
            copy_contents(self._git_additions, copy, self.shell.check)
        try:
            record.git_references = find_references(copy, record.origin)
        except NotRelocatable as problem:
            record.problem = str(problem)

    def _copy(self, key: str) -> SetUp | None:
        """Recreate the workspace from a kept set-up. Return None if that cannot be done."""
        with self.folder.reading():
            if not (record := self._record(key)) or record.problem:
                return None
            try:
                return self._copy_from(self.folder.set_up(key), record)
            except (OSError, NotRelocatable) as error:
                log(f"set-up runs again, since its result was not copied: {error}")
                return None

    def _copy_from(self, kept: Path, record: _Record) -> SetUp:
        workspace, check = self.shell.workspace, self.shell.check
        log(f"copying the set-up of {record.origin} to {workspace.path}")
        with workspace.created_at(record.base) as (tree, warnings):
            for path in record.paths:
                prepare_destination(workspace.path, workspace.path / path)
            copy_contents(kept / "files", workspace.path, check, tree.git.hold)
            relocate(workspace.path, record.references, record.origin, workspace.path)
            uv_stamps.renew(workspace.path, record.references)
            if any((kept / "git").iterdir()):
                copy_contents(kept / "git", self._git_additions, check)
                relocate(self._git_additions, record.git_references, record.origin, workspace.path)
            prepared = workspace.keep(
                tree.snapshot("Set-up") if record.changes_tracked_files else record.base
            )
            ignored.record_set_up(tree.git, workspace.set_up_files)
        workspace.mark_set_up(record.base, is_copied=True)
        return SetUp(record.base, prepared, warnings)

    @property
    def _git_additions(self) -> Path:
        return self.shell.workspace.git_additions(on_host=self.shell.sandbox.is_host)


def only_installs(tooling: Tooling, env: Mapping[str, str]) -> bool:
    """Return whether the set-up command is made of package managers' installs into the project's folder."""
    commands = re.split(r"[;&|()\n]", command := tooling.setup_command or "")
    is_elsewhere = _INSTALLS_ELSEWHERE.search(command) or "UV_PROJECT_ENVIRONMENT" in env
    return not is_elsewhere and all(_INSTALL.fullmatch(each.strip()) for each in commands)


def _untracked(tree: WorkingTree) -> list[str]:
    """Return the files and whole folders that no commit holds, in submodules too."""
    return [
        str((git.cwd / path).relative_to(tree.git.cwd))
        for git in submodules.with_submodules(tree.git, tree.commit, tree.modules)
        for path in git.records("ls-files", "--others", "--directory")
    ]
