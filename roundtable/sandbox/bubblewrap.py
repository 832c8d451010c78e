"""The bubblewrap sandbox: the host's own programs in new namespaces, with only the files that they need.

It sets no limits on memory, CPU or processes.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.core.variables import TOOLCHAIN_FOLDERS
from roundtable.sandbox.boundary import CERTIFICATES, INSIDE, Boundary, is_within, open_boundary
from roundtable.sandbox.config import ALTERNATIVES, SANDBOX_HOME, Access, SandboxConfig
from roundtable.sandbox.installations import SYSTEM, TOOLCHAIN_PROGRAMS, Installations
from roundtable.sandbox.job_caches import CACHES_BY_VARIABLE
from roundtable.sandbox.relay_client import SANDBOX_FAILED
from roundtable.sandbox.session import SandboxSession
from roundtable.sandbox.tool_homes import TOOL_HOMES, shown_parts
from roundtable_supervisor.programs import exit_status, started_program

_ALTERNATIVES = ALTERNATIVES["bubblewrap"]
_ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", SANDBOX_HOME),
)
# Not all of /etc, which holds keys and the addresses of private registries.
_SETTINGS = (
    "alternatives ld.so.* passwd group nsswitch.conf hosts localtime os-release protocols services "
    "mime.types ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs "
    "pki/tls/cert.pem crypto-policies python3* java* maven/m2.conf maven/logging fonts"
)


def require_ready(sandbox: SandboxConfig) -> None:
    """Start a trivial sandbox, and raise a `ConfigError` if bubblewrap cannot."""
    trial = [_bwrap(sandbox), *_ISOLATION, *_system(), "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        problem = done.returncode and (
            done.stderr.decode(errors="replace") or f"exit status {done.returncode}"
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    if problem:
        raise ConfigError(
            f"bwrap cannot make a sandbox here ({one_line(problem)})",
            fix=f"allow unprivileged user namespaces, {_ALTERNATIVES}",
        )


@contextlib.contextmanager
def opened(sandbox: SandboxConfig, access: Access) -> Iterator[SandboxSession]:
    """Open a session that runs each program under bubblewrap."""
    with open_boundary(sandbox, access) as boundary:
        yield _BubblewrapSession(sandbox, boundary)


@dataclass(frozen=True)
class _BubblewrapSession:
    sandbox: SandboxConfig
    boundary: Boundary
    ran_out_of_memory = False  # there is no limit to reach

    @property
    def table_url(self) -> str | None:
        return self.boundary.table_url

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        # HOME is not the user's, so the tools must be told where their folders are.
        homes = self.sandbox.tool_homes if self.boundary.access.project_env else {}
        return self.boundary.environment({name: str(homes[name]) for name in homes} | dict(env))

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        check: Callable[[], None],
        stdin: bytes | int = b"",
        hold: Sequence[int] = (),
    ) -> int:
        python = os.path.realpath(sys.executable)
        options = [*_ISOLATION, *_system(), *self._mounts([python, argv[0]], env, cwd), "--dir", str(cwd)]
        bwrap = [_bwrap(self.sandbox), *options, "--remount-ro", "/", "--chdir", str(cwd)]
        relay = [python, "-BEsS", f"{INSIDE}/relay.py", self.boundary.ports]
        env = self.variables(env)  # not passed as options, which any user can read
        with started_program([*bwrap, *relay, *argv], cwd=cwd, env=env, hold=hold) as process:
            assert process.stdin and process.stdout and process.stderr  # noqa: PT018
            into, output, errors = process.stdin.fileno(), process.stdout.fileno(), process.stderr.fileno()
            with self.boundary.relay_client(into, stdin, on_stdout, on_stderr) as client:
                if not client.run({output: client.receive, errors: client.note_error}, check):
                    return SANDBOX_FAILED
                return client.job_status(exit_status(process), fix=f"correct that, {_ALTERNATIVES}")

    def _mounts(self, programs: list[str], env: Mapping[str, str], cwd: Path) -> list[str]:
        """Return the bwrap options that expose the job's paths and the installations of these programs."""
        access = self.boundary.access
        private, job_paths = (*self.sandbox.private, *access.private), (*access.writable, *access.readable)
        found = Installations(job_paths, (*private, Path("/tmp"), Path("/run")))
        self._find(found, env, (*programs, *access.programs))
        project_env = self.variables(access.project_env)
        if access.project_env:
            self._find(found, project_env, (*access.project_programs, *TOOLCHAIN_PROGRAMS))
        words = []
        # Hide private folders that are inside a system folder, such as a project in /usr/src.
        for place in sorted({place.resolve() for place in private if place.is_dir()}):
            if is_within(place, SYSTEM) and place not in SYSTEM:
                words += ["--tmpfs", str(place)]
        for name, folder in self.boundary.host_paths({**env, **project_env}, TOOL_HOMES).items():
            if os.path.isdir(folder) and not found.contains_private_path(folder):  # noqa: PTH112
                words += ["--tmpfs", str(folder), *self._caches_in(folder, name)]
                found.exposed.update(
                    shown_parts(name, folder, cwd, can_download=bool(self.sandbox.allow_hosts))
                )
        there = (*SYSTEM, *found.exposed, *job_paths, Path("/etc"))
        for path in sorted(found.exposed):
            if not is_within(path.parent, tuple(found.exposed)):
                words += ["--ro-bind-try", str(path), str(path)]
        for path, target in found.links.items():
            if not is_within(path, there):
                words += ["--symlink", str(target), str(path)]
        for path, place, writable in ((self.boundary.folder, Path(INSIDE), False), *access.binds):
            words += ["--bind" if writable else "--ro-bind", str(path), str(place)]
        return words

    def _caches_in(self, folder: Path, variable: str) -> list[str]:
        """Return the bwrap options that put the caches of the job's home folder into a tool's own folder."""
        home, words = self.boundary.access.home, []
        if home and self.sandbox.allow_hosts:  # otherwise the user's downloads are shown there
            for place, cache in CACHES_BY_VARIABLE.get(variable, {}).items():
                (home / cache).mkdir(parents=True, exist_ok=True)
                words += ["--bind", str(home / cache), str(folder / place)]
        return words

    def _find(self, found: Installations, env: Mapping[str, str], programs: Sequence[str]) -> None:
        """Add the programs on the PATH of `env`, and the certificates and toolchains that it names."""
        found.search_in(env.get("PATH", os.defpath))
        for program in programs:
            found.add(program)
        for path in filter(os.path.isfile, self.boundary.host_paths(env, CERTIFICATES).values()):
            if not is_within(path, SYSTEM):
                found.exposed.add(path)
        for folder in self.boundary.host_paths(env, TOOLCHAIN_FOLDERS).values():
            if not found.add_toolchain(folder):
                found.expose(folder)


def _bwrap(sandbox: SandboxConfig) -> str:
    if not sandbox.bwrap:
        raise ConfigError(
            "bwrap is not on PATH", fix=f"install the package `bubblewrap` (Linux only), {_ALTERNATIVES}"
        )
    return sandbox.bwrap


def _system() -> list[str]:
    """Return the bwrap options that expose the system folders and the harmless parts of /etc."""
    words = []
    for path in SYSTEM:
        if path.is_symlink():
            words += ["--symlink", str(path.readlink()), str(path)]
        else:
            words += ["--ro-bind-try", str(path), str(path)]
    for pattern in _SETTINGS.split():
        for path in Path("/etc").glob(pattern):
            words += ["--ro-bind-try", str(path), str(path)]
    return words
