"""A debate with a vote on the real embedded model, which is downloaded on first use."""

import re

import pytest

from roundtable.config.backends import DEFAULT_LOCAL_MODEL
from roundtable.providers.local.weights import gguf_for

pytestmark = pytest.mark.long

PERSONAS = {
    "ann": "You care most about simplicity.",
    "bob": "You care most about speed.",
    "cat": "You care most about keeping data safe.",
}
TOPIC = "Should a small to-do app keep its data in SQLite or in a JSON file?"


def test_three_agents_debate_and_vote(table):
    weights = gguf_for(DEFAULT_LOCAL_MODEL, print)  # from the user's cache, as the test's home has none
    table.config["providers"] = {"embedded": {"type": "local", "model": str(weights)}}
    table.config["agents"] = {
        name: {"provider": "embedded", "prompt": persona, "temperature": 0, "max_tokens": 120}
        for name, persona in PERSONAS.items()
    }

    result = table.debate("--vote", prompt=TOPIC, agents=",".join(PERSONAS))

    assert (result["status"], result["skipped"], result["cost_usd"]) == ("succeeded", [], 0)
    assert [turn["agent"] for turn in result["turns"]] == list(PERSONAS)
    observers_words, _, tally = result["summary"].partition("## Vote")
    for words in [*(turn["text"] for turn in result["turns"]), observers_words]:
        assert re.search("sqlite|json", words, re.IGNORECASE), words
    ballots = {ballot["agent"]: ballot["ranking"] for ballot in result["vote"]["ballots"]}
    assert ballots.keys() == PERSONAS.keys()
    assert all(ranking and voter not in ranking for voter, ranking in ballots.items())
    assert all(f"- {name}: mean rank" in tally for name in PERSONAS)
