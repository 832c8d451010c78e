"""runs/<name>/: a project's database, and a folder for each run."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.errors import ConfigError
from roundtable.journal.records import Run, all_runs
from roundtable.store.database import Reader
from roundtable_supervisor.locks import is_locked


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class ProjectFolder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "roundtable.db"

    @property
    def owner_lock(self) -> Path:
        return self.path / "owner.lock"

    @property
    def crash_log(self) -> Path:
        return self.path / "crashes.log"

    def report(self, run_id: str) -> Path:
        return self.path / run_id / "report.md"

    def tether(self, run_id: str) -> Path:
        """Locked by the command that attends the run. Without that command, the run stops."""
        return self.path / run_id / "attended.lock"

    def workspace(self, run_id: str, checkout: Path | None, env: Mapping[str, str]) -> Path:
        """Never inside the checkout, where tools that search upwards would find the user's files."""
        if not (checkout and self.path.is_relative_to(checkout)):
            return self.path / run_id / "workspace"
        state = Path(env.get("XDG_STATE_HOME") or Path(env.get("HOME") or Path.home(), ".local/state"))
        project = f"{checkout.name}-{hashlib.sha256(bytes(self.path)).hexdigest()[:8]}"
        return (state / "roundtable/workspaces" / project / run_id).resolve()

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot make {self.path}: {error.strerror}; mend that, or choose another runs_dir"
            ) from None
        # The folder is about to be hidden from git, so it must be ours alone.
        if any(self.path.iterdir()) and not (self.owner_lock.exists() or self.database.exists()):
            raise ConfigError(f"{self.path} holds other files; choose another runs_dir or project name")
        self.owner_lock.touch()
        with (self.path / ".gitignore").open("a") as hidden:
            if not hidden.tell():
                hidden.write("*\n")

    def runs(self) -> list[Run]:
        """Newest first. One that claims to be running, with no command attending it, was cut off."""
        reader = Reader(self.database)
        if not reader.has_tables():
            return []
        with reader.snapshot() as db:
            runs = all_runs(db)
        for run in runs:
            if run.status == "running" and not is_locked(self.tether(run.id)):
                run.status = "interrupted"
        return runs

    def find(self, run_id: str | None) -> Run:
        """By default, the newest."""
        runs = self.runs()
        if not runs:
            raise ConfigError(f"there are no runs in {self.path} yet")
        if found := next((run for run in runs if run_id in (None, run.id)), None):
            return found
        raise ConfigError(f"there is no run {run_id}; the newest are {', '.join(run.id for run in runs[:3])}")

    def to_resume(self) -> Run:
        """The newest idle run, or if that succeeded, an earlier one that was left unfinished."""
        newest = self.find(None)
        idle = [run for run in self.runs() if run.status != "running"] or [newest]
        unfinished = (run for run in idle if run.status in ("halted", "interrupted"))
        return next(unfinished, idle[0]) if idle[0].status == "succeeded" else idle[0]
