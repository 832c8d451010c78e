"""Finding runs in any of the user's stores, from their repository or by their id."""

import contextlib
import heapq
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.config.load import project_folder
from roundtable.config.root import DEFAULT_DATABASE, Root
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.journal.history import runs_in
from roundtable.journal.records import Run
from roundtable.views.store import Store
from roundtable.views.stores import KnownStore, StoreFinder
from roundtable.workspace.source import Source

Warn = Callable[[str], None]
_START_ONE = 'start one with `roundtable do "TASK"`, or see `roundtable runs --all`'


@dataclass(frozen=True)
class FoundRun:
    """A run, with the store that holds it and what it was started from."""

    store: Store
    run: Run
    root: Root  # for a project file's run, the folder that it works on; that root's store is another one
    project_file: Path | None = None  # None for a run in the root's store


@dataclass(frozen=True)
class StoredRun:
    """A run in a list of those of several stores."""

    known: KnownStore
    run: Run

    @property
    def store(self) -> Store:
        return self.known.store

    @property
    def place(self) -> Path:
        """The folder that the run works on, or else that from which it was started."""
        folder = None if self.known.root else source_of(self.run).folder
        return folder if folder and folder.is_dir() else self.known.homes[0]

    def found(self, env: Mapping[str, str]) -> FoundRun:
        if root := self.known.root:
            return FoundRun(self.store, self.run, root)
        try:
            root = Root.at(self.place, env)
        except ConfigError:  # a project file's run does not depend on the root's configuration
            root = Root(self.place, self.place / DEFAULT_DATABASE)
        return FoundRun(self.store, self.run, root, self._project_file(env))

    def _project_file(self, env: Mapping[str, str]) -> Path:
        """Return the file that the run was started from. It may have moved, or may not have been recorded."""
        recorded = [Path(name) for name in [self.run.facts.get("project_file")] if name]
        homes = self.known.homes
        moved = [home / file.name for file in recorded for home in homes]
        beside = [file for home in homes for file in sorted(home.glob("*.y*ml"))]
        for file in dict.fromkeys([*recorded, *moved, *self.known.project_files, *beside]):
            with contextlib.suppress(RoundtableError, OSError):
                if project_folder(file, env).resolve() == self.store.folder.path:
                    return file
        return [*recorded, *self.known.project_files, homes[0] / "project.yaml"][0]


def repository_runs(
    root: Root, env: Mapping[str, str], warn: Warn | None = None, *, only_reads: bool = False
) -> list[StoredRun]:
    """Return the runs about a root's repository, and those of the project files in it, newest first."""
    finder = StoreFinder(root, env, only_reads=only_reads)

    def belongs(each: StoredRun) -> bool:  # one store can hold runs about several repositories
        source = source_of(each.run)
        about = source.repository or source.checkout
        if about and not about.exists():  # it has moved, and this store is known to be about ours
            return True
        return any(place and finder.checkouts.hold(place) for place in (*each.known.homes, about))

    return list(filter(belongs, runs_of(finder.here(), warn)))


def every_run(
    root: Root, env: Mapping[str, str], warn: Warn | None = None, *, only_reads: bool = False
) -> list[StoredRun]:
    """Return the runs of all the user's stores, newest first."""
    return runs_of(StoreFinder(root, env, only_reads=only_reads).everywhere(), warn)


def find_run(
    root: Root,
    env: Mapping[str, str],
    run_id: str | None,
    *,
    with_branch: bool = False,
    of_any_kind: bool = False,
    or_a_review: bool = False,
    warn: Warn | None = None,
) -> FoundRun:
    """Return the run with this id, from any store, or with None the repository's newest pipeline or team.

    With `with_branch`, the run must have delivered a branch. Raises `ConfigError` if there is no such run.
    """
    ours = repository_runs(root, env, warn)
    if run_id is not None:
        named = _named(root, env, run_id, ours)
        if with_branch:
            require_branch(named.store, named.run)
        return named.found(env)
    kinds = ("pipeline", "team", "review") if or_a_review else ("pipeline", "team")
    wanted = [each for each in ours if of_any_kind or each.run.kind in kinds]
    delivered = (each for each in ours if branch_of(each.store, each.run))
    if newest := next(delivered if with_branch else iter(wanted), None):
        return newest.found(env)
    if wanted:
        raise _no_branch(wanted[0].run)
    what = "pipeline or team runs" if ours else "runs"
    raise ConfigError(f"there are no {what} in {root.path} yet", fix=_START_ONE)


def find_run_to_resume(root: Root, env: Mapping[str, str], run_id: str | None) -> FoundRun | None:
    """Return the run for `run --resume` with no file, or None to leave the choice to the root's table.

    Without an id, the root's own table runs come first, and then the repository's newest run that has not
    succeeded. A table run of another repository is never returned: users give one id to runs in many.
    """
    ours = [each for each in repository_runs(root, env) if each.run.kind in ("pipeline", "team", "table")]
    if run_id is None:
        is_own = any(each.run.is_at_a_table and each.store.folder == root.folder for each in ours)
        candidates = [] if is_own else [each for each in ours if each.run.status != "succeeded"] or ours
    else:
        candidates = [each for each in ours if each.run.id == run_id]
        if not candidates:
            pipelines = (each for each in every_run(root, env) if each.run.kind == "pipeline")
            candidates = [each for each in pipelines if each.run.id == run_id]
        elif len(candidates) > 1:
            candidates = [_named(root, env, run_id, candidates)]
    return candidates[0].found(env) if candidates else None


def branch_of(store: Store, run: Run) -> str | None:
    """Return the branch on which a run has delivered work, if it has. The user may have deleted it since."""
    if not run.is_at_a_table:
        return run.facts.get("branch")
    from roundtable.landing.run_branch import last_landing  # a team's branch has a name before it has work

    with store.snapshot() as db:
        landing = last_landing(db, run.id)
    return landing["branch"] if landing else None


def require_branch(store: Store, run: Run) -> str:
    """Return the branch on which a run has delivered work, or raise `ConfigError`."""
    if branch := branch_of(store, run):
        return branch
    raise _no_branch(run)


def source_of(run: Run) -> Source:
    """Return what a pipeline recorded that it started from. It is empty for another kind of run."""
    return Source.model_validate(run.facts.get("workspace", {}).get("source", {}))


def runs_of(stores: list[KnownStore], warn: Warn | None) -> list[StoredRun]:
    """Return the stores' runs, newest first. Only the first store, the root's own, must be readable."""
    by_store = []
    for known in stores:
        try:
            by_store.append([StoredRun(known, run) for run in runs_in(known.store.folder)])
        except (RoundtableError, OSError) as error:
            if known is stores[0]:
                raise
            if warn:
                warn(f"a store is left out: {error}")
    # A merge keeps each store's own order, even if the clock was set back between two of its runs.
    return list(heapq.merge(*by_store, key=lambda each: each.run.created_at, reverse=True))


def _named(root: Root, env: Mapping[str, str], run_id: str, ours: list[StoredRun]) -> StoredRun:
    """Return the run with an id. A user can give one id to runs of several roots, so the nearest wins."""

    def among(runs: Iterable[StoredRun]) -> list[StoredRun]:
        return [each for each in runs if run_id in (each.run.id, f"#{each.run.id}")]

    problems: list[str] = []
    own = among(each for each in ours if each.store.folder == root.folder)
    matches = own or among(ours) or among(every_run(root, env, problems.append))
    if len(matches) > 1:
        roots = " or ".join(f"--root {shlex.quote(str(each.known.homes[0]))}" for each in matches)
        raise ConfigError(f"{len(matches)} stores have a run {run_id}", fix=f"add {roots}")
    if matches:
        return matches[0]
    newest = ", ".join(each.run.id for each in ours[:3])
    hint = f"; the newest are {newest}" if ours else f": there are no runs in {root.path} yet"
    raise ConfigError("\n".join([f"there is no run {run_id}{hint}", *problems]), code="not_found")


def _no_branch(run: Run) -> ConfigError:
    if run.status == "running":
        return ConfigError(f"run {run.id} has no branch yet", fix="wait until it has delivered a change")
    return ConfigError(
        f"run {run.id} has put no change on a branch",
        fix=f"`roundtable report --run {shlex.quote(run.id)}` says what it did",
    )
