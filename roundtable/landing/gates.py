"""The gates. Each gives the faults that shut it, with how to mend them.

What they need to know of the files is gathered first, as an `Inspection`. So they can all be asked again
inside the writer's transaction, at the moment of landing.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from roundtable.config.policy import Policy, matching_paths
from roundtable.core.text import listing, one_line, plural
from roundtable.landing.records import APPROVING, Proposal, latest
from roundtable.patches.secrets import OWN_KEY
from roundtable.store.rows import Record
from roundtable.table.claims import claims_where, is_queued


class Inspection(BaseModel):
    revision: int
    policy: Policy
    bad_paths: list[str] = []
    conflicts: list[str] = []
    unclaimed: list[str] = []
    unclaimed_paths: list[str] = []
    claim_ids: list[str] = []  # that cover the rest
    test_run_id: str | None = None  # on the tree as it will be. None: the landing has yet to run them


@dataclass(frozen=True)
class GateContext:
    db: sqlite3.Connection
    now: float
    proposal: Proposal
    found: Inspection

    @property
    def risky_paths(self) -> str:
        return listing(matching_paths(self.proposal.paths, self.found.policy.high_risk_paths), 5)


def paths(case: GateContext) -> Iterator[str]:
    yield from case.found.bad_paths


def claims(case: GateContext) -> Iterator[str]:
    for fault in case.found.unclaimed:
        yield f"{fault}. Claim it with resource.claim, or leave it out of the patch"
    for claim in claims_where(
        case.db, "id IN (SELECT value FROM json_each(?))", json.dumps(case.found.claim_ids)
    ):
        if claim.status != "active" or not (claim.expires_at > case.now or is_queued(case.db, claim)):
            state = "expired" if claim.status == "active" else claim.status
            yield f"the claim on {claim.resource.id} is {state}. Claim it again"


def base(case: GateContext) -> Iterator[str]:
    for conflict in case.found.conflicts:
        yield f"{conflict}. Read the file again, and send a new patch with proposal.attach_patch"


def votes(case: GateContext) -> Iterator[str]:
    cast, needed = latest(case.db, "votes", case.proposal), case.found.policy.approvals_required
    for veto in (vote for vote in cast if vote["vote"] == "veto"):
        why = one_line(veto["reason_md"])
        yield f"{veto['agent_id']} has vetoed it ({why}). Send a new patch, or have them vote again"
    if (approvals := sum(vote["vote"] in APPROVING for vote in cast)) < needed:
        has = f"this revision has {approvals} of the {plural(needed, 'approving vote')} needed"
        yield f"{has}. Ask another agent to review it and call vote.cast"


def secrets(case: GateContext) -> Iterator[str]:
    for finding in secrets_in(case.proposal, case.found.policy):
        yield f"{finding}. Take it out. If it is none, a human can set secrets_allowed_in in policy.yaml"


def security_review(case: GateContext) -> Iterator[str]:
    reviews = latest(case.db, "security_reviews", case.proposal, "verdict IS NOT NULL")
    for review in (each for each in reviews if each["verdict"] == "rejected"):
        who, why = review["agent_id"] or "the operator", one_line(review["summary_md"])
        yield f"the security review by {who} rejected it ({why}). Send a new patch, or have it reviewed again"
    if case.risky_paths and not latest(case.db, "security_reviews", case.proposal, "status = 'approved'"):
        yield f"high-risk paths ({case.risky_paths}) need a security review. Call security.review"


def human_approval(case: GateContext) -> Iterator[str]:
    """Once a human has been asked, the answer counts, whatever the paths."""
    query = """SELECT * FROM approvals WHERE proposal_id = ? AND revision = ?
               ORDER BY status = 'requested' DESC, decided_at DESC"""
    asked = case.db.execute(query, (case.proposal.id, case.proposal.revision)).fetchone()
    if not asked and case.risky_paths:
        fix = "Call human.request_approval with this proposal_id"
        yield f"high-risk paths ({case.risky_paths}) need a human's approval. {fix}"
    elif asked and asked["status"] == "requested":
        yield f"it waits for a human to run `roundtable approve {asked['id']}`"
    elif asked and asked["status"] != "approved":
        yield f"a human has denied it ({one_line(asked['note']) or 'with no reason given'}). Send a new patch"


def tests(case: GateContext) -> Iterator[str]:
    run = case.db.execute("SELECT * FROM test_runs WHERE id = ?", (case.found.test_run_id,)).fetchone()
    if case.found.policy.tests_required and run and run["status"] != "passed":
        problem = json.loads(run["result"])["problem"]
        yield f"{problem}. Read {run['id']} with test.get_result, then mend the patch or try again"


GATES: tuple[Callable[[GateContext], Iterator[str]], ...] = (
    paths,
    claims,
    base,
    votes,
    secrets,
    security_review,
    human_approval,
    tests,
)


def judge(case: GateContext) -> list[Record]:
    faults = {gate.__name__: list(gate(case)) for gate in GATES}
    return [{"gate": name, "passed": not found, "problems": found} for name, found in faults.items()]


def refusal(proposal: Proposal, verdicts: list[Record]) -> str | None:
    lines = [f"\n- {each['gate']}: {problem}" for each in verdicts for problem in each["problems"][:10]]
    return f"{proposal.id} (revision {proposal.revision}) cannot land:{''.join(lines)}" if lines else None


def secrets_in(proposal: Proposal, policy: Policy) -> list[str]:
    allowed = matching_paths(proposal.paths, policy.secrets_allowed_in)
    return [
        f"{path}:{line} adds a secret: it looks like {kind}"
        for path, line, kind in proposal.secrets
        if path not in allowed
        or kind == OWN_KEY  # that one was never stored, so it could not land as it was sent
    ]
