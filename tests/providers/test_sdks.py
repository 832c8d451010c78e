"""The four vendors' SDKs against the loopback model."""

import email.utils
import json
import socket
import struct
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import turns
from tests.support.model import Error, Reply
from tests.support.project import KEY

SDKS = ["openai_compat", "anthropic", "gemini", "ollama"]
every_sdk = pytest.mark.parametrize("sdk", SDKS)


@pytest.fixture
def ask(sdk, model, tmp_path):
    def ask(*replies, address=model.address, **fields):
        model.script(None, *replies)
        provider = {"type": "api", "sdk": sdk, "base_url": address, "api_key_env": "K"}
        return turns.ask(provider, tmp_path, {"K": f"{KEY}\n"}, model=tmp_path.name, **fields)

    return ask


@every_sdk
def test_an_answer_with_its_usage(ask, sdk, model):
    asked = ask("héllo 😀", reply_schema=turns.SCHEMA, agent={"temperature": 0.7, "max_tokens": 321})
    assert (asked.text, asked.usage.estimated) == ("héllo 😀", False)
    assert asked.tokens == (100, 20, 0 if sdk == "ollama" else 40)
    (request,) = model.requests
    assert request.prompt == "Say hello."
    assert any(value.endswith(KEY) for value in request.headers.values())
    for sent in ("0.7", "321", '"verdict"'):
        assert sent in json.dumps(request.body)


@every_sdk
@pytest.mark.parametrize(
    ("reply", "kind", "says"),
    [
        (Error(500), "transient", "`fallback`"),
        (Error(429), "transient", "429"),
        (Reply("half", finish=None), "transient", "broke off"),
        (Error(429, "You exceeded your current quota"), "usage_limit", "does not say when it resets"),
        (Error(503, "Over the daily cap; try again in 6h12m"), "usage_limit", "It resets at"),
        (Error(401), "no_login", "Put a valid key in K"),
        (Error(404, "no such model"), "rejected", "Check the agent's `model`"),
        (Reply("cut", finish="length"), "invalid_output", "cut off at 4096 tokens"),
    ],
)
def test_failures_share_one_vocabulary_and_the_sdk_never_retries(ask, model, reply, kind, says):
    asked = ask(reply)
    assert (asked.kind, len(model.requests)) == (kind, 1)
    assert says in asked.failure.message
    assert (asked.usage.tokens == 0) == isinstance(reply, Error)


@pytest.mark.parametrize("sdk", SDKS[:3])
def test_a_refusal_is_not_retried_and_is_paid_for(ask):
    asked = ask(Reply("I will not.", finish="refusal"))
    assert (asked.kind, asked.usage.tokens) == ("rejected", 120)
    assert "the model refused" in asked.failure.message


@every_sdk
@pytest.mark.parametrize(("wait_s", "kind"), [(20, "transient"), (7200, "usage_limit")])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_kept_and_a_long_one_is_a_usage_limit(ask, wait_s, kind, as_date):
    before = time.time()
    value = email.utils.formatdate(before + wait_s, usegmt=True) if as_date else str(wait_s)
    failure = ask(Error(429, headers={"retry-after": value})).failure
    assert failure.kind == kind
    assert before - 1 <= failure.retry_at - wait_s <= time.time()
    assert ("It resets at" in failure.message) == (kind == "usage_limit")


@pytest.mark.parametrize("sdk", ["gemini"])
@pytest.mark.parametrize(
    ("quota", "kind"), [("RequestsPerMinute", "transient"), ("RequestsPerDay", "usage_limit")]
)
def test_googles_quotas_are_told_apart(ask, quota, kind):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "17s"}]
    failure = ask(Error(429, "You exceeded your current quota", extra={"details": details})).failure
    assert (failure.kind, failure.retry_at is not None) == (kind, True)


@every_sdk
def test_missing_usage_is_estimated(ask):
    usage = ask(Reply("x" * 400, usage=None), prompt="y" * 800).usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (200, 100, True)


@every_sdk
def test_what_a_model_rejects_is_left_out_from_then_on(ask, model):
    def fussy(request):
        sent = json.dumps(request.body)
        if "temperature" in sent:
            return Error(400, "Unsupported value: 'temperature'")
        return Error(400, "This model does not take a schema") if "verdict" in sent else "fine"

    assert [ask(fussy, reply_schema=turns.SCHEMA).text for _ in range(2)] == ["fine", "fine"]
    assert len(model.requests) == 3 + 1


@pytest.mark.parametrize(
    ("sdk", "name"),
    [("openai_compat", "max_tokens"), ("gemini", "maxOutputTokens"), ("ollama", "num_predict")],
)
def test_a_rejected_output_cap_is_renamed_or_dropped(ask, sdk, model, name):
    assert (
        ask(
            lambda request: Error(400, f"{name} is not supported") if name in str(request.body) else "ok"
        ).text
        == "ok"
    )
    assert model.requests[-1].body.get("max_completion_tokens") == (4096 if sdk == "openai_compat" else None)


@every_sdk
def test_a_timeout_and_a_cap_stop_a_call_in_flight(ask, model):
    assert ask(model.hold(), agent={"timeout_s": 0.2}).kind == "timeout"
    stopped = ask(Reply(endless=True), allowance={"tokens": 500})
    assert (stopped.kind, stopped.usage.tokens > 500) == ("stopped", True)


@every_sdk
def test_a_server_that_is_not_there_is_named(ask):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        failure = ask("", address=address.replace("//", "//me:password@")).failure
    assert failure.kind == "transient"
    assert f"cannot reach {address}" in failure.message


@every_sdk
def test_a_server_that_resets_the_connection_is_reported_with_that_reason(ask):
    def reset():
        with server.accept()[0] as connection:
            connection.recv(2**16)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=reset, daemon=True).start()
        failure = ask("", address=f"http://127.0.0.1:{server.getsockname()[1]}").failure
    assert failure.outage == "provider_down"
    assert "Connection reset by peer" in failure.message


@pytest.mark.parametrize("sdk", ["openai_compat"])
def test_a_server_that_does_not_stream(ask):
    asked = ask(Reply("whole", whole=True))
    assert (asked.text, asked.tokens) == ("whole", (100, 20, 40))


@pytest.mark.parametrize("sdk", ["ollama"])
def test_ollamas_window_is_made_to_fit_the_prompt(ask, model):
    ask("ok", prompt="x" * 60_000)
    assert model.requests[0].body["options"]["num_ctx"] == 32768


@pytest.mark.parametrize("sdk", ["ollama"])
def test_ollama_is_told_not_to_cut_a_prompt_and_gets_a_larger_window_once(ask, model):
    too_long = Error(400, "the input length exceeds the context length")  # as Ollama 0.24.0 says it
    assert ask(too_long, "ok", prompt="7" * 60_000).text == "ok"
    assert ask(too_long, prompt="7" * 60_000).failure.code == "context_overflow"
    assert [request.body["options"]["num_ctx"] for request in model.requests] == [32768, 65536] * 2
    assert {request.body["truncate"] for request in model.requests} == {False}


@pytest.mark.parametrize(
    ("sdk", "read"), [*((sdk, 4096) for sdk in SDKS), ("ollama", 8195), ("ollama", 32768)]
)
def test_a_prompt_that_the_server_cut_without_a_word_is_noticed(ask, read):
    failure = ask(Reply("a guess", usage=(read, 20, 0)), prompt="word " * 12_000).failure
    assert (failure.kind, failure.code) == ("rejected", "context_overflow")
    assert f"cut the prompt to {read:,} tokens" in failure.message


@pytest.mark.parametrize("sdk", ["openai_compat"])
@pytest.mark.parametrize("prompt", ["word " * 4000, f"x{' ' * 40}" * 2000], ids=["prose", "spaces"])
def test_a_whole_prompt_may_be_the_size_of_a_window(ask, prompt):
    assert ask(Reply("ok", usage=(4096, 20, 0)), prompt=prompt).text == "ok"


@pytest.mark.parametrize("sdk", ["gemini"])
@pytest.mark.parametrize(
    ("suffix", "start"),
    [("", "/v1beta/"), ("/v1beta/", "/v1beta/"), ("/v1", "/v1/"), ("/google/v1alpha", "/google/v1alpha/")],
)
def test_gemini_is_asked_on_v1beta_unless_the_address_names_a_version(ask, model, suffix, start):
    assert ask("ok", address=model.address + suffix).text == "ok"
    assert model.requests[0].path.startswith(f"{start}models/")


def test_geminis_default_model_is_asked_for_where_it_exists(project, model):
    project.config["providers"]["fake"] |= {"sdk": "gemini", "base_url": model.address}
    for agent in project.config["agents"].values():
        del agent["model"]
    project.run()
    for request in model.requests:
        assert request.path.startswith("/v1beta/models/gemini-flash-latest:")
        assert "temperature" not in request.body["generationConfig"]


@every_sdk
def test_the_query_of_an_address_is_sent_after_the_path(ask, model):
    assert ask("ok", address=f"{model.address}/team/?tenant=a%2Fb").text == "ok"
    sent = urlsplit(model.requests[0].path)
    assert (sent.path.startswith("/team/"), parse_qs(sent.query)["tenant"]) == (True, ["a/b"])


@pytest.mark.parametrize("sdk", ["openai_compat"])
@pytest.mark.parametrize("end", ["", "/", "/chat/completions"])
def test_an_azure_deployment(ask, model, end):
    assert ask("ok", address=f"{model.address}/openai/deployments/d{end}?api-version=2024-10-21").text == "ok"
    (request,) = model.requests
    assert request.path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == KEY


@pytest.mark.parametrize(
    ("sdk", "finish", "kind"),
    [
        ("openai_compat", "insufficient_system_resource", "transient"),
        ("openai_compat", "error", "transient"),
        ("openai_compat", "model_length", "invalid_output"),
        ("openai_compat", "sensitive", "rejected"),
        ("openai_compat", "eos", None),
        ("anthropic", "schema_enforcement_failed", "invalid_output"),
        ("anthropic", "model_context_window_exceeded", "invalid_output"),
        ("gemini", "MALFORMED_RESPONSE", "invalid_output"),
        ("gemini", "CONTINUATION", "invalid_output"),
        ("gemini", "OTHER", "transient"),
    ],
)
def test_a_reply_that_the_server_ended_early_is_not_taken_as_whole(ask, finish, kind):
    asked = ask(Reply("The first half", finish=finish))
    assert (asked.kind, asked.usage.tokens) == (kind, 120)


@pytest.mark.parametrize("sdk", ["gemini"])
def test_geminis_sdk_sends_no_second_request_of_its_own(ask, model):
    assert ask(Reply("The first half", finish="CONTINUATION"), "and more").kind == "invalid_output"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("sdk", "status", "extra", "kind"),
    [
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "usage_limit"),
        ("anthropic", 400, {"details": {"error_code": "request_body_timeout"}}, "transient"),
        ("anthropic", 400, {"type": "invalid_request_error"}, "rejected"),
        ("anthropic", 403, {"type": "permission_error"}, "no_login"),
        ("anthropic", 529, {"type": "overloaded_error"}, "transient"),
        ("openai_compat", 429, {"code": "credit_balance_exhausted"}, "usage_limit"),
        ("openai_compat", 429, {"code": "project_spend_limit_exceeded"}, "usage_limit"),
        ("openai_compat", 403, {"code": "misalignment_policy_violation"}, "rejected"),
        ("openai_compat", 402, {"code": 402}, "usage_limit"),
        ("openai_compat", 502, {"code": 502}, "transient"),
        ("gemini", 400, {}, "rejected"),
        ("gemini", 503, {}, "transient"),
    ],
)
@pytest.mark.parametrize("in_stream", [False, True])
def test_an_errors_code_decides_also_in_mid_stream(ask, status, extra, kind, in_stream):
    assert ask(Error(status, extra=extra, in_stream=in_stream)).kind == kind


@pytest.mark.parametrize("sdk", SDKS[:2])
def test_a_wait_in_milliseconds_is_kept(ask):
    before = time.time()
    failure = ask(Error(429, headers={"retry-after-ms": "20500"})).failure
    assert before + 20.5 <= failure.retry_at <= time.time() + 20.5


@pytest.mark.parametrize("sdk", ["openai_compat"])
def test_an_error_that_comes_with_status_200_keeps_its_words(ask):
    assert "the upstream is down" in ask(Error(200, "the upstream is down")).failure.message


@pytest.mark.parametrize("sdk", ["openai_compat"])
@pytest.mark.parametrize("whole", [False, True])
def test_of_content_in_parts_only_the_text_is_the_reply(ask, whole):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "a" * 40}]},
        {"type": "thinking", "thinking": "b" * 40},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "c" * 40}]},
        {"type": "text", "text": "Hello, "},
        {"type": "reference", "reference_ids": [1]},
        "world",
    ]
    asked = ask(Reply(parts=parts, whole=whole, usage=None))
    assert (asked.text, asked.usage.output_tokens) == ("Hello, world", (120 + 12) // 4)


def test_one_pipeline_on_all_four_with_an_empty_reply_repaired(project, model):
    for sdk, role in zip(SDKS, ("proposer", "critic", "engineer", "validator"), strict=True):
        project.config["providers"][sdk] = project.provider() | {"sdk": sdk, "base_url": model.address}
        project.config["agents"][role]["provider"] = sdk
    model.script("critic", " ", None)
    assert "the reply is empty" in project.run().report
    assert len({request.path for request in model.requests}) == 5
