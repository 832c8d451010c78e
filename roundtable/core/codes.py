"""The codes of errors and gate failures.

Logic decides by a code and never reads a message, so messages can be reworded freely. Codes are stored and
returned to agents: add one for each new kind of refusal, and never rename one.
"""

from typing import Literal

GateCode = Literal[
    "forbidden_path",
    "unclaimed_change",
    "claim_lost",
    "merge_conflict",
    "vetoed",
    "too_few_approvals",
    "secret_added",
    "security_review_rejected",
    "security_review_needed",
    "approval_needed",
    "approval_pending",
    "approval_denied",
    "tests_failed",
    "tests_changed",
]

# Failures of the environment, for which an unattended run pauses. See `core.outages`.
MachineOutageCode = Literal["disk_full", "branch_busy", "engine_stopped"]
OutageCode = Literal[MachineOutageCode, "provider_down", "login_expired", "network_down", "forge_down"]

Code = Literal[
    OutageCode,
    GateCode,  # a landing that is refused at its gates has the code of the first failure
    # General codes, each for a whole class of errors.
    "failed",
    "usage",
    "store",
    "git",
    "git_filter",
    "bad_patch",
    "set_up_failed",
    "untrusted",
    "halted",
    "bug",
    "interrupted",
    "unrecorded",  # a refusal that was stored before refusals had codes
    # Any command or tool.
    "not_found",
    "id_taken",
    "invalid_command",
    "superseded",
    "no_free_slot",
    "unknown_tool",
    "not_permitted",
    "not_text",
    "file_too_large",
    "unsupported_language",
    # Runs and debates.
    "run_not_running",
    "run_still_running",
    "run_ended",
    "run_pruned",
    "run_taken_over",
    "too_many_runs",
    "goal_differs",
    "debate_closed",
    "no_summary",
    # Claims and sessions.
    "claim_conflict",
    "claim_queue_ahead",
    "claim_deadlock",
    "claim_withdrawn",
    "claim_expired",
    "claim_suspended",
    "claim_pinned",
    "claim_ended",
    "not_claim_holder",
    "session_ended",
    "invalid_status",
    # Tasks and turns.
    "task_taken",
    "task_finished",
    "task_has_dependencies",
    "task_managed_by_team",
    "task_restarted",
    "rounds_exhausted",
    "seat_failed",
    "not_turn_owner",
    "turn_out_of_order",
    # Proposals and the merge queue.
    "not_author",
    "own_work",
    "proposal_closed",
    "proposal_landing",
    "stale_revision",
    "approval_void",
    "approval_decided",
    "untested",
    "job_over",
    "job_keeps_crashing",
    "queue_stalled",
    "files_kept_changing",
    "write_failed",
    "branch_changed",
    "wrong_transaction_status",
    "rollback_conflict",
    # Merging a run into the user's branch.
    "checkout_not_ready",
    "needs_force",
    # Forges.
    "forge",
    "forge_token",
    "push_refused",
]
