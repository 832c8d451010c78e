"""The gates, which a proposal must pass before it lands. Each is a function that yields its problems.

What the gates need to know about the files is gathered first, as an `Inspection`. That lets the writer check
them all again inside its transaction, at the moment of landing.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from roundtable.checks.verdict import TestVerdict
from roundtable.config.policy import Policy
from roundtable.core import globs
from roundtable.core.codes import GateCode
from roundtable.core.errors import Refused
from roundtable.core.text import listing, one_line, plural
from roundtable.landing.records import APPROVING, Proposal, last_approval, latest_per_agent
from roundtable.landing.replies import GateFailureRecord
from roundtable.landing.verdicts import acceptance_of, verdict_of
from roundtable.patches.secrets import OWN_KEY
from roundtable.table.claims import claims_where, is_queued

_MAX_SHOWN = 10  # failures of one gate, in a refusal


class Inspection(BaseModel):
    """What the gates need to know about the files and the policy, for one revision of a proposal."""

    revision: int
    policy: Policy
    allow_test_changes: list[str] = []
    bad_paths: list[str] = []
    conflicts: list[str] = []
    unclaimed: list[str] = []
    unclaimed_paths: list[str] = []
    claim_ids: list[str] = []  # the author's claims that cover the changes
    test_run_id: str | None = None  # of the patched tree, or None if the tests have not run yet


@dataclass(frozen=True)
class GateContext:
    """The input of every gate."""

    db: sqlite3.Connection
    now: float
    proposal: Proposal
    inspection: Inspection

    @property
    def tests(self) -> TestVerdict | None:
        """The verdict of the tests on the patched tree, or None if they have not run or are not required."""
        query = "SELECT * FROM test_runs WHERE id = ?"
        run = self.db.execute(query, (self.inspection.test_run_id,)).fetchone()
        return verdict_of(run) if run and self.inspection.policy.tests_required else None

    @property
    def risky_paths(self) -> str:
        """The proposal's high-risk paths as text for a message, which is empty if it has none."""
        return listing(self.inspection.policy.high_risk_among(self.proposal.paths), 5)


class GateFailure(NamedTuple):
    """One reason why a proposal fails a gate."""

    gate: str
    code: GateCode
    problem: str
    fix: str = ""  # how to pass the gate, worded for an agent that calls the tools itself

    def __str__(self) -> str:
        return f"{self.problem}. {self.fix}" if self.fix else self.problem

    @property
    def record(self) -> GateFailureRecord:
        return {
            "gate": self.gate,
            "problem": str(self),
            "code": self.code,
            "cause": self.problem,
            "fix": self.fix,
        }


_Problems = Iterator[tuple[GateCode, str, str]]  # (code, problem, fix)


def paths(context: GateContext) -> _Problems:
    """The patch changes no forbidden path, such as one inside .git."""
    for problem in context.inspection.bad_paths:
        yield "forbidden_path", problem, ""


def claims(context: GateContext) -> _Problems:
    """The author holds a claim on everything that the patch changes."""
    db = context.db
    for problem in context.inspection.unclaimed:
        yield "unclaimed_change", problem, "Claim it with resource.claim, or leave it out of the patch"
    for claim in claims_where(
        db, "id IN (SELECT value FROM json_each(?))", json.dumps(context.inspection.claim_ids)
    ):
        if claim.status != "active" or not (claim.expires_at > context.now or is_queued(db, claim)):
            state = "expired" if claim.status == "active" else claim.status
            yield "claim_lost", f"the claim on {claim.resource.id} is {state}", "Claim it again"


def base(context: GateContext) -> _Problems:
    """The patch merges with the files as they are now."""
    for conflict in context.inspection.conflicts:
        fix = "Read the file again, and send a new patch with proposal.attach_patch"
        yield "merge_conflict", conflict, fix


def votes(context: GateContext) -> _Problems:
    """The latest revision has enough approving votes, and no veto."""
    cast, needed = (
        latest_per_agent(context.db, "votes", context.proposal),
        context.inspection.policy.approvals_required,
    )
    for veto in (vote for vote in cast if vote["vote"] == "veto"):
        problem = f"{veto['agent_id']} has vetoed it ({one_line(veto['reason_md'])})"
        yield "vetoed", problem, "Send a new patch, or have them vote again"
    if (approvals := sum(vote["vote"] in APPROVING for vote in cast)) < needed:
        problem = f"this revision has {approvals} of the {plural(needed, 'approving vote')} needed"
        yield "too_few_approvals", problem, "Ask another agent to review it and call vote.cast"


def secrets(context: GateContext) -> _Problems:
    """The patch adds no secret, except where the policy allows one."""
    for problem in secrets_in(context.proposal, context.inspection.policy):
        fix = (
            "Remove the secret. If it is a test fixture, "
            "a human can add its path to secrets_allowed_in in policy.yaml"
        )
        yield "secret_added", problem, fix


def security_review(context: GateContext) -> _Problems:
    """No security review rejects the patch, and one approves it if it changes a high-risk path."""
    db, proposal = context.db, context.proposal
    for review in latest_per_agent(db, "security_reviews", proposal, "verdict IS NOT NULL"):
        if review["verdict"] == "rejected":
            who, why = review["agent_id"] or "the operator", one_line(review["summary_md"])
            problem = f"the security review by {who} rejected it ({why})"
            yield "security_review_rejected", problem, "Send a new patch, or have it reviewed again"
    if context.risky_paths and not latest_per_agent(db, "security_reviews", proposal, "status = 'approved'"):
        problem = f"high-risk paths ({context.risky_paths}) need a security review"
        yield "security_review_needed", problem, "Call security.review"


def human_approval(context: GateContext) -> _Problems:
    """A human has approved the patch. Needed if it changes a high-risk path, or once a human is asked."""
    approval = last_approval(context.db, context.proposal)
    if not approval and context.risky_paths:
        problem = f"high-risk paths ({context.risky_paths}) need a human's approval"
        yield "approval_needed", problem, "Call human.request_approval with this proposal_id"
    elif approval and approval["status"] == "requested":
        yield "approval_pending", f"it waits for a human to run `roundtable approve {approval['id']}`", ""
    elif approval and approval["status"] != "approved":
        why = one_line(approval["note"]) or "with no reason given"
        yield "approval_denied", f"a human has denied it ({why})", "Send a new patch"


def tests(context: GateContext) -> _Problems:
    """The tests have not failed with the patch, and any test that it changes has been accepted.

    A landing runs them once every other gate has passed. An outside agent's changed tests need to be accepted
    only under `protect_tests`.
    """
    proposal, inspection, verdict = context.proposal, context.inspection, context.tests
    if verdict and not verdict.passed:
        fix = f"Read {inspection.test_run_id} with test.get_result, then fix the patch or try again"
        yield "tests_failed", verdict.problem, fix
    elif verdict and (proposal.is_by_a_seat or inspection.policy.protect_tests):
        acceptance = acceptance_of(context.db, proposal, inspection.allow_test_changes, verdict.changed)
        if problem := acceptance.problem(verdict.changed):
            asking = "" if proposal.is_by_a_seat else ", or call human.request_approval with this proposal_id"
            yield "tests_changed", problem, f"Put those tests and their settings back as they were{asking}"


# A gate's name in output is its function's name, so never rename these functions.
GATES: tuple[Callable[[GateContext], _Problems], ...] = (
    paths,
    claims,
    base,
    votes,
    secrets,
    security_review,
    human_approval,
    tests,
)
GATE_NAMES = tuple(gate.__name__ for gate in GATES)


def failures(context: GateContext) -> list[GateFailure]:
    """Return the failures of every gate, in the order of `GATES`."""
    return [GateFailure(gate.__name__, *problem) for gate in GATES for problem in gate(context)]


def require_passed(context: GateContext) -> None:
    """Raise `Refused` if any gate fails. Its message lists the failures, and its code is the first one's."""
    if failed := failures(context):
        shown = [
            each for gate in GATE_NAMES for each in [it for it in failed if it.gate == gate][:_MAX_SHOWN]
        ]
        lines = "".join(f"\n- {failure.gate}: {failure}" for failure in shown)
        proposal = context.proposal
        raise Refused(
            f"{proposal.id} (revision {proposal.revision}) cannot land:{lines}", code=failed[0].code
        )


def secrets_in(proposal: Proposal, policy: Policy) -> list[str]:
    """Return a message for each secret that a proposal adds and the policy does not allow."""
    allowed = globs.matching(proposal.paths, policy.secrets_allowed_in)
    return [
        f"{path}:{line} adds a secret: it looks like {kind}"
        for path, line, kind in proposal.secrets
        if path not in allowed
        or kind == OWN_KEY  # such a key was redacted, so the patch cannot land as it was sent
    ]
