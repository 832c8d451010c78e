"""The configuration of a `roundtable do` run.

From the strongest to the weakest, its keys come from the command's flags, the root's config.yaml, the user's
defaults, and what `do` found or assumes. The files are read again whenever the run is continued.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from roundtable.config.context_files import ContextFile
from roundtable.config.document import Document
from roundtable.config.load import merged_document, validate_root_config
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import ModelChoice

# A cost cap cannot see a model that has no price, so the number of calls is capped too.
PIPELINE_CAPS = {"max_calls": 30, "max_cost_usd": 10}
TEAM_CAPS = {"max_calls": 150, "max_cost_usd": 25}


class GivenTests(BaseModel):
    """Failing tests that a run must make pass. It starts with them, and its commit includes them."""

    parent: str  # the commit that the run's own goes on
    commit: str  # the same, with the tests
    files: list[str]  # from the top of the repository


class TaskIssue(BaseModel):
    """The issue that a task was taken from. The run's pull request closes it."""

    repository: str  # its address
    number: int
    title: str
    is_by_a_stranger: bool  # its author may not write to the repository


class TaskChoices(BaseModel):
    """What `do` was asked for, and what it found. It is stored with the run, and holds no secret."""

    text: str
    is_for_a_team: bool = False
    skips_plan: bool = False
    include_uncommitted: bool = False
    context_files: list[ContextFile] = []
    implementers: int | None = None
    attempts: list[ModelChoice] = []  # from --attempts, for every seat that writes code
    seats: tuple[str, str] = ("", "")  # who writes and who checks: the names of agents or providers
    seats_are_named: bool = False  # by --with, so they replace the files' seats and do not only fill gaps
    given_tests: GivenTests | None = None  # set for the fix of a review
    issue: TaskIssue | None = None
    pull_request: Literal["ready", "draft"] | None = None  # what --pr and --draft have asked for
    is_unattended: bool = False  # nobody waits for it, so it pauses for an outage
    start_commit: str | None = None  # in place of HEAD
    base_branch: str | None = None  # the branch that it started from, which a pull request would go to
    # Keys of config.yaml, written as they would be there.
    flag_keys: dict[str, Any] = {}
    found_keys: dict[str, Any] = {}

    @property
    def start(self) -> str | None:
        """The commit that the run starts from, or None for the checkout's."""
        return self.given_tests.commit if self.given_tests else self.start_commit

    @property
    def must_be_sandboxed(self) -> bool:
        return bool(self.issue and self.issue.is_by_a_stranger)


def task_document(
    root: Root, env: Mapping[str, str], choices: TaskChoices, *, expand: bool = True
) -> Document:
    """Return all of a run's keys as one document. Unless `expand` is set, variables stay as written."""
    document = merged_document(root, env, expand=expand)
    document.add_defaults(document.with_keys(choices.found_keys))
    caps = TEAM_CAPS if choices.is_for_a_team else PIPELINE_CAPS
    document.add_defaults(document.with_keys({"budget": caps, "test_gate": "auto"}))
    strongest = document.with_keys(choices.flag_keys | {"land": "branch"})
    strongest.add_defaults(document)
    strongest.locates_missing_keys = root.config_file.exists()
    return strongest


def load_task_config(root: Root, env: Mapping[str, str], choices: TaskChoices) -> tuple[RootConfig, Document]:
    """Read and validate a run's keys. Its seats are not filled yet: see `task_seats`."""
    document = task_document(root, env, choices)
    return validate_root_config(document, root, env), document
