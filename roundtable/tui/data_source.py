"""The UI's way to a root. Looking starts no process, and needs no supervisor."""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from roundtable.client.operator import connected, use_tool
from roundtable.client.supervisor import SupervisorClient
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config, load_team, secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, StoreError
from roundtable.core.secrets import Redactor
from roundtable.landing.review_commands import DecideApproval
from roundtable.store.database import Reader, Watched
from roundtable.store.events import ApprovalRequested, DebateOpened, Event, RunEnded, events_of, last_event_id
from roundtable.store.project_folder import Owner
from roundtable.store.rpc import PEEK_AT_TURN, STORAGE, SUPERVISOR, seat_name
from roundtable.store.writer import Command
from roundtable.table import rpc
from roundtable.table.claims import Holder

_NEWSWORTHY = (DebateOpened, RunEnded, ApprovalRequested)
WAIT_S, MAX_NEWS = 1.0, 20


class Update(NamedTuple):
    cursor: int | None
    owner: Owner | None
    events: list[Event]  # only those to tell a person of
    asked: int = 0  # approvals that wait
    trouble: str = ""  # why the store cannot be read


class DataSource:
    def __init__(self, root: Root, env: Mapping[str, str], own_run: str | None = None) -> None:
        self.own_run = own_run  # that the UI was opened for
        self.root, self.env, self.redact = root, env, Redactor(secrets_at(root, env))
        self.reader, self._file = Reader(root.database), Watched(root.database)
        self.owner = root.folder.owner()
        self.misconfigured = ""  # how, once that has been seen
        self.host = SupervisorClient(root.folder, {}, self.redact)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        with self.reader.snapshot(or_empty=True) as db:
            yield db

    def news_after(self, cursor: int | None) -> Update:
        """Waits a little for some. With no cursor, it starts from now."""
        if cursor is not None:
            self.host.wait_for_events(None, cursor, WAIT_S)
        try:
            self._file.require_unchanged()
        except StoreError:  # as after `git clean -x`: follow the new one
            self.reader, self._file, cursor = Reader(self.root.database), Watched(self.root.database), None
        self.owner = self.root.folder.owner()
        if not self.reader.has_tables():
            return Update(0, self.owner, [])
        with self.snapshot() as db:
            events = [] if cursor is None else events_of(db, _NEWSWORTHY, cursor)
            asked = db.execute("SELECT count(*) FROM approvals WHERE status = 'requested'").fetchone()[0]
            return Update(last_event_id(db), self.owner, events[-MAX_NEWS:], asked)

    @cached_property
    def navigation(self) -> str:
        with contextlib.suppress(ConfigError):
            own = load_root_config(self.root, self.env)[0].debate
            return (
                own if "navigation" in own.model_fields_set else load_settings(self.env, create=False)
            ).navigation
        return "link"

    def configured(self) -> dict[str, str]:
        """Each agent's provider. A wrong configuration is read again, until it is mended."""
        try:
            providers, self.misconfigured = self._providers, ""
        except ConfigError as error:
            providers, self.misconfigured = {}, str(error)
        return providers

    @cached_property
    def _providers(self) -> dict[str, str]:
        team = load_team(self.root, self.env)
        members = team.members | {seat: team.agents[key] for seat, (_, key) in team.seats.items()}
        return {name: members[name].provider for name in team.ids}

    def actors(self) -> list[dict[str, Any]] | None:
        children: list[dict[str, Any]] | None = self.redact.everywhere(
            self.owner and self.host.try_call(SUPERVISOR, "children")
        )
        return children

    def words_of(self, seat: str, run_id: str) -> str:
        """What a seat has said so far, in a turn that is under way."""
        return (self.owner and self.host.try_call(seat_name(seat), PEEK_AT_TURN, run_id, timeout=0.3)) or ""

    def use(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """A debate that this begins outlasts the UI."""
        return use_tool(self.root, self.env, tool, arguments, detach=True)

    def write(self, command: Command) -> Any:
        with connected(self.root, self.env) as call:
            return call(STORAGE, command.kind, self.redact.everywhere(command.model_dump()))

    def decide(self, approval_id: str, approves: bool, note: str) -> Any:
        return self.write(
            DecideApproval(approval_id=approval_id, status="approved" if approves else "denied", note=note)
        )

    def revoke(self, claim_id: str, reason: str) -> None:
        with connected(self.root, self.env) as call:
            rpc.end_claim(call, claim_id, "revoked", Holder("human"), reason)
