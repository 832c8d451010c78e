"""A TLS tunnel from a node to the gateway's socket for seats, so that a remote agent can use the tools.

The tunnel is open for one job only, so an agent whose job was declared lost can no longer act. The
certificate is self-signed and is the only one that the node trusts, so nobody has to issue one.
"""

import asyncio
import contextlib
import datetime
import functools
import socket
import ssl
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from roundtable.config import placement
from roundtable.core.errors import ConfigError
from roundtable.executors.ray.messages import Tunnel
from roundtable.providers.turn import McpServer

TIMEOUT_S = 10

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextlib.contextmanager
def opened(settings: placement.Executor, node: str, seats_socket: Path, token: str) -> Iterator[Tunnel]:
    """Open the coordinator's end of a tunnel, listening on the address that faces this node."""
    own, (certificate, tls) = _address_towards(node), _certificate()
    listener = _listen(own, settings.gateway_ports)
    with _forwarding(listener, tls, lambda: asyncio.open_unix_connection(seats_socket)):
        host, port = settings.gateway_host or own, listener.getsockname()[1]
        yield Tunnel(host=host, port=port, certificate=certificate, token=token)


@contextlib.contextmanager
def connected(tunnel: Tunnel) -> Iterator[McpServer]:
    """Open the node's end of a tunnel: a local Unix socket that is forwarded to the gateway."""
    tls = _client_context(tunnel)
    with tempfile.TemporaryDirectory(prefix="roundtable-", dir="/tmp") as folder:  # a short path
        listener, path = socket.socket(socket.AF_UNIX), Path(folder, "table.sock")
        listener.bind(str(path))
        with _forwarding(listener, None, lambda: asyncio.open_connection(tunnel.host, tunnel.port, ssl=tls)):
            yield McpServer(name="table", socket=path, token=tunnel.token)


def require_reachable(tunnel: Tunnel) -> None:
    """Raise a `ConfigError` unless this node can make a TLS connection to the coordinator's end."""
    try:
        with socket.create_connection((tunnel.host, tunnel.port), TIMEOUT_S) as connection:
            _client_context(tunnel).wrap_socket(connection).close()
    except OSError as error:
        raise ConfigError(
            f"it cannot reach the table at {tunnel.host}:{tunnel.port} ({error.strerror or error})",
            fix="set executor.gateway_host, or open the ports that executor.gateway_ports names",
        ) from None


@contextlib.contextmanager
def _forwarding(
    listener: socket.socket, tls: ssl.SSLContext | None, connect: Callable[[], Awaitable[_Streams]]
) -> Iterator[None]:
    """Forward each connection on the listener to a new one from `connect`, while the block runs.

    This uses an event loop, because a TLS socket cannot be read and written from two threads.
    """

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await connect()
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def serve() -> None:
        server = await asyncio.start_server(join, sock=listener, ssl=tls)
        await closed.wait()
        server.close()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # its end cancels every `join`
            runner.run(serve())

    listener.listen(128)
    loop, closed = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(closed.set)
        thread.join()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _address_towards(node: str) -> str:
    """Return the local address from which this machine reaches the node."""
    with socket.socket(_family(node), socket.SOCK_DGRAM) as trial:
        trial.connect((node, 1))  # sends nothing: it only asks for a route
        return str(trial.getsockname()[0])


def _listen(address: str, ports: tuple[int, int] | None) -> socket.socket:
    first, last = ports or (0, 0)
    for port in range(first, last + 1):
        with contextlib.suppress(OSError):
            return socket.create_server((address, port), family=_family(address))
    raise ConfigError(
        f"no port of {address} is free", fix="executor.gateway_ports needs one for each seat at work"
    )


def _client_context(tunnel: Tunnel) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False  # the pinned certificate identifies the server
    tls.load_verify_locations(cadata=tunnel.certificate)
    return tls


@functools.cache
def _certificate() -> tuple[str, ssl.SSLContext]:
    """Create this process's self-signed certificate. Return it as PEM, with a server context for it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, year = x509.Name.from_rfc4514_string("CN=roundtable"), datetime.timedelta(days=365)
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - year, now + 10 * year
    )
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # `ssl` can load a key only from a file
        file.write(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.flush()
        tls.load_cert_chain(file.name)
    return certificate.decode(), tls
