"""The records of landing, as tools, `--json` and the integrator return them.

All but `QueuedTests` are plain dicts at run time. Users rely on the keys, so never rename one. Times are
RFC 3339 strings.
"""

from typing import Literal, NamedTuple, NotRequired, TypedDict

from roundtable.checks.attention import AttentionCode
from roundtable.checks.evidence import Evidence
from roundtable.core.codes import GateCode

ProposalStatus = Literal["pending", "in_review", "applied", "rejected", "rolled_back"]
Vote = Literal["approve", "approve_with_notes", "revise", "reject", "veto", "abstain"]


class FileRecord(TypedDict):
    """One file that a patch changes."""

    path: str
    status: Literal["added", "deleted", "changed"]
    base: str | None  # the git blob that the change was made to


class AttentionRecord(TypedDict):
    """One thing that a person should look at."""

    code: AttentionCode
    text: str
    paths: list[str]


class ChangedTestRecord(TypedDict):
    """An existing test, a test file or a file of test settings that a patch changes."""

    test: str  # a test's id or name, or else the file
    file: str  # from the top of the repository; empty if it is not known
    # A test run finds the first three, which need to be accepted. The others are read from the patch.
    how: Literal["vanished", "skipped", "rewritten", "removed", "edited", "settings"]
    text: str  # all of this as a sentence


class ProposalRecord(TypedDict):
    """A proposed patch, at its latest revision."""

    id: str
    status: ProposalStatus
    revision: int
    task_id: str
    run_id: str | None
    agent_id: str
    session_id: str | None
    title: str
    summary_md: str
    risk: str
    branch: str | None
    reason_md: str | None
    created_at: str
    affected_resources: list[str]
    expected_tests: list[str]
    rollback_notes: str
    files: list[FileRecord]
    queued: bool
    transaction_id: str | None
    patch: NotRequired[str | None]


class VoteRecord(TypedDict):
    """An agent's vote on one revision of a proposal."""

    id: str
    proposal_id: str
    revision: int
    agent_id: str
    session_id: str | None
    vote: Vote
    reason_md: str
    confidence: float | None
    created_at: str


class SecurityReviewRecord(TypedDict):
    """A security review of one revision of a proposal."""

    id: str
    proposal_id: str
    revision: int
    agent_id: str | None
    session_id: str | None
    verdict: Literal["approved", "rejected"] | None  # the reviewer's own, or None if only the scan ran
    status: Literal["approved", "rejected"]
    summary_md: str
    created_at: str
    findings: list[str]


class ApprovalRecord(TypedDict):
    """A question to a human, and the answer if there is one."""

    id: str
    status: Literal["requested", "approved", "denied", "answered", "void"]
    subject: str
    reason_md: str
    proposal_id: str | None
    revision: int | None
    task_id: str | None
    requested_by: str | None
    note: str
    created_at: str
    decided_at: str | None


class TestRunRecord(TypedDict):
    """A run of the tests in the merge queue. The optional keys appear once it has a result."""

    id: str
    status: Literal["queued", "passed", "failed", "not_run"]
    proposal_id: str | None
    revision: int | None
    task_id: str | None
    run_id: str | None
    command: str | None
    is_the_gate: bool  # whether it ran the project's own test command
    created_at: str
    problem: NotRequired[str]
    counts: NotRequired[str]
    output: NotRequired[str]
    failing: NotRequired[list[str]]
    vanished: NotRequired[list[str]]
    newly_skipped: NotRequired[list[str]]
    flaky: NotRequired[list[str]]
    exit_status: NotRequired[int | None]
    tree: NotRequired[str]
    batch: NotRequired[list[str]]  # the proposals whose patches that tree holds, if there are several
    changed: NotRequired[list[dict[str, object]]]  # the changed tests, with their old and new text
    counts_before: NotRequired[str]
    evidence: NotRequired[Evidence | None]
    attention: NotRequired[list[AttentionRecord]]
    baseline_problem: NotRequired[str]  # of a run with no patch: why no patch could be judged against it


class TransactionRecord(TypedDict):
    """One landing of a proposal."""

    id: str
    status: Literal["applying", "applied", "rolling_back", "rolled_back"]
    proposal_id: str
    revision: int
    task_id: str
    test_run_id: str | None
    branch: str | None
    commit_id: str | None
    created_at: str
    files: list[FileRecord]
    notes: list[str]
    evidence: Evidence | None
    tests_before: str
    attention: list[AttentionRecord]
    tested_tree: str | None
    batch: list[str]  # the proposals that were tested together in that tree; empty if it was alone


class GateFailureRecord(TypedDict):
    """One reason why a proposal fails a gate."""

    gate: str
    problem: str  # the whole message: the cause, then the fix
    code: GateCode
    cause: str
    fix: str


class Validation(TypedDict):
    """The state of every gate of a proposal."""

    proposal_id: str
    revision: int
    valid: bool
    failures: list[GateFailureRecord]
    passed: list[str]  # names of gates
    tests_run_at_landing: bool
    unclaimed_paths: list[str]


class QueuedTests(NamedTuple):
    """A test run that has joined the merge queue."""

    job: int
    test_run_id: str
