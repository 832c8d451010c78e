"""What is read from a forge, in the same form for every kind. All of its text is other people's."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict

from roundtable.forges.posts import key_in


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Repository(Record):
    """The repository, as the token's account sees it."""

    name: str  # OWNER/NAME
    default_branch: str
    can_push: bool  # also if the forge does not say
    is_archived: bool


class Written(Record):
    """Something that a person, or Roundtable, has written."""

    author: str  # a login; empty if the account was deleted, or is on another forge
    text: str
    url: str
    created_at: AwareDatetime

    @property
    def key(self) -> str | None:
        """The key of the `Post` that this was made from, or None if it has no marker."""
        return key_in(self.text)

    @property
    def is_ours(self) -> bool:
        """Whether it has Roundtable's marker. Anyone can copy a marker, so this is no reason to trust it."""
        return self.key is not None


class Issue(Written):
    number: int
    title: str
    is_open: bool
    labels: tuple[str, ...]
    updated_at: AwareDatetime  # the last change of any kind; `Forge.last_edit` is about the text alone
    is_pull_request: bool  # the two share their numbers


class LabelEvent(Record):
    """Someone put a label on an issue, or took it off."""

    id: int
    label: str
    is_added: bool
    actor: str
    created_at: AwareDatetime


class Comment(Written):
    """A comment in the conversation of an issue or a pull request."""

    id: int


class PullRequest(Written):
    number: int
    title: str
    state: Literal["open", "closed", "merged"]
    is_draft: bool
    head_branch: str
    head_commit: str
    is_from_fork: bool
    base_branch: str


class Review(Written):
    """A submitted review. Its text may be empty."""

    id: int
    state: Literal["approved", "changes_requested", "commented", "dismissed"]
    commit: str


class LineComment(Written):
    """A comment on a line of a pull request, in a submitted review."""

    id: int
    review_id: int | None
    thread_id: int  # the id of the first comment in its thread
    path: str
    line: int | None  # None if it is about the whole file
    is_on_old_side: bool  # the line is one that the change removes
    diff_hunk: str


class Check(Record):
    """The newest result of one check run or commit status."""

    name: str
    commit: str
    state: Literal["pending", "passed", "failed", "cancelled"]
    summary: str
    url: str
    job_id: int | None = None  # set if the forge has said which of its own CI jobs this is
