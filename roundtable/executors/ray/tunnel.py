"""A remote seat's way to the table: TLS from its node to the gateway's socket for seats.

The door is open for one job, so a seat that has been given up for lost can no longer act. Its certificate is
made on the spot and is the only one that the node trusts, so nobody has to issue any.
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

_Line = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextlib.contextmanager
def opened(settings: placement.Executor, node: str, seats_socket: Path, token: str) -> Iterator[Tunnel]:
    """On the coordinator, at the address by which it reaches that node."""
    own, (certificate, tls) = _address_towards(node), _identity()
    listener = _listen(own, settings.gateway_ports)
    with _forwarding(listener, tls, lambda: asyncio.open_unix_connection(seats_socket)):
        host, port = settings.gateway_host or own, listener.getsockname()[1]
        yield Tunnel(host=host, port=port, certificate=certificate, token=token)


@contextlib.contextmanager
def entered(door: Tunnel) -> Iterator[McpServer]:
    """On the node, with a socket that stands for the gateway's."""
    tls = _trusting(door)
    with tempfile.TemporaryDirectory(prefix="roundtable-", dir="/tmp") as folder:  # a short path
        listener, path = socket.socket(socket.AF_UNIX), Path(folder, "table.sock")
        listener.bind(str(path))
        with _forwarding(listener, None, lambda: asyncio.open_connection(door.host, door.port, ssl=tls)):
            yield McpServer(name="table", socket=path, token=door.token)


def require_reachable(door: Tunnel) -> None:
    try:
        with socket.create_connection((door.host, door.port), TIMEOUT_S) as line:
            _trusting(door).wrap_socket(line).close()
    except OSError as error:
        raise ConfigError(
            f"it cannot reach the table at {door.host}:{door.port} ({error.strerror or error}); "
            "set executor.gateway_host, or open the ports that executor.gateway_ports names"
        ) from None


@contextlib.contextmanager
def _forwarding(
    listener: socket.socket, tls: ssl.SSLContext | None, far_end: Callable[[], Awaitable[_Line]]
) -> Iterator[None]:
    """In an event loop, since a TLS socket cannot be read and written from two threads."""

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await far_end()
            await asyncio.gather(_pour(reader, far_writer), _pour(far_reader, writer))

    async def serve() -> None:
        server = await asyncio.start_server(join, sock=listener, ssl=tls)
        await shut.wait()
        server.close()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # its end cancels every `join`
            runner.run(serve())

    listener.listen(128)
    loop, shut, thread = asyncio.new_event_loop(), asyncio.Event(), threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(shut.set)
        thread.join()


async def _pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _address_towards(node: str) -> str:
    with socket.socket(_family(node), socket.SOCK_DGRAM) as trial:
        trial.connect((node, 1))  # sends nothing: it only asks for a route
        return str(trial.getsockname()[0])


def _listen(address: str, ports: tuple[int, int] | None) -> socket.socket:
    first, last = ports or (0, 0)
    for port in range(first, last + 1):
        with contextlib.suppress(OSError):
            return socket.create_server((address, port), family=_family(address))
    raise ConfigError(f"no port of {address} is free; executor.gateway_ports needs one for each seat at work")


def _trusting(door: Tunnel) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False  # the certificate is the name
    tls.load_verify_locations(cadata=door.certificate)
    return tls


@functools.cache
def _identity() -> tuple[str, ssl.SSLContext]:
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
    with tempfile.NamedTemporaryFile() as file:  # `ssl` takes a key from nowhere else
        file.write(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.flush()
        tls.load_cert_chain(file.name)
    return certificate.decode(), tls
