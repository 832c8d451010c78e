import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.agents.replies import Implementation
from roundtable.agents.retry import next_retry
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.config.schema import Agent
from roundtable.core.errors import Halted, InvalidReply
from roundtable.journal.records import Attempt, Failure
from roundtable.workflows.pipeline.replies import Critique, Summary

prose = st.text(st.characters(exclude_characters='"', exclude_categories=["Cs"]))


@given(prose, st.text(), prose)
def test_json_is_found_in_any_prose(before, summary, after):
    text = f"{before}\n```json\n{json.dumps({'summary': summary, 'extra': {'summary': 1}})}\n```\n{after}"
    assert parse_reply(text, Summary).summary == summary


def test_the_last_object_with_a_field_of_the_reply_is_the_reply():
    text = '{"level": "info"} {"issues": 1}? No: {"verdict": "Accept", "issues": null} {"done": 1}'
    assert parse_reply(text, Critique) == Critique(verdict="accept")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("Looks good to me!", "no JSON object"),
        ('{"plan": {"summary": "inner"}, "rest": ', "not valid"),
        ('Draft: {"summary": "met"} No, wait: {"summary": "not "met""}', "not valid"),
        ('{"summary": 3}', "summary: Input should be a valid string"),
        ('{"summary": "\\ud800"}', "required form"),
        ('{"a":' * 200_000, "nested too deeply"),
        ('{"' * 1_000_000, "not valid"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_reply_says_why(text, says):
    with pytest.raises(InvalidReply, match=says):
        parse_reply(text, Summary)


def test_schemas_suit_the_vendors_strict_modes():
    schema = strict_schema(Implementation)
    assert schema["required"] == ["summary", "files", "edits", "delete"]
    assert schema["properties"]["files"]["items"]["additionalProperties"] is False
    assert "$ref" not in json.dumps(schema)


def failed(kind, retry_at=None):
    failure = Failure(kind=kind, message="", retry_at=retry_at)
    return Attempt.model_construct(
        status="failed", failure=failure, ignored_for_retry=False, ended_at=100, provider="p"
    )


def test_outages_back_off_3_9_27_unless_the_provider_names_a_time():
    agent = Agent(provider="p", retries=3)
    moves = [next_retry([failed("transient")] * n, agent) for n in range(5)]
    assert [move and move.not_before for move in moves] == [0, 103, 109, 127, None]
    assert next_retry([failed("transient", retry_at=101)], agent).not_before == 101


@pytest.mark.parametrize("kind", ["no_login", "rejected", "usage_limit"])
def test_what_would_fail_again_is_not_retried(kind):
    assert next_retry([failed(kind)], Agent(provider="p")) is None


def test_a_usage_limit_waits_or_halts_as_told():
    limit = [failed("usage_limit", retry_at=5000)]
    assert next_retry(limit, Agent(provider="p", on_usage_limit="wait")).not_before == 5000
    with pytest.raises(Halted):
        next_retry(limit, Agent(provider="p", on_usage_limit="halt"))
