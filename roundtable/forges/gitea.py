"""Gitea, and Forgejo, which has the same API."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from roundtable.core.text import one_line, printable
from roundtable.forges.api import Api
from roundtable.forges.errors import MissingRight, NotFound, Rejected
from roundtable.forges.posts import LinePost, Post, Sanitizer
from roundtable.forges.records import Check, Comment, Issue, LabelEvent, LineComment, PullRequest, Review
from roundtable.forges.rest import RestForge, current, id_of, login_of, pull_request_from, segment, written
from roundtable.forges.site import Site
from roundtable.forges.token import Token

T = TypeVar("T")

RECENT_CLOSED = 100  # Gitea cannot list pull requests by branch, so only so many closed ones are searched
_CHECK_STATES = {
    "success": "passed",
    "warning": "passed",
    "skipped": "passed",
    "failure": "failed",
    "error": "failed",
}
_REVIEW_STATES = {"APPROVED": "approved", "REQUEST_CHANGES": "changes_requested", "COMMENT": "commented"}


class _Team(NamedTuple):
    id: int
    name: str
    writes_code: bool


class _Submitted(NamedTuple):
    """A review, in the state in which it was submitted."""

    review: Review
    is_dismissed: bool
    has_line_comments: bool

    @property
    def is_a_decision(self) -> bool:
        return self.review.state != "commented"


class Gitea(RestForge):
    """A `Forge` on Gitea."""

    page_size = {"limit": 50}

    def __init__(self, site: Site, token: Token, safe: Sanitizer) -> None:
        super().__init__(site, Api(f"{site.url}/api/v1", token, {"Accept": "application/json"}), safe)

    def can_write(self, login: str) -> bool:
        # Only administrators may ask this, and the answer leaves out the rights that most teams give.
        with contextlib.suppress(MissingRight):
            if self._has_write_permission(login):
                return True
        # Those who can be assigned are the writers, and the members of teams with other rights.
        if login not in self._all(f"{self._repo}/assignees", login_of):
            return False
        teams = self._teams()
        if all(team.writes_code for team in teams):
            return True
        writing = [team for team in teams if team.writes_code]
        for team in writing:
            with contextlib.suppress(MissingRight):  # a team that we may read can be enough to tell
                if login in self._members(team):
                    return True
        if not any(login in self._members(team) for team in teams if not team.writes_code):
            return True
        return any(login in self._members(team) for team in writing)

    def require_known_writers(self) -> None:
        teams = self._teams()
        if not all(team.writes_code for team in teams):
            for team in teams:
                self._members(team)

    def _teams(self) -> list[_Team]:
        try:
            return self._all(f"{self._repo}/teams", _team)
        except Rejected:  # a person owns the repository
            return []

    def _members(self, team: _Team) -> list[str]:
        try:
            return self._all(f"teams/{team.id}/members", login_of, page=1)
        except (MissingRight, NotFound):
            raise MissingRight(
                f"not every team of {self.site.repository} may write to it, and the token may not read who "
                f"is in the team {printable(one_line(team.name))}",
                fix="give it the scope read:organization, and add its account to that team or to Owners",
            ) from None

    def labelled_issues(self, label: str) -> list[Issue]:
        return self._labelled(label, type="issues")

    def comments(self, number: int) -> list[Comment]:
        self.issue(number)  # for one that was deleted, Gitea would answer 500, as if it were down
        return super().comments(number)

    def label_events(self, number: int) -> list[LabelEvent]:
        self.issue(number)
        return self._timeline(number, _label_event)

    def _timeline(self, number: int, read: Callable[[Any], T | None]) -> list[T]:
        return [each for each in self._all(f"{self._repo}/issues/{number}/timeline", read, page=1) if each]

    def last_edit(self, number: int) -> datetime | None:
        """Return the issue's last change of any kind, since the API does not tell an edit from the others."""
        labelled = [each.created_at for each in self.label_events(number)]
        changed_at = self.issue(number).updated_at
        # A label and the change that it makes are stamped one after the other, so perhaps a second apart.
        return labelled[-1] if labelled and changed_at - labelled[-1] == timedelta(seconds=1) else changed_at

    def find_pull_request(self, branch: str) -> PullRequest | None:
        def listed(**query: str) -> Iterator[PullRequest]:
            return self._api.pages(f"{self._repo}/pulls", pull_request_from, **query, **self.page_size)

        closed = itertools.islice(listed(state="closed", sort="recentupdate"), RECENT_CLOSED)
        return current(list(listed(state="open")), branch) or current(list(closed), branch)

    def open_pull_request(
        self, branch: str, base: str, title: str, post: Post, *, is_draft: bool = False
    ) -> PullRequest:
        title = ("WIP: " if is_draft else "") + self._safe.title(title)  # the prefix is what makes a draft
        data = {"head": branch, "base": base, "title": title, "body": self._safe.body(post)}
        return self._api.send("POST", f"{self._repo}/pulls", data, pull_request_from)

    def checks(self, commit: str) -> list[Check]:
        path = f"{self._repo}/commits/{segment(commit)}/statuses"
        found = self._all(path, lambda data: (id_of(data), _status(data, commit)))
        return list({check.name: check for _, check in sorted(found, key=lambda each: each[0])}.values())

    def check_log(self, check: Check) -> str:
        """Find the job of Gitea Actions whose page the status links to."""
        if "/actions/runs/" not in check.url:
            return ""
        actions = f"{self._repo}/actions"
        try:
            for run in self._all(f"{actions}/runs", id_of, "workflow_runs", head_sha=check.commit, page=1):
                for job, page in self._all(f"{actions}/runs/{run}/jobs", _job, "jobs", page=1):
                    if page.endswith(check.url):
                        return self._api.log(f"{actions}/jobs/{job}/logs")
        except NotFound:  # an older Gitea, or Forgejo
            pass
        return ""

    def reviews(self, number: int) -> list[Review]:
        """Return the reviews. Gitea also calls one dismissed when its author has made a newer decision."""
        found = [each for each in self._every_review(number, _submitted_review) if each]
        standing = {each.review.author for each in found if each.is_a_decision and not each.is_dismissed}
        older = {each.review.id for each in found if each.is_dismissed and each.review.author in standing}
        replaced = older.difference(self._timeline(number, _dismissed_id)) if older else older
        return [
            each.review.model_copy(update={"state": "dismissed"})
            if each.is_dismissed and each.review.id not in replaced
            else each.review
            for each in found
        ]

    def _every_review(self, number: int, read: Callable[[Any], T]) -> list[T]:
        return self._all(f"{self._repo}/pulls/{number}/reviews", read, page=1)

    def line_comments(self, number: int) -> list[LineComment]:
        path, found = f"{self._repo}/pulls/{number}/reviews", list[LineComment]()
        for each in self._every_review(number, _submitted_review):
            if each and each.has_line_comments:
                found += self._api.pages(f"{path}/{each.review.id}/comments", _line_comment)
        found.sort(key=lambda each: each.id)
        # A thread is all the comments on one line.
        first = {_place(each): each.id for each in reversed(found)}
        return [each.model_copy(update={"thread_id": first[_place(each)]}) for each in found]

    def post_review(self, number: int, commit: str, post: Post, lines: Sequence[LinePost] = ()) -> Review:
        self._require_no_pending_review(number)
        comments = [
            {"path": each.path, "new_position": each.line, "body": self._safe.body(each.post)}
            for each in lines
        ]
        data = {"commit_id": commit, "event": "COMMENT", "body": self._safe.body(post), "comments": comments}
        return self._api.send("POST", f"{self._repo}/pulls/{number}/reviews", data, _review)

    def _require_no_pending_review(self, number: int) -> None:
        """Gitea adds a new review's comments to the account's pending one, and then submits that."""
        path = f"{self._repo}/pulls/{number}/reviews"
        for draft in filter(None, self._every_review(number, _draft_id)):
            comments = list(self._api.pages(f"{path}/{draft}/comments", _line_comment))
            if comments and all(each.is_ours for each in comments):  # left by a request that broke off
                self._api.send("DELETE", f"{path}/{draft}", {}, lambda _: None)
            elif comments and self._may_be_the_account(comments[0].author):
                raise Rejected(
                    f"{comments[0].author} has a pending review on pull request {number}, which a post from "
                    "that account would publish",
                    fix="submit or delete it first",
                )

    def _may_be_the_account(self, login: str) -> bool:
        """Only a site's administrator is shown other people's pending reviews."""
        try:
            return self._api.get("user", login_of) == login
        except MissingRight:
            return True


def _team(data: Any) -> _Team:
    right = (data.get("units_map") or {}).get("repo.code")
    return _Team(id_of(data), data["name"], right == "write" or data["permission"] in ("admin", "owner"))


def _job(data: Any) -> tuple[int, str]:
    return id_of(data), str(data["html_url"])


def _place(comment: LineComment) -> tuple[str, int | None, bool]:
    return comment.path, comment.line, comment.is_on_old_side


def _label_event(data: Any) -> LabelEvent | None:
    if data["type"] != "label" or not data["label"]:
        return None
    return LabelEvent(
        id=data["id"],
        label=data["label"]["name"],
        is_added=data["body"] == "1",
        actor=login_of(data["user"]),
        created_at=data["created_at"],
    )


def _status(data: Any, commit: str) -> Check:
    return Check(
        name=data["context"],
        commit=commit,
        state=_CHECK_STATES.get(data["status"], "pending"),
        summary=data["description"],
        url=data["target_url"],
    )


def _draft_id(review: Any) -> int | None:
    return id_of(review) if review["state"] == "PENDING" else None


def _dismissed_id(event: Any) -> int | None:
    return int(event["review_id"]) if event["type"] == "dismiss_review" else None


def _submitted_review(data: Any) -> _Submitted | None:
    if data["state"] not in _REVIEW_STATES:
        return None
    return _Submitted(_review(data), bool(data["dismissed"]), bool(data["comments_count"]))


def _review(data: Any) -> Review:
    state = _REVIEW_STATES[data["state"]]
    return Review(**written(data, "submitted_at"), id=data["id"], state=state, commit=data["commit_id"])


def _line_comment(data: Any) -> LineComment:
    return LineComment(
        **written(data),
        id=data["id"],
        review_id=data["pull_request_review_id"],
        thread_id=data["id"],
        path=data["path"],
        line=data["position"] or data["original_position"] or None,
        is_on_old_side=not data["position"],
        diff_hunk=data["diff_hunk"],
    )
