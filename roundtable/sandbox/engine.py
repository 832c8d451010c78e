"""The connection to Docker or Podman: checking what it can do, and removing the containers of dead jobs."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.sandbox.config import ALTERNATIVES, DEFAULT_IMAGE, SandboxConfig
from roundtable.sandbox.job_folders import is_in_use

STORE_LABEL, OWNER_LABEL, FOLDER_LABEL = "roundtable.store", "roundtable.owner", "roundtable.hall"
TIMEOUT_S = 60
_ALTERNATIVES = ALTERNATIVES["container"]
_START = "`systemctl --user start podman.socket`, or `sudo systemctl start docker`"
_info_by_socket: dict[str, dict[str, Any]] = {}  # a cache: Podman's `info` is slower than a whole job


@dataclass(frozen=True)
class Engine:
    """A connection to Docker or Podman."""

    api: docker.APIClient
    sandbox: SandboxConfig

    @property
    def socket_path(self) -> str:
        return _socket_path(self.sandbox)

    def require_image(self) -> None:
        """Raise a `ConfigError` that says how to get the image, if the engine lacks it."""
        image = self.sandbox.image
        try:
            self.api.inspect_image(image)
        except APIError as error:
            if not error.is_client_error():
                raise
            fix = "build it with `roundtable image --build`"
            if image != DEFAULT_IMAGE:
                fix = f"pull it, or build ours with `roundtable image | podman build -t {image} -`"
            raise ConfigError(
                f"the engine at {self.sandbox.engine} has no image `{image}`", fix=fix
            ) from None

    def limits(self) -> dict[str, Any]:
        """Return a container's resource limits, and the user to run as so that the caller owns its files."""
        if self.socket_path not in _info_by_socket:
            _info_by_socket[self.socket_path] = self.api.info()
        info, sandbox = _info_by_socket[self.socket_path], self.sandbox
        options = " ".join(info.get("SecurityOptions") or ())
        is_rootless = "name=rootless" in options or info.get("Rootless")
        if is_rootless and str(info.get("CgroupVersion")) == "1":
            raise ConfigError(
                "a rootless engine cannot set limits under cgroups v1",
                fix=f"boot with cgroups v2, {_ALTERNATIVES}",
            )
        return {
            "user": "0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}",
            "userns_mode": "host" if "name=userns" in options else None,
            "mem_limit": sandbox.memory_bytes,
            "memswap_limit": sandbox.memory_bytes,
            # Docker refuses more CPUs than the machine has.
            "nano_cpus": int(min(sandbox.cpus, info.get("NCPU") or sandbox.cpus) * 1e9),
            "pids_limit": sandbox.pids,
        }

    def reap(self) -> None:
        """Remove this project's containers whose calling process has died."""
        for container in self.api.containers(
            all=True, filters={"label": f"{STORE_LABEL}={self.sandbox.store}"}
        ):
            labels = container["Labels"]
            is_ours = labels.get(STORE_LABEL) == self.sandbox.store and FOLDER_LABEL in labels
            if is_ours and not is_in_use(Path(labels[FOLDER_LABEL])):
                with contextlib.suppress(APIError):  # another process may be removing it
                    self.remove(container["Id"])

    def remove(self, name: str) -> None:
        """Kill and remove a container, if it still exists."""
        with contextlib.suppress(APIError):  # it has ended already
            self.api.kill(name)
        with contextlib.suppress(NotFound):
            self.api.remove_container(name, v=True, force=True)

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turn the errors of the docker SDK and its socket into `RoundtableError`."""
        try:
            yield
        except APIError as error:
            self.require_running()
            raise RoundtableError(
                f"the container engine at {self.sandbox.engine} failed: {error.explanation}"
            ) from None
        except (DockerException, OSError):
            raise self._stopped from None

    def require_running(self) -> None:
        """Raise an error with the code `engine_stopped` unless the engine answers."""
        try:
            self.api.ping()
        except (DockerException, OSError):
            raise self._stopped from None

    @property
    def _stopped(self) -> RoundtableError:
        return RoundtableError(
            f"the container engine at {self.sandbox.engine} stopped answering",
            fix=f"start it ({_START})",
            code="engine_stopped",
        )


@contextlib.contextmanager
def connected(sandbox: SandboxConfig) -> Iterator[Engine]:
    """Connect to the container engine, or raise a `ConfigError` that says how to start it."""
    path = _socket_path(sandbox)
    try:
        api = docker.APIClient(f"unix://{path}", version="auto", timeout=TIMEOUT_S)
    except (DockerException, OSError):
        if is_closed := os.path.exists(path) and not os.access(path, os.W_OK):  # noqa: PTH110
            problem, fix = "is closed to you", "join the group that owns its socket, or use rootless Podman"
        else:
            problem, fix = "is not running", f"start it ({_START})"
        raise ConfigError(
            f"the container engine at {sandbox.engine} {problem}",
            fix=f"{fix}, {_ALTERNATIVES}",
            code=None if is_closed else "engine_stopped",
        ) from None
    api.trust_env = False  # or requests to the engine would go to the user's proxy
    with api:
        yield Engine(api, sandbox)


def _socket_path(sandbox: SandboxConfig) -> str:
    if not sandbox.engine:
        raise ConfigError(
            f"no container engine was found. Install Podman or Docker and start it ({_START}), "
            f"or name its socket in DOCKER_HOST, {_ALTERNATIVES}"
        )
    if not sandbox.engine.startswith("unix://"):
        raise ConfigError(
            "the container engine must be on this machine, since it mounts the workspace",
            fix=f"set DOCKER_HOST to a unix:// address, {_ALTERNATIVES}",
        )
    return "/" + sandbox.engine.removeprefix("unix://").lstrip("/")
