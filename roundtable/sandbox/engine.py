"""The connection to Docker or Podman: checking what it can do, and removing the containers of dead jobs."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.sandbox.config import ALTERNATIVES, DEFAULT_IMAGE, SandboxConfig
from roundtable.sandbox.discovery import how_to_start, socket_path
from roundtable.sandbox.engine_info import EngineInfo
from roundtable.sandbox.job_folders import is_in_use

STORE_LABEL, OWNER_LABEL, FOLDER_LABEL = "roundtable.store", "roundtable.owner", "roundtable.hall"
TIMEOUT_S = 60
_ALTERNATIVES = ALTERNATIVES["container"]
# How Docker, Docker Desktop and Podman say that they cannot see a folder.
_NOT_SHARED = re.compile(
    r"bind source path does not exist: (?:/host_mnt)?(/.*)|The path (/.*) is not shared"
    r"|statfs (/.*): no such file"
)
_info_by_socket: dict[str, EngineInfo] = {}  # a cache: Podman's `info` is slower than a whole job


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
                client = "podman" if self.info.version.startswith("Podman") else "docker"
                fix = f"pull it, or build ours with `roundtable image | {client} build -t {image} -`"
            raise ConfigError(
                f"the engine at {self.sandbox.engine} has no image `{image}`", fix=fix
            ) from None

    @property
    def info(self) -> EngineInfo:
        if self.socket_path not in _info_by_socket:
            _info_by_socket[self.socket_path] = self._ask_for_info()
        return _info_by_socket[self.socket_path]

    def _ask_for_info(self) -> EngineInfo:
        def get(path: str) -> Any:
            reply = self.api.get(f"{self.api.base_url}/{path}", timeout=TIMEOUT_S)
            if not reply.ok:
                raise APIError(path, reply, reply.text)
            return reply

        if podman := get("_ping").headers.get("Libpod-Api-Version"):
            return EngineInfo.of_podman(get(f"v{podman}/libpod/info").json())
        return EngineInfo.of_docker(self.api.info())

    def limits(self) -> dict[str, Any]:
        """Return a container's resource limits, and the user to run as so that the caller owns its files."""
        return self.info.limits(self.sandbox)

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
            found = _NOT_SHARED.search(str(error.explanation))
            if found and os.path.exists(path := found[found.lastindex or 0]):  # noqa: PTH110
                raise self.cannot_mount(Path(path)) from None
            raise RoundtableError(
                f"the container engine at {self.sandbox.engine} failed: {error.explanation}"
            ) from None
        except (DockerException, OSError):
            raise self._stopped from None

    def cannot_mount(self, path: Path) -> ConfigError:
        """Return the error for a folder of this machine that the engine does not see."""
        if self.info.is_snap:
            why, fix = "Docker's snap has a /tmp of its own", "install Docker from its packages"
        else:
            why, fix = "an engine in a virtual machine sees only shared folders", "share it with the engine"
        return ConfigError(
            f"the container engine at {self.sandbox.engine} cannot mount {path} ({why})",
            fix=f"keep the project and XDG_STATE_HOME in your home folder, or {fix}, {_ALTERNATIVES}",
        )

    def require_running(self) -> None:
        """Raise an error with the code `engine_stopped` unless the engine answers."""
        self.api.close()  # while Docker shuts down, it still answers on the connections that were open
        try:
            self.api.ping()
        except (DockerException, OSError):
            raise self._stopped from None

    @property
    def _stopped(self) -> RoundtableError:
        return RoundtableError(
            f"the container engine at {self.sandbox.engine} stopped answering",
            fix=f"start it ({how_to_start(self.sandbox.engine)})",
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
            problem, fix = "is not running", f"start it ({how_to_start(sandbox.engine)})"
        raise ConfigError(
            f"the container engine at {sandbox.engine} {problem}",
            fix=f"{fix}, {_ALTERNATIVES}",
            code=None if is_closed else "engine_stopped",
        ) from None
    api.trust_env = False  # or requests to the engine would go to the user's proxy
    with api:
        yield Engine(api, sandbox)


def _socket_path(sandbox: SandboxConfig) -> str:
    address, named_by = sandbox.engine, sandbox.engine_named_by
    if path := socket_path(address):
        return path
    if address:
        shown = re.sub(r"//.*@", "//", address)  # it may hold a password
        raise ConfigError(
            f"{named_by or 'the address'} names the container engine at {shown}, "
            "but the engine must be on this machine, since it mounts the workspace",
            fix=f"set DOCKER_HOST to the unix:// address of a local engine, {_ALTERNATIVES}",
        )
    if named_by:
        raise ConfigError(
            f"{named_by} was not found", fix=f"choose one from `docker context ls`, {_ALTERNATIVES}"
        )
    raise ConfigError(
        "no container engine was found",
        fix=f"install Podman or Docker and start it ({how_to_start(None)}), "
        f"or name its socket in DOCKER_HOST, {_ALTERNATIVES}",
    )
