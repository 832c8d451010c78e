"""The separate login that `roundtable login` makes for sandboxed seats: one file, in a folder of its own.

The user's own login is never copied into a sandbox. Refreshing a login invalidates the old token, so a
refresh in the copy would log the user out.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from roundtable.core.user_folders import user_folder

MAX_LOGIN_BYTES = 2**20
MIN_TOKEN_CHARS = 20
# This runs inside the sandbox, because a seat may have left symlinks in its home that are unsafe to follow
# on the host. A CLI that saves by renaming replaces our link, so its file is then copied to the shared one.
_LINK_SCRIPT = """shared=$1 own=$2; shift 2
mkdir -p "${own%/*}" && ln -sfn "$shared" "$own" || exit 126
"$@"; status=$?
if [ ! -L "$own" ] && [ -s "$own" ]; then
  draft=$(mktemp "$shared.XXXXXX") && cat "$own" > "$draft" && mv -f "$draft" "$shared"
fi
exit $status"""


class Login(NamedTuple):
    """How a CLI logs in, and how it is pointed at a login file outside its home folder.

    If the CLI has no variable for that, the file is symlinked into its home.
    """

    arguments: tuple[str, ...]  # the CLI's arguments for logging in
    file: str  # the file that logging in writes, relative to the home folder
    folder_variable: str = ""  # a variable that can name the folder of that file
    file_variable: str = ""  # a variable that can name the file itself
    home_is_scratch: bool = False  # the CLI is given a new home for each call
    hint: str = ""  # shown to the user before the login starts

    def file_in(self, folder: Path) -> Path:
        """Return the path of the login file in the shared login folder."""
        return folder / Path(self.file).name

    def variables(self, folder: Path) -> dict[str, str]:
        """Return the variables that point the CLI at the shared login folder."""
        places = {self.folder_variable: folder, self.file_variable: self.file_in(folder)}
        return {name: str(place) for name, place in places.items() if name}

    def launcher(self, folder: Path, home: Path) -> list[str]:
        """Return the words to put before the CLI's command so that its home links to the shared login."""
        if self.variables(folder):
            return []
        return ["/bin/sh", "-c", _LINK_SCRIPT, "sh", str(self.file_in(folder)), str(home / self.file)]


def login_folder(cli: str, env: Mapping[str, str]) -> Path:
    """Return the folder that holds a CLI's separate login."""
    return (user_folder("state", env) / "logins" / cli).resolve()


def secrets_in(file: Path) -> dict[str, str]:
    """Return the tokens in a login file, for redaction.

    Seats can write to the file, so it may have become a symlink, a pipe or very large.
    """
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
    elif isinstance(value, str) and len(value) >= MIN_TOKEN_CHARS and not value.startswith("http"):
        yield value
