"""Saves a CLI's session (its conversation) to a file, so that a later turn can resume it."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from roundtable.core.files import sync, write_atomically
from roundtable.journal.journal import fingerprint
from roundtable.journal.records import Usage
from roundtable.providers.stream import Stream, reservation
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn
from roundtable.workspace.workspace import Workspace

_ID = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)  # safe to put on a command line


class Session(BaseModel):
    """The contents of a session file."""

    cli: str
    folder: Path
    id: str
    # The session's totals so far, for a CLI that reports only totals.
    tokens: Tokens = Tokens()
    tokens_by_model: dict[str, Tokens] = {}
    cost_usd: float = 0
    # What has been charged since then, for calls that were cut off before they reported new totals.
    charged: Usage = Usage()


def session_file(workspace: Workspace, name: str, turn: Turn) -> Path:
    """Return the file for the session called `name` on the turn's provider. It outlasts the worktree."""
    return workspace.run_folder / "sessions" / fingerprint(name, turn.provider_name)


def copy_sessions(workspace: Workspace, name: str, new_name: str, turns: Sequence[Turn]) -> None:
    """Let the session called `name` go on under a new name, on the provider of each of `turns`."""
    for turn in turns:
        if (file := session_file(workspace, name, turn)).exists():
            write_atomically({session_file(workspace, new_name, turn): file.read_text(encoding="utf-8")})


def saved_session(turn: Turn, folder: Path) -> Session | None:
    """Return the session that this turn can resume, if there is one.

    A session from another folder is not resumed, because the CLI might go back to work in that folder.
    """
    if turn.session_file:
        with contextlib.suppress(OSError, ValidationError):
            session = Session.model_validate_json(turn.session_file.read_bytes())
            is_ours = (session.cli, session.folder) == (turn.provider.cli_name, folder)
            if is_ours and _can_pass(turn, session.id):
                return session
    return None


def _can_pass(turn: Turn, session_id: str) -> bool:
    """Return whether an id can be given back to the agent. ACP allows any text, and sends it as JSON."""
    return turn.provider.type == "acp" or bool(_ID.fullmatch(session_id))


class SessionTracker:
    """Saves a call's session as soon as its id is known, and works out this call's share of the usage."""

    def __init__(self, turn: Turn, folder: Path, stream: Stream, resumed: Session | None) -> None:
        self._turn, self._folder, self._stream = turn, folder, stream
        self._resumed = self._saved = resumed
        self.charged = resumed.charged if resumed else Usage()  # for the earlier calls that were cut off
        self._has_totals = False
        self._own_charge = reservation(turn)  # this is what a call costs if its seat is killed

    @property
    def charged_tokens(self) -> Tokens:
        return Tokens(self.charged.input_tokens, self.charged.output_tokens, self.charged.cached_tokens)

    def keep_nothing(self) -> None:
        """Write no file, as the CLI has turned out to be unable to resume a session."""
        self._turn = self._turn.model_copy(update={"session_file": None})

    def record_charge(self, usage: Usage) -> None:
        """Save what this call is charged as it fails, since the next call's totals may include it."""
        self._own_charge = usage
        self.save()

    def new_tokens(self, totals: Tokens) -> Tokens:
        """Return this call's part of the session's token totals, and save the totals for the next call."""
        new = totals.minus(self._resumed.tokens) if self._resumed else totals
        self.save(tokens=totals)
        return totals if min(new) < 0 else new.minus(self.charged_tokens).plausible()

    def new_tokens_by_model(self, totals: Mapping[str, Tokens]) -> dict[str, Tokens] | None:
        """Subtract each model's earlier totals, or return None if only their cost was saved."""
        earlier = self._resumed.tokens_by_model if self._resumed else {}
        self.save(tokens_by_model=totals)
        if self._resumed and self._resumed.cost_usd and not earlier:
            return None
        models = {**totals, **earlier}
        return {model: totals.get(model, Tokens()).minus(earlier.get(model, Tokens())) for model in models}

    def new_cost(self, total: float) -> float:
        """Return this call's part of the session's cost. A total that has gone down was restarted at zero."""
        earlier = self._resumed.cost_usd if self._resumed else 0
        if total:
            self.save(cost_usd=total)
        return total - earlier if total >= earlier else total

    def save(self, **totals: object) -> None:
        """Write the session to the turn's session file, if there is one and anything has changed."""
        file, session_id = self._turn.session_file, self._stream.session_id
        self._has_totals = self._has_totals or bool(totals)
        totals["charged"] = Usage() if self._has_totals else _sum(self.charged, self._own_charge)
        if not (file and session_id and _can_pass(self._turn, session_id)):
            return
        session = self._saved
        if not (session and session.id == session_id):
            session = Session(cli=self._turn.provider.cli_name, folder=self._folder, id=session_id)
        if (session := Session.model_validate(session.model_dump() | totals)) != self._saved:
            _write(file, session)
            self._saved = session


def _sum(one: Usage, other: Usage) -> Usage:
    fields = ("input_tokens", "cached_tokens", "output_tokens", "cost_usd")
    return Usage(**{field: (getattr(one, field) or 0) + (getattr(other, field) or 0) for field in fields})


def _write(file: Path, session: Session) -> None:
    """Write the file atomically and durably, so that it is on disk before the CLI's first edit is."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    draft.write_text(session.model_dump_json(), encoding="utf-8")
    sync(draft)
    draft.replace(file)
    sync(file.parent)
