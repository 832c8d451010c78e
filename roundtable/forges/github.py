"""GitHub, GitHub Enterprise Cloud and GitHub Enterprise Server."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from roundtable.core.text import one_line
from roundtable.forges.api import Api
from roundtable.forges.errors import ForgeError, MissingRight
from roundtable.forges.origin import public_kind
from roundtable.forges.posts import LinePost, Post, Sanitizer
from roundtable.forges.records import Check, Issue, LabelEvent, LineComment, PullRequest, Review
from roundtable.forges.rest import RestForge, current, id_of, login_of, pull_request_from, segment, written
from roundtable.forges.site import Site
from roundtable.forges.token import Token

WRITE_GAP_S = 1.0  # GitHub asks for this, to stay under its secondary rate limits
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
# The REST API does not tell an edit of an issue's text from any other change.
LAST_EDIT_QUERY = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""
_STATES = {
    **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), "failed"),
    **dict.fromkeys(("cancelled", "stale"), "cancelled"),
}  # the others wait: for a runner, or for a person


def api_url(site: Site) -> str:
    return f"https://api.{site.host}" if public_kind(site.host) else f"{site.url}/api/v3"


class GitHub(RestForge):
    """A `Forge` on GitHub."""

    page_size = {"per_page": 100}

    def __init__(self, site: Site, token: Token, safe: Sanitizer) -> None:
        super().__init__(site, Api(api_url(site), token, _HEADERS, WRITE_GAP_S), safe)

    def can_write(self, login: str) -> bool:
        try:
            return self._has_write_permission(login)
        except MissingRight:
            if self.repository().can_push:
                raise
            return False  # GitHub tells only those who may push, so everyone counts as a stranger

    def require_known_writers(self) -> None:
        self.can_write(self.site.repository.partition("/")[0])

    def labelled_issues(self, label: str) -> list[Issue]:
        return self._labelled(label, sort="created", direction="asc")

    def label_events(self, number: int) -> list[LabelEvent]:
        return [each for each in self._all(f"{self._repo}/issues/{number}/events", _label_event) if each]

    def last_edit(self, number: int) -> datetime | None:
        owner, name = self.site.repository.split("/")
        query = {"query": LAST_EDIT_QUERY, "variables": {"owner": owner, "name": name, "number": number}}
        path = "graphql" if public_kind(self.site.host) else "../graphql"
        times = [
            *self._all(f"{self._repo}/issues/{number}/events", _renamed_at),
            self._api.ask("POST", path, query, self._edited_at),
        ]
        return max(filter(None, times), default=None)

    def _edited_at(self, reply: Any) -> datetime | None:
        for error in reply.get("errors", ()):  # GraphQL reports them with status 200
            if error.get("type") == "RATE_LIMITED":
                raise self._api.rate_limited(None)
            raise ForgeError(
                f"{self.site.host} does not say when the issue was edited: {one_line(error['message'])}"
            )
        edited_at = reply["data"]["repository"]["issue"]["lastEditedAt"]
        return datetime.fromisoformat(edited_at) if edited_at else None

    def find_pull_request(self, branch: str) -> PullRequest | None:
        # A repository that has moved to another owner has its branches under the new one.
        head = f"{self.repository().name.partition('/')[0]}:{branch}"
        return current(self._all(f"{self._repo}/pulls", pull_request_from, state="all", head=head), branch)

    def open_pull_request(
        self, branch: str, base: str, title: str, post: Post, *, is_draft: bool = False
    ) -> PullRequest:
        data = {"head": branch, "base": base, "title": self._safe.title(title), "body": self._safe.body(post)}
        return self._api.send("POST", f"{self._repo}/pulls", data | {"draft": is_draft}, pull_request_from)

    def checks(self, commit: str) -> list[Check]:
        path = f"{self._repo}/commits/{segment(commit)}"
        try:
            runs = self._all(f"{path}/check-runs", _check_run, "check_runs", filter="latest")
        except MissingRight:  # a fine-grained token cannot be given that right
            runs = self._jobs(commit)
        return runs + self._all(f"{path}/status", lambda data: _status(data, commit), "statuses")

    def _jobs(self, commit: str) -> list[Check]:
        """Return those check runs that are jobs of GitHub Actions."""
        path = f"{self._repo}/actions/runs"
        runs = self._all(path, id_of, "workflow_runs", head_sha=commit)
        return [job for run in runs for job in self._all(f"{path}/{run}/jobs", _job, "jobs", filter="latest")]

    def check_log(self, check: Check) -> str:
        return self._api.log(f"{self._repo}/actions/jobs/{check.job_id}/logs") if check.job_id else ""

    def reviews(self, number: int) -> list[Review]:
        return [each for each in self._all(f"{self._repo}/pulls/{number}/reviews", _submitted_review) if each]

    def line_comments(self, number: int) -> list[LineComment]:
        found = self._all(f"{self._repo}/pulls/{number}/comments", _line_comment)
        # The token's account sees the comments of its own pending review too.
        submitted = {None, *(each.id for each in self.reviews(number))} if found else set()
        return [each for each in found if each.review_id in submitted]

    def post_review(self, number: int, commit: str, post: Post, lines: Sequence[LinePost] = ()) -> Review:
        comments = [
            {"path": each.path, "line": each.line, "side": "RIGHT", "body": self._safe.body(each.post)}
            for each in lines
        ]
        data = {"commit_id": commit, "event": "COMMENT", "body": self._safe.body(post), "comments": comments}
        return self._api.send("POST", f"{self._repo}/pulls/{number}/reviews", data, _review)


def _label_event(data: Any) -> LabelEvent | None:
    if data["event"] not in ("labeled", "unlabeled"):
        return None
    return LabelEvent(
        id=data["id"],
        label=data["label"]["name"],
        is_added=data["event"] == "labeled",
        actor=login_of(data["actor"]),
        created_at=data["created_at"],
    )


def _renamed_at(event: Any) -> datetime | None:
    return datetime.fromisoformat(event["created_at"]) if event["event"] == "renamed" else None


def _job(data: Any) -> Check:
    return Check(
        name=data["name"],
        commit=data["head_sha"],
        state=_STATES.get(data["conclusion"], "pending"),
        summary="",
        url=data["html_url"] or "",
        job_id=data["id"],
    )


def _check_run(data: Any) -> Check:
    is_job = (data["app"] or {}).get("slug") == "github-actions"  # then the job has the check run's id
    summary = "\n\n".join(filter(None, (data["output"][key] for key in ("title", "summary", "text"))))
    return _job(data).model_copy(update={"summary": summary, "job_id": data["id"] if is_job else None})


def _status(data: Any, commit: str) -> Check:
    return Check(
        name=data["context"],
        commit=commit,
        state=_STATES.get(data["state"], "pending"),
        summary=data["description"] or "",
        url=data["target_url"] or "",
    )


def _submitted_review(data: Any) -> Review | None:
    return None if data["state"] == "PENDING" else _review(data)


def _review(data: Any) -> Review:
    fields = written(data, "submitted_at")
    return Review(**fields, id=data["id"], state=data["state"].lower(), commit=data["commit_id"] or "")


def _line_comment(data: Any) -> LineComment:
    is_on_a_line = data.get("subject_type") != "file"
    return LineComment(
        **written(data),
        id=data["id"],
        review_id=data["pull_request_review_id"],
        thread_id=data.get("in_reply_to_id") or data["id"],
        path=data["path"],
        line=(data.get("line") or data.get("original_line")) if is_on_a_line else None,
        is_on_old_side=data.get("side") == "LEFT",
        diff_hunk=data["diff_hunk"],
    )
