"""Runs a provider's program with the prompt on stdin, limits its output, and reads its JSON lines."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from roundtable.core.text import keep_end
from roundtable.providers.failures import ProviderError
from roundtable_supervisor.log import log
from roundtable_supervisor.programs import run_program

MAX_OUTPUT_BYTES = 256 * 2**20
MAX_LINE_BYTES = 32 * 2**20
STDERR_KEPT_BYTES = 16_000

RunProgram = Callable[..., int]  # `run_program`, or a sandbox's equivalent


class Exit(NamedTuple):
    """How a program ended."""

    status: int
    stderr: str  # only the end of it, since programs write much there even when they succeed

    def __str__(self) -> str:
        return f"exit status {self.status}" + (f": {keep_end(self.stderr, 500)}" if self.stderr else "")


def run_process(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: str | int,
    check: Callable[[], None],
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None] = lambda _: None,
    *,
    run: RunProgram = run_program,
    launcher: Sequence[str] = (),
) -> Exit:
    """Run a program to its end, passing its output to the callbacks, and then end its process tree.

    `check` is called regularly, and stops the program by raising an exception. `stdin` is the whole input,
    or a descriptor to read it from.
    """
    stderr, total = bytearray(), 0

    def keep(chunk: bytes) -> None:
        stderr.extend(chunk)
        on_stderr(chunk)

    def bounded(reader: Callable[[bytes], None]) -> Callable[[bytes], None]:
        def read(chunk: bytes) -> None:
            nonlocal total
            if (total := total + len(chunk)) > MAX_OUTPUT_BYTES:
                raise ProviderError("rejected", f"{argv[0]} printed over {MAX_OUTPUT_BYTES // 2**20} MiB")
            reader(chunk)
            del stderr[:-STDERR_KEPT_BYTES]

        return read

    log(f"running {argv[0]} in {folder}")  # its arguments may hold a prompt or a token
    status = run(
        [*launcher, *argv],
        cwd=folder,
        env=env,
        stdin=stdin if isinstance(stdin, int) else stdin.encode(),
        on_stdout=bounded(on_stdout),
        on_stderr=bounded(keep),
        check=check,
    )
    log(f"{argv[0]}: exit status {status}")
    ended = Exit(status, stderr.decode(errors="replace").strip())
    if status in (126, 127):
        raise ProviderError("rejected", f"{argv[0]} cannot start: {ended}", advice="Run `roundtable doctor`")
    return ended


class JsonLines:
    """A parser that passes each JSON object in a byte stream to a callback. It skips any other line."""

    def __init__(self, on_event: Callable[[dict[str, Any]], None]) -> None:
        self._on_event = on_event
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> None:
        """Take the next piece of output, and pass on each object that it completes."""
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._unfinished += end
            # An indented object runs from a line "{" to a line "}".
            if bytes(self._unfinished[:2]) in (b"{", b"{\n") and not self._unfinished.endswith(b"\n}"):
                self._unfinished += b"\n"
            else:
                self.flush()
        self._unfinished += rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            raise ProviderError("rejected", f"a line of output is over {MAX_LINE_BYTES // 2**20} MiB")

    def flush(self) -> None:
        """Parse what has been buffered, even though no newline has ended it."""
        line, self._unfinished = self._unfinished.decode(errors="replace"), bytearray()
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            return
        if isinstance(event, dict):
            self._on_event(event)
