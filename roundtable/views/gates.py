"""The gates (checks) that a proposal must pass to land, and the state of each."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roundtable.config.kept_gates import KeptGates
from roundtable.config.policy import Policy
from roundtable.landing import gates
from roundtable.landing.records import OPEN, Proposal, find_proposal, latest_per_agent
from roundtable.store.rows import select_rows
from roundtable.table.runs import has_a_team, kept_gates
from roundtable.views.store import Store

_FILE_GATES = ("paths", "claims", "base")


@dataclass(frozen=True)
class GateStates:
    """The names of a proposal's gates, grouped as passed, failed, not needed or unchecked."""

    passed: list[str]
    failed: dict[str, list[str]]  # with its problems
    not_needed: list[str]
    unchecked: list[str]
    test_counts: str | None  # of the latest run of the tests


def gates_kept_for(store: Store, proposal_id: str) -> KeptGates | None:
    """Return the gates that a proposal's run keeps, or None if the files decide."""
    with store.snapshot() as db:
        return kept_gates(db, find_proposal(db, proposal_id).run_id)


def gate_states(
    store: Store,
    proposal_id: str,
    policy: Policy | None = None,
    integrator_problems: Mapping[str, Sequence[str]] | None = None,
) -> GateStates:
    """Return the state of each of a proposal's gates. Given a `policy`, an open proposal is checked now.

    Only the integrator can check the gates that read the repository's files. `integrator_problems` is what
    it found, by gate. If that is None, those gates are reported as unchecked.
    """
    with store.snapshot() as db:
        proposal = find_proposal(db, proposal_id)
        revision = {"proposal_id": proposal.id, "revision": proposal.revision, "is_the_gate": True}
        test_runs = [
            run for run in select_rows(db, "test_runs", revision) if run["status"] in ("passed", "failed")
        ]
        problems: dict[str, list[str]] = {name: [] for name in gates.GATE_NAMES}
        unchecked = [] if test_runs else ["tests"]
        if policy and proposal.status in OPEN:
            problems = _judge(db, proposal, policy, test_runs[-1]["id"] if test_runs else None)
            if integrator_problems is None:
                unchecked += _FILE_GATES
            else:
                problems |= {
                    name: list(integrator_problems.get(name, ())) for name in (*_FILE_GATES, "tests")
                }
            if problems["claims"] and has_a_team(db, proposal.run_id):  # a team claims the rest as it lands
                problems["claims"], unchecked = [], ["claims", *unchecked]
        not_needed = [name for name in unused_gates(db, proposal) if not problems[name]]
    return GateStates(
        passed=[name for name in problems if not problems[name] and name not in (*unchecked, *not_needed)],
        failed={name: found for name, found in problems.items() if found},
        not_needed=not_needed,
        unchecked=unchecked,
        test_counts=json.loads(test_runs[-1]["result"])["counts"] if test_runs else None,
    )


def unused_gates(db: sqlite3.Connection, proposal: Proposal) -> list[str]:
    """Return the optional gates (security review, human approval) that were not used for this revision.

    To show such a gate as passed would suggest that a review or an approval was given.
    """
    answers = {
        "security_review": latest_per_agent(db, "security_reviews", proposal, "verdict IS NOT NULL"),
        "human_approval": select_rows(
            db, "approvals", {"proposal_id": proposal.id, "revision": proposal.revision}
        ),
    }
    return [name for name, rows in answers.items() if not rows]


def _judge(
    db: sqlite3.Connection, proposal: Proposal, policy: Policy, test_run_id: str | None
) -> dict[str, list[str]]:
    inspection = gates.Inspection(revision=proposal.revision, policy=policy, test_run_id=test_run_id)
    found = gates.failures(gates.GateContext(db, 0, proposal, inspection))
    failures = [each for each in found if each.code != "tests_changed"]  # that depends on config.yaml
    return {gate: [str(each) for each in failures if each.gate == gate] for gate in gates.GATE_NAMES}
