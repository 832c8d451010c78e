"""Seats that fail, windows that overflow, and caps."""

import json

import pytest

from tests.support.model import Error, Reply
from tests.support.table import Refusal, round_of, speaker
from tests.workflows.debate.helpers import debate, debate_of_three, outcome, report, turns_of

TOO_LONG = Error(400, "This model's maximum context length is 2000 tokens")


def at_length(request):
    return " ".join(f"{speaker(request)}{round_of(request)}x{at}" for at in range(300))


@pytest.mark.parametrize(
    ("failure", "calls", "reason"),
    [
        (Error(500, "boom"), 3, "boom"),
        (Error(401, "bad key"), 1, "bad key"),
        (Error(429, "usage limit reached"), 1, "usage limit"),
        (" ", 2, "empty"),
    ],
    ids=["outage", "no login", "usage limit", "empty"],
)
def test_a_seat_that_fails_is_recorded_and_skipped_and_asked_in_the_next_round(
    served, failure, calls, reason
):
    served.script(ann=[failure] * calls)
    result = outcome(served, debate(served, rounds=2)["sessionID"])
    assert (result["status"], turns_of(result)) == ("succeeded", [("bob", 1), ("ann", 2), ("bob", 2)])
    [skipped] = result["skipped"]
    assert (skipped["agent"], skipped["round"], reason in skipped["reason"]) == ("ann", 1, True)
    for prompt in served.prompts("bob")[0], served.prompts("observer")[0]:
        assert "## Round 1: ann\n```\n(no answer)" in prompt
        assert reason not in prompt


def test_a_turn_that_outlasts_the_default_timeout_is_skipped(served):
    served.config["debate"] = {"defaultTimeoutMs": 100}
    served.config["agents"]["ann"]["retries"] = 0
    served.config["agents"]["bob"]["timeout_s"] = 100
    served.script(ann=served.model.hold())
    assert "timed out after 0.1 s" in debate(served)["skipped"][0]["reason"]


def test_a_fallback_stands_in_and_a_cut_reply_stands(served):
    served.config["providers"]["spare"] = served.provider()
    served.config["agents"]["ann"] |= {"fallback": "spare", "fallback_model": "cat"}
    served.script(ann=Error(401), bob=Reply("Spaces, becau", finish="length"))
    served.model.requests.clear()
    result = outcome(served, debate(served, observer="bob")["sessionID"])
    assert [turn["text"] for turn in result["turns"]] == ["cat-says-1", "Spaces, becau"]
    assert result["notes"] == [
        "ann, round 1: spare answered in place of fake",
        "bob, round 1: the reply was cut off before its end",
    ]


def test_a_reply_cut_while_thinking_is_asked_for_again(served):
    served.script(bob=[Reply("<think>Tabs or", finish="length"), "Spaces."])
    result = outcome(served, debate(served)["sessionID"])
    assert ([turn["text"] for turn in result["turns"]][1], result["notes"]) == ("Spaces.", [])


def test_the_built_in_observer_moves_on_to_the_next_debaters_model(served):
    served.script(observer=[Error(401)])
    result = debate(served)
    assert [request.body["model"] for request in served.model.requests[2:]] == ["ann", "bob"]
    assert result["notes"] == ["observer, round 1: fake (bob) answered in place of fake (ann)"]


def test_no_summary_is_invented_and_the_same_call_again_is_a_new_try(served):
    asked = {"prompt": "Anyone there?", "agents": ["ann", "bob"]}
    served.script(ann=[Error(401, "ann is out")], bob=[Error(401, "bob is out")])
    with pytest.raises(Refusal, match=r"(?s)no agent answered in round 1.*ann is out.*bob is out"):
        served.call("roundtable", **asked)
    assert served.speakers == ["ann", "bob"]
    assert served.call("roundtable", **asked)["summary"] == "They agree."


def test_a_failure_that_mcp_call_has_printed_is_not_given_again(served):
    asked = {"prompt": "Anyone at all?", "agents": ["ann", "bob"]}
    served.write({"../asked.json": json.dumps(asked)})
    served.script(ann=[Error(401)], bob=[Error(401)])
    served.cli("mcp", "call", "--tool", "roundtable", "--args-file", "../asked.json", expect=1)
    assert served.call("roundtable", **asked)["summary"] == "They agree."


@pytest.mark.parametrize("blind", [False, True])
def test_after_an_outage_a_resume_asks_everyone_again(served, blind):
    served.script(ann=[Error(401)], bob=[Error(401)], cat=[Error(401)])
    failed = served.debate(*["--blind"] * blind, agents="ann,bob,cat", expect=1)
    assert (failed["status"], failed["summary"], failed["turns"]) == ("failed", "", [])
    result = served.cli("debate", "--resume", failed["sessionID"], "--json").json
    assert (turns_of(result), result["skipped"]) == ([("ann", 1), ("bob", 1), ("cat", 1)], [])
    assert not any("(no answer)" in request.prompt for request in served.model.requests[3:])


def test_a_failed_observer_costs_no_turn_at_a_resume(served):
    served.script(bob=[Error(401)], observer=[Error(401)])
    with pytest.raises(Refusal, match="the observer gave no summary") as refusal:
        debate(served, observer="cat")
    result = served.cli("debate", "--resume", str(refusal.value).split()[1], "--json")
    assert (result["summary"], len(result["skipped"])) == ("They agree.", 1)
    assert served.speakers == ["ann", "bob", "observer", "observer"]


def test_history_past_a_window_is_compacted_and_the_transcript_says_so(served):
    served.config["providers"]["small"] = served.provider() | {"context_tokens": 3000}
    served.config["agents"]["bob"]["provider"] = "small"
    served.script(ann=at_length, bob=at_length)
    result = debate(served, rounds=3)
    last = served.prompts("bob")[-1]
    assert len(last) <= 6000
    assert all(words in last for words in ("Tabs or spaces?", "ann3x150", "characters left out"))
    assert "left out" not in served.prompts("ann")[-1]
    assert [note.split(": ")[0] for note in result["notes"]] == ["bob, round 2", "bob, round 3"]
    assert report(served, result["sessionID"]).count("Note: the history was compacted") == 2


def test_a_topic_that_fills_the_window_does_not_crowd_out_the_debate(served):
    served.config["providers"]["fake"]["context_tokens"] = 3000
    assert debate(served, "Read this. " * 600)["notes"] == []
    assert "ann-says-1" in served.prompts("bob")[0]


def test_a_window_that_is_smaller_than_was_thought_is_found_by_halving(served):
    served.script(ann=at_length, bob=lambda request: TOO_LONG if len(request.prompt) > 2500 else None)
    result = debate(served)
    assert (served.speakers, result["skipped"]) == (["ann", "bob", "bob", "observer"], [])
    assert "bob, round 1: the history was compacted" in result["notes"][0]


def test_a_topic_that_no_compaction_can_fit_is_not_sent_again_and_again(served):
    served.script(ann=TOO_LONG)
    assert "maximum context length" in debate(served)["skipped"][0]["reason"]
    assert served.speakers == ["ann", "bob", "observer"]


@pytest.mark.parametrize(
    ("budget", "cap"),
    [
        ({"max_calls": 3}, "max_calls"),
        ({"max_tokens": 360}, "max_tokens"),
        ({"max_cost_usd": 3}, "max_cost_usd"),
        ({"per_provider": {"fake": {"max_calls": 3}}}, "per_provider.fake.max_calls"),
    ],
)
def test_only_the_observer_passes_a_cap(served, budget, cap):
    served.write(
        {"prices.yaml": "".join(f"{name}: {{input: 10000, output: 0}}\n" for name in ("ann", "bob"))}
    )
    served.config |= {"budget": budget, "pricing": "prices.yaml"}
    result = debate(served, rounds=5)
    assert (result["status"], result["halted_by"], result["summary"]) == ("halted", cap, "They agree.")
    assert served.speakers == ["ann", "bob", "ann", "observer"]


def test_a_cap_holds_for_calls_that_are_made_at_once(served):
    served.config["budget"] = {"max_calls": 2}
    result = outcome(served, debate_of_three(served, blind=True, vote=True)["sessionID"])
    assert (result["halted_by"], len(result["turns"]), len(served.speakers)) == ("max_calls", 2, 3)
    assert "There was no vote: the debate stopped before it." in result["summary"]


def test_a_cap_stops_a_reply_that_never_ends(served):
    served.config["budget"] = {"max_tokens": 2000}
    served.script(bob=Reply(endless=True))
    result = outcome(served, debate(served)["sessionID"])
    assert (result["halted_by"], turns_of(result)) == ("max_tokens", [("ann", 1)])


def test_a_halted_debate_exits_3_and_resumes_under_a_higher_cap(served):
    served.config["budget"] = {"max_calls": 1}
    served.script(observer=["So far, ann."])
    halted = served.debate("--save", "verdict.md", expect=3)
    assert "raise budget.max_calls" in halted.stderr
    assert (served.repo / "verdict.md").read_text() == "So far, ann.\n"
    del served.config["budget"]
    served.save()
    assert served.cli("debate", "--resume", halted["sessionID"], "--json")["status"] == "succeeded"
    assert (served.repo / "verdict.md").read_text() == "They agree.\n"
    assert served.speakers == ["ann", "observer", "bob", "observer"]
    debate(served, "More?", sessionID=halted["sessionID"])
    assert not any("So far, ann." in request.prompt for request in served.model.requests)
