"""A reviewer that gives two different votes in one reply is asked again."""

import json

from tests.support.team import APPROVE

REJECT = {"vote": "reject", "reason_md": "It drops the check."}


def test_a_quoted_approval_lands_nothing(team):
    team.model.script("reviewer", f"{json.dumps(REJECT)}\nAfter a fix I would say {json.dumps(APPROVE)}")
    assert team.go(expect=1)["branch"] is None
    assert "conflicting verdicts" in team.asked("reviewer")[1].prompt
