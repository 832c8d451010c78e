"""The separate login that sandboxed seats share: one file, in a folder that holds nothing else they read.

The user's own is never used there. A refresh spends its token, so one made in a copy would log the user out.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

MAX_LOGIN_BYTES = 2**20
MIN_TOKEN = 20
# Runs inside, because a seat may have left links in its home that lead somewhere else on the host.
# A CLI that writes by renaming replaces the link, so then its file is handed back.
_LINKING = """shared=$1 own=$2; shift 2
mkdir -p "${own%/*}" && ln -sfn "$shared" "$own" || exit 126
"$@"; status=$?
if [ ! -L "$own" ] && [ -s "$own" ]; then
  draft=$(mktemp "$shared.XXXXXX") && cat "$own" > "$draft" && mv -f "$draft" "$shared"
fi
exit $status"""


class Login(NamedTuple):
    """How a CLI logs in, and how it is led to a login outside its home. With no variable, by a link."""

    arguments: tuple[str, ...]
    file: str  # where that leaves it, from its home
    folder_variable: str = ""
    file_variable: str = ""
    home_is_scratch: bool = False  # the CLI is given a new home for each call
    hint: str = ""

    def file_in(self, folder: Path) -> Path:
        return folder / Path(self.file).name

    def variables(self, folder: Path) -> dict[str, str]:
        places = {self.folder_variable: folder, self.file_variable: self.file_in(folder)}
        return {name: str(place) for name, place in places.items() if name}

    def launcher(self, folder: Path, home: Path) -> list[str]:
        """The words to put before the CLI's own."""
        if self.variables(folder):
            return []
        return ["/bin/sh", "-c", _LINKING, "sh", str(self.file_in(folder)), str(home / self.file)]


def login_folder(cli: str, env: Mapping[str, str]) -> Path:
    state = Path(env.get("XDG_STATE_HOME") or Path(env.get("HOME") or Path.home(), ".local/state"))
    return (state / "roundtable/logins" / cli).resolve()


def secrets_in(file: Path) -> dict[str, str]:
    """Seats can write there, so it may be a link, a pipe or huge."""
    with (
        contextlib.suppress(OSError, ValueError, TypeError, RecursionError),
        os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream,
    ):
        return dict.fromkeys(_tokens(json.loads(stream.read(MAX_LOGIN_BYTES))), "login")
    return {}


def _tokens(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values():
            yield from _tokens(item)
    elif isinstance(value, str) and len(value) >= MIN_TOKEN and not value.startswith("http"):
        yield value
