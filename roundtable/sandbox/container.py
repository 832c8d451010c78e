"""The container sandbox: one container for each program, through Docker's API, which Podman also serves."""

import contextlib
import os
import re
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.types import Healthcheck, LogConfig, Mount

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.outages import outage_in
from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.engine import OWNER_LABEL, SOCKET_DIR_LABEL, STORE_LABEL, Engine, connected
from roundtable.sandbox.session import OUT_OF_MEMORY, SandboxSession
from roundtable.sandbox.socket_dir import CERTIFICATES, INSIDE, SANDBOX_HOME, SocketDir, open_socket_dir
from roundtable_supervisor.programs import CHECK_INTERVAL_S

_FRAME = struct.Struct(">BxxxL")  # which stream, and how many bytes follow
_KILLED = 137
# Variables that name the host's files. The image sets its own.
_HOST_ONLY = re.compile(r"PATH|SHELL|(DY)?LD_\w+|SSL_CERT_DIR|VIRTUAL_ENV|PYTHONHOME")
_LOCALE = re.compile(r"LANG|LANGUAGE|LC_\w+")


def require_ready(sandbox: SandboxConfig) -> None:
    """Raise a `ConfigError` unless the engine is running, has the image and can set limits."""
    with connected(sandbox) as engine:
        try:
            with engine.translating_errors():
                engine.reap()
                engine.require_image()
                engine.limits()
        except RoundtableError as error:
            code = error.code if outage_in(error) else None
            raise ConfigError(error.cause, fix=error.fix, code=code) from None


@contextlib.contextmanager
def opened(sandbox: SandboxConfig, access: Access) -> Iterator[SandboxSession]:
    """Open a session that runs each program in a new container."""
    with connected(sandbox) as engine, open_socket_dir(sandbox, access) as socket_dir:
        with engine.translating_errors():
            engine.reap()
            engine.require_image()
            limits = engine.limits()
        yield _ContainerSession(engine, socket_dir, limits)


@dataclass
class _ContainerSession:
    engine: Engine
    socket_dir: SocketDir
    limits: Mapping[str, Any]
    ran_out_of_memory: bool = False

    @property
    def table_url(self) -> str | None:
        return self.socket_dir.table_url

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
        engine, api, name = self.engine, self.engine.api, f"roundtable-{secrets.token_hex(6)}"
        stderr_tail, self.ran_out_of_memory = bytearray(), False

        def on_error(chunk: bytes) -> None:
            recent = stderr_tail + chunk
            self.ran_out_of_memory |= OUT_OF_MEMORY.encode() in recent  # enter.sh has no other way to tell us
            stderr_tail[:] = recent[-1000:]
            on_stderr(chunk)

        with self._removing(name, hold), contextlib.ExitStack() as stack:
            stack.callback(self.socket_dir.report_refusals, on_stderr)
            # stdin is passed as a file, since Podman cuts off the output of a program that leaves it unread.
            _write_input(self.socket_dir.folder / name, stdin)
            stack.callback((self.socket_dir.folder / name).unlink)
            with engine.translating_errors():
                self._create(name, argv, cwd, env)
                streams = stack.enter_context(_attached(engine, name))
                api.start(name)
            _pump(streams, {1: on_stdout, 2: on_error}, check)
            state = self._wait(name, check)
        if status := int(state["ExitCode"]):
            engine.require_running()  # an engine that shuts down kills its containers
        if status == _KILLED and state.get("OOMKilled") and OUT_OF_MEMORY.encode() not in stderr_tail:
            on_error(f"{self._out_of_memory}\n".encode())
        return status

    @property
    def _out_of_memory(self) -> str:
        return f"{OUT_OF_MEMORY} ({self.engine.sandbox.memory_bytes // 2**20} MiB); raise sandbox.memory"

    def _create(self, name: str, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        api, sandbox, limits = self.engine.api, self.engine.sandbox, dict(self.limits)
        user = limits.pop("user")
        config = api.create_container_config(
            sandbox.image,
            list(argv),
            entrypoint=["/bin/sh", f"{INSIDE}/enter.sh", f"{INSIDE}/{name}"],
            user=user,
            working_dir=str(cwd),
            environment=[
                f"{key}={value}" for key, value in (self.variables(env) | {"PWD": str(cwd)}).items()
            ],
            healthcheck=Healthcheck(test=["NONE"]),
            labels={
                STORE_LABEL: sandbox.store,
                OWNER_LABEL: str(os.getpid()),
                SOCKET_DIR_LABEL: str(self.socket_dir.folder),
            },
            host_config=api.create_host_config(
                network_mode="none",
                read_only=True,
                cap_drop=["ALL"],
                # SELinux would have us relabel the user's files before a container could read them.
                security_opt=["no-new-privileges", "label=disable"],
                tmpfs=dict.fromkeys(("/tmp", SANDBOX_HOME), "rw,exec,nosuid,nodev,mode=1777"),
                mounts=self._mounts(),
                log_config=LogConfig(type="none"),  # output may hold keys
                **limits,
            ),
        )
        api.create_container_from_config(config, name)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        ours = {"LANG": "C.UTF-8", "ROUNDTABLE_OUT_OF_MEMORY": self._out_of_memory}
        names = (name for name in env if not _HOST_ONLY.fullmatch(name) and not _LOCALE.fullmatch(name))
        return (
            self.socket_dir.environment(self._with_certificates({name: env[name] for name in names})) | ours
        )

    def _with_certificates(self, env: dict[str, str]) -> dict[str, str]:
        """Copy the certificate files that `env` names into the sandbox, and return it with their new paths.

        They are copied because an engine in a virtual machine can mount only some of the host's folders. A
        path that is no readable file on the host is left alone, as it may be one of the image's.
        """
        copies = {}
        for name, path in self.socket_dir.host_paths(env, CERTIFICATES).items():
            with contextlib.suppress(OSError):
                shutil.copyfile(path, self.socket_dir.folder / f"{name}.pem")
                copies[name] = f"{INSIDE}/{name}.pem"
        return env | copies

    def _mounts(self) -> list[Mount]:
        binds = [(self.socket_dir.folder, Path(INSIDE), False), *self.socket_dir.access.binds]
        return [Mount(str(at), str(path), "bind", read_only=not writable) for path, at, writable in binds]

    def _wait(self, name: str, check: Callable[[], None]) -> dict[str, Any]:
        """Wait for the container to stop, and return its state.

        This polls, because Podman's own wait looks only four times a second and would not let us `check`.
        """
        while True:
            with self.engine.translating_errors():
                state: dict[str, Any] = self.engine.api.inspect_container(name)["State"]
            if not state["Running"]:
                return state
            check()
            time.sleep(0.01)

    @contextlib.contextmanager
    def _removing(self, name: str, hold: Sequence[int]) -> Iterator[None]:
        """Remove the container after the block. A reaper process does so instead if we are killed."""
        script = Path(__file__).with_name("reaper.py")
        with subprocess.Popen(
            [sys.executable, "-IS", script, self.engine.socket_path, name],
            env={key: value for key, value in os.environ.items() if key in ("HOME", "LD_LIBRARY_PATH")},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=hold,
            start_new_session=True,
        ) as reaper:
            try:
                yield
            finally:
                # If this fails, the reaper removes it, or else the next job's `Engine.reap` does.
                with contextlib.suppress(RoundtableError), self.engine.translating_errors():
                    self.engine.remove(name)
                    reaper.kill()


def _write_input(path: Path, stdin: bytes | int) -> None:
    """Put a program's input at `path`: as a file, or as a named pipe that is fed from a descriptor."""
    if not isinstance(stdin, int):
        path.write_bytes(stdin)
        return
    os.mkfifo(path)
    source = os.dup(stdin)

    def feed() -> None:
        with contextlib.suppress(OSError), open(source, "rb", 0) as reader, path.open("wb", 0) as pipe:  # noqa: PTH123
            shutil.copyfileobj(reader, pipe)

    threading.Thread(target=feed, daemon=True).start()


@contextlib.contextmanager
def _attached(engine: Engine, name: str) -> Iterator[socket.socket]:
    wrapper: Any = engine.api.attach_socket(name, {"stdout": 1, "stderr": 1, "stream": 1})
    with wrapper._sock as streams, contextlib.closing(wrapper._response):
        yield streams


def _pump(
    streams: socket.socket, readers: Mapping[int, Callable[[bytes], None]], check: Callable[[], None]
) -> None:
    """Pass the container's stdout and stderr to their readers until the output ends."""
    unread = bytearray()
    streams.settimeout(CHECK_INTERVAL_S)
    while True:
        check()
        try:
            chunk = streams.recv(2**16)
        except TimeoutError:
            continue
        except ConnectionError:
            return
        if not chunk:
            return
        unread += chunk
        while len(unread) >= _FRAME.size:
            stream, size = _FRAME.unpack_from(unread)
            if len(unread) < (end := _FRAME.size + size):
                break
            readers.get(stream, readers[2])(bytes(unread[_FRAME.size : end]))
            del unread[:end]
