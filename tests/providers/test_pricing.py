"""What a call is charged: every token, at the user's price, the provider's own figure or the list price."""

import json
import os
import socket

import genai_prices
import pytest

from roundtable.config.backends import CLIS, SDKS
from roundtable.config.provider import Provider
from roundtable.config.schema import Agent, Price
from roundtable.providers import cli_for, price_table
from roundtable.providers.price_table import list_price
from roundtable.providers.request_factory import RequestFactory, price_warnings
from tests.support import turns
from tests.support.model import Reply

OPUS, HAIKU = "claude-opus-5-6", "claude-haiku-5-5"


def listed(model, fresh=0, output=0, reads=0, writes=0):
    """The cost as the library itself works it out."""
    usage = genai_prices.Usage(
        input_tokens=fresh + reads + writes,
        output_tokens=output,
        cache_read_tokens=reads,
        cache_write_tokens=writes,
    )
    return pytest.approx(float(genai_prices.calc_price(usage, model).total_price))


@pytest.fixture
def ask_api(model, tmp_path):
    def ask(reply, name="m", sdk="openai_compat", **fields):
        model.script(None, reply)
        provider = {"type": "api", "sdk": sdk, "base_url": model.address}
        return turns.ask(provider, tmp_path, {}, model=name, **fields).usage

    return ask


@pytest.fixture
def ask_cli(tmp_path):
    def ask(cli, *events, model="", **fields):
        (tmp_path / "events").write_text("".join(f"{json.dumps(event)}\n" for event in events))
        program = tmp_path / cli
        program.write_text(f"#!/bin/sh\necho \"$@\" >'{tmp_path}/arguments'; cat '{tmp_path}/events'\n")
        program.chmod(0o755)
        provider, env = {"type": "cli", "cli": cli, "binary": str(program)}, {"PATH": os.defpath}
        return turns.ask(provider, tmp_path, env | {"HOME": str(tmp_path)}, model=model, **fields).usage

    return ask


def claude_result(main, cost=0, **by_model):
    """Claude Code's last event. Each count is (input, output, cache reads, cache writes)."""
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    camel = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    models = {
        {"opus": OPUS, "haiku": HAIKU}[name]: dict(zip(camel, used, strict=False))
        for name, used in by_model.items()
    }
    usage = dict(zip(names, main, strict=False))
    return {
        "type": "result",
        "result": "Said.",
        "session_id": "s",
        "total_cost_usd": cost,
        "usage": usage,
        "modelUsage": models,
    }


def test_claudes_subagents_are_counted(ask_cli):
    result = claude_result((15_000, 5000), 1.5, opus=(115_000, 5000, 70), haiku=(200_000, 60_000, 0, 40_000))
    usage = ask_cli("claude", result)
    assert (usage.tokens, usage.cached_tokens, usage.cost_usd, usage.cost_estimated) == (
        420_000,
        70,
        1.5,
        False,
    )


def test_the_users_prices_win_for_each_model_and_for_cache_writes(ask_cli):
    prices = {
        OPUS: Price(input=1, output=2, cached_input=0.5, cache_write=4),
        HAIKU: Price(input=0.1, output=0),
    }
    million = 10**6
    result = claude_result((million,), 99, opus=(million,) * 4, haiku=(million, 0, 0, million))
    assert ask_cli("claude", result, other_prices=prices).cost_usd == pytest.approx(7.5 + 0.2)


@pytest.mark.parametrize(
    ("second", "tokens", "cost"),
    [
        (claude_result((10, 1), 5, opus=(110, 11), haiku=(1500, 0)), 511, 2),
        (claude_result((10, 1), 4, opus=(10, 1), haiku=(5000, 0)), 5011, 4),  # it has lost the first call
    ],
)
def test_a_resumed_claude_is_charged_only_for_the_new_call(ask_cli, tmp_path, second, tokens, cost):
    session = {"mode": "agent", "session_file": tmp_path / "session"}
    ask_cli("claude", claude_result((100, 10), 3, opus=(100, 10), haiku=(1000, 0)), **session)
    usage = ask_cli("claude", second, **session)
    assert (usage.tokens, usage.cost_usd) == (tokens, cost)


def test_a_session_saved_without_each_models_tokens_is_not_charged_twice(ask_cli, tmp_path):
    saved = {"cli": "claude", "folder": str(tmp_path), "id": "s", "tokens": [0, 0, 0], "cost_usd": 3}
    (tmp_path / "session").write_text(json.dumps(saved))
    result = claude_result((10, 1), 5, opus=(110, 11))
    usage = ask_cli("claude", result, mode="agent", session_file=tmp_path / "session")
    assert (usage.tokens, usage.cost_usd) == (11, 2)


def test_a_claude_that_breaks_off_is_charged_once_for_each_message(ask_cli):
    def message(id, model):
        usage = {"input_tokens": 100, "cache_creation_input_tokens": 1000, "cache_read_input_tokens": 5000}
        return {"type": "assistant", "message": {"id": id, "model": model, "usage": usage}}

    usage = ask_cli("claude", *[message("a", OPUS), message("b", HAIKU)] * 2)
    each = [listed(model, 100, reads=5000, writes=1000).expected for model in (OPUS, HAIKU)]
    assert (usage.tokens, usage.cost_usd, usage.cost_estimated) == (2200, pytest.approx(sum(each)), True)


@pytest.mark.parametrize(("priced", "is_told"), [("gpt-5.5", True), (OPUS, False)])
def test_claude_is_told_the_cost_limit_unless_the_user_has_priced_its_models(
    ask_cli, tmp_path, priced, is_told
):
    ask_cli("claude", allowance={"cost_usd": 2.5}, other_prices={priced: Price(input=0, output=0)})
    assert ("--max-budget-usd 2.5" in (tmp_path / "arguments").read_text()) == is_told


def test_codex_is_charged_for_reasoning_and_for_its_cache(ask_cli):
    counts = {"input_tokens": 900, "cached_input_tokens": 500, "cache_write_input_tokens": 300}
    ended = {"type": "turn.completed", "usage": counts | {"output_tokens": 40, "reasoning_output_tokens": 30}}
    usage = ask_cli("codex", ended, model="gpt-5.6")
    assert (usage.tokens, usage.cost_usd) == (440, listed("gpt-5.6", 100, 40, 500, 300))


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
    ],
)
def test_openrouters_cost_wins_over_the_list_price(ask_api, reported, cost, whole):
    usage = ask_api(Reply("Said.", whole=whole, extra_usage=reported), "openai/gpt-5.5")
    assert (usage.cost_usd, usage.cost_estimated) == (cost, False)


@pytest.mark.parametrize("cost", [-1, "0.25", None, {"total": 1}, 1e300])
def test_a_cost_that_makes_no_sense_is_ignored(ask_api, cost):
    assert ask_api(Reply("Said.", extra_usage={"cost": cost}), "gpt-5.5").cost_usd == listed(
        "gpt-5.5", 100, 20, 40
    )


def test_the_users_price_wins_over_the_providers_and_the_lists(ask_api):
    usage = ask_api(Reply("Said.", extra_usage={"cost": 9}), "gpt-5.5", price=Price(input=0, output=50_000))
    assert (usage.cost_usd, usage.cost_estimated) == (1, False)


@pytest.mark.parametrize("prompt", [1000, 400_000])  # a long prompt has its own price
@pytest.mark.parametrize("sdk", [name for name, sdk in SDKS.items() if sdk.default_model])
def test_each_apis_default_model_is_charged_its_list_price(ask_api, sdk, prompt):
    name = SDKS[sdk].default_model
    usage = ask_api(Reply("Said.", usage=(prompt, 200, 300)), name, sdk)
    assert (usage.cost_usd, usage.cost_estimated) == (listed(name, prompt, 200, 300), True)


@pytest.mark.parametrize(
    ("sdk", "name", "cost"),
    [
        ("ollama", "gpt-oss-20b", 0),
        ("ollama", "gpt-oss:120b-cloud", None),
        ("openai_compat", "gpt-oss-20b", None),
        ("openai_compat", "deepseek-chat", None),
    ],
)
def test_a_model_on_the_users_own_server_is_not_given_a_vendors_price(ask_api, sdk, name, cost):
    usage = ask_api("Said.", name, sdk)
    assert (usage.cost_usd, usage.cost_estimated) == (cost, False)


def test_the_table_knows_a_host_by_its_address_and_uses_no_network(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    price_table._find.cache_clear()
    assert list_price("deepseek-chat", "https://api.deepseek.com/v1").output > 0
    assert list_price("deepseek-chat", "https://models.example.com/v1") is None


def template(tmp_path, cli, model="", **keys):
    providers = {cli: Provider(type="cli", cli=cli, **keys)}
    factory = RequestFactory(providers, {}, {"HOME": str(tmp_path)}, tmp_path, print)
    return factory.templates(Agent(provider=cli, model=model), lambda _: "answer")[0]


@pytest.mark.parametrize("cli", [name for name, cli in CLIS.items() if cli.vendor])
def test_a_vendors_cli_has_a_price_with_no_model_and_with_each_alias(tmp_path, cli):
    for alias in {"", *cli_for(Provider(type="cli", cli=cli)).model_aliases}:
        assert list_price(template(tmp_path, cli, alias).presumed_model).output > 0


@pytest.mark.parametrize(
    ("settings", "arguments", "model"),
    [
        ('model = "gpt-5.4-mini"\n', [], "gpt-5.4-mini"),
        ('\ufeffmodel = "gpt-5.4-mini"\r\n', [], "gpt-5.4-mini"),
        ('model = "gpt-5.4-mini"\n', ["-m", "o3"], "o3"),
        ("", ["-c", 'model="o3"'], "o3"),
        ("not toml", ["-c", 'model_provider="mine"'], "gpt-6.3-astra"),
        ("", ["--oss"], ""),
    ],
)
def test_codex_is_priced_as_the_model_that_its_settings_choose(tmp_path, settings, arguments, model):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_bytes(settings.encode())
    assert template(tmp_path, "codex", extra_args=arguments).presumed_model == model


def test_only_seats_that_cannot_be_priced_are_said_to_be_outside_the_cap(tmp_path):
    seats = {
        "a": ("codex", ""),
        "b": ("codex", "gpt-next"),
        "c": ("claude", "claude-next"),
        "d": ("opencode", ""),
    }
    [warning] = price_warnings({seat: [template(tmp_path, *choice)] for seat, choice in seats.items()})
    assert "no price for b (gpt-next), d (opencode):" in warning.replace(" and d", ", d")
    assert "outside the total and max_cost_usd" in warning


def test_codex_with_no_model_is_inside_the_cap_that_new_writes_and_its_cost_is_labelled(project):
    events = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "no plan"}},
        {"type": "turn.completed", "usage": {"output_tokens": 1_000_000}},
    ]
    program = project.bin / "codex"
    program.write_text("#!/bin/sh\n" + "".join(f"echo '{json.dumps(event)}'\n" for event in events))
    program.chmod(0o755)
    project.cli("new", "--root", "repo")
    halted = project.cli("run", str(project.file), "--json", expect=3)
    assert (halted["halted_by"], halted["calls"]) == ("max_cost_usd", 1)
    assert (halted["cost_usd"], halted["cost_estimated"], halted["cost_partly_unknown"]) == (40, True, False)
    assert "no price" not in halted.stderr
    assert "$40.00 estimated (cap $10.00)" in halted.report
    assert "$40.00 estimated" in project.cli("runs", str(project.file)).stdout
    assert "~$40.00" in project.cli("report", str(project.file), "--html").stdout
