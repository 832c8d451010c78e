"""The decisions that only a human may make: answering an approval, and undoing a landing."""

from dataclasses import dataclass
from typing import Literal

from roundtable.client.actions.connection import Connection
from roundtable.landing import rpc
from roundtable.landing.replies import TransactionRecord
from roundtable.landing.review_commands import DecideApproval
from roundtable.views.approvals import ApprovalView, named_approval, resume_hint


@dataclass(frozen=True)
class Decision:
    """An approval that has just been answered."""

    approval: ApprovalView
    resume_hint: str  # how to resume the team that asked, or "" if it has not stopped


def approve(connection: Connection, approval_id: str, note: str = "") -> Decision:
    """Grant a request for approval. For a patch, it covers only the revision that was asked about."""
    return _decide(connection, DecideApproval(approval_id=approval_id, status="approved", note=note))


def deny(connection: Connection, approval_id: str, note: str = "") -> Decision:
    """Deny a request for approval. The agent that asked is shown the note."""
    return _decide(connection, DecideApproval(approval_id=approval_id, status="denied", note=note))


def answer(connection: Connection, approval_id: str, note: str, *, approves: bool) -> Decision:
    """Approve or deny a request, unless someone has answered it meanwhile."""
    status: Literal["approved", "denied"] = "approved" if approves else "denied"
    command = DecideApproval(approval_id=approval_id, status=status, note=note, only_if_waiting=True)
    return _decide(connection, command)


def roll_back(connection: Connection, transaction_id: str) -> TransactionRecord:
    """Undo a landing, and open its task again. Later changes to its files are kept.

    The caller should then call `reports.update_report`, or a stopped team's report still names the landing.
    """
    return rpc.roll_back(connection.call, transaction_id)


def _decide(connection: Connection, command: DecideApproval) -> Decision:
    approval = named_approval(connection.store, connection.write(command)["id"])
    return Decision(approval, resume_hint(connection.store, approval))
