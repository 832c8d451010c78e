"""The ways in which a request to a forge fails. No message holds the token."""

from roundtable.core.codes import Code
from roundtable.core.errors import ConfigError, RoundtableError


class NoForge(ConfigError):
    """The repository has no `origin`, or its host is neither GitHub nor Gitea."""


class NoToken(ConfigError):
    """No variable holds a token for the forge, and `gh` has none."""


class ForgeError(RoundtableError):
    """A request to the forge failed."""

    code: Code = "forge"


class ForgeDown(ForgeError):
    """The forge cannot be reached, has failed, or limits our rate. Unattended work pauses, and tries again.

    A request that posts may have been carried out all the same: look for its key before repeating it.
    """

    code = "forge_down"

    def __init__(self, cause: str = "", *, fix: str = "", retry_after_s: float | None = None) -> None:
        super().__init__(cause, fix=fix)
        self.retry_after_s = retry_after_s  # set if the forge has said how long to wait


class TokenRejected(ForgeError):
    """The token has expired, was revoked or is not one of this forge's."""

    code = "forge_token"


class MissingRight(ForgeError):
    """The token, or its account, may not do this."""

    code = "not_permitted"


class NotFound(ForgeError):
    """There is no such thing, or the token may not see it."""

    code = "not_found"


class Rejected(ForgeError):
    """The forge refuses the request's content, such as a second pull request for one branch."""
