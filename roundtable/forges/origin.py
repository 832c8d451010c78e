"""Reads where a repository was cloned from."""

import contextlib
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from roundtable.config.forge import ForgeKind
from roundtable.forges.errors import NoForge
from roundtable.workspace.git import Git

_PUBLIC_HOSTS: dict[str, ForgeKind] = {"github.com": "github", "gitea.com": "gitea", "codeberg.org": "gitea"}
_OTHER_NAMES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}
_SCP_FORM = re.compile(r"(?:[^/@]*@)?(\[[\da-fA-F:]+\]|[^/:@]+):(?!//|:)(.*)", re.DOTALL)
_HOST = re.compile(r"\w[\w.-]{0,252}|[\da-f:]{2,45}", re.ASCII)


@dataclass(frozen=True)
class Remote:
    """A remote's address, without any login that it holds."""

    scheme: str  # "file" for a folder
    host: str  # empty for a folder
    port: int | None
    path: str  # with no slash at either end, and no .git

    @property
    def repository(self) -> str:
        """OWNER/NAME, which ends the path."""
        return "/".join(self.path.split("/")[-2:])

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def server(self) -> tuple[str, str, int]:
        """The scheme, host and port of the web server. For ssh, that is HTTPS on the same host."""
        if not self.is_web:
            return "https", self.host, 443
        return self.scheme, self.host, self.port or (443 if self.scheme == "https" else 80)

    @property
    def front_page(self) -> str:
        """The address of the forge, which may be below the top of its web server."""
        scheme, host, port = self.server
        server = f"[{host}]" if ":" in host else host
        if (scheme, port) not in (("http", 80), ("https", 443)):
            server += f":{port}"
        return "/".join([f"{scheme}://{server}", *(self.path.split("/")[:-2] if self.is_web else ())])


def public_kind(host: str) -> ForgeKind | None:
    """Return the kind of a well-known forge, or None for any other host."""
    return "github" if host.endswith(".ghe.com") else _PUBLIC_HOSTS.get(host)


def parse_remote(url: str) -> Remote | None:
    """Parse any of git's forms of address. Return None if it is none of them."""
    scheme, host, port, path = "file", "", None, url
    try:
        if "://" in url:
            parts = urlsplit(url)
            scheme, host, port, path = parts.scheme, parts.hostname or "", parts.port, unquote(parts.path)
        elif scp := _SCP_FORM.fullmatch(url):
            scheme, host, path = "ssh", urlsplit(f"//{scp[1]}").hostname or "", scp[2]
    except ValueError:
        return None
    if not (path.isprintable() and (scheme == "file" or _HOST.fullmatch(host))):
        return None
    host = "" if scheme == "file" else _OTHER_NAMES.get(host, host)
    return Remote(scheme, host, port, path.strip("/").removesuffix(".git").rstrip("/"))


def find_origin(git: Git) -> Remote | None:
    """Return the remote named `origin`, after git's `insteadOf` and ssh's host aliases."""
    if not (urls := git.records("config", "--get-all", "remote.origin.url", ok=(0, 1))):
        return None
    written, used = parse_remote(urls[0]), parse_remote(git.text("ls-remote", "--get-url", "origin"))
    # A mirror that stands in for a forge has the commits, but not the issues.
    if written and (public_kind(written.host) or not (used and used.host)):
        return written
    if not used:  # it is not quoted, since it may hold a password
        raise NoForge("origin's address cannot be read", fix="check it with `git remote -v`")
    if "ssh" in used.scheme and not public_kind(used.host):
        return _behind_ssh_alias(used, git.env)
    return used


def _behind_ssh_alias(remote: Remote, env: Mapping[str, str]) -> Remote:
    """Resolve a name such as `github-work`. `ssh -G` prints its settings, and connects to nothing."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        command = ["ssh", "-G", remote.host]
        done = subprocess.run(command, env=env, input=b"", capture_output=True, timeout=10)
        if found := re.search(r"^hostname ([\w.-]+)$", done.stdout.decode("ascii", "replace"), re.MULTILINE):
            host = _OTHER_NAMES.get(found[1], found[1])
            if public_kind(host) or "." not in remote.host:  # a full name is the one on the certificate
                return replace(remote, host=host)
    return remote
