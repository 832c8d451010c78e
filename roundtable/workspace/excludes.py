"""The files that Roundtable never commits: caches, and files copied in from the user's checkout."""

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
_match_cache = re.compile("|".join(map(fnmatch.translate, CACHES))).match
_LEFTOVER = re.compile(
    r".+\.(bak\d*|backup|old|orig|rej|save|sw[op]|te?mp|log(\.\d+)?|pid|prof|stackdump)|.+~|\.#.+|#.+#"
    r"|.+[._](BACKUP|BASE|LOCAL|REMOTE)_\d+(\..+)?|.+\.(bak|orig)\.\w+|.+ copy( \d+)?\.\w+"
    r"|nohup\.out|Thumbs\.db|\.DS_Store|\.\w+_history|\.nfs[0-9a-f]+"
)


def is_leftover(name: str) -> bool:
    """Return whether a file's name is that of a backup, a log, or another thing that tools leave behind."""
    return bool(_LEFTOVER.fullmatch(name))


def is_cache(path: str) -> bool:
    """Return whether the path is, or is inside, a well-known cache or dependency folder."""
    return any(map(_match_cache, path.split("/")))


def is_among(path: str, places: Iterable[str]) -> bool:
    """Return whether the path equals one of `places` or is inside one."""
    return any(path == place or path.startswith(f"{place}/") for place in places)


def exact_pattern(path: str) -> str:
    """Return a gitignore pattern that matches only this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path)


def ignore_file(users_own: str, paths: Iterable[str]) -> str:
    """Return the text of a gitignore file: the user's own rules, the caches, `.env` and `paths`."""
    return "\n".join([users_own, *CACHES, ".env", *map(exact_pattern, paths), ""])
