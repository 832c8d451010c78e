"""Looking at the forge regularly. A failure is named once and tried again with backoff, and ends nothing."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from roundtable.client import actions
from roundtable.client.backlog.intake import Intake
from roundtable.client.backlog.reports import Reports
from roundtable.client.backlog.runs import Runs
from roundtable.client.backlog.work import Work
from roundtable.client.pull_requests.starting import writable_repository
from roundtable.config.forge import ForgeSettings
from roundtable.config.load import load_merged_config, secrets_at
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, GitError, RoundtableError
from roundtable.core.os_errors import explain
from roundtable.core.outages import outage_in
from roundtable.core.secrets import Redactor
from roundtable.forges.connect import Connection
from roundtable.forges.errors import ForgeDown, ForgeError, TokenRejected
from roundtable.journal.backlog import Entry, backlog_runs, open_entries, unposted_reports
from roundtable.repo.trust import Untrusted, require_trust
from roundtable.store.rpc import Call
from roundtable.views.approvals import waiting_approval_count
from roundtable.views.store import Store
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked

MAX_BACKOFF_S = 600
LOCAL_POLL_S = 0.5
_WHOLE = "the whole backlog"  # the topic of a failure that no one issue has caused
# Another command is at the run, or `start` is stopping.
_NO_FAILURES = ("run_still_running", "run_taken_over", "interrupted")


@dataclass(frozen=True)
class _Backoff:
    seconds: float
    until: float


class Watcher:
    """Works through one root's backlog. At each look, its configuration is read and must be trusted."""

    def __init__(self, root: Root, env: Mapping[str, str], call: Call, stopping: threading.Event) -> None:
        self._root, self._env, self._stopping = root, env, stopping
        self._store, self._settings = Store.of(root), ForgeSettings()
        table = actions.Connection(root, env, call, Redactor(secrets_at(root, env)))
        self._reports, self._runs = Reports(table), Runs(table)
        self._forge: tuple[Connection, Intake] | None = None
        self._backoffs: dict[Hashable, _Backoff] = {}

    def watch(self) -> None:
        """Look every `forge.poll_s` seconds, and sooner if a run has ended or an approval is answered."""
        while not self._stopping.is_set():
            before = self._local_state()
            self._look_or_pause()
            pause = self._backoffs.get(_WHOLE)
            next_look = pause.until if pause else awake_time() + self._settings.poll_s
            while (left_s := next_look - awake_time()) > 0:
                if self._stopping.wait(min(left_s, LOCAL_POLL_S)) or (
                    not pause and self._local_state() != before
                ):
                    break

    def _local_state(self) -> object:
        with self._store.snapshot() as db:
            runs = backlog_runs(db)
            waiting = waiting_approval_count(self._store)
        return runs, [is_locked(self._root.folder.run_lock(run_id)) for run_id in runs], waiting

    def _look_or_pause(self) -> None:
        try:
            self._look()
        except (RoundtableError, OSError) as error:
            self._reports.say_once(_WHOLE, f"paused: {explain(error)}", _cause_of(error))
            self._back_off(_WHOLE, error)
            if not isinstance(error, ForgeDown):  # `gh` may have a new token by the next try
                self._disconnect()
        else:
            self._backoffs.pop(_WHOLE, None)
            if self._reports.forget(_WHOLE):
                self._reports.say("going on")

    def _look(self) -> None:
        if not (label := self._read_settings().label):
            raise ConfigError("forge.label is no longer set")
        connection, intake = self._connected()
        repository, forge = intake.repository, connection.forge
        issues = forge.labelled_issues(label)
        self._reports.say_once(
            "label", f"taking issues of {forge.site.repository} that are labelled `{label}`"
        )
        work = Work(connection, self._settings, {each.number for each in issues}, self._runs, self._reports)

        # Work that has begun comes first, so that it has the first claim on `forge.max_at_once`.
        for entry in self._entries(repository, with_a_run=True):
            self._attempt(entry.id, entry.number, partial(work.advance, entry), entry)
        for issue in issues:
            self._attempt(("intake", issue.number), issue.number, partial(intake.consider, issue, label))
        for entry in self._entries(repository, with_a_run=False):
            self._attempt(entry.id, entry.number, partial(work.advance, entry), entry)
        with self._store.snapshot() as db:
            unposted = unposted_reports(db, repository)
        for number, reports in unposted.items():
            self._attempt(("post", number), number, partial(self._reports.post, forge, number, reports))

    def _entries(self, repository: str, *, with_a_run: bool) -> list[Entry]:
        """Return open entries: those whose run was cut off, and then the others, oldest first."""
        with self._store.snapshot() as db:
            statuses = backlog_runs(db)
            entries = [each for each in open_entries(db, repository) if bool(each.run_id) == with_a_run]
        return sorted(entries, key=lambda each: statuses.get(each.run_id or "") != "interrupted")

    def _read_settings(self) -> ForgeSettings:
        try:
            require_trust(self._root, self._env)
        except Untrusted:
            raise ConfigError(
                f"{self._root.config_file} came with the repository, and you have not trusted it",
                fix="read it, and if you trust it, run `roundtable start --trust`",
            ) from None
        settings = load_merged_config(self._root, self._env)[0].forge
        if settings != self._settings:
            self._settings = settings
            self._disconnect()
        return settings

    def _connected(self) -> tuple[Connection, Intake]:
        """Return the connection. It is kept, since it holds the ETags and the end of any rate limit."""
        if not self._forge:
            connection = Connection(self._root, self._env)
            self._reports.table = replace(self._reports.table, redact=connection.redact)
            self._forge = connection, Intake(connection, self._reports)
        writable_repository(self._forge[0])
        return self._forge

    def _disconnect(self) -> None:
        if self._forge:
            self._forge[0].forge.close()
        self._forge = None

    def _attempt(
        self, topic: Hashable, number: int, step: Callable[[], None], entry: Entry | None = None
    ) -> None:
        """Do a step for one issue. If it fails, the other issues go on, and it is tried again later."""
        if self._stopping.is_set() or (
            (backoff := self._backoffs.get(topic)) and awake_time() < backoff.until
        ):
            return
        try:
            step()
        except (RoundtableError, OSError) as error:
            if isinstance(error, TokenRejected) or (isinstance(error, ForgeDown) and error.retry_after_s):
                raise
            if isinstance(error, RoundtableError) and error.code in _NO_FAILURES:
                return
            self._reports.say_once(topic, f"issue {number} waits: {explain(error)}", _cause_of(error))
            self._back_off(topic, error)
            if entry and isinstance(error, RoundtableError) and not outage_in(error):
                self._reports.add(entry, f"problem/{error.code}", _for_the_issue(error), is_logged=False)
        else:
            self._backoffs.pop(topic, None)
            self._reports.forget(topic)

    def _back_off(self, topic: Hashable, error: Exception) -> None:
        poll_s, last = self._settings.poll_s, self._backoffs.get(topic)
        seconds = max(min(2 * last.seconds, MAX_BACKOFF_S), poll_s) if last else poll_s
        asked_s = error.retry_after_s if isinstance(error, ForgeDown) else None
        self._backoffs[topic] = _Backoff(seconds, awake_time() + max(seconds, asked_s or 0))


def _cause_of(error: Exception) -> str:
    """Return what makes two failures the same. A server's words may differ at each try."""
    return error.code if isinstance(error, ForgeError | GitError) else explain(error)


def _for_the_issue(error: RoundtableError) -> str:
    """Return the report of a failure. Only the forge's refusals are quoted, since others may be private."""
    if isinstance(error, ForgeError) or error.code == "push_refused":
        return f"Roundtable waits, and will try again: {error.cause}."
    return "Roundtable waits for its user to fix a problem, which the log of `roundtable start` names."
