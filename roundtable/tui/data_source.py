"""Where the UI gets its views and sends its actions. Reading starts no process, and needs no supervisor."""

import contextlib
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from roundtable.client.actions import Connection, connect
from roundtable.client.live import LiveState
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config, load_team, secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, Refused, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.journal.records import Run
from roundtable.store.events import (
    ApprovalRequested,
    DebateOpened,
    Event,
    MessageDelivered,
    ResumeRefused,
    RunEnded,
    RunPaused,
)
from roundtable.store.project_folder import Owner
from roundtable.tui.content import Kind, Row, Subject
from roundtable.views.approvals import waiting_approval_count
from roundtable.views.events import latest_cursor, new_events_of
from roundtable.views.locate import FoundRun, StoredRun, repository_runs
from roundtable.views.runs import VerdictCache, runs_with_ids
from roundtable.views.store import Store
from roundtable.views.stores import KnownStore, StoreFinder
from roundtable_supervisor.clock import awake_time

WAIT_S, MAX_ANNOUNCED, MAX_RECENT_ELSEWHERE = 1.0, 20, 5
_OF_ANY_STORE = (RunEnded, RunPaused, MessageDelivered, ResumeRefused)
_ANNOUNCED = (*_OF_ANY_STORE, DebateOpened, ApprovalRequested)


class Update(NamedTuple):
    """The state of the store, in brief. The screen reloads when an update differs from the previous one."""

    cursor: int | None
    owner: Owner | None
    events: list[Event]  # only those that are announced to the user
    waiting_approvals: int = 0
    error: str = ""  # why the store cannot be read
    caveats: Mapping[str, str] = {}  # by id, for the runs whose end is among the events
    elsewhere: Mapping[Path, tuple[int, Owner | None]] = {}  # the cursor and owner of each other store


class DataSource:
    """A store, its supervisor and its root's configuration. The methods may block.

    The source of the root's own store also has one for each other store with runs about the repository.
    """

    def __init__(
        self, root: Root, env: Mapping[str, str], own_run: str | None = None, other: KnownStore | None = None
    ) -> None:
        self.own_run = own_run  # the id of the run that the UI was opened for
        self.root, self.env, self._redact = root, env, Redactor(secrets_at(root, env))
        self._other, self.store = other, other.store if other else Store(root.folder)
        self.live = LiveState(root, env, self._redact, self.store.folder)
        self.verdicts = VerdictCache(self.store)
        self.config_error = ""  # why the configuration could not be read at the last attempt
        self.recent_runs_elsewhere: list[tuple[DataSource, Run]] = []  # newest first, as of the last poll
        self._sources: dict[Path, DataSource] = {}  # of the other stores, by database
        self._elsewhere: dict[Path, tuple[int, Owner | None]] = {}
        self._next_poll_at = 0.0

    @property
    def is_live(self) -> bool:
        return self.live.owner is not None

    def connect(self) -> AbstractContextManager[Connection]:
        """Open a connection for one of the user's actions."""
        return connect(self.root, self.env, redact=self._redact)

    def find(self, run_id: str) -> FoundRun:
        """Return one of this store's runs, as it is now."""
        for run in runs_with_ids(self.store, [run_id]):
            return (
                StoredRun(self._other, run).found(self.env)
                if self._other
                else FoundRun(self.store, run, self.root)
            )
        raise Refused(f"there is no run {run_id}", code="not_found")

    def owning(self, row: Row) -> Row:
        """Return a row whose subject names this store."""
        return Row(replace(row.subject, store=self.store.folder.database), row.cells) if self._other else row

    def holding(self, subject: Subject) -> "DataSource":
        """Return the source of the store that holds a subject."""
        return self._sources.get(subject.store, self) if subject.store else self

    def of_store(self, known: KnownStore) -> "DataSource":
        """Return the source of one of the repository's stores."""
        if (database := known.store.folder.database) == self.root.database:
            return self
        source = self._sources.get(database)
        if not source or source.store.was_replaced():
            source = self._sources[database] = DataSource(known.root or self.root, self.env, other=known)
        return source

    def run_subject(self, database: Path, run: str, kind: Kind = "run") -> Subject:
        """Return the subject of a run in any of the repository's stores, which may be a new one."""
        for known in self._finder.here():
            if known.store.folder.database == database and self.of_store(known) is not self:
                return Subject(kind, run, store=database)
        return Subject(kind, run)

    def next_update(self, cursor: int | None) -> Update:
        """Wait a little for events after `cursor`, and return the state. With no cursor, start from now."""
        self.live.wait_for_events(cursor, WAIT_S)
        if self.store.was_replaced():
            self.store, cursor = Store(self.root.folder), None
            self.verdicts = VerdictCache(self.store)
        own = self._update_after(cursor, _ANNOUNCED)
        others = self._poll_other_stores() if awake_time() >= self._next_poll_at else []
        return own._replace(
            events=[event for each in (own, *others) for event in each.events],
            caveats={run_id: text for each in (own, *others) for run_id, text in each.caveats.items()},
            elsewhere=self._elsewhere,
        )

    def _update_after(self, cursor: int | None, announced: Collection[type[Event]]) -> Update:
        if not self.store.exists():
            return Update(0, self.live.owner, [])
        new = new_events_of(self.store, latest_cursor(self.store) if cursor is None else cursor, announced)
        events = new.events[-MAX_ANNOUNCED:]
        ended = (event.run_id or "" for event in events if isinstance(event, RunEnded))
        caveats = {run_id: verdict.caveats for run_id in ended if (verdict := self.verdicts.get(run_id))}
        return Update(
            new.cursor, self.live.owner, events, waiting_approval_count(self.store), caveats=caveats
        )

    def _poll_other_stores(self) -> list[Update]:
        """Return an update of each other store that can be read. Their writers do not notify the UI."""
        updates = {}
        for known in self._finder.here()[1:]:
            database = known.store.folder.database
            with contextlib.suppress(RoundtableError, OSError):
                (source := self.of_store(known)).live.wait_for_events(None, 0)
                cursor, _ = self._elsewhere.get(database, (None, None))
                updates[database] = source._update_after(cursor, _OF_ANY_STORE)
        states = {database: (each.cursor or 0, each.owner) for database, each in updates.items()}
        if states != self._elsewhere:
            self.recent_runs_elsewhere, self._elsewhere = self._read_recent_runs_elsewhere(), states
        self._next_poll_at = awake_time() + WAIT_S
        return list(updates.values())

    def _read_recent_runs_elsewhere(self) -> list[tuple["DataSource", Run]]:
        runs = [
            each for each in repository_runs(self.root, self.env) if each.store.folder != self.root.folder
        ]
        return [
            (self.of_store(each.known), each.run)
            for place, each in enumerate(runs)
            if place < MAX_RECENT_ELSEWHERE or each.run.status in ("running", "waiting")
        ]

    @cached_property
    def _finder(self) -> StoreFinder:
        return StoreFinder(self.root, self.env)

    @cached_property
    def navigation(self) -> str:
        """What to do when a debate begins: `auto` opens it, `link` offers to, `none` does neither."""
        with contextlib.suppress(ConfigError):
            own = load_root_config(self.root, self.env)[0].debate
            settings = own if "navigation" in own.model_fields_set else load_settings(self.env, create=False)
            return settings.navigation
        return "link"

    def configured_agents(self) -> dict[str, str]:
        """Return each agent's provider. If the configuration is invalid, set `config_error` and return {}.

        Only a valid configuration is cached, so a fix is seen at the next call.
        """
        try:
            providers, self.config_error = self._providers, ""
        except ConfigError as error:
            providers, self.config_error = {}, str(error)
        return providers

    @cached_property
    def _providers(self) -> dict[str, str]:
        team = load_team(self.root, self.env)
        members = team.members | {seat: team.agents[key] for seat, (_, key) in team.seats.items()}
        return {name: members[name].provider for name in team.ids}
