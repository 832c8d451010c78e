"""Running a provider's program: the prompt on stdin, bounded output, and its whole tree ended afterwards."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from roundtable.core.text import keep_end
from roundtable.providers.failures import ProviderError
from roundtable_supervisor.programs import run_program

MAX_OUTPUT_BYTES = 256 * 2**20
MAX_LINE_BYTES = 32 * 2**20
STDERR_KEPT_BYTES = 16_000

Runner = Callable[..., int]  # `run_program`, or a sandbox's like of it


class Exit(NamedTuple):
    status: int
    stderr: str  # its end; programs are noisy there even when all is well

    def __str__(self) -> str:
        return f"exit status {self.status}" + (f": {keep_end(self.stderr, 500)}" if self.stderr else "")


def converse(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: str,
    check: Callable[[], None],
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None] = lambda _: None,
    *,
    run: Runner = run_program,
    launcher: Sequence[str] = (),
) -> Exit:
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

    status = run(
        [*launcher, *argv],
        cwd=folder,
        env=env,
        stdin=stdin.encode(),
        on_stdout=bounded(on_stdout),
        on_stderr=bounded(keep),
        check=check,
    )
    ended = Exit(status, stderr.decode(errors="replace").strip())
    if status in (126, 127):
        raise ProviderError("rejected", f"{argv[0]} cannot start: {ended}", advice="Run `roundtable doctor`")
    return ended


class JsonLines:
    """Hands on each JSON object, as it arrives. Banners and warnings are passed over."""

    def __init__(self, on_event: Callable[[dict[str, Any]], None]) -> None:
        self._on_event = on_event
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> None:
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
        line, self._unfinished = self._unfinished.decode(errors="replace"), bytearray()
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            return
        if isinstance(event, dict):
            self._on_event(event)
