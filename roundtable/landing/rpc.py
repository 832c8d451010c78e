"""Typed requests to the integrator."""

from collections.abc import Callable
from typing import Any, cast

from pydantic import BaseModel, ConfigDict

from roundtable.config.policy import Policy
from roundtable.landing.proposal_commands import ProposalMeta
from roundtable.landing.replies import (
    ChangedTestRecord,
    ProposalRecord,
    QueuedTests,
    TransactionRecord,
    Validation,
)
from roundtable.store.rpc import INTEGRATOR, Call
from roundtable.table.claims import Holder

PROPOSE = "integrator.propose"
REVISE = "integrator.revise"
VALIDATE = "integrator.validate"
CHANGED_TESTS = "integrator.changed_tests"
APPLY = "integrator.apply"
POLICY = "integrator.policy"
SNAPSHOT = "integrator.snapshot"
TEST = "integrator.test"
LISTEN = "integrator.listen"
ROLL_BACK = "integrator.roll_back"
TIMEOUT_S = 600  # long enough for a large repository, or for a landing that is writing its files


class _PatchRequest(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)
    patch: str  # never redacted, since it must land as it was written. The integrator stores no key
    has_git_paths: bool = False  # its paths are known to start at the repository's top, not at the root


class ProposeRequest(_PatchRequest):
    """A request to make a proposal from a patch."""

    meta: ProposalMeta


class ReviseRequest(_PatchRequest):
    """A request to replace the patch of a proposal."""

    proposal_id: str
    author: Holder
    addendum: str = ""  # appended to the proposal's summary


class LandRequest(BaseModel):
    """A request to put a proposal in the merge queue."""

    proposal_id: str
    revision: int | None
    actor: str | None


def propose(call: Call, request: ProposeRequest, request_id: str | None = None) -> ProposalRecord:
    """Make a proposal. Raises `BadPatch` if its patch cannot be read or does not apply."""
    return cast(ProposalRecord, _ask(call, PROPOSE, request.model_dump(), request_id))


def revise(call: Call, request: ReviseRequest, request_id: str | None = None) -> ProposalRecord:
    """Give a proposal a new revision. Raises `BadPatch` if its patch cannot be read or does not apply."""
    return cast(ProposalRecord, _ask(call, REVISE, request.model_dump(), request_id))


def validate(call: Call, proposal_id: str) -> Validation:
    """Check every gate of a proposal, without running tests."""
    return cast(Validation, _ask(call, VALIDATE, proposal_id))


def changed_tests(call: Call, proposal_id: str) -> list[ChangedTestRecord]:
    """Return the existing tests and test settings that a proposal changes, without running tests."""
    return cast(list[ChangedTestRecord], _ask(call, CHANGED_TESTS, proposal_id))


def enqueue_landing(call: Call, proposal_id: str, actor: str | None, revision: int | None = None) -> int:
    """Put a proposal in the merge queue, and return its job. Raises `Refused` if it fails a gate now."""
    request = LandRequest(proposal_id=proposal_id, revision=revision, actor=actor)
    return cast(int, _ask(call, APPLY, request.model_dump()))


def enqueue_tests(
    call: Call,
    *,
    run_id: str | None,
    proposal_id: str | None,
    task_id: str | None = None,
    command: str | None = None,
    request_id: str | None = None,
) -> QueuedTests:
    """Put a test run in the merge queue: of the project as it is, or with a proposal's patch."""
    body = {"run_id": run_id, "proposal_id": proposal_id, "task_id": task_id, "command": command}
    return QueuedTests(*_ask(call, TEST, body, request_id))


def wait_for(call: Call, job: int, is_abandoned: Callable[[], bool], on_poll: Callable[[], None]) -> None:
    """Wait until a job is done, or raise its refusal. The job goes on if the caller stops waiting."""
    while not call(INTEGRATOR, LISTEN, job) and not is_abandoned():
        on_poll()


def roll_back(call: Call, transaction_id: str) -> TransactionRecord:
    """Undo a landing, keeping later changes to its files."""
    return cast(TransactionRecord, _ask(call, ROLL_BACK, transaction_id))


def policy(call: Call, run_id: str) -> Policy:
    """Return the policy that applies to a run now."""
    return Policy.model_validate(_ask(call, POLICY, run_id))


def snapshot(call: Call, run_id: str) -> str:
    """Return a commit of the checkout or branch that a run's patches land on, never in mid-landing."""
    return cast(str, _ask(call, SNAPSHOT, run_id))


def _ask(call: Call, kind: str, body: object, request_id: str | None = None) -> Any:
    return call(INTEGRATOR, kind, body, timeout=TIMEOUT_S, request_id=request_id)
