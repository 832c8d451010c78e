"""The list of network hosts that a sandboxed job may reach."""

import ipaddress
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from roundtable.store.project_folder import Owner, web_port_lock
from roundtable_supervisor.locks import is_locked

WEB_PORTS = (80, 443)  # what a host with no port stands for

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Forbidden(Exception):
    """A job may not make this connection. The message is shown to the job and to the user."""


class Target(NamedTuple):
    """The host and port of a connection."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> Self:
        """Parse `HOST` or `HOST:PORT`. Raise ValueError if the text is neither."""
        parts = urlsplit(f"//{text}")
        if not parts.hostname or not text.isascii() or not text.isprintable():
            raise ValueError(text)
        return cls(parts.hostname.removesuffix("."), parts.port or default_port)

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class AllowList:
    """The targets that a job may connect to. A host may be a wildcard such as `*.example.com`."""

    targets: frozenset[Target]
    owner_lock: Path | None  # the file that gives the gateway's HTTP port

    @classmethod
    def of(cls, patterns: Iterable[str], owner_lock: Path | None) -> Self:
        """Build the list from patterns such as `HOST` and `*.DOMAIN:PORT`. No port means 80 and 443."""
        return cls(frozenset(Target.parse(each, port) for each in patterns for port in WEB_PORTS), owner_lock)

    def require_listed(self, target: Target) -> None:
        """Raise `Forbidden` unless the target is on the list, by name or through a wildcard."""
        if target not in self.targets and not any(
            host.startswith("*.") and target.host.endswith(host[1:]) and target.port == port
            for host, port in self.targets
        ):
            entry = str(target).rpartition(":")[0] if target.port in WEB_PORTS else target
            raise Forbidden(f"{target} is not allowed; to allow it, add `{entry}` to sandbox.allow_hosts")

    def require_safe_addresses(self, target: Target, addresses: Iterable[str]) -> None:
        """Raise `Forbidden` if the target is one of our servers, or is this machine through a wildcard.

        The resolved addresses are checked, so it does not matter how the name is written.
        """
        for address in map(_unmapped_address, addresses):
            if target.port == self.gateway_port and _is_this_machine(address):
                raise Forbidden(f"{target} is Roundtable's own gateway, which no sandbox may reach")
            if is_locked(web_port_lock(target.port)) and _is_this_machine(address):
                raise Forbidden(f"{target} is Roundtable's own web page, which no sandbox may reach")
            # Anyone may own a name under a wildcard, and point it anywhere.
            if target not in self.targets and _is_this_machine(address):
                raise Forbidden(f"{target} leads to {address}; to allow that, name it in sandbox.allow_hosts")

    def is_our_port(self, port: int) -> bool:
        """Return whether the gateway or the web page listens on this port."""
        return port == self.gateway_port or is_locked(web_port_lock(port))

    @property
    def gateway_port(self) -> int | None:
        """The gateway's HTTP port, if any. It is read each time, as the gateway may start after the job."""
        owner = Owner.of(self.owner_lock) if self.owner_lock else None
        if not (owner and owner.url):
            return None
        url = urlsplit(owner.url)
        return url.port or (443 if url.scheme == "https" else 80)


def _unmapped_address(text: str) -> _Address:
    address = ipaddress.ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def _is_this_machine(address: _Address) -> bool:
    """Return whether the address is this machine's own, or is link-local, like a cloud's metadata service."""
    if address.is_loopback or address.is_unspecified or address.is_link_local:
        return True
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as trial:
            trial.bind((str(address), 0))  # only an address of our own can be bound
    except OSError:
        return False
    return True
