"""Three SDK adapters against a real Ollama server and a real model. Run scripts/install-ollama first."""

import json
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from roundtable.providers.local.weights import gguf_for
from tests.support.turns import ask
from tests.support.waiting import until

pytestmark = pytest.mark.slow
OLLAMA = Path(__file__).parents[2] / ".tools/ollama/bin/ollama"
SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"type": "string", "enum": ["accept", "reject"]}},
    "required": ["verdict"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    home = tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(f"FROM {gguf_for('HuggingFaceTB/SmolLM2-360M-Instruct', print)}\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with subprocess.Popen(
        [OLLAMA, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            until(lambda: subprocess.run([OLLAMA, "list"], env=env, capture_output=True).returncode == 0)
            subprocess.run([OLLAMA, "create", "smol"], cwd=home, env=env, check=True, capture_output=True)
            yield f"http://127.0.0.1:{port}"
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()


@pytest.mark.parametrize("sdk", ["openai_compat", "anthropic", "ollama"])
def test_an_answer_a_cut_reply_and_an_unknown_model(address, tmp_path, sdk):
    def asked(prompt, model="smol", max_tokens=60, **fields):
        provider = {"type": "api", "sdk": sdk, "base_url": f"{address}/v1"}
        return ask(
            provider,
            tmp_path,
            {},
            prompt,
            model=model,
            agent={"temperature": 0, "max_tokens": max_tokens},
            **fields,
        )

    answer = asked("What is the capital of France? Answer in one short sentence.")
    assert "Paris" in answer.text
    assert (answer.usage.input_tokens > 0, answer.usage.output_tokens > 0, answer.usage.estimated) == (
        True,
        True,
        False,
    )
    assert "cut off at 3 tokens" in asked("Tell a long story.", max_tokens=3).failure.message
    assert asked("Hello", model="no-such-model").kind == "rejected"
    if sdk != "anthropic":  # Ollama takes no schema by that route
        assert json.loads(asked("Judge 1 + 1 = 2.", reply_schema=SCHEMA).text)["verdict"] in (
            "accept",
            "reject",
        )


def test_a_prompt_that_is_too_long_for_the_model_is_refused_and_not_cut(address, tmp_path):
    provider = {"type": "api", "sdk": "ollama", "base_url": address}
    asked = ask(provider, tmp_path, {}, "word " * 9000, model="smol", agent={"effort": "low"})
    assert (asked.failure.code, asked.usage.tokens) == ("context_overflow", 0)
