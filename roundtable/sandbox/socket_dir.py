"""The folder that is mounted into a sandbox to connect it to the outside: sockets, and start-up scripts.

The process that started the job holds a lock on the folder. An unlocked folder therefore belongs to a dead
job, and it and its container can be removed.
"""

import contextlib
import itertools
import os
import re
import secrets
import shutil
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from roundtable.core.errors import ConfigError
from roundtable.core.variables import CA_BUNDLES
from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.connections import Handler, forward_to_socket, serving
from roundtable.sandbox.hosts import AllowList
from roundtable.sandbox.proxy import Proxy
from roundtable.sandbox.relay import LIFELINE
from roundtable.sandbox.tool_homes import PNPM_STORE
from roundtable_supervisor.locks import is_locked, locked, socket_directory

INSIDE = "/run/roundtable"  # where the folder is mounted in the sandbox
SANDBOX_HOME = "/home/sandbox"
FIRST_PORT = 29170  # inside the sandbox; below the kernel's ephemeral ports
_SCRIPTS = ("relay.py", "enter.sh")
_HOST_ONLY = re.compile(
    r"TMPDIR|TMP|TEMP|OLDPWD|DBUS_\w+|DISPLAY|WAYLAND_DISPLAY|SSH_AUTH_SOCK|(DOCKER|CONTAINER)_HOST"
    r"|(?i:(HTTPS?|FTP|ALL|NO)_PROXY)"
)
# Besides the trusted certificates, those with which a client proves who it is, if the job is given them.
CERTIFICATES = rf"{CA_BUNDLES}|(CLAUDE_CODE|PIP|SSL)_CLIENT_(CERT|KEY)"
_FOLDER_VARIABLE = re.compile(r"HOME|XDG_\w+_(HOME|DIRS?)")


@dataclass(frozen=True)
class SocketDir:
    """An open socket folder, with the proxy that serves it and the ports that the job uses."""

    folder: Path
    access: Access
    proxy: Proxy
    proxy_port: int
    table_url: str | None

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the job's environment: without the host-only variables, and pointing at our proxy."""
        kept = {
            name: value
            for name, value in env.items()
            if not _HOST_ONLY.fullmatch(name)
            and (not _FOLDER_VARIABLE.fullmatch(name) or is_within(Path(value), self.access.writable))
        }
        # FTP too, or Podman would pass its own setting in.
        proxies = dict.fromkeys(
            ("http_proxy", "https_proxy", "ftp_proxy"), f"http://127.0.0.1:{self.proxy_port}"
        )
        proxies["no_proxy"] = "localhost,127.0.0.1,::1"
        proxies |= {name.upper(): value for name, value in proxies.items()}
        homes = {"HOME": SANDBOX_HOME}
        if self.access.project_env:  # Java ignores HOME
            homes["GRADLE_USER_HOME"] = f"{SANDBOX_HOME}/.gradle"
        if "pnpm" in self.access.project_programs:  # a seat has another HOME, and pnpm refuses a moved store
            homes[PNPM_STORE] = f"{SANDBOX_HOME}/.pnpm-store"
        for_java = self._java_options(kept) if self.access.project_env else {}
        return {**homes, **kept, **proxies, **for_java, "NODE_USE_ENV_PROXY": "1"}

    def _java_options(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables for Maven and Gradle, since Java ignores HOME and the proxy variables."""
        ours = (
            f"-Duser.home={SANDBOX_HOME} -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={self.proxy_port} "
            f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={self.proxy_port} "
            "-Daether.connector.http.useSystemProperties=true"  # for Maven 3.9
        )
        return {name: f"{ours} {env.get(name, '')}".strip() for name in ("MAVEN_OPTS", "GRADLE_OPTS")}

    def host_paths(self, env: Mapping[str, str], names: str) -> dict[str, Path]:
        """Return the paths on the host in the variables whose names match the pattern `names`.

        The job's own paths are left out, because it could plant a link there to any file.
        """
        job_paths = (*self.access.writable, *self.access.readable)
        paths = {name: Path(value) for name, value in env.items() if re.fullmatch(names, name)}
        return {
            name: path
            for name, path in paths.items()
            if path.is_absolute() and not is_within(path, job_paths)
        }

    def report_refusals(self, on_stderr: Callable[[bytes], None]) -> None:
        """Write a line to the job's stderr for each connection that the proxy has refused."""
        while self.proxy.refusals:
            on_stderr(f"roundtable: {self.proxy.refusals.pop(0)}\n".encode())


@contextlib.contextmanager
def open_socket_dir(sandbox: SandboxConfig, access: Access) -> Iterator[SocketDir]:
    """Create a job's socket folder, serve its sockets while the block runs, and then remove it."""
    try:
        allowed = AllowList.of((*sandbox.allow_hosts, *access.hosts), sandbox.owner_lock)
    except ValueError as error:
        raise ConfigError(f"a sandbox cannot be opened to this host: {error}") from None
    proxy = Proxy(allowed, sandbox.proxies)
    # Programs bypass a proxy for loopback, so each allowed loopback port is forwarded under its own number.
    handlers: dict[int | str, Handler] = {
        target.port: partial(proxy.forward, target)
        for target in sorted(allowed.targets)
        if target.is_loopback
    }
    free = (port for port in itertools.count(FIRST_PORT) if port not in handlers)
    proxy_port, table_port = next(free), next(free)
    handlers |= {proxy_port: proxy.answer, LIFELINE: _wait_for_close}
    if access.table:
        handlers[table_port] = partial(forward_to_socket, access.table)
    with _new_folder() as folder, serving({_listen(folder / str(name)): handlers[name] for name in handlers}):
        for script in _SCRIPTS:
            shutil.copyfile(Path(__file__).with_name(script), folder / script)
        table_url = f"http://127.0.0.1:{table_port}/mcp" if access.table else None
        yield SocketDir(folder, access, proxy, proxy_port, table_url)


def is_in_use(folder: Path) -> bool:
    """Return whether the process that created this socket folder is still using it."""
    try:
        return is_locked(folder.with_name("lock"))
    except OSError:
        return True  # it belongs to another user


def is_within(path: Path, folders: tuple[Path, ...]) -> bool:
    """Return whether the path is one of the folders or is inside one. Symlinks are not resolved."""
    return any(Path(os.path.normpath(path)).is_relative_to(folder) for folder in folders)


@contextlib.contextmanager
def _new_folder() -> Iterator[Path]:
    """Create and lock a new socket folder, after deleting those of dead jobs."""
    parent = socket_directory("roundtable", Path("/")).with_name("halls")
    parent.mkdir(exist_ok=True)
    folder = parent / secrets.token_hex(8)
    with contextlib.ExitStack() as stack:
        with locked(parent):  # or a new folder could be deleted before it is locked
            for other in parent.iterdir():
                if not is_in_use(other / "shown"):
                    shutil.rmtree(other, ignore_errors=True)
            (folder / "shown").mkdir(parents=True)
            (folder / "lock").touch()
            stack.enter_context(locked(folder / "lock"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder / "shown"  # the lock is not mounted, or the job could hold it and seem alive


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(128)
    return listener


def _wait_for_close(connection: socket.socket) -> None:
    connection.recv(1)
