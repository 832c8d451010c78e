"""A script that removes one container when its stdin closes, as it does when the caller is killed.

It is a separate process, which holds the caller's locks until the container is gone. It uses only the
standard library, so that it starts quickly.
"""

import contextlib
import signal
import socket
import sys


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor sends this to every orphaned process
    engine, name = sys.argv[1:]
    sys.stdin.buffer.read()
    # Kill first, since Podman's forced removal would wait for the container to stop. Both requests are sent
    # before either is answered, since a supervisor that is dying leaves us only a second.
    requests = (f"POST /containers/{name}/kill", f"DELETE /containers/{name}?force=true&v=true")
    connections = [socket.socket(socket.AF_UNIX) for _ in requests]
    with contextlib.suppress(OSError):
        for connection, request in zip(connections, requests, strict=True):
            connection.settimeout(60)
            connection.connect(engine)
            connection.sendall(f"{request} HTTP/1.0\r\nContent-Length: 0\r\n\r\n".encode())
        for connection in connections:
            connection.recv(1)


if __name__ == "__main__":
    main()
