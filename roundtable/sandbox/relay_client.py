"""The outside end of a sandbox's streams: it feeds the job, takes its output and serves its connections.

The job can write to those streams as the relay does, so nothing that arrives is trusted. It gains nothing by
that: a frame can only ask for one of the sandbox's own ports, memory and threads are bounded, and the exit
status is the sandbox's and not a frame's.
"""

import contextlib
import io
import os
import select
import socket
from collections.abc import Callable, Mapping
from functools import partial

from roundtable.core.errors import ConfigError
from roundtable.core.text import keep_end, one_line
from roundtable.sandbox.connections import MAX_CONNECTIONS, Connections, Handler
from roundtable.sandbox.multiplexer import (
    END,
    EXIT,
    OPEN,
    READY,
    STDERR,
    STDIN,
    STDOUT,
    STOP,
    Multiplexer,
    ProtocolError,
    poll,
)
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.programs import CHECK_INTERVAL_S

SANDBOX_FAILED = 125  # a job's exit status if its sandbox failed under it, as with `docker run`
_ERRORS_KEPT_BYTES = 2**17

Reader = Callable[[bytes], None]


class RelayClient:
    """Talks to the relay of one job. Pass the relay's stdout to `receive` and its stderr to `note_error`."""

    def __init__(
        self,
        relay_stdin: int,
        handlers: Mapping[int, Handler],
        stdin: bytes | int,
        on_stdout: Reader,
        on_stderr: Reader,
    ) -> None:
        """`handlers` serve the connections to each port. The rest are as for `run_program`."""
        self._multiplexer = Multiplexer(relay_stdin, self._on_frame)
        self._handlers, self._stdin, self._on_stderr = handlers, stdin, on_stderr
        self._connections, self._last_number = Connections(), STDERR
        self._has_started = self._has_finished = False
        self.errors = b""  # the end of what the sandbox itself has printed
        self._outputs: dict[int, Reader] = {}  # the job's stdout and stderr, until they end
        self._pipes = contextlib.ExitStack()
        for number, reader in ((STDOUT, on_stdout), (STDERR, on_stderr)):
            read_end, write_end = os.pipe()
            self._pipes.callback(os.close, read_end)
            self._outputs[read_end] = reader
            self._multiplexer.add(number, io.FileIO(write_end, "w"))

    def receive(self, chunk: bytes) -> None:
        self._multiplexer.receive(chunk)

    def note_error(self, chunk: bytes) -> None:
        self.errors = (self.errors + chunk)[-_ERRORS_KEPT_BYTES:]

    def run(self, streams: Mapping[int, Reader], check: Callable[[], None]) -> bool:
        """Serve the job until its sandbox's streams end. Return False if it broke the protocol before that.

        `streams` are the descriptors that come from the sandbox, each with the function that takes its data.
        """
        try:
            self._serve(dict(streams), check)
        except ProtocolError as error:
            if not self._has_started:
                raise ConfigError(f"the sandbox did not start: {error}") from None
            self._say(f"the job was stopped, as the sandbox's relay broke the protocol: {error}")
            return False
        return True

    def job_status(self, sandbox_status: int, fix: str) -> int:
        """Return the job's exit status, given the sandbox's. If that ended first, say so on stderr.

        If the job had not begun, raise `ConfigError` with what the sandbox printed, and with `fix`.
        """
        if self._has_finished:
            return sandbox_status
        said = one_line(keep_end(self.errors.decode(errors="replace"), 500), 600)
        why = f"(exit status {sandbox_status}{f': {said}' if said else ''})"
        if not self._has_started:
            raise ConfigError(f"the sandbox did not start {why}", fix=fix)
        self._say(f"the sandbox ended before the job did {why}")
        return sandbox_status or SANDBOX_FAILED

    def close(self) -> None:
        self._multiplexer.close()
        self._connections.hang_up()
        self._pipes.close()

    def _serve(self, streams: dict[int, Reader], check: Callable[[], None]) -> None:
        check_at, has_replied = 0.0, False
        while streams or self._outputs:
            if awake_time() >= check_at:
                check()
                check_at = awake_time() + CHECK_INTERVAL_S
            reads = [
                (descriptor, select.POLLIN, partial(_read, readers, descriptor))
                for readers in (streams, self._outputs)
                for descriptor in readers
            ]
            poll([*reads, *self._multiplexer.watches()], CHECK_INTERVAL_S)
            if self._has_finished and not self._outputs and not has_replied:
                has_replied = True
                self._multiplexer.send(EXIT)
            if not streams:  # the output that has arrived is still passed on
                for number in {STDOUT, STDERR} & self._multiplexer.channels.keys():
                    self._multiplexer.channels[number].end_receiving()

    def _on_frame(self, kind: int, number: int, value: int) -> None:
        if kind == READY and not self._has_started:
            self._has_started = True
            if isinstance(self._stdin, int):
                self._multiplexer.add(STDIN, io.FileIO(os.dup(self._stdin)))
            else:
                self._multiplexer.add(STDIN, io.FileIO(os.devnull), first=self._stdin)
        elif kind == OPEN and number > self._last_number and value in self._handlers:
            self._last_number = number
            self._open(number, self._handlers[value])
        elif kind == EXIT:
            self._has_finished = True
        else:
            raise ProtocolError(f"a frame of kind {kind} has the channel {number} and the value {value}")

    def _open(self, number: int, handler: Handler) -> None:
        """Serve a new connection, or close it if the job has too many or we have no descriptor for it."""
        if sum(each > STDERR for each in self._multiplexer.channels) < MAX_CONNECTIONS:
            with contextlib.suppress(OSError):
                ours, handlers_end = socket.socketpair()
                self._multiplexer.add(number, ours)
                self._connections.serve(handlers_end, handler)
                return
        self._multiplexer.send(STOP, number)
        self._multiplexer.send(END, number)

    def _say(self, why: str) -> None:
        self._on_stderr(f"roundtable: {why}\n".encode())


def _read(readers: dict[int, Reader], descriptor: int) -> None:
    """Pass what a descriptor has to its reader, and forget the descriptor when it ends."""
    try:
        chunk = os.read(descriptor, 2**18)
    except BlockingIOError:
        return
    except ConnectionError:
        chunk = b""
    if chunk:
        readers[descriptor](chunk)
    else:
        del readers[descriptor]
