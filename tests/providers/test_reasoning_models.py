"""Models that think before they reply: their effort, their temperature, and room for the thinking."""

import json

import pytest

from tests.support import turns
from tests.support.model import Error, Reply

SDKS = ["openai_compat", "anthropic", "gemini", "ollama"]
ONLY_THOUGHT = Reply(thinking="Let me see. ", finish="length", usage=(100, 4096, 0))


@pytest.fixture
def ask(model, tmp_path):
    def ask(sdk, *replies, name=tmp_path.name, **agent):
        model.script(None, *replies)
        provider = {"type": "api", "sdk": sdk, "base_url": model.address}
        return turns.ask(provider, tmp_path, {}, model=name, agent=agent, reply_schema=turns.SCHEMA)

    return ask


def bodies(model):
    return [json.dumps(request.body) for request in model.requests]


def output_limits(model, role):
    return [request.body["max_tokens"] for request in model.requests if request.role == role]


@pytest.mark.parametrize(
    ("sdk", "sent", "refusal"),
    [
        ("openai_compat", '"reasoning_effort": "low"', "Unrecognized request argument: reasoning_effort"),
        ("anthropic", '"output_config": {"effort": "low"', "output_config.effort: not for this model"),
        ("gemini", '"LOW"', "Thinking is not enabled for this model"),
        ("ollama", '"think": "low"', '"smol" does not support thinking'),
    ],
)
def test_effort_is_sent_and_is_left_out_if_the_model_refuses_it(ask, model, sdk, sent, refusal):
    assert ask(sdk, Error(400, refusal), "ok", effort="low").text == "ok"
    first, second = bodies(model)
    assert (sent in first, sent in second, "verdict" in second) == (True, False, True)
    assert ask(sdk, "ok", effort="high").text == "ok"
    assert "high" in bodies(model)[-1].lower()


def test_a_gemini_model_that_has_no_thinking_level_gets_a_budget(ask, model):
    assert ask("gemini", Error(400, "Thinking level is not supported"), "ok", effort="low").text == "ok"
    assert list(model.requests[-1].body["generationConfig"]["thinkingConfig"].values()) == [1024]


@pytest.mark.parametrize(
    ("sdk", "name", "agent", "sent"),
    [
        ("gemini", "gemini-3-pro-preview", {}, None),
        ("gemini", "gemini-3-pro-preview", {"temperature": 0.2}, "0.2"),
        ("gemini", "gemini-2.0-flash", {}, "0.2"),
        ("openai_compat", "google/gemini-3-flash", {}, None),
        ("openai_compat", "gpt-5.5", {}, None),
        ("openai_compat", "gpt-4o", {}, "0.2"),
        ("openai_compat", "unknown", {"effort": "low"}, None),
        ("anthropic", "claude-sonnet-5-6", {}, None),
        ("ollama", "qwen3:8b", {}, None),
        ("ollama", "qwen3:8b", {"temperature": 0}, "0.0"),
    ],
)
def test_a_reasoning_model_gets_a_temperature_only_if_the_user_sets_one(ask, model, sdk, name, agent, sent):
    assert ask(sdk, "ok", name=name, **agent).text == "ok"
    (body,) = bodies(model)
    assert f'"temperature": {sent}' in body if sent else "temperature" not in body


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (ONLY_THOUGHT, "cut_while_thinking"),
        (Reply(finish="length"), "cut_while_thinking"),
        (
            Reply('{"ver', thinking="Hmm. " * 3000, finish="length", usage=(100, 4096, 0)),
            "cut_while_thinking",
        ),
        (Reply("<think>Let me see", finish="length"), "cut_while_thinking"),
        (Reply("On and on", thinking="Hmm.", finish="length"), None),
    ],
)
def test_a_reply_cut_while_thinking_is_told_from_one_that_is_too_long(ask, sdk, reply, code):
    failure = ask(sdk, reply).failure
    assert (failure.kind, failure.code) == ("invalid_output", code)


def test_it_is_asked_again_with_more_room_and_may_still_be_repaired(project, model):
    hidden = {"completion_tokens_details": {"reasoning_tokens": 16_000}}
    model.script("critic", ONLY_THOUGHT, Reply('{"ver', finish="length", extra_usage=hidden), "no JSON", None)
    project.run()
    assert output_limits(model, "critic") == [4096, 16_384, 64_000, 64_000]
    assert ["could not be used" in prompt for prompt in model.prompts("critic")] == [False] * 3 + [True]
    assert output_limits(model, "engineer") == [4096]


def test_a_model_that_never_stops_thinking_is_given_up_on(project, model):
    model.script("proposer", ONLY_THOUGHT)
    assert "lower its effort" in project.run(expect=1).report
    assert output_limits(model, "proposer") == [4096, 16_384, 64_000]


def test_more_room_stays_within_the_budget_and_is_kept_at_a_resume(project, model):
    model.script(
        "proposer", lambda request: Reply(finish="length", usage=(500, request.body["max_tokens"], 0))
    )
    project.config["budget"] = {"max_tokens": 12_000}
    assert project.run(expect=3)["halted_by"] == "max_tokens"
    first, second = output_limits(model, "proposer")
    assert first < second < 12_000 - first
    model.script("proposer", None)
    project.config["budget"] = {"max_tokens": 100_000}
    project.run("--resume")
    assert output_limits(model, "proposer")[2:] == [16_384]
