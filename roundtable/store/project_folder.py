"""The folder of a store: the paths of its database, its owner's lock, and each run's files."""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.core.user_folders import user_folder
from roundtable_supervisor.locks import is_locked, socket_directory

DATABASE_NAME = "roundtable.db"


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def web_port_lock(port: int) -> Path:
    """Return the file that `roundtable web` keeps locked while it serves on a port."""
    return socket_directory("roundtable", Path(f"/web/{port}")).with_suffix(".web")


@dataclass(frozen=True)
class Owner:
    """The process that supervises a store, as recorded in the store's lock file."""

    pid: int
    since: float
    resident: str | None = None  # for a daemon, which keeps running between runs, the name of its command
    url: str | None = None  # of its gateway
    certificate: str | None = None

    @classmethod
    def of(cls, lock: Path) -> Self | None:
        """Return the owner that holds this lock file, or None if no live process does."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            owner = cls(**json.loads(lock.read_bytes()))
            os.kill(owner.pid, 0)
            return owner if is_locked(lock) else None
        return None

    def __str__(self) -> str:
        who = f"`roundtable {self.resident}`" if self.resident else "another roundtable command"
        since = time.strftime("%a %H:%M", time.localtime(self.since))
        return f"{who} (pid {self.pid}, since {since}{f', at {self.url}' if self.url else ''})"


@dataclass(frozen=True)
class ProjectFolder:
    """The folder that holds the runs of a project file, or of a project root."""

    path: Path
    named_database: Path | None = None  # set for a project root, whose database may be outside the folder

    @property
    def database(self) -> Path:
        return self.named_database or self.path / DATABASE_NAME

    @property
    def owner_lock(self) -> Path:
        return Path(f"{self.database}-owner") if self.named_database else self.path / "owner.lock"

    def announce(self, owner: Owner) -> None:
        """Record the owner in the lock file. Hold the owner lock first."""
        with contextlib.suppress(OSError):  # a full disk is reported by the store
            self.owner_lock.write_text(json.dumps(asdict(owner)))

    def owner(self) -> Owner | None:
        return Owner.of(self.owner_lock)

    def daemon(self) -> Owner | None:
        """Return the store's owner if it is a daemon, such as `roundtable start`, or else None."""
        owner = self.owner()
        return owner if owner and owner.resident else None

    @property
    def seats_socket(self) -> Path:
        """The Unix socket at which the gateway serves MCP to seats, even when it also listens on a port."""
        return socket_directory("roundtable", self.database) / "seats.sock"

    @property
    def crash_log(self) -> Path:
        return self.path / "crashes.log"

    def report(self, run_id: str) -> Path:
        return self.path / run_id / "report.md"

    def pull_request(self, run_id: str) -> Path:
        return self.path / run_id / "pull-request.md"

    def pull_request_lock(self, run_id: str) -> Path:
        """Return the lock file held by a command while it opens a run's pull request, or looks at it."""
        return self.path / run_id / "pull-request.lock"

    def run_lock(self, run_id: str) -> Path:
        """Return the lock file held by the command that follows a run. Releasing it stops the run.

        A pipeline that no command follows holds the lock itself.
        """
        return self.path / run_id / "attended.lock"

    def workspace(self, run_id: str, checkout: Path | None, env: Mapping[str, str]) -> Path:
        """Return where a run's worktree goes.

        It is never inside the checkout, where tools that search upwards would find the user's files.
        """
        outside = self.outside_workspaces(checkout, env)
        return (outside / run_id).resolve() if outside else self.path / run_id / "workspace"

    def outside_workspaces(self, checkout: Path | None, env: Mapping[str, str]) -> Path | None:
        """Return the folder for the runs' worktrees, or None if each goes in its run's own folder."""
        if not (checkout and self.path.is_relative_to(checkout)):
            return None
        import hashlib  # late, since it loads OpenSSL, which a command that only reads does not need

        project = f"{checkout.name}-{hashlib.sha256(bytes(self.path)).hexdigest()[:8]}"
        return (user_folder("state", env) / "workspaces" / project).resolve()

    def shared(self, run_id: str, checkout: Path | None, env: Mapping[str, str]) -> Path:
        """Return the folder in which a run's workspaces share set-ups and caches. It is on their disk."""
        workspace = self.workspace(run_id, checkout, env)
        return workspace.with_name(f"{workspace.name}.shared")

    def create(self) -> None:
        """Make the folder and hide it from git. Refuse an existing folder that holds someone else's files."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot make {self.path}: {error.strerror}; fix that, or choose another runs_dir"
            ) from None
        # The folder is about to be hidden from git, so it must be ours alone.
        if any(self.path.iterdir()) and not (self.owner_lock.exists() or self.database.exists()):
            raise ConfigError(f"{self.path} holds other files; choose another runs_dir or project name")
        self.owner_lock.touch()
        if not ((hidden := self.path / ".gitignore").exists() and hidden.stat().st_size):
            write_atomically({hidden: "*\n"})
