"""Finding runs in a store. That needs no supervisor."""

import shlex

from roundtable.core.errors import ConfigError, Refused
from roundtable.journal.records import Run, all_runs
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable_supervisor.locks import is_locked


def has_a_process(folder: ProjectFolder, run_id: str) -> bool:
    """Return whether a command or a daemon is there to keep a run going."""
    return bool(is_locked(folder.run_lock(run_id)) or folder.daemon())


def is_going(folder: ProjectFolder, run: Run) -> bool:
    """Return whether a command or a daemon is at work on a run."""
    is_under_a_daemon = run.is_at_a_table and run.status == "running" and folder.daemon()
    return bool(is_locked(folder.run_lock(run.id)) or is_under_a_daemon)


def require_stopped(folder: ProjectFolder, run: Run) -> None:
    """Refuse to merge or push the branch of a run that `is_going`."""
    if is_going(folder, run):
        raise Refused(
            f"run {run.id} is still going; wait for its end, or stop it with "
            f"`roundtable cancel --run {shlex.quote(run.id)}`",
            code="run_still_running",
        )


def with_current_status(folder: ProjectFolder, run: Run) -> Run:
    """Return the run, with the status `interrupted` if it is stored as running but no process runs it.

    A table run waits for work with or without a runner. It only loses its pauses, which nothing would end.
    """
    if run.status != "running" or (run.is_at_a_table and not run.pauses) or has_a_process(folder, run.id):
        return run
    return run.model_copy(update={"pauses": []} if run.is_at_a_table else {"status": "interrupted"})


def runs_in(folder: ProjectFolder) -> list[Run]:
    """Return a store's runs, newest first."""
    reader = Reader(folder.database)
    if not reader.has_tables():
        return []
    with reader.snapshot() as db:
        return [with_current_status(folder, run) for run in all_runs(db)]


def named_run(folder: ProjectFolder, run_id: str | None) -> Run:
    """Return the run with this id, or the newest if no id is given. Raise `ConfigError` if there is none."""
    runs = runs_in(folder)
    if not runs:
        raise ConfigError(
            f"there {f'is no run {run_id}: there ' if run_id else ''}are no runs in {folder.path} yet"
        )
    if found := next((run for run in runs if run_id in (None, run.id, f"#{run.id}")), None):
        return found
    raise ConfigError(f"there is no run {run_id}; the newest are {', '.join(run.id for run in runs[:3])}")


def run_to_resume(folder: ProjectFolder) -> Run:
    """Return the run that `--resume` continues when it is given no id.

    That is the newest run that is not running. If it succeeded, an earlier halted, interrupted or waiting
    run is preferred.
    """
    newest = named_run(folder, None)
    idle = [run for run in runs_in(folder) if run.status != "running"] or [newest]
    unfinished = (run for run in idle if run.status in ("halted", "interrupted", "waiting"))
    return next(unfinished, idle[0]) if idle[0].status == "succeeded" else idle[0]
