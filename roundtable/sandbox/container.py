"""The container sandbox: one container for each program, through Docker's API, which Podman also serves."""

import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.types import Healthcheck, LogConfig, Mount

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.outages import outage_in
from roundtable.sandbox.attached import OutputSplitter, attached
from roundtable.sandbox.boundary import CERTIFICATES, INSIDE, Boundary, open_boundary
from roundtable.sandbox.config import SANDBOX_HOME, Access, SandboxConfig
from roundtable.sandbox.engine import FOLDER_LABEL, OWNER_LABEL, STORE_LABEL, TIMEOUT_S, Engine, connected
from roundtable.sandbox.relay_client import SANDBOX_FAILED, Reader, RelayClient
from roundtable.sandbox.session import OUT_OF_MEMORY, SandboxSession
from roundtable_supervisor.clock import awake_time

_KILLED = 137
_NO_RELAY = b"-"  # what enter.sh prints first if the image has no Python. No frame begins with it
_INSTALLATION = Path(__file__).parents[1]
# Variables that name the host's files. The image sets its own.
_HOST_ONLY = re.compile(r"PATH|SHELL|(DY)?LD_\w+|SSL_CERT_DIR|VIRTUAL_ENV|PYTHONHOME")
_LOCALE = re.compile(r"LANG|LANGUAGE|LC_\w+")


def require_ready(sandbox: SandboxConfig) -> None:
    """Raise a `ConfigError` unless the engine is running and has the image."""
    with as_config_errors(), connected(sandbox) as engine, engine.translating_errors():
        engine.reap()
        engine.require_image()


@contextlib.contextmanager
def as_config_errors() -> Iterator[None]:
    """Raise the block's errors as `ConfigError`, as a check before a run does. An outage keeps its code."""
    try:
        yield
    except RoundtableError as error:
        raise ConfigError(error.cause, fix=error.fix, code=error.code if outage_in(error) else None) from None


@contextlib.contextmanager
def opened(sandbox: SandboxConfig, access: Access) -> Iterator[SandboxSession]:
    """Open a session that runs each program in a new container."""
    with connected(sandbox) as engine, open_boundary(sandbox, access) as boundary:
        with engine.translating_errors():
            engine.reap()
            engine.require_image()
            limits = engine.limits()
        yield _ContainerSession(engine, boundary, limits)


@dataclass
class _ContainerSession:
    engine: Engine
    boundary: Boundary
    limits: Mapping[str, Any]
    ran_out_of_memory: bool = False

    @property
    def table_url(self) -> str | None:
        return self.boundary.table_url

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
        name, stderr_tail, self.ran_out_of_memory = f"roundtable-{secrets.token_hex(6)}", bytearray(), False

        def on_error(chunk: bytes) -> None:
            recent = stderr_tail + chunk
            self.ran_out_of_memory |= OUT_OF_MEMORY.encode() in recent  # enter.sh has no other way to tell us
            stderr_tail[:] = recent[-1000:]
            on_stderr(chunk)

        # For an image with no relay. Podman would cut off the output of a program that left its stdin unread.
        (self.boundary.folder / "stdin").write_bytes(b"" if isinstance(stdin, int) else stdin)
        with (
            self._removing(name, hold),
            self._started(name, argv, cwd, env) as streams,
            self.boundary.relay_client(streams, stdin, on_stdout, on_error) as client,
        ):
            output = _Output(client, on_stdout, on_error)
            if not client.run({streams: output.feed}, check):
                return SANDBOX_FAILED
            state = self._wait(name, check)
            if status := int(state["ExitCode"]):
                self.engine.require_running()  # an engine that shuts down kills its containers
            if status == _KILLED and state.get("OOMKilled") and not self.ran_out_of_memory:
                on_error(f"{self._out_of_memory}\n".encode())
            if output.has_relay:
                return client.job_status(status, fix=self._fix_for(client.errors))
            if isinstance(stdin, int) or (status and self.boundary.has_routes):
                on_error(f"roundtable: {self._no_relay}\n".encode())
            return status

    @contextlib.contextmanager
    def _started(self, name: str, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Iterator[int]:
        """Create and start a container, and return the descriptor of its attached streams."""
        with contextlib.ExitStack() as stack:
            with self.engine.translating_errors():
                self._create(name, argv, cwd, env)
                streams = stack.enter_context(attached(self.engine, name))
                self.engine.api.start(name)
            yield streams

    def _fix_for(self, errors: bytes) -> str:
        """Return the advice for a container that printed these errors in place of starting the relay."""
        if f"{INSIDE}/enter.sh".encode() in errors:
            return f"if the engine is in a virtual machine, share {self.boundary.folder.parents[1]} with it"
        return f"the image {self.engine.sandbox.image} needs a working python3, of version 3.7 or newer"

    @property
    def _no_relay(self) -> str:
        return (
            f"the image {self.engine.sandbox.image} has no python3, without which a job cannot reach allowed "
            "hosts or the table's tools, nor hold a dialogue; add python3 to it"
        )

    @property
    def _out_of_memory(self) -> str:
        return f"{OUT_OF_MEMORY} ({self.engine.sandbox.memory_bytes // 2**20} MiB); raise sandbox.memory"

    def _create(self, name: str, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        api, sandbox, limits = self.engine.api, self.engine.sandbox, dict(self.limits)
        user = limits.pop("user")
        in_memory = ["/tmp"] if self.boundary.access.home else ["/tmp", SANDBOX_HOME]
        config = api.create_container_config(
            sandbox.image,
            list(argv),
            entrypoint=["/bin/sh", f"{INSIDE}/enter.sh", self.boundary.ports],
            stdin_open=True,  # until we detach or die, and then the relay exits
            user=user,
            working_dir=str(cwd),
            environment=[
                f"{key}={value}" for key, value in (self.variables(env) | {"PWD": str(cwd)}).items()
            ],
            healthcheck=Healthcheck(test=["NONE"]),
            labels={
                STORE_LABEL: sandbox.store,
                OWNER_LABEL: str(os.getpid()),
                FOLDER_LABEL: str(self.boundary.folder),
            },
            host_config=api.create_host_config(
                network_mode="none",
                init=False,  # the relay is PID 1, which the job cannot kill
                read_only=True,
                cap_drop=["ALL"],
                # SELinux would have us relabel the user's files before a container could read them.
                security_opt=["no-new-privileges", "label=disable"],
                tmpfs=dict.fromkeys(in_memory, "rw,exec,nosuid,nodev,mode=1777"),
                mounts=self._mounts(),
                log_config=LogConfig(type="none"),  # output may hold keys
                **limits,
            ),
        )
        api.create_container_from_config(config, name)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        ours = {"LANG": "C.UTF-8", "ROUNDTABLE_OUT_OF_MEMORY": self._out_of_memory}
        names = (name for name in env if not _HOST_ONLY.fullmatch(name) and not _LOCALE.fullmatch(name))
        return self.boundary.environment(self._with_certificates({name: env[name] for name in names})) | ours

    def _with_certificates(self, env: dict[str, str]) -> dict[str, str]:
        """Copy the certificate files that `env` names into the sandbox, and return it with their new paths.

        They are copied because an engine in a virtual machine can mount only some of the host's folders. A
        path that is no readable file on the host is left alone, as it may be one of the image's.
        """
        copies = {}
        for name, path in self.boundary.host_paths(env, CERTIFICATES).items():
            with contextlib.suppress(OSError):
                shutil.copyfile(path, self.boundary.folder / f"{name}.pem")
                copies[name] = f"{INSIDE}/{name}.pem"
        return env | copies

    def _mounts(self) -> list[Mount]:
        binds = [(self.boundary.folder, Path(INSIDE), False), *self.boundary.access.binds]
        return [
            Mount(str(at), str(path if writable else self._mountable(path)), "bind", read_only=not writable)
            for path, at, writable in binds
        ]

    def _mountable(self, path: Path) -> Path:
        """Return the path or, for a folder of Roundtable's installation, a copy that the engine can see."""
        if not path.is_relative_to(_INSTALLATION):
            return path
        copy = self.boundary.folder / "installed" / path.relative_to(_INSTALLATION)
        copy.mkdir(parents=True, exist_ok=True)
        for script in path.glob("*.py"):
            shutil.copyfile(script, copy / script.name)
        return copy

    def _wait(self, name: str, check: Callable[[], None]) -> dict[str, Any]:
        """Wait for a container whose streams have ended to stop, and return its state.

        This polls, because Podman's own wait looks only four times a second and would not let us `check`.
        """
        give_up_at = awake_time() + TIMEOUT_S
        while awake_time() < give_up_at:
            with self.engine.translating_errors():
                state: dict[str, Any] = self.engine.api.inspect_container(name)["State"]
            if not state["Running"]:
                return state
            check()
            time.sleep(0.01)
        raise RoundtableError(
            f"the container engine at {self.engine.sandbox.engine} cut off a running job's streams",
            code="engine_stopped",
        )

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


class _Output:
    """Passes a container's output to the relay's client or, if the image has no relay, to the caller."""

    def __init__(self, client: RelayClient, on_stdout: Reader, on_stderr: Reader) -> None:
        self._client, self._on_stdout, self._on_stderr = client, on_stdout, on_stderr
        self._splitter = OutputSplitter(self._on_first_output, client.note_error)
        self.feed, self.has_relay = self._splitter.feed, True

    def _on_first_output(self, chunk: bytes) -> None:
        self.has_relay = not chunk.startswith(_NO_RELAY)
        if self.has_relay:
            self._splitter.on_stdout = self._client.receive
        else:
            self._splitter.on_stdout, self._splitter.on_stderr = self._on_stdout, self._on_stderr
            self._on_stderr(self._client.errors)  # stderr may have come first
        self._splitter.on_stdout(chunk.removeprefix(_NO_RELAY))
