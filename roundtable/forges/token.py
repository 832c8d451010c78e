"""Finds the forge's token, and lends it to git. It is kept only in memory."""

import base64
import contextlib
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from roundtable.core.errors import ConfigError
from roundtable.core.secrets import basic_environment
from roundtable.forges.errors import NoToken
from roundtable.forges.site import Site
from roundtable.workspace.git import Git

GH = "`gh auth token`"


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    source: str  # its variable's name, or GH

    @property
    def basic_login(self) -> str:
        """The token as HTTP's basic authentication, which both forges take from git."""
        return base64.b64encode(f"x-access-token:{self.value}".encode()).decode()

    @property
    def secrets(self) -> dict[str, str]:
        """The token's forms, for a `Redactor`."""
        return dict.fromkeys((self.value, self.basic_login), "forge token")


def find_token(site: Site, env: Mapping[str, str]) -> Token:
    """Return the token from the first of the site's variables that is set, or else from `gh`."""
    tokens = (Token(env.get(name, "").strip(), name) for name in site.token_names)
    token = next((each for each in tokens if each.value), None) or Token(_from_gh(site, env), GH)
    if not token.value:
        login = f", or run `gh auth login --hostname {site.host}`" if site.kind == "github" else ""
        raise NoToken(f"there is no token for {site.host}", fix=f"export {site.token_names[0]}{login}")
    if not re.fullmatch(r"[!-~]{1,2000}", token.value):
        raise ConfigError(
            f"the token from {token.source} has a space or another character that no token has",
            fix="copy it again",
        )
    return token


def _from_gh(site: Site, env: Mapping[str, str]) -> str:
    """Return the login that `gh` has stored for this host. It is shown no variable that holds a token."""
    if site.kind == "github":
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            command = ["gh", "auth", "token", "--hostname", site.host]
            variables = basic_environment(env, also="GH_CONFIG_DIR")
            done = subprocess.run(command, env=variables, input=b"", capture_output=True, timeout=30)
            return "" if done.returncode else done.stdout.decode(errors="replace").strip()
    return ""


def with_token(git: Git, site: Site, token: Token) -> Git:
    """Return a `Git` that sends the token to the forge's own address, and follows no redirect from there.

    Use it only to fetch and push. Over ssh, and to any other address, git logs in as it always does.
    """
    settings = [
        (f"http.{site.url}/.extraHeader", ""),  # empties the list: a second Authorization header is refused
        (f"http.{site.url}/.extraHeader", f"Authorization: Basic {token.basic_login}"),
        (f"http.{site.url}/.followRedirects", "false"),
    ]
    env = {name: value for name, value in git.env.items() if not re.match("GIT_(TRACE|CURL_VERBOSE)", name)}
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings, first):  # unlike `-c`, these do not show in `ps`
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return replace(git, env=env | {"GIT_CONFIG_COUNT": str(first + len(settings))})
