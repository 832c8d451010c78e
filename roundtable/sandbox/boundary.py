"""What crosses the boundary of a container or bubblewrap sandbox: ports, variables, and one folder of ours.

The folder holds the relay's scripts and other plain files. It has no socket, since none can be mounted
through the virtual machine in which an engine may run.
"""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from roundtable.core.errors import ConfigError
from roundtable.core.variables import CA_BUNDLES
from roundtable.sandbox.config import SANDBOX_HOME, Access, SandboxConfig
from roundtable.sandbox.connections import Handler, forward_to_socket
from roundtable.sandbox.hosts import AllowList
from roundtable.sandbox.job_folders import job_folder
from roundtable.sandbox.proxy import Proxy
from roundtable.sandbox.relay_client import Reader, RelayClient
from roundtable.sandbox.tool_homes import PNPM_STORE

INSIDE = "/run/roundtable"  # where the folder is mounted in the sandbox
FIRST_PORT = 29170  # inside the sandbox; below the kernel's ephemeral ports
# Their paths in the folder. The last is where the relay imports it from.
_SCRIPTS = (
    "enter.sh",
    "relay.py",
    "roundtable/sandbox/multiplexer.py",
)
_HOST_ONLY = re.compile(
    r"TMPDIR|TMP|TEMP|OLDPWD|DBUS_\w+|DISPLAY|WAYLAND_DISPLAY|SSH_AUTH_SOCK|(DOCKER|CONTAINER)_HOST"
    r"|(?i:(HTTPS?|FTP|ALL|NO)_PROXY)"
)
# Besides the trusted certificates, those with which a client proves who it is, if the job is given them.
CERTIFICATES = rf"{CA_BUNDLES}|(CLAUDE_CODE|PIP|SSL)_CLIENT_(CERT|KEY)"
_FOLDER_VARIABLE = re.compile(r"HOME|XDG_\w+_(HOME|DIRS?)")


@dataclass(frozen=True)
class Boundary:
    """The folder that is mounted in a sandbox, and what serves each of its loopback ports."""

    folder: Path
    access: Access
    proxy: Proxy
    handlers: Mapping[int, Handler]
    proxy_port: int
    table_url: str | None
    has_routes: bool  # whether the job may reach anything at all

    @property
    def ports(self) -> str:
        """The ports, as the relay's first argument."""
        return ",".join(map(str, self.handlers))

    @contextlib.contextmanager
    def relay_client(
        self, relay_stdin: int, stdin: bytes | int, on_stdout: Reader, on_stderr: Reader
    ) -> Iterator[RelayClient]:
        """Serve one job during the block. Then add the connections that the proxy refused to its stderr."""
        client = RelayClient(relay_stdin, self.handlers, stdin, on_stdout, on_stderr)
        try:
            yield client
        finally:
            client.close()
            while self.proxy.refusals:
                on_stderr(f"roundtable: {self.proxy.refusals.pop(0)}\n".encode())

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


@contextlib.contextmanager
def open_boundary(sandbox: SandboxConfig, access: Access) -> Iterator[Boundary]:
    """Choose a sandbox's ports, and keep its folder while the block runs."""
    hosts = (*sandbox.allow_hosts, *access.hosts)
    try:
        allowed = AllowList.of(hosts, sandbox.owner_lock)
    except ValueError as error:
        raise ConfigError(f"a sandbox cannot be opened to this host: {error}") from None
    proxy = Proxy(allowed, sandbox.proxies)
    # Programs bypass a proxy for loopback, so each allowed loopback port is forwarded under its own number.
    handlers: dict[int, Handler] = {
        target.port: partial(proxy.forward, target)
        for target in sorted(allowed.targets)
        if target.is_loopback
    }
    free = (port for port in itertools.count(FIRST_PORT) if port not in handlers)
    proxy_port, table_port = next(free), next(free)
    handlers[proxy_port] = proxy.answer
    if access.table:
        handlers[table_port] = partial(forward_to_socket, access.table)
    with job_folder(sandbox) as folder:
        for script in map(folder.joinpath, _SCRIPTS):
            script.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Path(__file__).with_name(script.name), script)
        table_url = f"http://127.0.0.1:{table_port}/mcp" if access.table else None
        yield Boundary(folder, access, proxy, handlers, proxy_port, table_url, bool(hosts or access.table))


def is_within(path: Path, folders: tuple[Path, ...]) -> bool:
    """Return whether the path is one of the folders or is inside one. Symlinks are not resolved."""
    return any(Path(os.path.normpath(path)).is_relative_to(folder) for folder in folders)
