"""Answering feedback on a run's pull request, one look at a time.

A round is stored, the run is continued, the branch is pushed, the reply is posted, and the round is ended.
Each step can tell that it has been done, so a look that follows a kill goes on from where that came.
"""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from roundtable.client.launch import Launch, RunChanges
from roundtable.client.launch.follow_up import continue_run, was_cut_short
from roundtable.client.pull_requests import feedback
from roundtable.client.pull_requests.ci_files import NeedsApproval
from roundtable.client.pull_requests.feedback import Request
from roundtable.client.pull_requests.publisher import Publisher
from roundtable.client.pull_requests.starting import commits_in_words, writable_repository
from roundtable.client.pull_requests.templates import TEXTS
from roundtable.config.load import load_merged_config
from roundtable.core.errors import ConfigError, Halted, Refused, RoundtableError
from roundtable.core.outages import outage_in
from roundtable.core.text import plural
from roundtable.forges.connect import Connection
from roundtable.forges.errors import ForgeDown
from roundtable.forges.posts import Post
from roundtable.forges.records import PullRequest
from roundtable.journal.budget import is_a_cap
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.history import is_going
from roundtable.journal.pull_requests import BeginRound, EndRound, Feedback, Round, last_line_of_round
from roundtable.views.changes import has_failing_tests, recorded_commits
from roundtable.views.locate import FoundRun
from roundtable.workspace.branch_use import require_movable
from roundtable.workspace.merging import Merge, merge

State = Literal[
    "idle",  # there is nothing to answer
    "answered",  # a round has ended with its reply; look again at once
    "working",  # the run is going, or another command is at the pull request
    "waiting",  # for the user, as for an approval
    "paused",  # for the forge, or for a branch that is checked out
    "stopped",  # by a cap, or by a run that cannot go on by itself; stop looking
    "merged",
    "closed",
]
_PUSHED_COMMITS = "the commits that were pushed to it"


@dataclass(frozen=True)
class Look:
    """How one look at a pull request ended."""

    state: State
    text: str  # for the user
    exit_status: int = 0
    retry_after_s: float | None = None  # set if the forge has said how long to wait
    outage: RoundtableError | None = None  # why it is paused

    @property
    def is_last(self) -> bool:
        return self.state in ("stopped", "merged", "closed")


@dataclass(frozen=True)
class FollowOptions(RunChanges):
    """The flags of `roundtable pr` that bear on following."""

    max_rounds: int | None = None  # in place of forge.max_rounds
    may_retry: bool = False  # resume a round whose run was halted, or got no answer from a seat


def look(
    found: FoundRun,
    env: Mapping[str, str],
    connection: Connection,
    work: Callable[[Launch], object],
    options: FollowOptions | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Look:
    """Look at a run's pull request once, and begin or finish a round if there is one to do.

    `work` starts a launch, and may return once the run has begun or once it has ended. An error that waiting
    cannot mend, such as an expired token or a refused push, is raised, and the round stays open.
    """
    publisher = Publisher(found, env, connection)
    if not (record := publisher.record):
        raise ConfigError(f"run {found.run.id} has no pull request", fix="open it with `roundtable pr`")
    try:
        with publisher.has_the_turn() as has_the_turn:
            if not has_the_turn:
                return Look("working", "Another command is following the pull request")
            pull = publisher.pull_request(record)
            publisher.remember(pull)
            if pull.state != "open":
                return _ended(pull)
            publisher.run.require_not_pruned()  # before a round is stored that it could not work on
            return _Follower(publisher, pull, work, options or FollowOptions(), say).look()
    except RoundtableError as error:
        if reason := reason_to_wait(error):
            return reason
        raise


def reason_to_wait(error: RoundtableError) -> Look | None:
    """Return the state that an error stands for, if time or the user will mend it while a command waits."""
    if isinstance(error, NeedsApproval) or error.code == "checkout_not_ready":
        return Look("waiting", f"Waiting: {error}", NeedsApproval.exit_status)
    if outage_in(error):
        retry_after_s = error.retry_after_s if isinstance(error, ForgeDown) else None
        return Look("paused", f"Paused: {error}", error.exit_status, retry_after_s, error)
    return None


def _ended(pull: PullRequest) -> Look:
    assert pull.state != "open"
    return Look(pull.state, f"Pull request {pull.number} is {pull.state}")


class _Follower:
    """One look at an open pull request."""

    def __init__(
        self,
        publisher: Publisher,
        pull: PullRequest,
        work: Callable[[Launch], object],
        options: FollowOptions,
        say: Callable[[str], None],
    ) -> None:
        self._publisher, self._pull, self._work, self._options, self._say = (
            publisher,
            pull,
            work,
            options,
            say,
        )
        self._git, self._forge, self._found = publisher.git, publisher.forge, publisher.found
        self._run_id, self._head, self._base = publisher.found.run.id, "", ""

    def look(self) -> Look:
        publisher = self._publisher
        if busy := self._busy():
            return busy
        self._fetch()
        if not publisher.open_round and (reason := self._begin_if_asked()):
            return reason
        round = publisher.open_round
        assert round
        if not self._is_worked(round):
            has_given_up = self._is_stored(round) and publisher.run.status in ("halted", "failed")
            if self._options.may_retry or not has_given_up:
                self._continue_run(round)
            if reason := self._busy() or self._cut_short(round):
                return reason
            self._pull = self._forge.pull_request(self._pull.number)  # much may have happened meanwhile
            if self._pull.state != "open":
                publisher.remember(self._pull)
                return _ended(self._pull)
            self._fetch()
        return self._finish(round)

    def _busy(self) -> Look | None:
        run = self._publisher.run
        if is_going(self._found.store.folder, run):
            return Look("working", f"Run {run.id} is at work")
        if run.status == "waiting":
            accept = f"`roundtable continue --run {run.id}`"
            return Look("waiting", f"Waiting for you to accept the plan, with {accept}", run.exit_status or 0)
        return None

    def _fetch(self) -> None:
        branches = self._publisher.branch, self._pull.base_branch
        tips = self._publisher.remote.fetch(*branches)
        if missing := [branch for branch in branches if branch not in tips]:
            raise Refused(f"the branch {missing[0]} has been deleted on the forge", code="branch_changed")
        self._head, self._base = (tips[branch] for branch in branches)

    def _begin_if_asked(self) -> Look | None:
        """Begin a round for any new feedback. If none is begun, return why."""
        publisher, base_branch = self._publisher, self._pull.base_branch
        if publisher.run.status == "cancelled":
            return Look("stopped", f"Run {self._run_id} was cancelled", 1)
        done = {each.key for round in publisher.rounds for each in round.feedback}
        requests = feedback.new_requests(publisher.connection, self._pull.number, self._head, done)
        conflict_key = f"conflict:{self._head}"
        has_conflict = conflict_key not in done and self._conflict_with_base(self._head)
        if not (requests or has_conflict):
            return Look("idle", f"Nothing to answer on pull request {self._pull.number}")
        if stop := self._out_of_rounds():
            return stop
        writable_repository(publisher.connection)
        self._require_only_the_runs_commits()
        require_movable(self._git, publisher.branch)
        if merged := self._take_in():
            requests.append(feedback.conflict(merged, _PUSHED_COMMITS, f"pushed:{self._head}"))
        elif has_conflict and (merged := self._conflict_with_base(publisher.tip)):
            requests.append(feedback.conflict(merged, base_branch, conflict_key))
        if not requests:
            return Look("idle", f"{base_branch} has been merged here, and `roundtable pr` would push that")
        self._begin(requests, merged)
        return None

    def _conflict_with_base(self, commit: str) -> Merge | None:
        if self._git.is_ancestor(self._base, commit):
            return None
        return merged if (merged := merge(self._git, commit, self._base)).conflicts else None

    def _take_in(self) -> Merge | None:
        if not (merged := self._publisher.take_in(self._head)):
            self._publisher.remember(self._pull, self._head)
        return merged

    def _begin(self, requests: list[Request], merged: Merge | None, earlier: Round | None = None) -> None:
        publisher = self._publisher
        number = len(publisher.rounds) + 1
        carried: list[Feedback] = earlier.feedback if earlier else []
        round = Round(
            number=number,
            feedback=[*carried, *(each.feedback for each in requests)],
            text=f"{feedback.requirement(requests, publisher.connection)}\n\n{last_line_of_round(number)}",
            start=earlier.start if earlier else self._head,
            merges=merged and merged.theirs,
            all_tests_must_pass=bool(merged) and not has_failing_tests(self._found.store, publisher.run),
            reply_key=secrets.token_hex(8),
        )
        publisher.write(BeginRound(run_id=self._run_id, round=round))
        self._say(f"Round {number}: {'; '.join(each.subject for each in requests)}")

    def _is_stored(self, round: Round) -> bool:
        with self._found.store.snapshot() as db:
            return any(
                each.text.endswith(last_line_of_round(round.number)) for each in follow_ups(db, self._run_id)
            )

    def _is_worked(self, round: Round) -> bool:
        """Return whether the run has come to a verdict on the round's text."""
        if not self._is_stored(round):
            return False
        with self._found.store.snapshot() as db:
            return not was_cut_short(db, self._publisher.run, follow_ups(db, self._run_id)[-1])

    def _continue_run(self, round: Round) -> None:
        publisher, text = self._publisher, None if self._is_stored(round) else round.text
        require_movable(self._git, publisher.branch)
        found = replace(self._found, run=publisher.run)
        launch = continue_run(found, publisher.env, text, self._options, self._say, may_accept_plan=False)
        # The merge is made last, since the branch lacks some of the run's work until the follow-up has run.
        if text and round.merges and not self._git.is_ancestor(round.merges, publisher.tip):
            is_the_base = self._git.is_ancestor(round.merges, self._base)
            what = self._pull.base_branch if is_the_base else "the commits that were pushed"
            merged = merge(self._git, publisher.tip, round.merges)
            publisher.move_branch(merged.commit(f"Merge {what} into {publisher.branch}\n"))
        if isinstance(launch, Launch):
            self._work(launch)

    def _cut_short(self, round: Round) -> Look | None:
        """Return the end of following if the run has stopped with no verdict. The round stays open."""
        if self._is_worked(round):
            return None
        run = self._publisher.run
        again = f"`roundtable pr --follow --run {run.id}`"
        if is_a_cap(run.halted_by):
            text = "Roundtable has stopped answering here, because the run has reached a limit of its budget."
            self._post_once(Post(text, f"{round.reply_key}/halted"))
            again += ", and a higher --max-cost or --max-calls"
        why = "; ".join(run.facts.get("problems", [])) or run.status
        return Look(
            "stopped",
            f"Round {round.number} is not finished: {why}. Go on with {again}",
            run.exit_status or 1,
        )

    def _out_of_rounds(self) -> Look | None:
        limit = self._options.max_rounds
        if limit is None:
            limit = load_merged_config(self._found.root, self._publisher.env)[0].forge.max_rounds
        if (used := len(self._publisher.rounds)) < limit:
            return None
        text = f"Roundtable has stopped answering here, after {plural(used, 'round')} of changes"
        key = hashlib.sha256(f"{self._run_id} {used}".encode()).hexdigest()[:16]
        self._post_once(Post(f"{text}.", f"{key}/rounds"))
        more = f"For more, run `roundtable pr --follow --run {self._run_id} --max-rounds {used + 3}`"
        return Look("stopped", f"{text}. {more}", Halted.exit_status)

    def _finish(self, round: Round) -> Look:
        """Push the round's work if it was accepted, and reply either way."""
        publisher, verdict = self._publisher, self._publisher.verdict
        if not verdict.is_complete:
            self._undo_bare_merge(round)
            return self._reply(round, f"{verdict.title}: {verdict.reason}.")
        self._require_only_the_runs_commits()
        if merged := self._take_in():
            if stop := self._out_of_rounds():
                return stop
            self._begin([feedback.conflict(merged, _PUSHED_COMMITS, f"pushed:{self._head}")], merged, round)
            return self.look()
        tip = publisher.tip
        try:
            publisher.push(tip, self._base, self._head)
        except Refused as refusal:
            if refusal.code != "approval_denied":
                raise
            return self._reply(round, "It changes CI's files, and that was not approved.")
        publisher.remember(self._pull, tip)
        publisher.update_description(self._pull)
        return self._reply(round)

    def _undo_bare_merge(self, round: Round) -> None:
        """Take back a merge that has no commit after it, and so lacks the run's side of the conflicts."""
        first, *others = self._git.text("rev-parse", f"{self._publisher.tip}^@").split()
        if others == [round.merges]:
            self._publisher.move_branch(first)

    def _reply(self, round: Round, problem: str = "") -> Look:
        publisher, tip = self._publisher, self._publisher.tip
        new = self._git.text("rev-list", "--reverse", "--ignore-missing", tip, f"^{round.start}").split()
        own = set(recorded_commits(self._found_now)[1])
        messages = [self._message_of(commit) for commit in new if commit in own]
        text = TEXTS.text(
            "reply.md", round=round, problem=problem, verdict=publisher.verdict, tip=tip, messages=messages
        )
        self._post_once(Post(text, round.reply_key))
        outcome: Literal["pushed", "not_pushed"] = "not_pushed" if problem else "pushed"
        publisher.write(EndRound(run_id=self._run_id, number=round.number, outcome=outcome))
        did = f"pushed nothing, and replied. {problem}" if problem else f"pushed {tip[:10]}, and replied"
        return Look("answered", f"Round {round.number}: {did}")

    @property
    def _found_now(self) -> FoundRun:
        return replace(self._found, run=self._publisher.run)

    def _message_of(self, commit: str) -> str:
        message = self._git.run("cat-file", "commit", commit).partition(b"\n\n")[2].decode(errors="replace")
        return message.rpartition("\n\nRoundtable-")[0] or message

    def _post_once(self, post: Post) -> None:
        if all(each.key != post.key for each in self._forge.comments(self._pull.number)):
            self._forge.comment(self._pull.number, post)

    def _require_only_the_runs_commits(self) -> None:
        """Refuse to go on while the branch has the user's own commits, which nobody asked to push."""
        known = [self._head, self._base, *filter(None, [(record := self._publisher.record) and record.head])]
        unpushed = "--no-merges", "--ignore-missing", self._publisher.tip, *(f"^{each}" for each in known)
        own = set(recorded_commits(self._found_now)[1])
        if by_hand := [each for each in self._git.text("rev-list", *unpushed).split() if each not in own]:
            commits, branch = commits_in_words(self._git, "--no-walk", *by_hand), self._publisher.branch
            raise Refused(
                f"{branch} has work of yours that is not pushed: {commits}; push it with "
                f"`git push origin {branch}`, or take it off the branch",
                code="checkout_not_ready",
            )
