"""The `forge` section. docs/forges.md says what each key means."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator

from roundtable.config.sections import Count, PositiveCount, Seconds, Section, Url, VariableName, invalid
from roundtable.core.variables import BASIC

ForgeKind = Literal["github", "gitea"]

# The variables in which each forge's own tools look for a token.
GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
GITEA_VARIABLES = ("GITEA_TOKEN", "FORGEJO_TOKEN")
USUAL_VARIABLES = (*GITHUB_VARIABLES, *ENTERPRISE_VARIABLES, *GITEA_VARIABLES)


def is_repository_name(text: str) -> bool:
    """Return whether text is OWNER/NAME, and safe to put in a URL's path."""
    return bool(re.fullmatch(r"\w[\w.-]{0,99}/(?!\.\.?\Z)[\w.-]{1,100}", text, re.ASCII))


def _repository(text: str) -> str:
    if not is_repository_name(text):
        raise invalid("write OWNER/NAME")
    return text


def _front_page(url: str) -> str:
    """Return the address of a forge's front page, given that or the address of its API."""
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment or not re.fullmatch(r"[!-~]+", url):
        raise invalid("write only the forge's address, such as https://git.example.com, with no login")
    host = re.sub(r"^api\.(?=github\.com$|[\w-]+\.ghe\.com$)", "", parts.netloc.lower())
    return f"{parts.scheme}://{host}{re.sub(r'/api/v[13]$', '', parts.path.rstrip('/'))}"


def _own_variable(name: str) -> str:
    if re.fullmatch(BASIC, name):
        raise invalid(f"every program is given {name}; keep the token in a variable of its own")
    if re.fullmatch(r"gh[pousr]_\w{30,}|[0-9a-f]{40}", name):  # never echoed
        raise invalid("write the variable's name, such as GITEA_TOKEN, and not the token")
    return name


def _label(text: str) -> str:
    if "," in text or len(text) > 50 or not text.isprintable():
        raise invalid("a label is up to 50 characters on one line, with no comma")
    return text.strip()


class ForgeSettings(Section):
    """The `forge` section: where the repository's issues and pull requests are.

    Only `forges.site` reads `kind`, `url`, `repository` and `token_env`: it knows which file may set them.
    """

    kind: ForgeKind | None = None
    url: Annotated[Url, AfterValidator(_front_page)] | None = None
    repository: Annotated[str, AfterValidator(_repository)] | None = None
    token_env: Annotated[VariableName, AfterValidator(_own_variable)] | None = None
    label: Annotated[str, AfterValidator(_label)] | None = None
    max_at_once: PositiveCount = 2
    max_per_day: Count = 10
    max_rounds: Count = 5
    poll_s: Seconds = 30

    @property
    def token_names(self) -> set[str]:
        """The variables that may hold the token. There are none if the section is empty."""
        if self.token_env:
            return {self.token_env}
        return set(USUAL_VARIABLES if self.model_fields_set else ())
