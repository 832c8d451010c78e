"""Carries many byte streams, called channels, over one. Both ends of a sandbox's streams use it.

A frame is a header (kind, channel, value), and for DATA the bytes that follow. Each direction of a channel
has a window: the sender may have `WINDOW` bytes under way, and gets CREDIT for more as the receiver passes
them on. An end can therefore always read the next frame, and a stalled channel holds up no other.

It also runs inside the sandbox, on an interpreter that may be old: keep it to the standard library of 3.7.
"""

from __future__ import annotations

import contextlib
import io
import os
import select
import socket
import struct

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    Watch = tuple[int, int, Callable[[], None]]  # a descriptor, a poll event, and what to do on it

HEADER = struct.Struct(">BLL")
DATA = 1  # the value is the number of bytes that follow
CREDIT = 2  # the value is how many more bytes the other end may send
END = 3  # this end will send no more on the channel
STOP = 4  # this end can pass no more on, so the other should end
# The rest are left to the multiplexer's owner.
READY = 5  # the relay has started
OPEN = 6  # the job has made a connection; the value is its port
EXIT = 7  # from the relay: the job has ended. In reply: its output has arrived, so the relay may exit

STDIN, STDOUT, STDERR = range(3)  # the first channels; connections are numbered upwards from there

MAX_DATA = 2**16
WINDOW = 2**19
# Channels are not read while this much waits to be sent, which keeps the queue short for a quiet channel.
_BUSY = 2**17
# More than all channels can queue in one round. It is reached only if the other end asks and never reads.
MAX_QUEUED = 2**25


class ProtocolError(Exception):
    """The other end has sent what no correct one does."""


class Multiplexer:
    """One end of the stream. Pass what arrives to `receive`, and call `poll` with `watches` in a loop."""

    def __init__(self, output: int, on_frame: Callable[[int, int, int], None]) -> None:
        """Frames are written to the descriptor `output`. `on_frame` gets those that no channel handles."""
        os.set_blocking(output, False)
        self._output, self._on_frame = output, on_frame
        self._received, self.queued = bytearray(), bytearray()
        self.channels: dict[int, Channel] = {}

    def add(self, number: int, local: socket.socket | io.FileIO, first: bytes = b"") -> None:
        """Join a channel to a socket or to one end of a pipe, and take over closing that.

        The bytes `first` are sent before any that are read from it.
        """
        self.channels[number] = Channel(self, number, local)
        self.channels[number].forward(first)

    def send(self, kind: int, number: int = 0, value: int = 0, data: bytes | bytearray = b"") -> None:
        """Queue a frame."""
        if len(self.queued) > MAX_QUEUED:
            raise ProtocolError("it does not read what it is sent")
        self.queued += HEADER.pack(kind, number, value)
        self.queued += data

    def receive(self, chunk: bytes) -> None:
        """Take the next piece of the stream, and act on each frame that it completes."""
        received = self._received
        received += chunk
        while len(received) >= HEADER.size:
            kind, number, value = HEADER.unpack_from(received)
            if not DATA <= kind <= EXIT:
                raise ProtocolError(f"{bytes(received[:40])!r} is not a frame")
            if kind == DATA and value > MAX_DATA:
                raise ProtocolError(f"a frame has {value} bytes, and the limit is {MAX_DATA}")
            end = HEADER.size + (value if kind == DATA else 0)
            if len(received) < end:
                return
            data = received[HEADER.size : end]
            del received[:end]
            if kind >= READY:
                self._on_frame(kind, number, value)
            elif number in self.channels:  # or it was closed here while the frame was on its way
                self.channels[number].receive(kind, value, data)

    def watches(self) -> Iterator[Watch]:
        """Write what is queued, as far as that needs no waiting, and yield what to wait for."""
        if self.queued:
            self._flush()
        for channel in self.channels.values():
            if channel.unwritten:
                yield channel.descriptor, select.POLLOUT, channel.write
            if channel.is_reading and not channel.unsent and len(self.queued) < _BUSY:
                yield channel.descriptor, select.POLLIN, channel.read
        if self.queued:
            yield self._output, select.POLLOUT, self._flush

    def close(self) -> None:
        """Close every channel's socket or pipe."""
        while self.channels:
            self.channels.popitem()[1].local.close()

    def _flush(self) -> None:
        try:
            del self.queued[: os.write(self._output, self.queued)]
        except BlockingIOError:
            pass
        except OSError:  # the other end has gone, which our owner learns when its input ends
            self.queued.clear()


class Channel:
    """A local socket or pipe, joined to one at the other end. It closes when both directions have ended."""

    def __init__(self, multiplexer: Multiplexer, number: int, local: socket.socket | io.FileIO) -> None:
        self._multiplexer, self._number = multiplexer, number
        self.local, self.descriptor = local, local.fileno()
        # From `local` to the other end.
        self.is_reading = self._is_sending = isinstance(local, socket.socket) or local.readable()
        self.unsent, self._credit = bytearray(), WINDOW
        # From the other end to `local`.
        self._is_receiving = self._is_writing = isinstance(local, socket.socket) or local.writable()
        self.unwritten, self._written = bytearray(), 0  # the second counts bytes not yet credited
        if self._is_writing:
            os.set_blocking(self.descriptor, False)

    def receive(self, kind: int, value: int, data: bytearray) -> None:
        """Act on a frame for this channel."""
        if kind == CREDIT:
            self._credit += value
            if self._credit > WINDOW:
                raise ProtocolError("it gave credit for bytes that were not sent")
            self.forward(b"")
        elif kind == STOP:
            self.unsent.clear()
            self.forward(b"", is_last=True)
        elif not self._is_receiving:
            raise ProtocolError("it wrote to a channel that takes no input")
        elif kind == END:
            self.end_receiving()
        elif self._is_writing:
            self.unwritten += data
            if len(self.unwritten) + self._written > WINDOW:
                raise ProtocolError("it sent more than it had credit for")
            self.write()

    def end_receiving(self) -> None:
        """End the input of `local`, once it has taken what has arrived."""
        self._is_receiving = False
        self._end_writing_if_done()

    def read(self) -> None:
        """Send what `local` has to be read."""
        if not self.is_reading:
            return
        try:
            data = os.read(self.descriptor, MAX_DATA)
        except BlockingIOError:
            return
        except OSError:  # such as a reset connection
            data = b""
        self.forward(data, is_last=not data)

    def read_last(self) -> None:
        """Send what a pipe holds now, and then end the channel, even if some process still writes to it."""
        if self.is_reading:
            os.set_blocking(self.descriptor, False)
            try:
                data = os.read(self.descriptor, 2**20)  # as much as a pipe can hold
            except BlockingIOError:
                data = b""
            self.forward(data, is_last=True)

    def forward(self, data: bytes, is_last: bool = False) -> None:
        """Send data to the other end, or keep it until there is credit."""
        self.unsent += data
        self.is_reading &= not is_last
        while self.unsent and self._credit:
            size = min(len(self.unsent), self._credit, MAX_DATA)
            self._multiplexer.send(DATA, self._number, size, self.unsent[:size])
            del self.unsent[:size]
            self._credit -= size
        if self._is_sending and not self.is_reading and not self.unsent:
            self._is_sending = False
            self._multiplexer.send(END, self._number)
            self._close_if_done()

    def write(self) -> None:
        """Pass on to `local` as much as it takes, and credit the other end for that."""
        if not self.unwritten:
            return
        try:
            size = os.write(self.descriptor, self.unwritten)
        except BlockingIOError:
            return
        except OSError:
            self._is_writing = False
            self.unwritten.clear()
            self._multiplexer.send(STOP, self._number)
        else:
            del self.unwritten[:size]
            self._written += size
            if self._written >= WINDOW // 4:
                self._multiplexer.send(CREDIT, self._number, self._written)
                self._written = 0
        self._end_writing_if_done()

    def _end_writing_if_done(self) -> None:
        if not self._is_receiving and not self.unwritten:
            self._is_writing = False
            if isinstance(self.local, socket.socket):
                with contextlib.suppress(OSError):
                    self.local.shutdown(socket.SHUT_WR)
            self._close_if_done()

    def _close_if_done(self) -> None:
        if not (self._is_sending or self._is_receiving or self._is_writing):
            del self._multiplexer.channels[self._number]
            self.local.close()


def poll(watches: Iterable[Watch], timeout_s: float | None = None) -> None:
    """Wait until a watched descriptor is ready, and then serve each ready one once."""
    events: dict[int, int] = {}
    watched, poller = list(watches), select.poll()  # `select` refuses a descriptor past 1,023
    for descriptor, event, _ in watched:
        events[descriptor] = events.get(descriptor, 0) | event
        poller.register(descriptor, events[descriptor])
    ready = dict(poller.poll(None if timeout_s is None else timeout_s * 1000))
    for descriptor, event, act in watched:
        if ready.get(descriptor, 0) & (event | select.POLLHUP | select.POLLERR | select.POLLNVAL):
            act()
