"""Choosing where the gateway or the web server listens.

The address is checked before the actor starts, so that a mistake is reported in the terminal.
"""

import errno
import os
import shlex
import socket
import ssl
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from roundtable.config.root_schema import Address, Mcp
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import one_line
from roundtable.store.tokens import TOKEN_VARIABLE
from roundtable_supervisor import processes

WEB_ADDRESS = Address("127.0.0.1", 7118)
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Endpoints(BaseModel):
    """The HTTP address and the JSON-lines socket of a gateway. Its socket for seats is not configurable."""

    address: Address | None = None
    socket_path: Path | None = None  # for line-JSON
    certificate: Path | None = None
    key: Path | None = None
    needs_token: bool = False
    warnings: list[str] = []

    @property
    def url(self) -> str | None:
        """The address of the MCP endpoint as seen from this machine, or None if there is no HTTP."""
        return f"{self.origin}/mcp" if self.address else None

    @property
    def origin(self) -> str:
        """The scheme, host and port, as seen from this machine."""
        assert self.address
        nearby = Address(_LOOPBACK_FOR_WILDCARD.get(self.address.host, self.address.host), self.address.port)
        return f"http{'s' if self.certificate else ''}://{nearby}"

    def host_names(self) -> set[str]:
        """Return the host names that a request may use.

        Other names are refused, because a web page can point its own name at this machine (DNS rebinding).
        """
        assert self.address
        names = {*LOOPBACK, self.address.host}
        if not self.address.is_loopback:
            names.add(socket.gethostname())
        if self.certificate:
            from cryptography import x509

            for extension in x509.load_pem_x509_certificate(self.certificate.read_bytes()).extensions:
                if isinstance(extension.value, x509.SubjectAlternativeName):
                    names |= {
                        str(name.value)
                        for name in extension.value
                        if isinstance(name, x509.DNSName | x509.IPAddress)
                    }
        return {name.lower() for name in names}


def endpoints_for(
    mcp: Mcp, env: Mapping[str, str], address: Address | None, *, http: bool, any_port: bool
) -> Endpoints:
    """Check the `mcp` settings and choose the endpoints. `address` overrides the configured one."""
    if not http:
        return Endpoints(address=None, socket_path=mcp.socket_path)
    address, has_token = address or Address.parse(mcp.http_address), bool(env.get(TOKEN_VARIABLE))
    if not address.is_loopback and not (mcp.tls_cert_file and has_token):
        lacks = {"TLS (mcp.tls_cert_file and mcp.tls_key_file)": mcp.tls_cert_file, TOKEN_VARIABLE: has_token}
        needs = " and ".join(what for what, is_there in lacks.items() if not is_there)
        raise ConfigError(f"{address} is not a loopback address, so it needs {needs}")
    if mcp.tls_cert_file:
        _check_tls(mcp.tls_cert_file, mcp.tls_key_file)
    with listen(address, or_any_port=any_port) as trial:  # the port is fixed now, to hold across restarts
        port = trial.getsockname()[1]
    no_way_in = f"mcp.require_token is set and {TOKEN_VARIABLE} is not, so only seats can call over HTTP"
    return Endpoints(
        address=Address(address.host, port),
        socket_path=mcp.socket_path,
        certificate=mcp.tls_cert_file,
        key=mcp.tls_key_file,
        needs_token=mcp.require_token or not address.is_loopback,
        warnings=[no_way_in] if mcp.require_token and not has_token else [],
    )


def web_endpoints(address: Address | None, certificate: Path | None, key: Path | None) -> Endpoints:
    """Check the options of `web` and choose its address. If the default port is taken, another is used."""
    if key and not certificate:
        raise ConfigError("--tls-key needs --tls-cert")
    if certificate:
        _check_tls(certificate, key)
    elif address and not address.is_loopback:
        raise ConfigError(f"{address} is not a loopback address, so it needs TLS (--tls-cert and --tls-key)")
    chosen = address or WEB_ADDRESS
    with listen(chosen, or_any_port=not address, setting="--address") as trial:
        port = trial.getsockname()[1]
    return Endpoints(address=Address(chosen.host, port), certificate=certificate, key=key, needs_token=True)


def listen(
    address: Address, *, or_any_port: bool = False, setting: str = "--address or mcp.http_address"
) -> socket.socket:
    """Open a listening socket. If the port is taken, the error names the process that has it."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise ConfigError(f"cannot listen on {address}: {error.strerror}; change {setting}") from None
        if or_any_port:
            return listen(Address(address.host, 0))
        fix = f"stop that, or choose another port with {setting}"
        raise RoundtableError(f"{address} is in use by {_holder_of(address.port)}; {fix}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply in two writes waits 40 ms
    return listener


def _holder_of(port: int) -> str:
    """Describe the process that listens on a port, for an error message."""
    for pid in processes.port_holders(port, processes.running(), listening=True):
        # If it is a gateway, its owner is the one to stop.
        pid = next((each for each in processes.ancestry(pid) if not _is_of_the_runtime(each)), pid)
        words = processes.command_line(pid)
        shown = one_line(shlex.join([os.path.basename(word) for word in words[:1]] + words[1:]), 200)  # noqa: PTH119
        return f"pid {pid} (`{shown}`, in {processes.working_folder(pid)})"
    return "a process that this user cannot see"


def _is_of_the_runtime(pid: int) -> bool:
    """Return whether a process is an actor or a fork server."""
    return any(word.startswith("roundtable_supervisor.") for word in processes.command_line(pid))


def _check_tls(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        why = "they must be a PEM certificate and its key, with no passphrase"
        reason = why if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"cannot use {certificate} and {key} for TLS: {reason}") from None
