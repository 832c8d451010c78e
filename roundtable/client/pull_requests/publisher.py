"""Keeping a run's branch and its pull request in step: what opening and following have in common."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping

from roundtable.client.pull_requests.ci_files import require_approval
from roundtable.client.pull_requests.remote import Remote
from roundtable.client.supervisor import SupervisorClient
from roundtable.config.task import TaskChoices
from roundtable.core.errors import ConfigError, Refused
from roundtable.forges.connect import Connection
from roundtable.forges.posts import Post
from roundtable.forges.records import PullRequest
from roundtable.journal.pull_requests import (
    PullRequestRecord,
    RecordPullRequest,
    Round,
    open_round_of,
    pull_request_of,
    rounds_of,
)
from roundtable.journal.records import Run
from roundtable.store import rpc
from roundtable.views.changes import run_change
from roundtable.views.locate import FoundRun
from roundtable.views.pull_requests import task_of
from roundtable.views.runs import find_named_run, run_verdict
from roundtable.views.verdicts import VerdictView
from roundtable.workspace.branch import publish
from roundtable.workspace.merging import Merge, merge
from roundtable_supervisor.locks import try_lock


class Publisher:
    """One run, with its branch here and on the forge. Change either only while `has_the_turn`."""

    def __init__(self, found: FoundRun, env: Mapping[str, str], connection: Connection) -> None:
        self.found, self.env, self.connection, self.forge = found, env, connection, connection.forge
        self.change = run_change(found, found.root.path, env)
        self.git, self.branch = self.change.git, self.change.branch
        self.remote = Remote(self.git, connection)

    def pull_request(self, record: PullRequestRecord) -> PullRequest:
        """Return the run's pull request as it is now. Raises if origin has become another repository."""
        if not self.connection.is_at(record.repository):
            raise ConfigError(
                f"the pull request of run {record.run_id} is {record.url}, and origin is now "
                f"{self.connection.site.repository_url}",
                fix="point origin back there",
            )
        return self.forge.pull_request(record.number)

    @contextlib.contextmanager
    def has_the_turn(self, timeout_s: float = 0) -> Iterator[bool]:
        """Keep every other command from this pull request in the block. Yield False if another is at it."""
        path = self.found.store.folder.pull_request_lock(self.found.run.id)
        path.parent.mkdir(exist_ok=True)
        lock = try_lock(path, timeout_s)
        try:
            yield lock is not None
        finally:
            if lock is not None:
                os.close(lock)

    @property
    def run(self) -> Run:
        """The run as it is now."""
        return find_named_run(self.found.store, self.found.run.id)

    @property
    def verdict(self) -> VerdictView:
        verdict = run_verdict(self.found.store, self.run)
        assert verdict, "a run with a branch has a verdict"
        return verdict

    @property
    def task(self) -> TaskChoices | None:
        return task_of(self.found.store, self.found.run)

    @property
    def record(self) -> PullRequestRecord | None:
        with self.found.store.snapshot() as db:
            return pull_request_of(db, self.found.run.id)

    @property
    def rounds(self) -> list[Round]:
        with self.found.store.snapshot() as db:
            return rounds_of(db, self.found.run.id)

    @property
    def open_round(self) -> Round | None:
        with self.found.store.snapshot() as db:
            return open_round_of(db, self.found.run.id)

    @property
    def tip(self) -> str:
        """The tip of the run's branch here."""
        if tip := self.git.commit_id(f"refs/heads/{self.branch}"):
            return tip
        raise Refused(
            f"the branch {self.branch} has been deleted; "
            f"bring it back with `git branch {self.branch} {self.change.tip[:12]}`",
            code="branch_changed",
        )

    def write(self, command: rpc.ReturnsReply[None]) -> None:
        with SupervisorClient(self.found.store.folder, self.env, self.connection.redact) as client:
            rpc.write(client.call, client.redact, command)

    def remember(self, pull: PullRequest, head: str | None = None) -> PullRequestRecord:
        """Record a pull request. `head` is the tip of the forge's branch, if the branch here has it."""
        old = self.record
        new = PullRequestRecord(
            run_id=self.found.run.id,
            repository=self.connection.site.repository_url,
            number=pull.number,
            url=pull.url,
            state=pull.state,
            head=head or (old.head if old else pull.head_commit),
        )
        if new != old:
            self.write(RecordPullRequest(record=new))
        return new

    def move_branch(self, commit: str) -> None:
        publish(self.git, self.branch, commit, ours=[self.tip])

    def take_in(self, head: str) -> Merge | None:
        """Bring what people have pushed into the branch here. If that conflicts, only return the merge."""
        git, tip, record = self.git, self.tip, self.record
        seen = record and git.commit_id(record.head)
        if seen and not git.is_ancestor(seen, head) and git.is_ancestor(seen, tip):
            self._take_rewritten(head, seen)
        elif git.is_ancestor(tip, head):
            self.move_branch(head)
        elif not git.is_ancestor(head, tip):
            if (merged := merge(git, tip, head)).conflicts:
                return merged
            self.move_branch(merged.commit(f"Merge the commits that were pushed to {self.branch}\n"))
        return None

    def _take_rewritten(self, head: str, seen: str) -> None:
        """Adopt a branch that a person has force-pushed. A merge would bring back what they took out."""
        if self.tip != seen:
            raise Refused(
                f"someone has rewritten {self.branch} on the forge, and it has newer commits here; move "
                f"those with `git rebase --onto {head[:12]} {seen[:12]} {self.branch}`, and switch away",
                code="branch_changed",
            )
        if self.found.run.is_at_a_table:  # or the team would put its own commits back
            self.git.run("update-ref", f"refs/{self.branch}/landed", head)
        self.move_branch(head)

    def push(self, tip: str, base: str, head: str | None) -> None:
        """Push a commit of the branch, given the forge's two tips. A change to CI's files needs approval."""
        if tip != head:
            require_approval(self.found, self.env, self.git, tip, base, head)
            self.remote.push(tip, self.branch, since=head or base)

    def description(self) -> Post:
        """Return the pull request's text. Its key is a hash of it, which shows whether a person edits it."""
        file, verdict = self.found.store.folder.pull_request(self.found.run.id), self.verdict
        text = file.read_text(errors="replace") if file.exists() else ""
        if not verdict.is_complete or not text:  # after a kill, the file is from an earlier ending
            text = f"**The run's status: {verdict.outcome}.**\n\n{text}"
        issue = task.issue if (task := self.task) else None
        closes = issue.number if issue and self.connection.is_at(issue.repository) else None
        return Post(text, _digest(self.connection.sanitizer.body(Post(text, closes=closes))), closes)

    def update_description(self, pull: PullRequest) -> None:
        """Bring the pull request's text up to date, unless a person has edited it."""
        if pull.key == _digest(pull.text) and (post := self.description()).key != pull.key:
            self.forge.update_pull_request(pull.number, post)


def _digest(body: str) -> str:
    """Hash the words of a posted text that follow the line with its marker."""
    words = " ".join(body.partition("\n")[2].split())
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:16]
