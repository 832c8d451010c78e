"""Listening on the JSON-lines Unix socket, and calling a tool through it."""

import contextlib
import json
import os
import selectors
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable_supervisor.clock import awake_time


def listen_at(path: Path) -> socket.socket:
    """Listen on a Unix socket that only its owner can connect to.

    A dead socket at the path is replaced. A live socket, or any other file, is a `ConfigError`.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_socket():
            with contextlib.suppress(ConnectionRefusedError), _connect(path):
                raise ConfigError(f"another program listens at {path}; change mcp.socket_path")
            path.unlink()
        listener = socket.socket(socket.AF_UNIX)
        with _short(path) as name:
            listener.bind(name)
        path.chmod(0o600)  # nobody can connect before `listen`
        listener.listen(1024)
    except OSError as error:
        why = "that is a file, not a socket" if path.exists() else error.strerror or error
        raise ConfigError(f"cannot listen at {path}: {why}; change mcp.socket_path") from None
    return listener


def call_at(path: Path, tool: str, arguments: Mapping[str, Any], timeout_s: float) -> Any:
    """Call one tool through the socket and return its result, or raise `RoundtableError`."""
    try:
        with _connect(path) as connection, connection.makefile("rb") as replies:
            connection.settimeout(timeout_s)
            connection.sendall(json.dumps({"tool": tool, "args": arguments}).encode() + b"\n")
            _wait_until_readable(connection, timeout_s)
            reply = json.loads(replies.readline())
    except (FileNotFoundError, ConnectionRefusedError):
        raise RoundtableError(
            f"nothing listens at {path}; run `roundtable start`, or leave out --socket"
        ) from None
    except (TimeoutError, ConnectionError, ValueError) as error:
        how = f"within {timeout_s:g} s" if isinstance(error, TimeoutError) else "before it hung up"
        raise RoundtableError(
            f"the gateway did not answer {how}; the call may still have taken effect"
        ) from None
    if not reply["ok"]:
        raise RoundtableError(reply["error"])
    return reply["result"]


def _wait_until_readable(connection: socket.socket, timeout_s: float) -> None:
    """Wait for data, or raise `TimeoutError`. Unlike a socket's own timeout, this does not count a freeze."""
    give_up_at = awake_time() + timeout_s
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        while not selector.select(min(give_up_at - awake_time(), 60)):
            if awake_time() >= give_up_at:
                raise TimeoutError


@contextlib.contextmanager
def _connect(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        with _short(path) as name:
            connection.connect(name)
        yield connection


@contextlib.contextmanager
def _short(path: Path) -> Iterator[str]:
    """Yield a name for the path that fits a socket address (about 100 bytes), changing folder if needed."""
    if len(os.fsencode(path)) < 100:
        yield str(path)
    else:
        with contextlib.chdir(path.parent):
            yield path.name
