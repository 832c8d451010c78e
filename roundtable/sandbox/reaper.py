"""Removes one container when its stdin closes, as it does when the caller is killed.

A process of its own, which keeps the caller's locks until then. Standard library only, to act at once.
"""

import contextlib
import signal
import socket
import sys


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor asks every orphan to end
    engine, name = sys.argv[1:]
    sys.stdin.buffer.read()
    # Podman's forced removal alone would first wait for the container to stop. Both are sent before either
    # is answered, since a supervisor that is dying leaves us only a second.
    requests = (f"POST /containers/{name}/kill", f"DELETE /containers/{name}?force=true&v=true")
    lines = [socket.socket(socket.AF_UNIX) for _ in requests]
    with contextlib.suppress(OSError):
        for line, request in zip(lines, requests, strict=True):
            line.settimeout(60)
            line.connect(engine)
            line.sendall(f"{request} HTTP/1.0\r\nContent-Length: 0\r\n\r\n".encode())
        for line in lines:
            line.recv(1)


if __name__ == "__main__":
    main()
