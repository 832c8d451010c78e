"""The folder that joins a sandbox to the outside: its sockets, and the scripts that start a job.

It is locked while its job's caller lives, which is how a dead job's remains are told from a live one's.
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
from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.connections import Handler, lead_to, serving
from roundtable.sandbox.hosts import AllowList
from roundtable.sandbox.proxy import Proxy
from roundtable.sandbox.relay import LIFELINE
from roundtable_supervisor.locks import is_locked, locked, socket_directory

INSIDE = "/run/roundtable"
THROW_AWAY_HOME = "/home/sandbox"
FIRST_PORT = 29170  # inside; below those that the kernel hands out
_SCRIPTS = ("relay.py", "enter.sh")
_OF_THE_HOST = re.compile(
    r"TMPDIR|TMP|TEMP|OLDPWD|DBUS_\w+|DISPLAY|WAYLAND_DISPLAY|SSH_AUTH_SOCK|(DOCKER|CONTAINER)_HOST"
    r"|(?i:(HTTPS?|FTP|ALL|NO)_PROXY)"
)
_NAMES_A_FOLDER = re.compile(r"HOME|XDG_\w+_(HOME|DIRS?)")


@dataclass(frozen=True)
class SocketDir:
    folder: Path
    access: Access
    proxy: Proxy
    proxy_port: int
    table_url: str | None

    def environment(self, env: Mapping[str, str], cwd: Path) -> dict[str, str]:
        """Without what means something only outside."""
        kept = {
            name: value
            for name, value in env.items()
            if not _OF_THE_HOST.fullmatch(name)
            and (not _NAMES_A_FOLDER.fullmatch(name) or is_within(Path(value), self.access.writable))
        }
        # FTP too, or Podman would pass its own setting in.
        proxies = dict.fromkeys(
            ("http_proxy", "https_proxy", "ftp_proxy"), f"http://127.0.0.1:{self.proxy_port}"
        )
        proxies["no_proxy"] = "localhost,127.0.0.1,::1"
        proxies |= {name.upper(): value for name, value in proxies.items()}
        return {"HOME": THROW_AWAY_HOME, **kept, **proxies, "NODE_USE_ENV_PROXY": "1", "PWD": str(cwd)}

    def tell_refusals(self, on_stderr: Callable[[bytes], None]) -> None:
        while self.proxy.refusals:
            on_stderr(f"roundtable: {self.proxy.refusals.pop(0)}\n".encode())


@contextlib.contextmanager
def opened_hall(sandbox: SandboxConfig, access: Access) -> Iterator[SocketDir]:
    try:
        allowed = AllowList.of((*sandbox.allow_hosts, *access.hosts), sandbox.owner_lock)
    except ValueError as error:
        raise ConfigError(f"a sandbox cannot be opened to this host: {error}") from None
    proxy = Proxy(allowed, sandbox.proxies)
    # Programs bypass a proxy for loopback, so each listed port there is the same port inside.
    doors: dict[int | str, Handler] = {
        target.port: partial(proxy.forward, target)
        for target in sorted(allowed.targets)
        if target.is_loopback
    }
    free = (port for port in itertools.count(FIRST_PORT) if port not in doors)
    proxy_port, table_port = next(free), next(free)
    doors |= {proxy_port: proxy.answer, LIFELINE: _stay_on}
    if access.table:
        doors[table_port] = partial(lead_to, access.table)
    with _new_folder() as folder, serving({_listen(folder / str(name)): doors[name] for name in doors}):
        for script in _SCRIPTS:
            shutil.copyfile(Path(__file__).with_name(script), folder / script)
        table_url = f"http://127.0.0.1:{table_port}/mcp" if access.table else None
        yield SocketDir(folder, access, proxy, proxy_port, table_url)


def is_in_use(folder: Path) -> bool:
    try:
        return is_locked(folder.with_name("lock"))
    except OSError:
        return True  # another user's


def is_within(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(Path(os.path.normpath(path)).is_relative_to(folder) for folder in folders)


@contextlib.contextmanager
def _new_folder() -> Iterator[Path]:
    halls = socket_directory("roundtable", Path("/")).with_name("halls")
    halls.mkdir(exist_ok=True)
    folder = halls / secrets.token_hex(8)
    with contextlib.ExitStack() as stack:
        with locked(halls):  # or a new folder could be swept before it is locked
            for other in halls.iterdir():
                if not is_in_use(other / "shown"):
                    shutil.rmtree(other, ignore_errors=True)
            (folder / "shown").mkdir(parents=True)
            (folder / "lock").touch()
            stack.enter_context(locked(folder / "lock"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder / "shown"  # not the lock, which the job could take and so seem alive


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(128)
    return listener


def _stay_on(line: socket.socket) -> None:
    line.recv(1)
