"""The user's caches that a project's build tool writes to while it runs the tests."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from roundtable.sandbox.tool_homes import find_tool_homes


def build_caches(project: Path, env: Mapping[str, str]) -> list[Path]:
    """Return the caches that exist, of the tools whose files are in `project` or up to two folders below it.

    They leave out the user's settings and credentials for those tools, and every other program's cache.
    """
    home, tools = Path(env.get("HOME", "")), find_tool_homes(env)
    usual = Path(env.get("XDG_CACHE_HOME") or home / ".cache")
    go_cache = (home / "Library/Caches" if sys.platform == "darwin" else usual) / "go-build"
    cargo, gradle = tools.get("CARGO_HOME"), tools.get("GRADLE_USER_HOME")
    by_file: dict[str, list[Path | str | None]] = {
        "go.mod": [env.get("GOCACHE") or go_cache, tools.get("GOMODCACHE")],
        "Cargo.toml": [cargo and cargo / "registry", cargo and cargo / "git", env.get("CARGO_TARGET_DIR")],
        "pom.xml": [home / ".m2/repository"],
        "*.gradle*": [part for part in (gradle.glob("*") if gradle else ()) if part.name != "init.d"],
        "uv.lock": [env.get("UV_CACHE_DIR") or usual / "uv"],
    }
    used = [name for name in by_file if any(any(project.glob("*/" * depth + name)) for depth in range(3))]
    folders = (Path(folder) for name in used for folder in by_file[name] if folder)
    return sorted(folder for folder in folders if folder.is_absolute() and os.path.isdir(folder))  # noqa: PTH112
