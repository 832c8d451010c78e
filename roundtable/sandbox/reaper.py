"""A script that removes one container when its stdin closes, as it does when the caller is killed.

It is a separate process, which holds the caller's locks until the container is gone. It uses only the
standard library, so that it starts quickly.
"""

import contextlib
import signal
import socket
import sys

_TRIES = 10


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor sends this to every orphaned process
    engine, name = sys.argv[1:]
    sys.stdin.buffer.read()
    with contextlib.suppress(OSError):
        for _ in range(_TRIES):
            # Kill first, since Podman's forced removal would wait for the container to stop. Both requests
            # are sent before either is answered, since a supervisor that is dying leaves us only a second.
            with (
                _send(engine, f"POST /containers/{name}/kill"),
                _send(engine, f"DELETE /containers/{name}?force=true&v=true") as removal,
            ):
                # Podman fails to remove a container that is just exiting, as ours does without its caller.
                if b" 500 " not in removal.recv(len(b"HTTP/1.0 500 ")):
                    return


def _send(engine: str, request: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(engine)
    connection.sendall(f"{request} HTTP/1.0\r\nContent-Length: 0\r\n\r\n".encode())
    return connection


if __name__ == "__main__":
    main()
