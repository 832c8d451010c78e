"""A job's only way out: an HTTP proxy, and plain forwarding for listed loopback ports."""

import base64
import contextlib
import re
import socket
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from roundtable.sandbox.hosts import AllowList, Forbidden, Target
from roundtable.sandbox.relay import splice

MAX_HEAD_BYTES = 2**16
MAX_REFUSALS = 10
TIMEOUT_S = 30
_REQUEST = re.compile(r"([A-Z]+) (?:(?i:http://)([^/?#\s]+)(\S*)|(\S+)) (HTTP/1\.[01])")
_FOR_THE_PROXY = re.compile(r"(proxy-[\w-]+|keep-alive):|connection:(?!.*upgrade)", re.IGNORECASE)


class Proxy:
    def __init__(self, allowed: AllowList, users_proxies: Mapping[str, str]) -> None:
        self._allowed, self._users_proxies = allowed, users_proxies
        self.refusals: list[str] = []  # few programs show what a proxy told them

    def answer(self, line: socket.socket) -> None:
        try:
            far_end = self._open_for(line)
        except Forbidden as refusal:
            self._note(refusal)
            _reply(line, "403 Forbidden", str(refusal))
        except ValueError:
            _reply(line, "400 Bad Request", "send CONNECT HOST:PORT, or a request for a full http:// address")
        except OSError as error:
            _reply(line, "502 Bad Gateway", f"the host cannot be reached: {error.strerror or error}")
        else:
            with far_end:
                splice(line, far_end)

    def forward(self, target: Target, line: socket.socket) -> None:
        try:
            with self._connect(target) as far_end:
                splice(line, far_end)
        except Forbidden as refusal:
            self._note(refusal)
            _reply(line, "403 Forbidden", str(refusal))

    def _note(self, refusal: Forbidden) -> None:
        if str(refusal) not in self.refusals and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(str(refusal))

    def _open_for(self, line: socket.socket) -> socket.socket:
        """Read one request's head, and return a connection that is ready for whatever follows it."""
        target, onward = read_request(line)
        self._allowed.require_listed(target)
        upstream = self._upstream_for(target, "http" if onward else "https")
        far_end = self._connect_through(upstream, target) if upstream else self._connect(target)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(far_end.close)
            if upstream:
                _ask_for_tunnel(far_end, upstream, target)
            if onward:
                far_end.sendall(onward)
            else:
                line.sendall(_head("HTTP/1.1 200 Connection established"))
            on_failure.pop_all()
        return far_end

    def _connect(self, target: Target) -> socket.socket:
        """To the very addresses that were judged: a second look-up might give others."""
        addresses = _resolve(target)
        self._allowed.require_harmless(target, addresses)
        failure = OSError("it has no address")
        for address in addresses:
            try:
                far_end = _dial(address, target.port)
            except OSError as error:
                failure = error
                continue
            try:
                self._allowed.require_harmless(target, [address])  # the gateway may just have begun
            except Forbidden:
                far_end.close()
                raise
            return far_end
        raise failure

    def _connect_through(self, upstream: SplitResult, target: Target) -> socket.socket:
        """Behind a proxy, a name often does not resolve here."""
        try:
            addresses = _resolve(target)
        except OSError:
            addresses = ["127.0.0.1"] if target.port == self._allowed.gateway_port else []
        self._allowed.require_harmless(target, addresses)
        return _dial(upstream.hostname or "", upstream.port or 80)

    def _upstream_for(self, target: Target, scheme: str) -> SplitResult | None:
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


def read_request(line: socket.socket) -> tuple[Target, bytes]:
    """Where it goes, and the head to send there, which is empty for a tunnel. Raises ValueError."""
    first, *headers = _read_head(line)
    if not (request := _REQUEST.fullmatch(first)):
        raise ValueError(first)
    method, host, path, tunnel, version = request.groups()
    if (method == "CONNECT") != bool(tunnel):
        raise ValueError(first)
    if tunnel:
        return Target.parse(tunnel, 443), b""
    # The next request may be for another host, so it must come on a new connection.
    kept = [*(each for each in headers if not _FOR_THE_PROXY.match(each)), "Connection: close"]
    path = path if path.startswith("/") else f"/{path}"
    return Target.parse(host, 80), _head(f"{method} {path} {version}", *kept)


def _resolve(target: Target) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(*target, type=socket.SOCK_STREAM)]


def _dial(host: str, port: int) -> socket.socket:
    far_end = socket.create_connection((host, port), TIMEOUT_S)
    far_end.settimeout(None)
    far_end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return far_end


def _read_head(line: socket.socket) -> list[str]:
    """Takes no byte of what follows it."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > MAX_HEAD_BYTES or not (byte := line.recv(1)):
            raise ValueError("no complete head")
        head += byte
    return head.decode("latin-1").split("\r\n")[:-2]


def _head(*lines: str) -> bytes:
    return "".join(f"{line}\r\n" for line in (*lines, "")).encode("latin-1")


def _ask_for_tunnel(far_end: socket.socket, upstream: SplitResult, target: Target) -> None:
    """For plain HTTP too: an open line to the user's proxy would lead to any host."""
    pair = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    login = [f"Proxy-Authorization: Basic {base64.b64encode(pair).decode()}"] if upstream.username else []
    far_end.sendall(_head(f"CONNECT {target} HTTP/1.1", f"Host: {target}", *login))
    try:
        status = _read_head(far_end)[0]
    except ValueError:
        status = "nothing"
    if not re.match(r"HTTP/\S+ 2", status):
        raise OSError(f"your own proxy answered {status}")


def _reply(line: socket.socket, status: str, message: str) -> None:
    body = f"roundtable: {message}\n".encode()
    headers = ("Content-Type: text/plain", f"Content-Length: {len(body)}", "Connection: close")
    line.sendall(_head(f"HTTP/1.1 {status}", *headers) + body)
    line.shutdown(socket.SHUT_WR)
    line.settimeout(TIMEOUT_S)
    while line.recv(2**16):  # closing with a request unread would lose the reply
        pass
