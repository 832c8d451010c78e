"""What GitHub and Gitea have in common. Gitea's API began as a copy of GitHub's."""

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

from roundtable.forges.api import Api
from roundtable.forges.errors import NotFound
from roundtable.forges.posts import Post, Sanitizer
from roundtable.forges.records import Comment, Issue, PullRequest, Repository
from roundtable.forges.site import Site

T = TypeVar("T")


class RestForge:
    """The methods of `Forge` whose requests are the same for both."""

    page_size: dict[str, Any]  # the query that asks for the largest page

    def __init__(self, site: Site, api: Api, safe: Sanitizer) -> None:
        self.site, self._api, self._safe = site, api, safe
        self._repo = f"repos/{site.repository}"

    def close(self) -> None:
        self._api.close()

    def repository(self, name: str = "") -> Repository:
        return self._api.get(f"repos/{name or self.site.repository}", _repository)

    def issue(self, number: int) -> Issue:
        return self._api.get(f"{self._repo}/issues/{number}", issue_from)

    def comments(self, number: int) -> list[Comment]:
        return self._all(f"{self._repo}/issues/{number}/comments", _comment)

    def comment(self, number: int, post: Post) -> Comment:
        path = f"{self._repo}/issues/{number}/comments"
        return self._api.send("POST", path, {"body": self._safe.body(post)}, _comment)

    def pull_request(self, number: int) -> PullRequest:
        return self._api.get(f"{self._repo}/pulls/{number}", pull_request_from)

    def update_pull_request(self, number: int, post: Post) -> PullRequest:
        path = f"{self._repo}/pulls/{number}"
        return self._api.send("PATCH", path, {"body": self._safe.body(post)}, pull_request_from)

    def _all(self, path: str, read: Callable[[Any], T], inside: str = "", **query: str | int) -> list[T]:
        """Return a whole list, read in the largest pages. The arguments are those of `Api.pages`."""
        return list(self._api.pages(path, read, inside, **query, **self.page_size))

    def _labelled(self, label: str, **query: Any) -> list[Issue]:
        found = self._all(f"{self._repo}/issues", issue_from, state="open", labels=label, **query)
        # Gitea ignores a label that does not exist, and then lists every issue.
        issues = {each.number: each for each in found if label.casefold() in map(str.casefold, each.labels)}
        return [issues[number] for number in sorted(issues) if not issues[number].is_pull_request]

    def _has_write_permission(self, login: str) -> bool:
        if not login.strip("."):  # a deleted account has no login
            return False
        path = f"{self._repo}/collaborators/{segment(login)}/permission"
        try:  # GitHub's "maintain" comes as "write"
            return self._api.get(path, lambda data: data["permission"] in ("owner", "admin", "write"))
        except NotFound:
            return False


def segment(text: str) -> str:
    """Return text as one segment of a URL's path."""
    return quote(text, safe="")


def id_of(data: Any) -> int:
    return int(data["id"])


def login_of(user: Any) -> str:
    return str(user["login"]) if user else ""


def written(data: Any, time_key: str = "created_at") -> dict[str, Any]:
    """Return the fields of a `Written`. A browser sends its text with CRLF."""
    return {
        # Gitea may show what it has imported from another forge as written by whoever imported it.
        "author": "" if data.get("original_author") else login_of(data["user"]),
        "text": (data.get("body") or "").replace("\r\n", "\n"),
        "url": data["html_url"],
        "created_at": data[time_key],
    }


def issue_from(data: Any) -> Issue:
    return Issue(
        **written(data),
        number=data["number"],
        title=data["title"],
        is_open=data["state"] == "open",
        labels=tuple(each if isinstance(each, str) else each["name"] for each in data["labels"] or ()),
        updated_at=data["updated_at"],
        is_pull_request=bool(data.get("pull_request")),
    )


def pull_request_from(data: Any) -> PullRequest:
    head, base = data["head"], data["base"]
    return PullRequest(
        **written(data),
        number=data["number"],
        title=data["title"],
        state="merged" if data["merged_at"] else data["state"],
        is_draft=bool(data.get("draft")),
        # Once the branch is deleted, Gitea keeps its name only in the label.
        head_branch=head["label"] if head["ref"].startswith("refs/pull/") else head["ref"],
        head_commit=head["sha"],
        is_from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
        base_branch=base["ref"],
    )


def current(pulls: list[PullRequest], branch: str) -> PullRequest | None:
    """Return the open pull request from the repository's own branch, or else its newest."""
    ours = (each for each in pulls if each.head_branch == branch and not each.is_from_fork)
    return max(ours, key=lambda each: (each.state == "open", each.number), default=None)


def _repository(data: Any) -> Repository:
    rights = data.get("permissions") or {}
    return Repository(
        name=data["full_name"],
        default_branch=data["default_branch"],
        # The token of a GitHub App or of a workflow is told of no rights, not even of this one to read.
        can_push=rights.get("push", False) or not rights.get("pull"),
        is_archived=bool(data.get("archived")),
    )


def _comment(data: Any) -> Comment:
    return Comment(**written(data), id=data["id"])
