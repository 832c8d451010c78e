"""The framing and flow control between a sandbox and the outside, with both ends in this process."""

import contextlib
import os
import random
import select
import socket
import threading
from functools import partial

import pytest

from roundtable.core.errors import ConfigError
from roundtable.sandbox import multiplexer
from roundtable.sandbox.connections import MAX_CONNECTIONS
from roundtable.sandbox.multiplexer import (
    CREDIT,
    DATA,
    END,
    EXIT,
    HEADER,
    MAX_DATA,
    OPEN,
    READY,
    STDERR,
    STDIN,
    STDOUT,
    STOP,
    WINDOW,
    Multiplexer,
    poll,
)
from roundtable.sandbox.relay_client import SANDBOX_FAILED, RelayClient
from tests.support.waiting import until

PORT = 80


class Program:
    """A program at one end of a channel. It sends its bytes and half-closes, and reads until the end."""

    def __init__(self, connection, sends):
        connection.setblocking(False)
        self.connection, self.sends, self.unsent = connection, sends, memoryview(sends)
        self.heard, self.is_sending, self.is_reading = bytearray(), True, True

    def step(self, rng, reads):
        with contextlib.suppress(BlockingIOError):
            if self.unsent:
                self.unsent = self.unsent[self.connection.send(self.unsent[: rng.choice((1, 999, 2**18))]) :]
            elif self.is_sending:
                self.connection.shutdown(socket.SHUT_WR)
                self.is_sending = False
        with contextlib.suppress(BlockingIOError):
            if reads and self.is_reading:
                self.heard += (chunk := self.connection.recv(rng.choice((1, 999, 2**18))))
                self.is_reading = bool(chunk)


@pytest.mark.parametrize("seed", range(12))
def test_each_channel_delivers_its_bytes_and_its_end_while_another_is_stalled(seed):
    rng = random.Random(seed)
    with contextlib.ExitStack() as stack:

        def pair():
            return [stack.enter_context(each) for each in socket.socketpair()]

        wires = pair()
        ends = [Multiplexer(wire.fileno(), pytest.fail) for wire in wires]

        def program_at(end, number, size):
            ours, theirs = pair()
            end.add(number, theirs)
            return Program(ours, rng.randbytes(size))

        def carry(wire, end):
            end.receive(wire.recv(rng.choice((1, 5, 9, 10, 2**12, 2**18))))  # cut anywhere

        def run_until_read(programs):
            reads = [
                (w.fileno(), select.POLLIN, partial(carry, w, e)) for w, e in zip(wires, ends, strict=True)
            ]
            for _ in range(100_000):
                if not any(each.is_reading for each in programs):
                    return
                for each in everyone:
                    each.step(rng, reads=each in programs)
                poll([*reads, *ends[0].watches(), *ends[1].watches()], 0)
                for channel in (each for end in ends for each in end.channels.values()):
                    assert len(channel.unwritten) <= WINDOW
                    assert len(channel.unsent) <= MAX_DATA
            pytest.fail("the channels are stuck")

        sizes = (0, 1, MAX_DATA, MAX_DATA + 1, WINDOW, WINDOW + 1, rng.randrange(3 * WINDOW))
        stalled = [program_at(end, 0, 4 * WINDOW) for end in ends]
        others = [
            [program_at(end, n, rng.choice(sizes)) for end in ends] for n in range(1, rng.randint(2, 7))
        ]
        everyone = [each for both in (stalled, *others) for each in both]
        run_until_read(everyone[2:])
        assert all(each.unsent for each in stalled)
        run_until_read(stalled)
        for one, other in (stalled, *others):
            assert (one.heard == other.sends, other.heard == one.sends) == (True, True)
        assert [end.channels for end in ends] == [{}, {}]


def frame(kind, number=0, value=0):
    return HEADER.pack(kind, number, value)


def data(number, content):
    return frame(DATA, number, len(content)) + content


BEGIN = frame(READY)
FINISH = frame(END, STDOUT) + frame(END, STDERR) + frame(EXIT)


@pytest.fixture
def serve(tmp_path):
    """Gives the outside end a sandbox that sends these bytes. Returns the status, stdout and stderr."""

    def serve(sent, handler=bool, relay_stdin=None):
        (tmp_path / "sent").write_bytes(sent)
        stdout, stderr = bytearray(), bytearray()
        with (tmp_path / "sent").open("rb") as stream, (tmp_path / "replies").open("wb") as replies:
            client = RelayClient(
                relay_stdin or replies.fileno(), {PORT: handler}, b"", stdout.extend, stderr.extend
            )
            with contextlib.closing(client):
                is_sound = client.run({stream.fileno(): client.receive}, bool)
                return client.job_status(0, "") if is_sound else SANDBOX_FAILED, stdout, stderr.decode()

    return serve


def test_output_that_has_arrived_is_passed_on_when_the_sandbox_breaks_off(serve):
    last_words = os.urandom(MAX_DATA)
    status, stdout, stderr = serve(BEGIN + data(STDOUT, last_words) * 3 + frame(DATA, STDOUT, 9))
    assert (status, stdout == last_words * 3) == (SANDBOX_FAILED, True)
    assert "the sandbox ended before the job did" in stderr


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"Segmentation fault", "Segmentation fault"),
        (frame(DATA, STDOUT, 2**32 - 1), "a frame has 4294967295 bytes"),
        (frame(OPEN, 3, 22), "has the channel 3 and the value 22"),
        (frame(OPEN, STDOUT, PORT), "has the channel 1"),
        (frame(OPEN, 3, PORT) * 2, "has the channel 3"),
        (frame(READY), "a frame of kind 5"),
        (frame(CREDIT, STDOUT, 1), "credit for bytes that were not sent"),
        (data(STDIN, b"x"), "a channel that takes no input"),
    ],
)
def test_a_sandbox_that_breaks_the_protocol_fails_only_its_own_job(serve, sent, cause):
    status, _, stderr = serve(BEGIN + sent + FINISH)
    assert status == SANDBOX_FAILED
    assert cause in stderr


def test_a_banner_in_place_of_the_relay_is_quoted(serve):
    with pytest.raises(ConfigError, match=r"did not start.*Welcome to pyenv"):
        serve(b"Welcome to pyenv\n")


@pytest.fixture
def stuck():
    """A handler that never reads, and that lists the connections it was given."""

    def handler(connection):
        handler.connections.append(connection)
        release.wait()

    release, handler.connections = threading.Event(), []
    yield handler
    release.set()
    until(lambda: all(each.fileno() < 0 for each in handler.connections))


def test_a_sandbox_cannot_send_past_its_window(serve, stuck):
    flood = data(3, bytes(MAX_DATA)) * (8 * WINDOW // MAX_DATA)
    assert "more than it had credit for" in serve(BEGIN + frame(OPEN, 3, PORT) + flood, stuck)[2]


def test_connections_past_the_limit_are_closed(serve, stuck, tmp_path):
    numbers = range(3, 3 + MAX_CONNECTIONS + 1)
    assert serve(BEGIN + b"".join(frame(OPEN, each, PORT) for each in numbers) + FINISH, stuck)[0] == 0
    until(lambda: len(stuck.connections) == MAX_CONNECTIONS)
    assert frame(STOP, numbers[-1]) + frame(END, numbers[-1]) in (tmp_path / "replies").read_bytes()


def test_closing_a_channel_makes_no_room_while_its_handler_is_busy(serve, stuck):
    before = set(threading.enumerate())
    cycles = (frame(OPEN, n, PORT) + frame(STOP, n) + frame(END, n) for n in range(3, 2 * MAX_CONNECTIONS))
    assert serve(BEGIN + b"".join(cycles) + FINISH, stuck)[0] == 0
    assert sum("_answer" in each.name for each in set(threading.enumerate()) - before) == MAX_CONNECTIONS


def test_a_sandbox_that_asks_and_never_reads_is_stopped(serve, stuck, monkeypatch):
    monkeypatch.setattr(multiplexer, "MAX_QUEUED", 1000)
    opens = b"".join(frame(OPEN, each, PORT) for each in range(3, 2 * MAX_CONNECTIONS))
    ours, unread = socket.socketpair()
    with ours, unread:
        assert "does not read what it is sent" in serve(BEGIN + opens, stuck, ours.fileno())[2]
