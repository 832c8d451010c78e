"""Pruning the runs that have been chosen, one store at a time and through that store's writer."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from roundtable.client.pruning.choice import IN_USE, Choice, Prunable
from roundtable.client.supervisor import SupervisorClient
from roundtable.core.errors import RoundtableError
from roundtable.core.os_errors import explain
from roundtable.core.secrets import Redactor
from roundtable.journal.pruning import DeleteDetails, MarkPruned, ReleaseSpace, has_space_to_release
from roundtable.store import rpc, space
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import StoredRun, Warn
from roundtable.views.store import Store
from roundtable_supervisor.locks import try_lock


@dataclass
class Pruned:
    """What a prune has done."""

    runs: list[Prunable] = field(default_factory=list)
    kept: list[tuple[StoredRun, str]] = field(default_factory=list)  # each with the reason
    saved: list[str] = field(default_factory=list)  # the refs and folders that may hold the user's own edits
    freed_bytes: int = 0  # in the stores' files
    problems: list[str] = field(default_factory=list)


class Pruner:
    """Carries out a `Choice`. A failure in one run or store is recorded, and does not stop the others."""

    def __init__(
        self, choice: Choice, env: Mapping[str, str], on_pruned: Callable[[Prunable], None], warn: Warn
    ) -> None:
        self._choice, self._env, self._on_pruned, self._warn = choice, env, on_pruned, warn
        self._result = Pruned(kept=list(choice.kept), problems=list(choice.problems))

    def run(self) -> Pruned:
        for folder, runs in self._choice.stores.items():
            with self._noting_problems(str(folder.database)):
                self._prune_store(folder, runs)
        return self._result

    def _prune_store(self, folder: ProjectFolder, runs: list[Prunable]) -> None:
        store, size = Store(folder), _size_of(folder)
        with store.snapshot() as db:
            if not (runs or has_space_to_release(db)):
                return
        with SupervisorClient(folder, self._env, Redactor({})) as client:
            for each in runs:
                self._prune_run(client, each)
            while rpc.write(client.call, client.redact, ReleaseSpace()):
                pass
        with store.snapshot() as db:
            needs_rewriting = has_space_to_release(db) and not space.shrinks_in_steps(db)
        if needs_rewriting and not space.rewrite(folder):
            self._warn(
                f"{folder.database} was made by an earlier release, and cannot shrink while it is in use. "
                f"New runs will reuse its free space. To shrink it, stop {folder.owner() or 'its commands'} "
                "and prune again"
            )
        self._result.freed_bytes += max(size - _size_of(folder), 0)

    def _prune_run(self, client: SupervisorClient, prunable: Prunable) -> None:
        run_id = prunable.stored.run.id
        mark = MarkPruned(run_id=run_id, ended_by=self._choice.ended_by)
        with _run_lock(client.folder, run_id) as is_free:
            if reason := rpc.write(client.call, client.redact, mark) if is_free else IN_USE:
                self._result.kept.append((prunable.stored, reason))
                return
            while rpc.write(client.call, client.redact, DeleteDetails(pruned_run=run_id)):
                pass
            with self._noting_problems(f"run {run_id}"):
                self._result.saved += prunable.files.remove()
                self._result.runs.append(prunable)
                self._on_pruned(prunable)

    @contextlib.contextmanager
    def _noting_problems(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (RoundtableError, OSError) as error:
            self._result.problems.append(f"{subject} is not fully pruned: {explain(error)}")


@contextlib.contextmanager
def _run_lock(folder: ProjectFolder, run_id: str) -> Iterator[bool]:
    """Hold a run's lock, and yield whether it was free. A run with no folder has none."""
    path = folder.run_lock(run_id)
    if not path.parent.is_dir():
        yield True
    elif (lock := try_lock(path, timeout_s=0.5)) is None:
        yield False
    else:
        try:
            yield True
        finally:
            os.close(lock)


def _size_of(folder: ProjectFolder) -> int:
    """Return the bytes of a store's file and of its write-ahead log."""
    size = folder.database.stat().st_size
    with contextlib.suppress(FileNotFoundError):
        size += folder.database.with_name(f"{folder.database.name}-wal").stat().st_size
    return size
