"""What each vendor's SDK sends for a prompt with cache points, and what such a call may cost."""

import pytest

from roundtable.agents.share import demand_of
from roundtable.config.schema import Price
from roundtable.providers.stream import reservation
from tests.support import turns
from tests.support.model import Error, Reply
from tests.support.prompt_cache import by_marks, marked

SHARED = ["a" * 100, "b" * 5000, "c" * 100]
CLAUDE, GPT, OLD_GPT = ("anthropic", "m"), ("openai_compat", "gpt-5.6-sol"), ("openai_compat", "gpt-4.1")
CLAUDE_BY_GATEWAY = ("openai_compat", "anthropic/claude-opus-5")


@pytest.fixture
def ask(model, tmp_path):
    def ask(sdk, name, shared=SHARED, settings=None, **fields):
        provider = {"type": "api", "sdk": sdk, "base_url": model.address, **(settings or {})}
        fields = {"cache_points": list(range(1, len(shared) + 1)), "reply_schema": turns.SCHEMA} | fields
        asked = turns.ask(provider, tmp_path, {}, [*shared, "Your task."], model=name, **fields)
        assert asked.failure is None
        assert model.requests[-1].prompt == "".join(shared) + "Your task."
        return asked

    return ask


def has_schema(request):
    return "verdict" in str(request.body)


@pytest.mark.parametrize("seat", [CLAUDE, CLAUDE_BY_GATEWAY, GPT])
def test_points_far_enough_in_are_marked_and_no_schema_precedes_them(ask, model, seat):
    ask(*seat)
    (request,) = model.requests
    assert marked(request) == ["".join(SHARED[:2]), "".join(SHARED)]
    assert not has_schema(request)
    assert ("prompt_cache_key" in request.body) == ("prompt_cache_breakpoint" in str(request.body))
    assert request.body.get("prompt_cache_options") == ({"mode": "explicit"} if seat == GPT else None)


def test_an_older_gpt_gets_one_key_for_prompts_that_start_alike_and_no_marks(ask, model):
    for shared in (SHARED, SHARED[:2], ["d" * 5000]):
        ask(*OLD_GPT, shared)
    first, second, other = (request.body["prompt_cache_key"] for request in model.requests)
    assert first == second != other
    assert not any(marked(each) or has_schema(each) for each in model.requests)


@pytest.mark.parametrize(
    ("seat", "options"),
    [
        (("openai_compat", "gpt-oss-120b"), {}),
        (("gemini", "m"), {}),
        (("ollama", "m"), {}),
        (CLAUDE, {"shared": ["short"]}),
        (CLAUDE, {"settings": {"prompt_cache": False}}),
    ],
)
def test_any_other_request_is_plain_text_with_its_schema(ask, model, seat, options):
    ask(*seat, **options)
    (request,) = model.requests
    assert has_schema(request)
    assert "cache" not in str(request.body)


@pytest.mark.parametrize(
    ("seat", "refusal"),
    [
        (CLAUDE, "messages.0.content.0.cache_control: Extra inputs are not permitted"),
        (CLAUDE_BY_GATEWAY, "messages[0].content must be a string"),
        (GPT, "Unrecognized request argument supplied: prompt_cache_options"),
    ],
)
def test_a_server_that_refuses_the_marks_is_asked_without_them_from_then_on(ask, model, seat, refusal):
    model.script(None, Error(400, refusal), "pong")
    for _ in range(2):  # refusals are remembered by `max_tokens` too, and other tests reuse the port
        ask(*seat, agent={"max_tokens": 777})
    assert [("cache" in str(each.body), has_schema(each)) for each in model.requests] == [
        (True, False),
        (False, True),
        (False, True),
    ]


@pytest.mark.parametrize("growth", [1, 19, 20, 45])
def test_claude_finds_a_long_history_again_with_four_marks(ask, model, growth):
    history = ["topic " * 1000, *(f"remark {number}\n" for number in range(30 + growth))]
    ask(*CLAUDE, history[:-growth])
    ask(*CLAUDE, history)
    first, second = by_marks(model.requests)
    assert second.read == first.written > 6000


@pytest.mark.parametrize(("cache_write", "rate"), [(None, 2.5), (4, 4)])
def test_reads_and_writes_have_their_own_prices(ask, model, cache_write, rate):
    model.script(None, Reply("pong", usage=(1000, 0, 500), extra_usage={"cache_creation_input_tokens": 800}))
    asked = ask(*CLAUDE_BY_GATEWAY, price=Price(input=2, output=9, cached_input=0.2, cache_write=cache_write))
    assert asked.usage.cost_usd == pytest.approx((200 * 2 + 800 * rate + 500 * 0.2) / 1e6)


@pytest.mark.parametrize(("seat", "rate"), [(CLAUDE, 2.5), (GPT, 2.5), (OLD_GPT, 2)])
def test_a_call_reserves_enough_to_write_its_whole_prompt(ask, seat, rate):
    turn = ask(*seat, price=Price(input=2, output=0)).turn
    expected = pytest.approx(len(turn.text) // 4 * rate / 1e6)
    assert reservation(turn).cost_usd == expected
    assert demand_of(turn, 1).usage.cost_usd == expected
