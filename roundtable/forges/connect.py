"""Opens the forge that a repository is on."""

from collections.abc import Mapping
from pathlib import Path

import httpx

from roundtable.config.forge import ForgeKind
from roundtable.config.load import secrets_at
from roundtable.config.root import Root
from roundtable.core.disk import temporary_folder
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line, printable
from roundtable.core.user_folders import user_folder
from roundtable.forges.errors import ForgeDown
from roundtable.forges.gitea import Gitea
from roundtable.forges.github import GitHub
from roundtable.forges.posts import Sanitizer
from roundtable.forges.protocol import Forge
from roundtable.forges.site import find_site
from roundtable.forges.token import find_token, with_token
from roundtable.workspace.git import Git
from roundtable.workspace.source import top_of

PROBE_TIMEOUT_S = 10


class Connection:
    """A repository's forge, with what else needs its token. As a context manager, it closes the forge.

    Raises `NoForge`, `NoToken` or another `ConfigError`. Only an unknown host is contacted, to learn its
    kind, and that may raise `ForgeDown`.
    """

    def __init__(self, root: Root, env: Mapping[str, str]) -> None:
        self.site = find_site(root, env, probe)
        self._token = find_token(self.site, env)
        self.token_source = self._token.source
        self.secrets = secrets_at(root, env) | self._token.secrets
        self.redact = Redactor(self.secrets)
        home = Path(env.get("HOME") or Path.home())
        folders = (home, temporary_folder(env), user_folder("state", env), root.database.parent)
        self.sanitizer = Sanitizer(self.secrets, top_of(root.path, env), folders)
        kind = GitHub if self.site.kind == "github" else Gitea
        self.forge: Forge = kind(self.site, self._token, self.sanitizer)

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.forge.close()

    def with_token(self, git: Git) -> Git:
        """Return a `Git` that can fetch from the forge and push to it. Use it for nothing else."""
        return with_token(git, self.site, self._token)

    @property
    def run_keys(self) -> dict[str, object]:
        """Keys of config.yaml for a run, with which not even `env` can pass the token to a test."""
        return {"forge": {"token_env": self.token_source}} if self.token_source.isidentifier() else {}


def probe(url: str) -> ForgeKind | None:
    """Ask a server what kind of forge it is. No token is sent."""
    try:
        with httpx.Client(timeout=PROBE_TIMEOUT_S) as client:
            with client.stream("GET", f"{url}/api/v1/version") as reply:
                # A Gitea that shows nothing without a login refuses in JSON. GitHub names itself in a header.
                is_json = reply.headers.get("content-type", "").startswith("application/json")
                if is_json and reply.status_code in (200, 403) and "x-github-request-id" not in reply.headers:
                    return "gitea"
            with client.stream("GET", f"{url}/api/v3/meta") as reply:
                if reply.is_server_error:
                    raise ForgeDown(f"{url} is failing ({reply.status_code})", fix="try again later")
                return "github" if "x-github-request-id" in reply.headers else None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ForgeDown(
            f"{url} cannot be reached ({printable(one_line(str(error)))})",
            fix="try again later, or set forge.url if that is not the forge's address",
        ) from None
