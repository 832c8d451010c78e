"""Signing in: links that work once, and the sessions that they start.

Each is a file, so they outlast the server, and any `web` command can make a link. The files hold only hashes.
"""

import contextlib
import hashlib
import hmac
import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.user_folders import user_folder

LINK_LIFE_S, SESSION_LIFE_S = 86400, 30 * 86400


@dataclass(frozen=True)
class Session:
    """What a browser is given when it signs in."""

    cookie: str  # lets it read
    secret: str  # lets it act. It goes in the page's storage, because other ports are sent the cookie too
    folder: Path  # where the link was printed, which is the default for a new run


class SignIns:
    """The links and sessions in the user's state folder."""

    def __init__(self, env: Mapping[str, str]) -> None:
        folder = user_folder("state", env) / "web"
        self._links, self._sessions = folder / "links", folder / "sessions"

    def new_link(self, origin: str, folder: Path) -> str:
        token = _add(self._links, os.fsencode(folder), LINK_LIFE_S)
        return f"{origin}/?token={token}"

    def redeem(self, token: str) -> Session | None:
        """Use up a link's token and start a session. Return None if it is unknown, used or too old."""
        if (folder := _read(self._links, token, LINK_LIFE_S)) is None:
            return None
        try:
            (self._links / _digest(token)).unlink()
        except FileNotFoundError:  # another request was first
            return None
        secret = secrets.token_urlsafe(32)
        cookie = _add(self._sessions, f"{_digest(secret)} ".encode() + folder, SESSION_LIFE_S)
        return Session(cookie, secret, Path(os.fsdecode(folder)))

    def folder_of(self, cookie: str) -> Path | None:
        """Return the folder of a cookie's session, or None if it has no session."""
        record = _read(self._sessions, cookie, SESSION_LIFE_S)
        return Path(os.fsdecode(record.partition(b" ")[2])) if record else None

    def may_act(self, cookie: str, secret: str) -> bool:
        record = _read(self._sessions, cookie, SESSION_LIFE_S) or b""
        return hmac.compare_digest(record.partition(b" ")[0], _digest(secret).encode())

    def sign_out(self, cookie: str) -> None:
        (self._sessions / _digest(cookie)).unlink(missing_ok=True)


def _add(folder: Path, record: bytes, life_s: float) -> str:
    """Store a record under a new random key, and return the key. Records that are too old are removed."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if _is_older(file, life_s):
                file.unlink()
    key = secrets.token_urlsafe(32)
    (folder / _digest(key)).write_bytes(record)
    return key


def _read(folder: Path, key: str, life_s: float) -> bytes | None:
    file = folder / _digest(key)
    with contextlib.suppress(FileNotFoundError):
        return None if _is_older(file, life_s) else file.read_bytes()
    return None


def _is_older(file: Path, seconds: float) -> bool:
    return file.stat().st_mtime + seconds < time.time()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
