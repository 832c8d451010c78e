"""The versions of Roundtable and of what it runs on."""

import contextlib
import platform
import re
import sqlite3
from importlib import metadata


def versions() -> dict[str, str]:
    """Return the versions of Roundtable, Python, SQLite and the operating system."""
    return {
        "roundtable": metadata.version("roundtable"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def library_versions() -> dict[str, str]:
    """Return the version of each library that Roundtable requires, if it is installed."""
    found = {}
    for requirement in metadata.requires("roundtable") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
