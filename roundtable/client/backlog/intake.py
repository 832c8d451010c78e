"""Deciding whether an issue's label counts, and storing an entry for it if it does."""

from datetime import datetime

from roundtable.client.backlog.reports import Reports
from roundtable.client.launch.task import MAX_TASK_CHARS
from roundtable.client.pull_requests.issues import fit_to_store
from roundtable.forges.connect import Connection
from roundtable.forges.records import Issue, LabelEvent
from roundtable.journal.backlog import (
    AddEntry,
    Labelling,
    Report,
    backlog_repositories,
    backlog_runs,
    has_entry,
    open_entries,
)
from roundtable.journal.pull_requests import open_pull_requests, pull_request_of
from roundtable.views.pull_requests import task_of
from roundtable.views.runs import find_named_run
from roundtable_supervisor.clock import awake_time

SAME_STAMP_S = 2  # a forge's times are whole seconds, so for this long a further change may not show in them
_ON_ITS_WAY = ("running", "waiting", "succeeded")  # one that is still interrupted could not be resumed
CHANGED = (
    "Roundtable has not taken this issue. Its author may not write to the repository, and it has changed "
    "since it was labelled.\n\nRead it as it is now. To have it taken, remove the label and set it again."
)


class Intake:
    """Reads the labels of one repository's issues. Who set a label decides, and not who wrote the issue."""

    def __init__(self, connection: Connection, reports: Reports) -> None:
        self._connection, self._forge, self._reports = connection, connection.forge, reports
        self._store = reports.table.store
        with self._store.snapshot() as db:
            known = backlog_repositories(db)
        # Entries keep the repository's first address, or after a rename every issue would be taken again.
        self.repository = next(filter(connection.is_at, known), connection.site.repository_url)
        self._first_seen_at: dict[tuple[int, datetime], float] = {}
        self._unchanged_since: dict[int, datetime] = {}

    def consider(self, issue: Issue, label: str) -> None:
        """Store an entry if a writer has newly labelled the issue. An unchanged issue costs no request."""
        if self._unchanged_since.get(issue.number) == issue.updated_at:
            return
        now, version = awake_time(), (issue.number, issue.updated_at)
        first_seen_at = self._first_seen_at.setdefault(version, now)
        self._read_label(issue.number, label)
        if now - first_seen_at >= SAME_STAMP_S:
            self._unchanged_since[issue.number] = issue.updated_at
            del self._first_seen_at[version]

    def _read_label(self, number: int, label: str) -> None:
        events = [
            each for each in self._forge.label_events(number) if each.label.casefold() == label.casefold()
        ]
        if not events:  # as after the label itself was renamed
            return self._pass_over(number, "the forge does not say who labelled it")
        with self._store.snapshot() as db:
            if not events[-1].is_added or has_entry(db, self.repository, number, events[-1].id):
                return None
        if not self._forge.can_write(actor := events[-1].actor):
            return self._pass_over(
                number, f"{actor or 'a deleted account'} labelled it, and may not write here"
            )
        return self._add(number, events[-1])

    def _pass_over(self, number: int, why: str) -> None:
        """Log why an issue is not taken.

        No comment says so, or anyone who can set a label could make the token's account post.
        """
        self._reports.say_once(("label", number), f"issue {number} is left alone: {why}")

    def _add(self, number: int, event: LabelEvent) -> None:
        labelling = Labelling(
            repository=self.repository,
            number=number,
            label=event.label,
            label_event=event.id,
            run_id=self._run_to_go_on_with(number),
        )
        refusal = None
        # The text is read after the label and before the time of its last edit, so no edit can slip between.
        if not labelling.run_id and not self._forge.can_write((issue := self._forge.issue(number)).author):
            edited_at = self._forge.last_edit(number)
            if edited_at and edited_at > event.created_at:
                refusal = Report(subject="end", text=CHANGED)
            else:  # a text that is over the limit still is, and is refused when its turn comes
                labelling.title = fit_to_store(issue.title, self._connection)
                labelling.text = fit_to_store(issue.text, self._connection)[: MAX_TASK_CHARS + 1]
        self._reports.table.write(AddEntry(labelling=labelling, refusal=refusal))
        if refusal:
            self._reports.log(number, refusal.text)

    def _run_to_go_on_with(self, number: int) -> str | None:
        """Return the issue's run that is on its way to a pull request, or whose pull request is open."""
        with self._store.snapshot() as db:
            entry = next((each for each in open_entries(db, self.repository) if each.number == number), None)
            run_id = entry.run_id if entry else None
            if run_id and backlog_runs(db)[run_id] in _ON_ITS_WAY and not pull_request_of(db, run_id):
                return run_id
            pulls = open_pull_requests(db)
        for pull in reversed(pulls):
            run = find_named_run(self._store, pull.run_id)
            issue = task.issue if run.kind == "pipeline" and (task := task_of(self._store, run)) else None
            is_the_issues = issue and issue.number == number and self._connection.is_at(pull.repository)
            if is_the_issues and not run.pruned_at and self._forge.pull_request(pull.number).state == "open":
                return run.id
        return None
