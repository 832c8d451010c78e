"""Finds the container engine: from the user's variables, Docker's contexts, or the engines' usual sockets.

The docker SDK can read contexts too, but only from this process's own environment, and it is slow to import.
"""

import contextlib
import json
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from roundtable.core.errors import ConfigError
from roundtable.core.text import read_text
from roundtable.core.user_folders import home_folder

SYSTEM_DOCKER, SYSTEM_PODMAN = Path("/var/run/docker.sock"), Path("/run/podman/podman.sock")
_MAX_FILE_BYTES = 2**20
_START_BY_ADDRESS = {
    "colima/": "`colima start`",
    "/.docker/": "open Docker Desktop",
    "/podman/machine/": "`podman machine start`",
    "-api.sock": "`podman machine start`",
}


class Found(NamedTuple):
    """An engine's address, and the variable or Docker context that named it, if any did."""

    address: str | None
    named_by: str = ""


def find_engine(env: Mapping[str, str]) -> Found:
    """Return the engine that a variable names, or else the first one that is listening.

    If none is listening, return the likeliest, so that the error can name it.
    """
    for variable in ("DOCKER_HOST", "CONTAINER_HOST"):
        if address := env.get(variable, "").strip():
            return Found(address, variable)
    home = home_folder(env)
    folder = Path(env.get("DOCKER_CONFIG") or home / ".docker")
    contexts, chosen = _contexts(folder), env.get("DOCKER_CONTEXT")
    if chosen and chosen != "default":
        return Found(contexts.get(chosen), f"the context `{chosen}` in DOCKER_CONTEXT")
    current = chosen or _text_in(folder / "config.json", "currentContext")
    by_context = {name: Found(address, f"the Docker context `{name}`") for name, address in contexts.items()}
    candidates = [
        *([by_context.pop(current)] if current in by_context else []),
        *(Found(f"unix://{path}") for path in _usual_sockets(env, home) if os.path.exists(path)),  # noqa: PTH110
    ]
    listening = (each for each in (*candidates, *by_context.values()) if _is_listening(each.address))
    return next(listening, candidates[0] if candidates else Found(None))


def socket_path(address: str | None) -> str | None:
    """Return the path in a unix:// address, or None for any other."""
    if address and address.startswith("unix://"):
        return "/" + address.removeprefix("unix://").lstrip("/")
    return None


def how_to_start(address: str | None) -> str:
    """Return how the engine at this address is started, as far as the address shows."""
    usual = "`systemctl --user start podman.socket`, or `sudo systemctl start docker`"
    return next((how for part, how in _START_BY_ADDRESS.items() if part in (address or "")), usual)


def _usual_sockets(env: Mapping[str, str], home: Path) -> list[Path]:
    runtime = Path(env.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    config = Path(env.get("XDG_CONFIG_HOME") or home / ".config")
    machine = Path(env.get("XDG_DATA_HOME") or home / ".local/share") / "containers/podman/machine"
    colimas = [Path(env["COLIMA_HOME"])] if env.get("COLIMA_HOME") else [home / ".colima", config / "colima"]
    return [
        SYSTEM_DOCKER,
        runtime / "docker.sock",  # rootless
        runtime / "podman/podman.sock",
        SYSTEM_PODMAN,
        home / ".docker/run/docker.sock",  # Docker Desktop on macOS
        home / ".docker/desktop/docker.sock",  # and on Linux
        *(colima / "default/docker.sock" for colima in colimas),
        machine / "podman.sock",
        *_matching(machine, "*/podman.sock"),  # Podman 4
        *_matching(Path(env.get("TMPDIR") or runtime), "podman/*-api.sock"),  # Podman 5
    ]


def _contexts(folder: Path) -> dict[str, str]:
    """Return the address of each of Docker's contexts, by name."""
    found = {
        _text_in(file, "Name"): _text_in(file, "Endpoints", "docker", "Host")
        for file in _matching(folder, "contexts/meta/*/meta.json")
    }
    return {name: address for name, address in sorted(found.items()) if name and address}


def _matching(folder: Path, pattern: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(folder.glob(pattern))
    return []


def _text_in(file: Path, *keys: str) -> str:
    """Return the string under these keys in a JSON file, or "" if the file is missing or damaged."""
    with contextlib.suppress(ConfigError, OSError, ValueError, LookupError, TypeError, RecursionError):
        value = json.loads(read_text(file, _MAX_FILE_BYTES))
        for key in keys:
            value = value[key]
        if isinstance(value, str) and value.isprintable():
            return value
    return ""


def _is_listening(address: str | None) -> bool:
    """Return whether we can connect to a local socket. A stopped engine often leaves the file behind."""
    if path := socket_path(address):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as line:
            line.settimeout(1)
            line.connect(path)
            return True
    return False
