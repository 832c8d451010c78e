"""Which sandbox a job runs in (`SandboxConfig`), and what the job may reach (`Access`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from roundtable.core.secrets import basic_environment
from roundtable.core.variables import TOOLCHAINS

Kind = Literal["container", "bubblewrap", "host"]

DEFAULT_IMAGE = "roundtable-agent"
SANDBOX_HOME = "/home/sandbox"
# How the advice ends when a kind of sandbox cannot be used.
ALTERNATIVES = {
    "container": "or choose `sandbox: {kind: bubblewrap}`, or `sandbox: {kind: host}` for no sandbox",
    "bubblewrap": "or choose `sandbox: {kind: container}`, or `sandbox: {kind: host}` for no sandbox",
}


class SandboxConfig(BaseModel):
    """The `sandbox` settings, with their defaults filled in."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    kind: Kind = "host"
    image: str = DEFAULT_IMAGE
    allow_hosts: tuple[str, ...] = ()
    memory_bytes: int = 2 * 2**30
    cpus: float = 2  # 0 for no limit
    pids: int = 512
    engine: str | None = None  # the address of Docker or Podman, if one was found
    engine_named_by: str = ""  # the variable or the Docker context that gave the address
    bwrap: str | None = None  # its path, if it was found
    store: str = ""  # a hash of the database's path, which labels this project's containers
    project_folder: Path | None = None  # a container engine must be able to mount it
    owner_lock: Path | None = None  # the file that gives the gateway's HTTP port, which no job may reach
    job_folders: Path | None = None  # where a container's temporary folders go
    private: tuple[Path, ...] = ()  # never mounted whole, even if a program is installed there
    tool_homes: dict[str, Path] = {}  # the user's, for bubblewrap, by the variable that names each
    proxies: dict[str, str] = Field(default={}, repr=False)  # the user's own: `http`, `https` and `no`

    @property
    def is_host(self) -> bool:
        return self.kind == "host"

    def inherited(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the user's variables that a command in this sandbox gets without being told to."""
        return basic_environment(env, also=TOOLCHAINS if self.kind == "bubblewrap" else "")


@dataclass(frozen=True)
class Access:
    """The paths, hosts and programs that one sandboxed job may use.

    Paths are the same inside the sandbox as outside. Extend an `Access` with `dataclasses.replace`, so that
    no field is lost.
    """

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # in addition to allow_hosts: the job's own provider
    table: Path | None = None  # the gateway's socket for seats
    remapped: tuple[tuple[Path, Path], ...] = ()  # a writable folder, and where it appears inside
    programs: tuple[str, ...] = ()  # what the job starts besides argv[0]; bubblewrap mounts them
    # For a job that runs the project's commands: their variables, and the programs that they name.
    project_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    project_programs: tuple[str, ...] = ()
    private: tuple[Path, ...] = ()  # in addition to `SandboxConfig.private`
    home: Path | None = None  # mounted as the home folder; a new one, in which no job has left a link

    @property
    def binds(self) -> list[tuple[Path, Path, bool]]:
        """The mounts, as (host path, path inside, is writable). A folder comes before its contents."""
        found = {path: (path, path, False) for path in self.readable if path.exists()}
        found |= {path: (path, path, True) for path in self.writable}
        found |= {place: (path, place, True) for path, place in self.remapped}
        if self.home:
            found[Path(SANDBOX_HOME)] = (self.home, Path(SANDBOX_HOME), True)
        return [found[place] for place in sorted(found)]
