"""How callers speak to the integrator."""

from collections.abc import Callable

from roundtable.store.rpc import INTEGRATOR, Call

PROPOSE = "integrator.propose"
REVISE = "integrator.revise"
VALIDATE = "integrator.validate"
APPLY = "integrator.apply"
POLICY = "integrator.policy"
SNAPSHOT = "integrator.snapshot"
TEST = "integrator.test"
LISTEN = "integrator.listen"
ROLL_BACK = "integrator.roll_back"
TIMEOUT_S = 600  # for a repository that is large, or a target that is being written


def wait_for(
    call: Call, job: int, is_abandoned: Callable[[], bool], still_waiting: Callable[[], None]
) -> None:
    """Raises the job's refusal. The job goes on if its caller leaves."""
    while not call(INTEGRATOR, LISTEN, job) and not is_abandoned():
        still_waiting()
