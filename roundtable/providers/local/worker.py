"""Answer one prompt with llama.cpp, in a process of its own that can crash or be killed.

Standard input holds one JSON object with the fields of `Request`. Standard output gets JSON lines:
`{"text": ...}` as the reply streams, then `{"usage": {"input": N, "output": N}, "finish": "stop" |
"length"}`; or `{"error": ..., "cause": ...}`, and the exit status is 1. `error` is for the user, and `cause`
is the error that llama.cpp returned, if any. llama.cpp's log goes to standard error.
"""

import contextlib
import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil

Json = dict[str, Any]
Emit = Callable[[Json], None]

_MAX_THREADS = 16  # beyond this, memory bandwidth is the limit
_LOG_ERRORS_ONLY = 1
_LOOP_CHARS = 2000
_MAX_LOOP_PERIOD = 500


@dataclass(frozen=True)
class Request:
    """The prompt and settings of one call."""

    model_path: str
    prompt: str
    schema: Json | None
    temperature: float
    max_tokens: int
    context_tokens: int


class _Failure(Exception):
    """The call failed. The message names the cause and the fix."""

    def __init__(self, message: str, cause: object = "") -> None:
        super().__init__(message)
        self.cause = str(cause)


def main() -> int:
    """Answer the request on standard input, and return the exit status."""
    emit = _claim_stdout()
    _prepare_environment()
    try:
        request = _read_request()
        _answer(_load(request), request, emit)
    except _Failure as failure:
        emit({"error": str(failure), "cause": failure.cause})
        return 1
    return 0


def _claim_stdout() -> Emit:
    """Keep the real stdout for events, and send whatever else is printed, even from C, to stderr."""
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return lambda event: print(json.dumps(event), file=events, flush=True)


def _prepare_environment() -> None:
    # llama.cpp would take keys, logins and ports to listen on from these.
    for name in list(os.environ):
        if name.startswith(("AIP_", "HF_", "LLAMA_")):
            del os.environ[name]
    # Threads that spin while they wait starve each other once several agents share the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def _read_request() -> Request:
    try:
        return Request(**json.load(sys.stdin.buffer))
    except (TypeError, ValueError) as error:
        raise _Failure(f"The request to the local model is malformed: {error}") from error


def _load(request: Request) -> Any:
    try:
        import xllamacpp
    except ImportError as error:
        raise _Failure(
            f'Cannot load llama.cpp ({error}). Run `pip install ".[local]"` in a clone of Roundtable.'
        ) from error

    params = xllamacpp.CommonParams()
    params.model.path = request.model_path
    params.n_ctx = request.context_tokens
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _thread_count()
    params.verbosity = _LOG_ERRORS_ONLY
    params.cache_ram_mib = 0  # there is no second prompt to keep a cache for
    params.warmup = params.ui = False
    # The server insists on listening, though it is called in-process. It gets a Unix socket that is
    # gone once it has loaded; the name is relative because a socket's path holds only about 100 bytes.
    params.hostnames = ["unused.sock"]
    try:
        with tempfile.TemporaryDirectory(prefix="roundtable-") as private, contextlib.chdir(private):
            server = xllamacpp.Server(params)
    except (OSError, RuntimeError) as error:
        raise _Failure(
            f"llama.cpp cannot load {request.model_path}. Check that it is a complete GGUF chat model, and "
            f"that it fits in memory with `context_tokens` at {request.context_tokens}."
        ) from error
    # Restore the default signal handlers. The server's own stop its loop, but leave our call waiting.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_DFL)
    return server


def _thread_count() -> int:
    """Return the number of physical cores that this process may use. More threads only slow each other."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return min(cores, allowed, _MAX_THREADS)


def _answer(server: Any, request: Request, emit: Emit) -> None:
    reply = _Reply(emit)
    try:
        server.handle_chat_completions(_chat_request(request), reply.take)
    except (RuntimeError, ValueError) as error:
        raise _Failure(_explain({"message": str(error)}, request), error) from error
    if reply.error:
        raise _Failure(_explain(reply.error, request), reply.error)
    if not reply.finish:
        raise _Failure("llama.cpp stopped before the end of the reply. Try again.")
    emit({"usage": reply.usage, "finish": reply.finish})


def _chat_request(request: Request) -> Json:
    # Undecodable bytes in a file name arrive as lone surrogates, which llama.cpp rejects.
    prompt = request.prompt.encode(errors="replace").decode()
    chat: Json = {
        "messages": [{"role": "user", "content": prompt}],
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        "stream": True,
        "timings_per_token": True,  # so that a reply cut short still has its token counts
    }
    if request.schema is not None:
        # Not `grammar`: with that, a schema that fails to compile leaves the reply unconstrained.
        chat["response_format"] = {"type": "json_schema", "json_schema": {"schema": request.schema}}
    return chat


class _Reply:
    """Passes on the text of a streamed reply and notes how it ended."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._tail = ""
        self.usage = {"input": 0, "output": 0}
        self.finish: str | None = None
        self.error: Json | None = None

    def take(self, chunk: Json) -> bool:
        """Handle one chunk, and return whether to stop."""
        if "choices" not in chunk:
            self.error = chunk.get("error", chunk)
            return True
        if counts := chunk.get("timings"):
            self.usage = {"input": counts["cache_n"] + counts["prompt_n"], "output": counts["predicted_n"]}
        for choice in chunk["choices"]:
            if text := choice["delta"].get("content"):
                self._emit({"text": text})
                self._tail = (self._tail + text)[-_LOOP_CHARS:]
            if reason := choice["finish_reason"]:
                self.finish = "length" if reason == "length" else "stop"
        if not self.finish and _is_loop(self._tail):
            self.finish = "length"  # it would reach max_tokens anyway, minutes later
        return self.finish is not None


def _is_loop(tail: str) -> bool:
    """Return whether the text is one short passage repeated over and over.

    Small models often do this. A repetition penalty would prevent it, but would also corrupt code and
    quotations, which have to repeat.
    """
    return len(tail) == _LOOP_CHARS and tail.find(tail[:-_MAX_LOOP_PERIOD], 1) != -1


def _explain(error: Json, request: Request) -> str:
    """Word an error from llama.cpp for the user."""
    if error.get("type") != "exceed_context_size_error":
        return f"llama.cpp failed on {request.model_path}: {error.get('message', error)}"
    overflow = (
        f"The prompt has {error['n_prompt_tokens']} tokens, but the context window holds {error['n_ctx']}."
    )
    if error["n_ctx"] < request.context_tokens:
        return (
            f"{overflow} That is this model's limit, whatever `context_tokens` says: lower `context_chars` "
            "on the agent, or use a model with a longer window."
        )
    return f"{overflow} Raise `context_tokens` on the provider or lower `context_chars` on the agent."


if __name__ == "__main__":
    sys.exit(main())
