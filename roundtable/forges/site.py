"""Decides which forge a repository is on, and which variables may be sent to it.

A config.yaml that git tracks may have come with a clone. So it can name only origin's own server, and only a
variable that is meant for that kind of forge, whether or not the user trusts its other keys.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from roundtable.config.forge import (
    ENTERPRISE_VARIABLES,
    GITEA_VARIABLES,
    GITHUB_VARIABLES,
    ForgeKind,
    ForgeSettings,
    is_repository_name,
)
from roundtable.config.load import load_forge, user_defaults
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.forges.errors import NoForge
from roundtable.forges.origin import Remote, find_origin, parse_remote, public_kind
from roundtable.repo.trust import is_tracked
from roundtable.workspace.git import Git

_NUMBER = r"([1-9]\d{0,8})"


@dataclass(frozen=True)
class Site:
    """A repository's place on a forge. It holds no secret."""

    kind: ForgeKind
    url: str  # the forge's front page, with no slash at the end
    repository: str  # OWNER/NAME
    token_names: tuple[str, ...]  # the variables to look in, in order

    @property
    def host(self) -> str:
        """The host's name, with its port if the address has one."""
        return self.url.split("/")[2]

    @property
    def repository_url(self) -> str:
        return f"{self.url}/{self.repository}"

    def number_in(self, text: str) -> int:
        """Return the number of an issue or a pull request, given as 12, #12 or its address."""
        address = rf"{re.escape(self.repository_url)}/(?:issues|pulls?)/{_NUMBER}(?:[/?#].*)?"
        if found := re.fullmatch(rf"#?{_NUMBER}|{address}", text.strip(), re.IGNORECASE | re.ASCII):
            return int(found[1] or found[2])
        raise ConfigError(
            f"`{one_line(text, 100)}` is not an issue or a pull request of {self.repository_url}",
            fix="give its number or its address",
        )


def find_site(root: Root, env: Mapping[str, str], probe: Callable[[str], ForgeKind | None]) -> Site:
    """Return where a root's repository is. `probe` asks an unknown server what it is."""
    if not (origin := find_origin(Git(root.path, env))):
        raise NoForge(f"{root.path} has no remote named origin", fix="run `git remote add origin ADDRESS`")
    own, cloned = _settings(root, env, origin)
    if cloned.url and cloned.url != own.url and not _is_server_of(origin, cloned.url):
        raise _not_from_a_clone(root, env, "url", f"{cloned.url}, which is not origin's server")
    if cloned.repository and cloned.repository not in (own.repository, origin.repository):
        raise _not_from_a_clone(root, env, "repository", f"{cloned.repository}, which is not origin")

    if not (url := own.url or cloned.url or (origin.host and origin.front_page)):
        raise NoForge("origin is a folder, and not on a forge", fix=f"set forge.url in {user_defaults(env)}")
    if not is_repository_name(repository := own.repository or origin.repository):
        raise NoForge("origin's address does not end in OWNER/NAME", fix="set forge.repository")
    public = public_kind(_host_of(url))
    if not (kind := public or own.kind or cloned.kind or probe(url)):
        raise NoForge(
            f"{url} does not answer as GitHub or Gitea does",
            fix=f"if it is one of them, set forge.kind and forge.url in {user_defaults(env)}",
        )

    names: tuple[str, ...] = GITEA_VARIABLES
    if kind == "github":  # a token for github.com goes to another server only if the user has named that
        names = GITHUB_VARIABLES if public else ENTERPRISE_VARIABLES + (GITHUB_VARIABLES if own.url else ())
    if cloned.token_env and cloned.token_env not in (*names, own.token_env):
        raise _not_from_a_clone(root, env, "token_env", f"the variable {cloned.token_env}")
    named = own.token_env or cloned.token_env
    return Site(kind, url, repository, (named,) if named else names)


def _settings(root: Root, env: Mapping[str, str], origin: Remote) -> tuple[ForgeSettings, ForgeSettings]:
    """Return the settings that the user has written for this forge, and those that git tracks."""
    defaults, here = load_forge(user_defaults(env), env), load_forge(root.config_file, env)
    is_cloned = bool(here.model_fields_set) and is_tracked(root, root.config_file, env)
    if _is_about_another_forge(defaults, here, origin):
        defaults = ForgeSettings()
    if is_cloned:  # read again with no variables, whose values it could put in an address
        return defaults, load_forge(root.config_file, {})
    return defaults.model_copy(update=here.model_dump(exclude_unset=True)), ForgeSettings()


def _is_about_another_forge(defaults: ForgeSettings, here: ForgeSettings, origin: Remote) -> bool:
    """Return whether the user's defaults, and so their token, are not for this repository."""
    host = _host_of(here.url) if here.url else origin.host
    if defaults.url:  # an unknown host in origin may be another name for that server
        return bool(here.url or public_kind(host)) and host != _host_of(defaults.url)
    return bool(defaults.kind) and (public_kind(host) or here.kind) not in (None, defaults.kind)


def _host_of(url: str) -> str:
    return remote.host if (remote := parse_remote(url)) else ""


def _is_server_of(origin: Remote, url: str) -> bool:
    """Return whether an address is on origin's server. An ssh origin does not tell the web server's port."""
    if not (named := parse_remote(url)):
        return False
    return named.server == origin.server if origin.is_web else named.server[:2] == origin.server[:2]


def _not_from_a_clone(root: Root, env: Mapping[str, str], key: str, value: str) -> ConfigError:
    return ConfigError(
        f"{root.config_file} is tracked by git, so it cannot choose where a token goes, and its forge.{key} "
        f"names {value}",
        fix=f"if you want that, set the same in {user_defaults(env)}",
    )
