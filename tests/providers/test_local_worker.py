"""The worker process on a real model, which is downloaded into the user's cache on first use."""

import json
import re
import signal
import subprocess
import sys

import psutil
import pytest

from roundtable.providers.local.weights import gguf_for

pytestmark = pytest.mark.long

WORKER = [sys.executable, "-P", "-m", "roundtable.providers.local.worker"]
ENDLESS = {"type": "array", "items": {"const": "the same words, over and over again"}, "minItems": 1000}


@pytest.fixture(scope="module")
def model():
    return gguf_for("HuggingFaceTB/SmolLM2-360M-Instruct", print)


@pytest.fixture
def start(model, tmp_path):
    workers = []

    def start(environment=(), **fields):
        request = tmp_path / "request.json"
        defaults = {
            "model_path": str(model),
            "prompt": "What is the capital of France?",
            "schema": None,
            "temperature": 0,
            "max_tokens": 100,
            "context_tokens": 512,
        }
        request.write_text(json.dumps(defaults | fields))
        with request.open() as stdin:
            environment = {"HOME": str(tmp_path), **dict(environment)}
            workers.append(subprocess.Popen(WORKER, stdin=stdin, stdout=subprocess.PIPE, env=environment))
        return workers[-1]

    yield start
    for worker in workers:
        with worker:
            worker.kill()


def outcome(worker):
    """The reply's text and the last event."""
    *deltas, last = map(json.loads, worker.communicate(timeout=600)[0].splitlines())
    assert worker.returncode == (1 if "error" in last else 0)
    return "".join(delta["text"] for delta in deltas), last


def test_the_converted_model_talks_sense_and_logs_nothing(start, capfd):
    text, last = outcome(start())
    assert "Paris" in text
    assert last["finish"] == "stop"
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_the_reply_follows_the_schema(start):
    schema = {
        "$defs": {"City": {"enum": ["Lyon", "Paris"]}},
        "type": "object",
        "properties": {
            "version": {"const": 7},
            "capital": {"$ref": "#/$defs/City"},
            "tags": {
                "type": "array",
                "items": {"type": "string", "maxLength": 5},
                "minItems": 2,
                "maxItems": 2,
            },
            "file": {"type": "string", "pattern": r"^[a-z]{1,8}\.py$"},
        },
        "required": ["version", "capital", "tags", "file"],
    }
    reply = json.loads(outcome(start(schema=schema))[0])
    assert list(reply) == schema["required"]
    assert (reply["version"], reply["capital"]) == (7, "Paris")
    assert [len(tag) <= 5 for tag in reply["tags"]] == [True, True]
    assert re.fullmatch(r"[a-z]{1,8}\.py", reply["file"])


def test_usage_counts_the_prompt_and_a_reply_cut_at_max_tokens(start):
    _, last = outcome(start(prompt="word" + " word" * 99, schema=ENDLESS, max_tokens=9))
    chat_template_tokens = 30
    assert last == {"usage": {"input": 100 + chat_template_tokens, "output": 9}, "finish": "length"}


def test_a_second_try_is_a_new_sample(start):
    first, second = (outcome(start(prompt="Tell a story.", temperature=2, max_tokens=40)) for _ in range(2))
    assert first != second


def test_a_reply_that_fills_the_window_ends_as_too_long(start):
    _, last = outcome(start(prompt="word " * 200, schema=ENDLESS, context_tokens=256))
    assert last["finish"] == "length"
    assert sum(last["usage"].values()) <= 256


def test_a_reply_that_repeats_itself_is_cut_short(start):
    _, last = outcome(start(schema=ENDLESS, max_tokens=2000, context_tokens=4096))
    assert last["finish"] == "length"
    assert 0 < last["usage"]["output"] < 1000


@pytest.mark.parametrize(
    ("context_tokens", "expected"),
    [
        (512, "9031 tokens.*holds 512.*Raise `context_tokens` on the provider or lower `context_chars`"),
        (8448, "9031 tokens.*holds 8192.*this model's limit.*lower `context_chars`"),
    ],
)
def test_a_prompt_beyond_the_window_is_refused_with_both_numbers(start, context_tokens, expected):
    _, last = outcome(start(prompt="word " * 9000, context_tokens=context_tokens))
    assert re.search(expected, last["error"])


def test_a_broken_schema_is_an_error_rather_than_a_free_reply(start):
    text, last = outcome(start(schema={"$ref": "#/$defs/Missing"}))
    assert text == ""
    assert "#/$defs/Missing" in last["error"]


def test_a_truncated_model_is_an_error(start, model, tmp_path):
    with model.open("rb") as whole:
        (tmp_path / "part.gguf").write_bytes(whole.read(5_000_000))
    _, last = outcome(start(model_path=str(tmp_path / "part.gguf")))
    assert "complete GGUF" in last["error"]


@pytest.mark.slow
def test_a_running_worker_has_no_port_or_socket_file_and_dies_on_sigterm(start, tmp_path):
    deep = tmp_path / ("longer-than-a-socket-path" * 5)
    deep.mkdir()
    worker = start({"TMPDIR": str(deep)}, schema=ENDLESS, max_tokens=400)
    assert "text" in json.loads(worker.stdout.readline())

    assert psutil.Process(worker.pid).net_connections("inet") == []
    assert list(deep.iterdir()) == []
    worker.terminate()
    assert worker.wait(timeout=60) == -signal.SIGTERM
