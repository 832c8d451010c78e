"""What Roundtable needs of a forge. It has no way to merge, approve or close anything."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from roundtable.forges.posts import LinePost, Post
from roundtable.forges.records import (
    Check,
    Comment,
    Issue,
    LabelEvent,
    LineComment,
    PullRequest,
    Repository,
    Review,
)
from roundtable.forges.site import Site


class Forge(Protocol):
    """One repository on a forge. Every method may raise a `ForgeError`, and none waits or tries again.

    Lists are whole, and oldest first. Keep one instance while polling: it makes its requests conditional, and
    sends none while it is rate-limited. Posting is not idempotent: give a `Post` a key, and look for that key
    before posting again.
    """

    site: Site

    def close(self) -> None:
        """Close the connections."""

    def repository(self, name: str = "") -> Repository:
        """Return this repository, or the one that has or once had another OWNER/NAME."""

    def can_write(self, login: str) -> bool:
        """Return whether this person may push to the repository now."""

    def require_known_writers(self) -> None:
        """Raise `MissingRight` if `can_write` may raise it for someone."""

    def issue(self, number: int) -> Issue: ...

    def labelled_issues(self, label: str) -> list[Issue]:
        """Return the open issues that have a label, without pull requests."""

    def label_events(self, number: int) -> list[LabelEvent]: ...

    def last_edit(self, number: int) -> datetime | None:
        """Return when an issue's title or text was last edited, or None if they never were.

        Where the forge does not tell, this is the latest time at which they may have been.
        """

    def comments(self, number: int) -> list[Comment]:
        """Return the conversation of an issue or a pull request."""

    def comment(self, number: int, post: Post) -> Comment:
        """Add to the conversation of an issue or a pull request."""

    def pull_request(self, number: int) -> PullRequest: ...

    def find_pull_request(self, branch: str) -> PullRequest | None:
        """Return the open pull request from one of the repository's own branches, or else its newest."""

    def open_pull_request(
        self, branch: str, base: str, title: str, post: Post, *, is_draft: bool = False
    ) -> PullRequest: ...

    def update_pull_request(self, number: int, post: Post) -> PullRequest:
        """Replace the text of a pull request."""

    def checks(self, commit: str) -> list[Check]: ...

    def check_log(self, check: Check) -> str:
        """Return the end of a check's log, or "" if the forge keeps none. A check's `url` is not fetched."""

    def reviews(self, number: int) -> list[Review]: ...

    def line_comments(self, number: int) -> list[LineComment]: ...

    def post_review(self, number: int, commit: str, post: Post, lines: Sequence[LinePost] = ()) -> Review:
        """Post one review, which neither approves nor requests changes. Each line must be in the diff."""
