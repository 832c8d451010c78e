"""Where the UI gets its views and sends its actions. Reading starts no process, and needs no supervisor."""

import contextlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

from roundtable.client.actions import Connection, connect
from roundtable.client.live import LiveState
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config, load_team, secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor
from roundtable.store.events import ApprovalRequested, DebateOpened, Event, RunEnded, RunPaused
from roundtable.store.project_folder import Owner
from roundtable.views.approvals import waiting_approval_count
from roundtable.views.events import latest_cursor, new_events_of
from roundtable.views.runs import VerdictCache
from roundtable.views.store import Store

WAIT_S, MAX_ANNOUNCED = 1.0, 20
_ANNOUNCED = (DebateOpened, RunEnded, RunPaused, ApprovalRequested)


class Update(NamedTuple):
    """The state of the store, in brief. The screen reloads when an update differs from the previous one."""

    cursor: int | None
    owner: Owner | None
    events: list[Event]  # only those that are announced to the user
    waiting_approvals: int = 0
    error: str = ""  # why the store cannot be read
    caveats: Mapping[str, str] = {}  # by id, for the runs whose end is among the events


class DataSource:
    """A root's store, its supervisor and its configuration. The methods may block."""

    def __init__(self, root: Root, env: Mapping[str, str], own_run: str | None = None) -> None:
        self.own_run = own_run  # the id of the run that the UI was opened for
        self.root, self.env, self._redact = root, env, Redactor(secrets_at(root, env))
        self.store, self.live = Store(root.folder), LiveState(root, env, self._redact)
        self.verdicts = VerdictCache(self.store)
        self.config_error = ""  # why the configuration could not be read at the last attempt

    @property
    def is_live(self) -> bool:
        return self.live.owner is not None

    def connect(self) -> AbstractContextManager[Connection]:
        """Open a connection for one of the user's actions."""
        return connect(self.root, self.env, redact=self._redact)

    def next_update(self, cursor: int | None) -> Update:
        """Wait a little for events after `cursor`, and return the state. With no cursor, start from now."""
        self.live.wait_for_events(cursor, WAIT_S)
        if self.store.was_replaced():
            self.store, cursor = Store(self.root.folder), None
            self.verdicts = VerdictCache(self.store)
        if not self.store.exists():
            return Update(0, self.live.owner, [])
        new = new_events_of(self.store, latest_cursor(self.store) if cursor is None else cursor, _ANNOUNCED)
        events = new.events[-MAX_ANNOUNCED:]
        ended = (event.run_id or "" for event in events if isinstance(event, RunEnded))
        caveats = {run_id: verdict.caveats for run_id in ended if (verdict := self.verdicts.get(run_id))}
        return Update(
            new.cursor, self.live.owner, events, waiting_approval_count(self.store), caveats=caveats
        )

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
