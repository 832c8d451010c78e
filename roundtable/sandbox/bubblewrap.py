"""The host's own programs in new namespaces, with only the files that they need. It sets no limits."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.installations import SYSTEM, Installations
from roundtable.sandbox.session import SandboxSession
from roundtable.sandbox.socket_dir import INSIDE, THROW_AWAY_HOME, SocketDir, is_within, opened_hall
from roundtable_supervisor.programs import run_program

_OTHERWISE = "or choose `sandbox: {kind: container}`, or `sandbox: {kind: host}` for no sandbox"
_APART = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", THROW_AWAY_HOME),
)
# Not all of /etc, which holds keys and the addresses of private registries.
_SETTINGS = (
    "alternatives ld.so.* passwd group nsswitch.conf hosts localtime os-release protocols services "
    "mime.types ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs "
    "pki/tls/cert.pem crypto-policies python3* java* fonts"
)
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def require_ready(sandbox: SandboxConfig) -> None:
    trial = [_bwrap(sandbox), *_APART, *_system(), "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        problem = done.returncode and (
            done.stderr.decode(errors="replace") or f"exit status {done.returncode}"
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    if problem:
        raise ConfigError(
            f"bwrap cannot make a sandbox here ({one_line(problem)}); "
            f"allow unprivileged user namespaces, {_OTHERWISE}"
        )


@contextlib.contextmanager
def opened(sandbox: SandboxConfig, access: Access) -> Iterator[SandboxSession]:
    with opened_hall(sandbox, access) as hall:
        yield _Namespaces(sandbox, hall)


@dataclass(frozen=True)
class _Namespaces:
    sandbox: SandboxConfig
    hall: SocketDir

    @property
    def table_url(self) -> str | None:
        return self.hall.table_url

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        check: Callable[[], None],
        stdin: bytes = b"",
        hold: Sequence[int] = (),
    ) -> int:
        python = os.path.realpath(sys.executable)
        walls = [*_APART, *_system(), *self._mounts([python, argv[0]], env), "--dir", str(cwd)]
        relay = [python, "-IS", f"{INSIDE}/relay.py"]
        try:
            return run_program(
                [_bwrap(self.sandbox), *walls, "--remount-ro", "/", "--chdir", str(cwd), *relay, *argv],
                cwd=cwd,
                env=self.hall.environment(env, cwd),  # inherited, since anyone can read a command line
                on_stdout=on_stdout,
                on_stderr=on_stderr,
                check=check,
                stdin=stdin,
                hold=hold,
            )
        finally:
            self.hall.tell_refusals(on_stderr)

    def _mounts(self, programs: list[str], env: Mapping[str, str]) -> list[str]:
        access = self.hall.access
        private, jobs_own = (*self.sandbox.private, *access.private), (*access.writable, *access.readable)
        found = Installations(env.get("PATH", os.defpath), jobs_own, (*private, Path("/tmp"), Path("/run")))
        found.add_links_to_the_system()
        for program in (*programs, *access.programs):
            found.add(program)
        bundles = (Path(env[name]) for name in _CERTIFICATES if name in env)
        found.shown.update(
            path
            for path in bundles
            if path.is_absolute() and path.is_file() and not is_within(path, jobs_own)
        )
        words = []
        # A project in /usr/src would come in with the system.
        for place in sorted({place.resolve() for place in private if place.is_dir()}):
            if is_within(place, SYSTEM) and place not in SYSTEM:
                words += ["--tmpfs", str(place)]
        there = (*SYSTEM, *found.shown, *jobs_own, Path("/etc"))
        for path in sorted(found.shown):
            if not is_within(path.parent, (*SYSTEM, *found.shown)):
                words += ["--ro-bind", str(path), str(path)]
        for path, target in found.links.items():
            if not is_within(path, there):
                words += ["--symlink", str(target), str(path)]
        for path, place, writable in ((self.hall.folder, Path(INSIDE), False), *access.binds):
            words += ["--bind" if writable else "--ro-bind", str(path), str(place)]
        return words


def _bwrap(sandbox: SandboxConfig) -> str:
    if not sandbox.bwrap:
        raise ConfigError(
            f"bwrap is not on PATH; install the package `bubblewrap` (Linux only), {_OTHERWISE}"
        )
    return sandbox.bwrap


def _system() -> list[str]:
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
