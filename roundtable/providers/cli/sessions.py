"""The note of a CLI's session, by which a later turn goes on with it."""

import contextlib
import os
import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from roundtable.providers.failures import ProviderError
from roundtable.providers.turn import Turn

_ID = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)  # it goes on a command line
_NAMES_A_SESSION = re.compile(r"session|conversation|rollout", re.IGNORECASE)


class Session(BaseModel):
    cli: str
    folder: Path
    id: str
    # The session's totals so far, where the CLI reports nothing but totals.
    tokens: tuple[int, int, int] = (0, 0, 0)
    cost_usd: float = 0


def noted_session(turn: Turn, folder: Path) -> Session | None:
    """Not one from another folder: a CLI may go back to work there."""
    if turn.session_file:
        with contextlib.suppress(OSError, ValidationError):
            session = Session.model_validate_json(turn.session_file.read_bytes())
            if (session.cli, session.folder) == (turn.provider.cli, folder) and is_an_id(session.id):
                return session
    return None


def is_an_id(value: object) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))


class SessionError(ProviderError):
    """A failure in which the CLI's own message mentions its session."""


def mentions_a_session(cli_message: str) -> bool:
    """Return whether a CLI's error message speaks of a session. Each CLI has its own word for one."""
    return bool(_NAMES_A_SESSION.search(cli_message))


def may_blame_the_session(error: ProviderError) -> bool:
    """Return whether a resumed call may have failed because its session is lost.

    An outage or a usage limit does not count, so that a good session is not thrown away.
    """
    if error.failure.kind == "transient":
        return isinstance(error, SessionError)
    return error.failure.kind in ("rejected", "invalid_output")


def note_session(file: Path, session: Session) -> None:
    """Whole, and on the disk before the CLI's first edit can be."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    with draft.open("w", encoding="utf-8") as stream:
        stream.write(session.model_dump_json())
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
