"""A reply with two different verdicts is invalid. One that repeats itself or quotes other JSON is not."""

import json

import pytest

from roundtable.agents.structured import parse_reply
from roundtable.core.errors import InvalidReply
from roundtable.workflows.debate.voting import read_ballot
from roundtable.workflows.pipeline.replies import Critique, Validation
from roundtable.workflows.team.replies import Ballot

APPROVE = '{"vote": "approve", "reason_md": "Fine."}'
REJECT = '{"vote": "reject", "reason_md": "It drops the check."}'


def checks(*met):
    each = [{"requirement": number, "met": it, "evidence": "e"} for number, it in enumerate(met, start=1)]
    return json.dumps({"checks": each})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("model", "one", "other"),
    [
        (Ballot, REJECT, APPROVE),
        (Ballot, '{"vote": "Veto"}', APPROVE),
        (Ballot, '{"vote": "rejected", "reason_md": "No."}', APPROVE),
        (Ballot, "{'vote': 'reject', 'reason_md': 'No.'}", APPROVE),
        (Ballot, "**Vote:** reject", APPROVE),
        (Ballot, '{"line": 1}\n' * 98 + REJECT, APPROVE),
        (Critique, '{"verdict": "revise"}', '{"verdict": "accept", "issues": []}'),
        (Validation, checks(True, False), checks(True, True)),
        (Validation, checks(True, False), checks(False, True)),
        (Validation, '{"requirement": 2, "met": false}', checks(True, True)),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_two_verdicts_are_invalid_in_either_order(model, one, other, order):
    with pytest.raises(InvalidReply, match=r"conflicting verdicts|required form"):
        parse_reply("\nOr, after a fix:\n".join([one, other][::order]), model)


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (Ballot, '{"vote": "reject", "reason_md": "No.", "vote": "approve"}'),
        (Ballot, f'{{"vote": "reject", "reason_md": "It says "hi"."}} Then: {APPROVE}'),
        (Ballot, APPROVE + '{"line": 1}' * 200 + REJECT),
        (Validation, checks(False)[:-3] + ', "met": true}]}'),
        (Validation, f"{checks(False)[:-2]} cut off. Mended, it would be {checks(True)}"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_repeated_key_or_broken_json_hides_no_verdict(model, text):
    with pytest.raises(InvalidReply, match="conflicting verdicts"):
        parse_reply(text, model)


@pytest.mark.parametrize(
    "text",
    [
        f'{{"vote": "Reject", "reason_md": "A draft."}} In full: {REJECT}',
        f'{REJECT} In short: {{"vote": "reject"}}\nVote: reject',
        f'It returns {{"admin": true}}. {REJECT} The test posts {{"vote": "up", "user": 3}}.',
        f'{REJECT} The fixture is {{"verdict": "accept", "poll": {{"vote": "approve"}}}}',
        f'The form is {{"vote": "approve | reject", "reason_md": "..."}}, so: {REJECT}',
        f'I was told:\n- "vote": "approve"; "approve_with_notes"; "revise"\n{REJECT}',
        f"<think>Perhaps {APPROVE}\nVote: approve? No.</think>{REJECT}",
        json.dumps(json.loads(REJECT) | {"later": f"I would say {APPROVE}\nVote: approve"}),
    ],
)
def test_one_verdict_stays_valid(text):
    assert parse_reply(text, Ballot) == Ballot(vote="reject", reason_md="It drops the check.")


def test_a_validator_may_repeat_its_mixed_findings():
    text = f'{checks(True, False)} Again: {checks("yes", False)} See {{"checks": ["lint"]}}'
    assert [check.met for check in parse_reply(text, Validation).checks] == [True, False]


@pytest.mark.parametrize("second", ['{"ranking": [%d, %d]}', "Ranking: %d, %d"])
@pytest.mark.parametrize("first", ['{"ranking": ["2", "1"], "reason": "r"}', "Ranking: 2 > 1"])
def test_a_debates_ballot_has_one_ranking(first, second):
    assert read_ballot(f"{first}\nSo:\n{second % (2, 1)}", 2).ranking == [2, 1]
    with pytest.raises(InvalidReply, match="conflicting"):
        read_ballot(f"{first}\nOr else:\n{second % (1, 2)}", 2)
