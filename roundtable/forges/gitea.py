"""Gitea, and Forgejo, which has the same API."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from roundtable.forges.api import MAX_PAGES, Api
from roundtable.forges.errors import ForgeError, MissingRight, NotFound, Rejected
from roundtable.forges.posts import LinePost, Post, Sanitizer
from roundtable.forges.records import Check, Comment, Issue, LabelEvent, LineComment, PullRequest, Review
from roundtable.forges.rest import RestForge, current, login_of, pull_request_from, segment, written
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


class Gitea(RestForge):
    """A `Forge` on Gitea."""

    page_size = {"limit": 50}

    def __init__(self, site: Site, token: Token, safe: Sanitizer) -> None:
        super().__init__(site, Api(f"{site.url}/api/v1", token, {"Accept": "application/json"}), safe)

    def can_write(self, login: str) -> bool:
        try:
            return self._has_write_permission(login)
        except MissingRight:  # only the repository's administrators may ask about others
            if self._has_teams():
                raise MissingRight(
                    f"Gitea tells who may write to {self.site.repository} only to its administrators",
                    fix="make the token's account one",
                ) from None
        # With no teams, those who can be assigned are exactly those who can write.
        return login.casefold() in map(str.casefold, self._api.pages(f"{self._repo}/assignees", login_of))

    def _has_teams(self) -> bool:
        try:
            return self._api.get(f"{self._repo}/teams", lambda _: True)
        except Rejected:  # a person owns the repository
            return False

    def labelled_issues(self, label: str) -> list[Issue]:
        return self._labelled(label, type="issues")

    def comments(self, number: int) -> list[Comment]:
        self.issue(number)  # for one that was deleted, Gitea would answer 500, as if it were down
        return super().comments(number)

    def label_events(self, number: int) -> list[LabelEvent]:
        self.issue(number)
        events = self._api.pages(f"{self._repo}/issues/{number}/timeline", _label_event)
        return [each for each in events if each]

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
        found = self._api.pages(path, lambda data: (int(data["id"]), _status(data, commit)), **self.page_size)
        return list({check.name: check for _, check in sorted(found, key=lambda each: each[0])}.values())

    def check_log(self, check: Check) -> str:
        """Find the job of Gitea Actions whose page the status links to."""
        if "/actions/runs/" not in check.url:
            return ""
        actions = f"{self._repo}/actions"
        try:
            for run in self._api.pages(f"{actions}/runs", _id, "workflow_runs", head_sha=check.commit):
                for job, page in self._api.pages(f"{actions}/runs/{run}/jobs", _job, "jobs"):
                    if page.endswith(check.url):
                        return self._api.log(f"{actions}/jobs/{job}/logs")
        except NotFound:  # an older Gitea, or Forgejo
            pass
        return ""

    def reviews(self, number: int) -> list[Review]:
        return [review for review, _ in self._reviews(number)]

    def _reviews(self, number: int) -> list[tuple[Review, bool]]:
        """Return each submitted review, and whether it has line comments."""
        return [each for each in self._every_review(number, _submitted_review) if each]

    def _every_review(self, number: int, read: Callable[[Any], T]) -> list[T]:
        path, found = f"{self._repo}/pulls/{number}/reviews", list[T]()
        for page in range(1, MAX_PAGES + 1):  # these pages have no links
            if not (more := list(self._api.pages(path, read, page=page, **self.page_size))):
                return found
            found += more
        raise ForgeError(
            f"pull request {number} has more than {MAX_PAGES} pages of reviews, which is the limit"
        )

    def line_comments(self, number: int) -> list[LineComment]:
        found: list[LineComment] = []
        for review, has_comments in self._reviews(number):
            if has_comments:
                found += self._api.pages(
                    f"{self._repo}/pulls/{number}/reviews/{review.id}/comments", _line_comment
                )
        found.sort(key=lambda each: each.id)
        first = {
            _place(each): each.id for each in reversed(found)
        }  # a thread is all the comments on one line
        return [each.model_copy(update={"thread_id": first[_place(each)]}) for each in found]

    def reply(self, number: int, to: LineComment, post: Post) -> None:
        side = "old_position" if to.is_on_old_side else "new_position"
        comment = {"path": to.path, side: to.line, "body": self._safe.body(post)}
        self._submit(number, {"comments": [comment]})

    def post_review(self, number: int, commit: str, post: Post, lines: Sequence[LinePost] = ()) -> Review:
        comments = [
            {"path": each.path, "new_position": each.line, "body": self._safe.body(each.post)}
            for each in lines
        ]
        return self._submit(
            number, {"commit_id": commit, "body": self._safe.body(post), "comments": comments}
        )

    def _submit(self, number: int, data: dict[str, Any]) -> Review:
        """Post a review. Gitea adds its comments to the account's pending one, and then submits that."""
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
        return self._api.send("POST", path, data | {"event": "COMMENT"}, _review)

    def _may_be_the_account(self, login: str) -> bool:
        """Only a site's administrator is shown other people's pending reviews."""
        try:
            return self._api.get("user", login_of) == login
        except MissingRight:
            return True


def _id(data: Any) -> int:
    return int(data["id"])


def _job(data: Any) -> tuple[int, str]:
    return _id(data), str(data["html_url"])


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
        id=f"status-{commit[:12]}-{data['id']}",  # each commit counts its statuses from 1
        name=data["context"],
        commit=commit,
        state=_CHECK_STATES.get(data["status"], "pending"),
        summary=data["description"],
        url=data["target_url"],
    )


def _draft_id(review: Any) -> int | None:
    return _id(review) if review["state"] == "PENDING" else None


def _submitted_review(data: Any) -> tuple[Review, bool] | None:
    return (_review(data), bool(data["comments_count"])) if data["state"] in _REVIEW_STATES else None


def _review(data: Any) -> Review:
    state = "dismissed" if data["dismissed"] else _REVIEW_STATES[data["state"]]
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
