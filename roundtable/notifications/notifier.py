"""Following one run's events, and sending a notice for those that the user wants to hear of."""

import contextlib
import threading
from typing import Any

from pydantic import BaseModel, ConfigDict

from roundtable.config.notify import NotifySetup
from roundtable.core.errors import RoundtableError
from roundtable.core.os_errors import explain
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line
from roundtable.journal.run_commands import AddNote, ClaimNotification
from roundtable.notifications.notice import Notice, notice_of
from roundtable.notifications.occasions import OccasionFilter
from roundtable.notifications.targets import Send, targets_of
from roundtable.store import events
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rpc import Call, write
from roundtable.views.run_updates import run_update
from roundtable.views.store import Store

POLL_S = 0.5
WRITE_TIMEOUT_S = 3  # on a full disk, a write waits until there is room


class NotifierSpec(BaseModel):
    """What a run's notifier needs. Like a `RunSpec`, it holds secrets and is never stored."""

    model_config = ConfigDict(hide_input_in_errors=True)

    run_id: str
    folder: ProjectFolder
    notify: NotifySetup
    secrets: dict[str, str]
    cursor: int  # the events up to this one are from before the run's present start
    is_followed: bool  # by a command, which may start the run again after it has ended


class Notifier:
    """Sends one run's notices to one target. Each target has its own, so a slow one holds up no other."""

    def __init__(self, spec: NotifierSpec, target: str, send: Send, call: Call) -> None:
        self._spec, self._target, self._send, self._call = spec, target, send, call
        self._store, self._redact = Store(spec.folder), Redactor(spec.secrets)

    def follow(self, stopping: threading.Event) -> None:
        """Send notices until the run has ended, or until `stopping` is set and none is due."""
        spec, has_stopped = self._spec, False
        cursor, wanted = spec.cursor, OccasionFilter(spec.notify.settings.on)
        while True:
            is_last_look = stopping.wait(POLL_S)
            update = run_update(self._store, spec.run_id, cursor)
            cursor, run = update.cursor, update.run
            for event in update.events:
                has_stopped |= isinstance(event, events.RunEnded)
                if run and (occasion := wanted.occasion_of(event)):
                    self._send_once(event, notice_of(self._store, run, event, occasion, self._redact))
            # A run that is being resumed is still stored as interrupted, from its earlier start.
            is_over = run and run.status != "running" and (has_stopped or run.status != "interrupted")
            if is_last_look or (is_over and not spec.is_followed):
                return

    def _send_once(self, event: events.Event, notice: Notice) -> None:
        claim = ClaimNotification(run_id=notice.run_id, event_id=event.id, target=self._target)
        with contextlib.suppress(RoundtableError):  # the user should hear of a run whose store is in trouble
            if not write(self._call_briefly, self._redact, claim):
                return
        try:
            self._send(notice)
        except (RoundtableError, OSError) as error:
            text = f"{self._target} could not be notified: {one_line(self._redact(explain(error)))}"
            with contextlib.suppress(RoundtableError):
                write(
                    self._call_briefly,
                    self._redact,
                    AddNote(run_id=notice.run_id, level="warning", text=text),
                )

    def _call_briefly(self, name: str, kind: str, body: Any, **_: Any) -> Any:
        return self._call(name, kind, body, timeout=WRITE_TIMEOUT_S)


def send_what_is_due(spec: NotifierSpec, call: Call) -> None:
    """Send the notices for a run's events so far, to one target after another, and wait for no more."""
    (stopping := threading.Event()).set()
    for target in targets_of(spec.notify).items():
        Notifier(spec, *target, call).follow(stopping)
