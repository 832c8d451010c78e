"""Taking one entry of the backlog a step further: to its run, to its pull request, and through its rounds."""

import time
from collections.abc import Collection

from roundtable.client.backlog.reports import Reports
from roundtable.client.backlog.runs import Runs
from roundtable.client.launch import Launch, RunChanges
from roundtable.client.launch.follow_up import continue_run
from roundtable.client.launch.task import TaskRequest, preflight_task
from roundtable.client.pull_requests import following
from roundtable.client.pull_requests.ci_files import NeedsApproval
from roundtable.client.pull_requests.issues import with_issue
from roundtable.client.pull_requests.opening import open_pull_request
from roundtable.client.pull_requests.publisher import Publisher
from roundtable.client.pull_requests.starting import from_the_default_branch
from roundtable.client.pull_requests.templates import TEXTS
from roundtable.config.forge import ForgeSettings
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import plural
from roundtable.forges.connect import Connection
from roundtable.forges.errors import NotFound
from roundtable.journal.backlog import Entry, backlog_runs, runs_started_since
from roundtable.journal.history import is_going
from roundtable.journal.pull_requests import PullRequestRecord, open_round_of
from roundtable.journal.records import UNFINISHED
from roundtable.store.events import ApprovalRequested
from roundtable.views.approvals import named_approval
from roundtable.views.events import latest_of
from roundtable.views.locate import FoundRun, branch_of
from roundtable.views.pull_requests import pull_request_view
from roundtable.views.runs import find_named_run, run_verdict

DAY_S = 86400
AGAIN = "To have it try again, remove the label and set it again."


class Work:
    """The steps of one look at the forge. Each returns without waiting for a run, and can be repeated."""

    def __init__(
        self,
        connection: Connection,
        settings: ForgeSettings,
        labelled: Collection[int],
        runs: Runs,
        reports: Reports,
    ) -> None:
        """`labelled` has the numbers of the open issues that the forge lists under the label."""
        self._connection, self._settings, self._labelled = connection, settings, labelled
        self._runs, self._reports = runs, reports
        self._root, self._env, self._store = reports.table.root, reports.table.env, reports.table.store

    def advance(self, entry: Entry) -> None:
        if why := self._why_withdrawn(entry):
            self._withdraw(entry, why)
        elif not entry.run_id:
            self._take(entry)
        else:
            self._report_run(entry, entry.run_id)
            self._advance_run(entry, self._found(entry.run_id))

    def _found(self, run_id: str) -> FoundRun:
        return FoundRun(self._store, find_named_run(self._store, run_id), self._root)

    def _why_withdrawn(self, entry: Entry) -> str:
        """Return why the issue is no longer to be worked on, or ""."""
        if entry.number in self._labelled:
            return ""
        try:  # a list may lag, and may skip an issue if its pages shift while they are read
            issue = self._connection.forge.issue(entry.number)
        except NotFound:
            return "the issue was deleted"
        if not issue.is_open:
            return "the issue was closed"
        return "" if entry.label.casefold() in map(str.casefold, issue.labels) else "the label was removed"

    def _withdraw(self, entry: Entry, why: str) -> None:
        if not entry.run_id:
            self._reports.end(entry, f"It has left the queue, because {why}.", is_posted=False)
        elif not (pull := self._pull_request_of(self._found(entry.run_id))):
            self._runs.cancel(entry.run_id, why)
            self._reports.end(entry, f"Roundtable has stopped, because {why}. It has opened no pull request.")
        else:
            self._runs.interrupt(entry.run_id)
            if pull.state == "open":
                self._reports.end(entry, f"Roundtable no longer follows {_link(pull)}, because {why}.")
            else:  # a merge closes the issue too, and needs no comment
                self._reports.end(entry, f"Pull request {pull.number} is {pull.state}.", is_posted=False)

    def _pull_request_of(self, found: FoundRun) -> PullRequestRecord | None:
        """Ask the forge for a run's pull request, and record it. A kill may have kept it from the store."""
        forge, view = self._connection.forge, pull_request_view(self._store, found.run.id)
        if not (branch := branch_of(self._store, found.run)):
            return None
        pull = forge.pull_request(view.record.number) if view else forge.find_pull_request(branch)
        return Publisher(found, self._env, self._connection).remember(pull) if pull else None

    def _has_room(self) -> bool:
        with self._store.snapshot() as db:
            return list(backlog_runs(db).values()).count("running") < self._settings.max_at_once

    def _take(self, entry: Entry) -> None:
        with self._store.snapshot() as db:
            is_at_the_cap = runs_started_since(db, time.time() - DAY_S) >= self._settings.max_per_day
        if is_at_the_cap:
            cap = f"{plural(self._settings.max_per_day, 'issue')} in 24 hours (`forge.max_per_day`)"
            self._reports.add(entry, "cap", f"This issue waits its turn: Roundtable takes at most {cap}.")
        elif self._has_room() and (launch := self._prepare(entry)):
            self._runs.take(entry, launch)
            self._report_taken(entry, launch.spec.run_id)

    def _prepare(self, entry: Entry) -> Launch | None:
        """Return the launch of the entry's run. If the issue itself is unfit, end the entry."""
        connection, issue = self._connection, self._connection.forge.issue(entry.number)
        if entry.text is not None:
            issue = issue.model_copy(update={"title": entry.title, "text": entry.text})
        try:
            request = with_issue(TaskRequest(pull_request="ready", is_unattended=True), connection, issue)
        except ConfigError as error:
            self._reports.end(entry, f"Roundtable has not taken this issue: {error.cause}.\n\n{AGAIN}")
            return None
        request = from_the_default_branch(request, connection, self._root, self._env)
        launch, _ = preflight_task(self._root, self._env, request, self._say)
        if launch.spec.budget.max_calls is None and not launch.spec.budget.has_a_cost_cap:
            raise ConfigError("a run could spend without limit", fix="set budget.max_calls or max_cost_usd")
        return launch

    def _say(self, text: str) -> None:
        self._reports.say_once(text, text)

    def _report_run(self, entry: Entry, run_id: str) -> None:
        """Add the reports that a kill may have left out."""
        if entry.taken_at:
            self._report_taken(entry, run_id)
        if view := pull_request_view(self._store, run_id):
            text = f"The change is in {_link(view.record)}. Roundtable answers its checks and reviews."
            self._reports.add(entry, "pull", text)

    def _report_taken(self, entry: Entry, run_id: str) -> None:
        self._reports.add(entry, "taken", f"Roundtable has taken this issue, as run `{run_id}`.")

    def _advance_run(self, entry: Entry, found: FoundRun) -> None:
        run = found.run
        # One that was cut off is still stored as running, until the daemon marks it as interrupted.
        if run.status == "running" or is_going(self._store.folder, run):
            return
        if pull_request_view(self._store, run.id):
            with self._store.snapshot() as db:
                is_in_a_round = bool(open_round_of(db, run.id))
            if is_in_a_round or self._has_room():
                self._follow(entry, found)
        elif run.status == "interrupted":
            launch = continue_run(found, self._env, None, RunChanges(), self._say, may_accept_plan=False)
            if isinstance(launch, Launch):
                self._runs.go_on(launch)
        elif run.status == "waiting":
            accept = f"`roundtable continue --run {run.id}`"
            self._reports.add(
                entry, "plan", f"Roundtable waits for its user to accept the plan, with {accept}."
            )
        elif (
            (verdict := run_verdict(self._store, run)) and verdict.is_complete and branch_of(self._store, run)
        ):
            self._open(entry, found)
        else:
            self._reports.end(entry, TEXTS.text("no_pull_request.md", run=run, verdict=verdict, again=AGAIN))

    def _open(self, entry: Entry, found: FoundRun) -> None:
        try:
            open_pull_request(found, self._env, self._connection)
        except NeedsApproval:
            self._report_approval(entry, found.run.id)
        except Refused as refusal:
            if refusal.code != "approval_denied":
                raise
            text = "Roundtable has opened no pull request: its change to CI's files was not approved."
            self._reports.end(entry, f"{text}\n\n{AGAIN}")
        else:
            self._report_run(entry, found.run.id)

    def _follow(self, entry: Entry, found: FoundRun) -> None:
        # A label that was set after a round had failed asks for that round to be tried again.
        options = following.FollowOptions(may_retry=found.run.updated_at < entry.seen_at)
        look = following.look(found, self._env, self._connection, self._runs.go_on, options)
        match look.state:
            case "merged":
                self._reports.end(entry, f"{look.text}.", is_posted=False)
            case "closed":
                text = f"{look.text}, and was not merged.\n\n{AGAIN}"
                self._reports.end(entry, text, is_posted=entry.number in self._labelled)
            case "stopped" if self._found(found.run.id).run.status not in UNFINISHED:
                self._reports.end(entry, f"Roundtable no longer follows the pull request. {look.text}.")
            case "waiting" if not self._report_approval(entry, found.run.id):
                self._say(f"issue {entry.number}: {look.text}")  # it may name the user's unpushed commits
            case "paused" if look.outage:
                raise look.outage

    def _report_approval(self, entry: Entry, run_id: str) -> bool:
        """Tell of the approval that the run's push waits for, and return whether there is one."""
        asked = latest_of(self._store, run_id, ApprovalRequested, 1)
        if not (asked and named_approval(self._store, approval_id := asked[-1].approval_id).is_waiting):
            return False
        self._runs.announce(asked[-1])
        text = (
            "The change touches CI's files, so Roundtable waits for its user's approval before it pushes. "
            f"They can read it with `roundtable approvals {approval_id}`, and then `approve` or `deny` it."
        )
        self._reports.add(entry, approval_id, text)
        return True


def _link(pull: PullRequestRecord) -> str:
    return f"[pull request {pull.number}]({pull.url})"
