"""Turns the error with which an ACP agent answers a request into a CLI's error."""

import pprint
import re

from acp import RequestError

from roundtable.core.text import well_formed
from roundtable.providers.cli.errors import CliError

# The HTTP status that means the same as each of the protocol's codes.
_STATUS = {-32003: 402, -32004: 529, -32022: 400, -32600: 400, -32601: 400, -32602: 400}
_AUTH_REQUIRED = -32000  # JSON-RPC libraries also use it for any error of a server, so the words must agree
_LOGIN_WORDS = re.compile(r"auth|log.?in|sign.?in|\bkey\b|credential", re.IGNORECASE)
_LEADING_STATUS = re.compile(r"(?:^|: )([45]\d\d)\b")


def cli_error(error: RequestError) -> CliError:
    """Return the error with its details. Most agents say only "Internal error" outside of those."""
    data, code = error.data, error.code if isinstance(error.code, int) else 0
    if isinstance(data, dict):
        data = data.get("details") or data.get("message") or data
    details = data if isinstance(data, str) else pprint.pformat(data, depth=4, width=4000) if data else ""
    message = str(error) if details in str(error) else f"{error}: {details}"
    message = well_formed(message.removeprefix("Internal error: ")[:4000])
    if code == _AUTH_REQUIRED and _LOGIN_WORDS.search(message):
        return CliError(message, kind="no_login")
    if found := _LEADING_STATUS.search(message):
        return CliError(message, int(found[1]))
    return CliError(message, code if 400 <= code < 600 else _STATUS.get(code))
