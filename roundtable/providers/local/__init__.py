"""The backend for an embedded llama.cpp model. Each call is a `worker` process that can safely be killed."""

import json
import sys
from pathlib import Path
from typing import Any

from roundtable.providers.failures import ProviderError, cut_short, failure_code
from roundtable.providers.process import JsonLines, run_process
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import DEFAULT_TEMPERATURE, Turn


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Run the model on the turn's prompt, and put the reply into `stream` as it arrives."""

    def on_event(event: dict[str, Any]) -> None:
        if "error" in event:
            raise ProviderError("rejected", event["error"], advice="", code=failure_code(event["cause"]))
        stream.add_text(event.get("text", ""))
        if "usage" in event:
            stream.set_usage(Tokens(**event["usage"]))
            stream.complete = True
            if event["finish"] == "length":
                raise cut_short(event["usage"]["output"])

    request = {
        "model_path": turn.weights,
        "prompt": turn.text,
        "schema": turn.reply_schema,
        "temperature": DEFAULT_TEMPERATURE if turn.agent.temperature is None else turn.agent.temperature,
        "max_tokens": turn.agent.max_tokens,
        "context_tokens": turn.provider.window_tokens,
    }
    # By path, since `-m` would import this package, and all that it imports, on every call.
    argv = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
    ended = run_process(argv, folder, turn.env, json.dumps(request), stream.check, JsonLines(on_event).feed)
    if not stream.complete:
        raise ProviderError(
            "transient",
            f"llama.cpp ended with {ended}",
            advice="Check that memory is free",
            may_be_outage=False,
        )
