"""A sandboxed job's only route to the network: an HTTP proxy, and forwarding of listed loopback ports."""

import base64
import contextlib
import re
import socket
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from roundtable.sandbox.connections import splice
from roundtable.sandbox.hosts import AllowList, Forbidden, Target

MAX_HEAD_BYTES = 2**16
MAX_REFUSALS = 10
TIMEOUT_S = 30
_REQUEST = re.compile(r"([A-Z]+) (?:(?i:http://)([^/?#\s]+)(\S*)|(\S+)) (HTTP/1\.[01])")
_HOP_BY_HOP_HEADER = re.compile(r"(proxy-[\w-]+|keep-alive):|connection:(?!.*upgrade)", re.IGNORECASE)


class Proxy:
    """An HTTP proxy that connects only to allowed hosts, through the user's own proxy if they have one."""

    def __init__(self, allowed: AllowList, users_proxies: Mapping[str, str]) -> None:
        self._allowed, self._users_proxies = allowed, users_proxies
        self.refusals: list[str] = []  # reported later, as few programs show a proxy's message

    def answer(self, connection: socket.socket) -> None:
        """Serve one proxy connection: a CONNECT tunnel or a plain HTTP request."""
        try:
            remote = self._open_for(connection)
        except Forbidden as refusal:
            self._record_refusal(refusal)
            _reply(connection, "403 Forbidden", str(refusal))
        except ValueError:
            _reply(
                connection,
                "400 Bad Request",
                "send CONNECT HOST:PORT, or a request for a full http:// address",
            )
        except OSError as error:
            _reply(connection, "502 Bad Gateway", f"the host cannot be reached: {error.strerror or error}")
        else:
            with remote:
                splice(connection, remote)

    def forward(self, target: Target, connection: socket.socket) -> None:
        """Forward a connection straight to an allowed loopback port."""
        try:
            with self._connect(target) as remote:
                splice(connection, remote)
        except Forbidden as refusal:
            self._record_refusal(refusal)
            _reply(connection, "403 Forbidden", str(refusal))

    def _record_refusal(self, refusal: Forbidden) -> None:
        if str(refusal) not in self.refusals and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(str(refusal))

    def _open_for(self, connection: socket.socket) -> socket.socket:
        """Read one request's head, and return a connection that is ready for whatever follows it."""
        target, forwarded_head = read_request(connection)
        self._allowed.require_listed(target)
        upstream = self._upstream_for(target, "http" if forwarded_head else "https")
        remote = self._connect_through(upstream, target) if upstream else self._connect(target)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(remote.close)
            if upstream:
                _ask_for_tunnel(remote, upstream, target)
            if forwarded_head:
                remote.sendall(forwarded_head)
            else:
                connection.sendall(_head("HTTP/1.1 200 Connection established"))
            on_failure.pop_all()
        return remote

    def _connect(self, target: Target) -> socket.socket:
        """Resolve the target, check its addresses and connect to one of them.

        The name is looked up only once, because a second look-up might give other addresses.
        """
        addresses = _resolve(target)
        self._allowed.require_safe_addresses(target, addresses)
        failure = OSError("it has no address")
        for address in addresses:
            try:
                remote = _dial(address, target.port)
            except OSError as error:
                failure = error
                continue
            try:
                self._allowed.require_safe_addresses(target, [address])  # the gateway may just have started
            except Forbidden:
                remote.close()
                raise
            return remote
        raise failure

    def _connect_through(self, upstream: SplitResult, target: Target) -> socket.socket:
        """Check the target and connect to the user's proxy, which may resolve names that we cannot."""
        try:
            addresses = _resolve(target)
        except OSError:
            addresses = ["127.0.0.1"] if self._allowed.is_our_port(target.port) else []
        self._allowed.require_safe_addresses(target, addresses)
        return _dial(upstream.hostname or "", upstream.port or 80)

    def _upstream_for(self, target: Target, scheme: str) -> SplitResult | None:
        """Return the user's own proxy for this target, or None if the connection is direct."""
        address = self._users_proxies.get(scheme)
        exempt = [
            name.lstrip("*.").lower() for name in re.findall(r"[^,\s]+", self._users_proxies.get("no", ""))
        ]
        is_exempt = any(
            name in ("", str(target)) or f".{target.host}".endswith(f".{name}") for name in exempt
        )
        if not address or is_exempt or target.is_loopback:
            return None
        upstream = urlsplit(address if "://" in address else f"http://{address}")
        if upstream.scheme != "http":
            raise Forbidden(
                f"your {scheme.upper()}_PROXY is not an http:// proxy, the only kind that is supported"
            )
        return upstream


def read_request(connection: socket.socket) -> tuple[Target, bytes]:
    """Read a proxy request. Return its target, and the head to send there, which is empty for CONNECT.

    Raises ValueError if the request is malformed.
    """
    first, *headers = _read_head(connection)
    if not (request := _REQUEST.fullmatch(first)):
        raise ValueError(first)
    method, host, path, tunnel, version = request.groups()
    if (method == "CONNECT") != bool(tunnel):
        raise ValueError(first)
    if tunnel:
        return Target.parse(tunnel, 443), b""
    # The next request may be for another host, so it must come on a new connection.
    kept = [*(each for each in headers if not _HOP_BY_HOP_HEADER.match(each)), "Connection: close"]
    path = path if path.startswith("/") else f"/{path}"
    return Target.parse(host, 80), _head(f"{method} {path} {version}", *kept)


def _resolve(target: Target) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(*target, type=socket.SOCK_STREAM)]


def _dial(host: str, port: int) -> socket.socket:
    remote = socket.create_connection((host, port), TIMEOUT_S)
    remote.settimeout(None)
    remote.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return remote


def _read_head(connection: socket.socket) -> list[str]:
    """Read the lines of an HTTP head, one byte at a time so that nothing after it is consumed."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > MAX_HEAD_BYTES or not (byte := connection.recv(1)):
            raise ValueError("no complete head")
        head += byte
    return head.decode("latin-1").split("\r\n")[:-2]


def _head(*lines: str) -> bytes:
    return "".join(f"{line}\r\n" for line in (*lines, "")).encode("latin-1")


def _ask_for_tunnel(remote: socket.socket, upstream: SplitResult, target: Target) -> None:
    """Ask the user's proxy for a tunnel to the target.

    Plain HTTP is tunnelled too, because a job with a plain connection to that proxy could reach any host.
    """
    pair = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    login = [f"Proxy-Authorization: Basic {base64.b64encode(pair).decode()}"] if upstream.username else []
    remote.sendall(_head(f"CONNECT {target} HTTP/1.1", f"Host: {target}", *login))
    try:
        status = _read_head(remote)[0]
    except ValueError:
        status = "nothing"
    if not re.match(r"HTTP/\S+ 2", status):
        raise OSError(f"your own proxy answered {status}")


def _reply(connection: socket.socket, status: str, message: str) -> None:
    body = f"roundtable: {message}\n".encode()
    headers = ("Content-Type: text/plain", f"Content-Length: {len(body)}", "Connection: close")
    connection.sendall(_head(f"HTTP/1.1 {status}", *headers) + body)
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(TIMEOUT_S)
    while connection.recv(2**16):  # closing with a request unread would lose the reply
        pass
