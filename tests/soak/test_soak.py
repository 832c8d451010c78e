import json

import pytest

from tests.soak import history
from tests.soak.soaking import soak
from tests.support.sandboxes import podman  # noqa: F401


@pytest.mark.long
def test_a_short_soak_leaves_a_sound_history(tmp_path, podman):  # noqa: F811
    outcome = soak(tmp_path, 60, seed=2, sandbox="container", podman=podman)
    assert not outcome.faults, "\n".join(outcome.figures + outcome.faults)


def test_the_check_of_grants_finds_a_conflict():
    def event(type, claim_id, agent, resource):
        claim = {"claim_id": claim_id, "agent_id": agent, "resource_id": resource, "claim_type": "write"}
        return 0, f"claim.{type}", json.dumps(claim)

    first, second = ("1", "ann", "glob:c/*/1"), ("2", "bob", "directory:c/a")
    assert list(history.no_grant_conflicts([event("granted", *first), event("granted", *second)]))
    in_turn = [event("granted", *first), event("released", *first), event("granted", *second)]
    assert not list(history.no_grant_conflicts(in_turn))
