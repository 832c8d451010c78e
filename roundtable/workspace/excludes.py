"""What never enters a commit of ours: caches, and the files that a workspace only borrows."""

import fnmatch
import re
from collections.abc import Iterable

CACHES = (
    "__pycache__",
    "*.py[co]",
    "*.egg-info",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".coverage",
    ".tox",
    ".nox",
    ".venv",
    "node_modules",
    ".eslintcache",
    ".DS_Store",
)


def is_cache(path: str) -> bool:
    return any(fnmatch.fnmatchcase(part, pattern) for part in path.split("/") for pattern in CACHES)


def is_among(path: str, places: Iterable[str]) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)


def exact_pattern(path: str) -> str:
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path)


def ignore_file(users_own: str, paths: Iterable[str]) -> str:
    return "\n".join([users_own, *CACHES, ".env", *map(exact_pattern, paths), ""])
