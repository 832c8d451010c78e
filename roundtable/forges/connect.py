"""Opens the forge that a repository is on."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import httpx

from roundtable.config.forge import ForgeKind
from roundtable.config.load import secrets_at
from roundtable.config.root import Root
from roundtable.core.disk import temporary_folder
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line, printable
from roundtable.core.user_folders import user_folder
from roundtable.forges.api import http_client
from roundtable.forges.errors import ForgeDown, NotFound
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

    def is_at(self, repository_url: str) -> bool:
        """Return whether an address is this repository's, or was until it was renamed or moved."""
        if repository_url.lower() == self.site.repository_url.lower():
            return True
        if (name := repository_url.removeprefix(f"{self.site.url}/")) == repository_url:
            return False
        try:
            return self.forge.repository(name).name == self.forge.repository().name
        except NotFound:
            return False

    def token_may_push(self) -> bool:
        """Return whether the token itself may push. The API tells only what its account may do."""
        url = f"{self.site.repository_url}.git/info/refs?service=git-receive-pack"  # a push's first request
        login = {"Authorization": f"Basic {self._token.basic_login}"}
        with (
            _reaching(self.site.url),
            http_client(PROBE_TIMEOUT_S, login) as client,
            client.stream("GET", url) as reply,
        ):
            return reply.status_code not in (401, 403)

    @property
    def run_keys(self) -> dict[str, object]:
        """Keys of config.yaml for a run, with which not even `env` can pass the token to a test."""
        return {"forge": {"token_env": self.token_source}} if self.token_source.isidentifier() else {}


def probe(url: str) -> ForgeKind | None:
    """Ask a server what kind of forge it is. No token is sent."""
    with _reaching(url), http_client(PROBE_TIMEOUT_S, {}) as client:
        for path in ("api/v1/version", "api/v3/meta"):
            with client.stream("GET", f"{url}/{path}") as reply:
                if "x-github-request-id" in reply.headers:
                    return "github"
                if reply.is_server_error or reply.status_code == 429:
                    raise ForgeDown(f"{url} is failing ({reply.status_code})", fix="try again later")
                # A Gitea that shows nothing without a login refuses in JSON.
                is_json = reply.headers.get("content-type", "").startswith("application/json")
                if path == "api/v1/version" and is_json and reply.status_code in (200, 403):
                    return "gitea"
    return None


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ForgeDown(
            f"{url} cannot be reached ({printable(one_line(str(error)))})",
            fix="try again later, or set forge.url if that is not the forge's address",
        ) from None
