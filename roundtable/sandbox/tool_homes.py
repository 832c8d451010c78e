"""The folders in which toolchains keep their versions and downloads, and which parts bubblewrap shows.

Such a folder may also hold tokens, and its tool must be able to write there. So a job gets an empty folder in
its place, with only the listed parts of the user's mounted read-only.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class _Home(NamedTuple):
    default: str  # its usual place, in which ~ and the variables of `_XDG` are expanded
    programs: tuple[str, ...] = ()  # globs
    downloads: tuple[str, ...] = ()  # globs; shown only to a job that cannot download, as none can be added


PNPM_STORE = "npm_config_store_dir"
_XDG = {"$XDG_CACHE_HOME": "~/.cache", "$XDG_DATA_HOME": "~/.local/share"}
_HOMES = {  # by the variable that names each
    "RUSTUP_HOME": _Home("~/.rustup", programs=("settings.toml", "toolchains/*")),
    "CARGO_HOME": _Home("~/.cargo", programs=("bin",), downloads=("registry/index", "registry/cache")),
    "GOMODCACHE": _Home("$GOPATH/pkg/mod", downloads=("*.*", "cache/download")),
    "GRADLE_USER_HOME": _Home(
        "~/.gradle", programs=("jdks/*/", "wrapper/dists/*/*/*/", "wrapper/dists/*/*/*.ok")
    ),
    "COREPACK_HOME": _Home("$XDG_CACHE_HOME/node/corepack", programs=("lastKnownGood.json", "v1/*/*")),
    PNPM_STORE: _Home("$PNPM_HOME/store", downloads=("v*/files", "v*/index")),
    "UV_PYTHON_INSTALL_DIR": _Home("$XDG_DATA_HOME/uv/python", programs=("*-*",)),
}
TOOL_HOMES = "|".join(_HOMES)  # a regular expression for those variables


def find_tool_homes(env: Mapping[str, str]) -> dict[str, Path]:
    """Return the user's folders that exist, by the variable that names each."""
    places = {"$PNPM_HOME": "$XDG_DATA_HOME/pnpm", "$GOPATH": "~/go", **_XDG}
    found = {}
    for name, home in _HOMES.items():
        path = home.default
        for variable, usual in places.items():
            path = path.replace(variable, env.get(variable[1:], "").partition(os.pathsep)[0] or usual)
        if path.startswith("~/"):
            path = env.get("HOME", "~") + path[1:]
        if os.path.isabs(path := env.get(name) or path) and os.path.isdir(path):  # noqa: PTH112, PTH117
            found[name] = Path(path)
    return found


def shown_parts(variable: str, folder: Path, project: Path, *, can_download: bool) -> list[Path]:
    """Return the paths in a tool's folder that a job in the folder `project` may read."""
    home = _HOMES[variable]
    adds_packages = can_download or (variable == PNPM_STORE and not _locks_only_registry_packages(project))
    patterns = home.programs if adds_packages else home.programs + home.downloads
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _locks_only_registry_packages(project: Path) -> bool:
    """Return whether pnpm can install without writing to its store, as it must for a `file:` package."""
    lock = project / "pnpm-lock.yaml"
    return lock.is_file() and not lock.is_symlink() and b"file:" not in lock.read_bytes()
