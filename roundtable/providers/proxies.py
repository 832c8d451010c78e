"""Chooses the proxy for an address, from the usual environment variables.

The HTTP libraries do this too, but they refuse every request if they cannot use one of the proxies or read
one entry of NO_PROXY, even a request that needs no proxy.
"""

import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies


def proxy_for(url: str) -> str | None:
    """Return the proxy through which to reach `url`, or None to connect directly."""
    proxies, target = getproxies(), urlsplit(url)
    proxy = proxies.get(target.scheme) or proxies.get("all")
    port = target.port or (443 if target.scheme == "https" else 80)
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_covers(entry, target.hostname or "", port) for entry in exceptions):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    return proxy.replace("socks://", "socks5://", 1)  # as GNOME's proxy settings write it


def _covers(entry: str, host: str, port: int) -> bool:
    """Return whether an entry of NO_PROXY is `*`, the host, a domain above it or a network that holds it."""
    name = entry.rpartition("://")[2].rstrip("/").removesuffix(f":{port}").strip("[]")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False)
    except ValueError:
        return name == "*" or f".{host}".endswith(f".{name.lstrip('*.')}")
