"""Access control for HTTP requests: checks of the Host, Origin, project and token."""

import contextlib
import fnmatch
import hmac
import os
import re
import secrets
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from roundtable.client.endpoints import LOOPBACK, Endpoints
from roundtable.client.prefork import ACTORS_MARK
from roundtable.core.errors import StoreError
from roundtable.gateway.dispatcher import ToolDispatcher, Unauthorized
from roundtable.gateway.names import KEY_HEADER, ROOT_HEADER, SESSION_HEADER, root_digest
from roundtable.store.tokens import TOKEN_VARIABLE
from roundtable.tools.context import Caller
from roundtable.workflows.debate import nesting
from roundtable_supervisor import processes

CALLER = "roundtable.caller"  # in the ASGI scope
HEALTH = "/healthz"


class AuthMiddleware:
    """ASGI middleware that refuses unauthorised requests, and records each allowed one's caller in its scope.

    Without `endpoints` it guards the socket that sandboxes connect to, which accepts only seats' tokens.
    """

    def __init__(
        self, app: ASGIApp, dispatcher: ToolDispatcher, endpoints: Endpoints | None, root: Path, key: str
    ) -> None:
        """`key` is that of the user's bridges, from `new_bridges_key`."""
        self._app, self._dispatcher, self._is_for_seats, self._key = app, dispatcher, not endpoints, key
        self._needs_token = endpoints.needs_token if endpoints else True
        self._hosts, self._root = endpoints.host_names() if endpoints else LOOPBACK, root_digest(root)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope, Headers(scope=scope))
        if not refusal:
            await self._app(scope, receive, send)
            return
        status, why = refusal
        challenge = {"www-authenticate": "Bearer"} if status == 401 else {}
        await JSONResponse({"error": why}, status, challenge)(scope, receive, send)

    def _refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        """Return the status and message that refuse a request, or record its caller and return None."""
        if not self._hosts_are_allowed([f"//{host}" for host in headers.getlist("host")] or [""]):
            return 421, "the Host header does not name this server"
        if not self._hosts_are_allowed(headers.getlist("origin")):
            return 403, "pages of this Origin may not call this server"
        if headers.get(ROOT_HEADER, self._root) != self._root:
            return 421, "this gateway serves another project"
        if scope["path"] == HEALTH:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if (scheme or self._needs_token) and scheme.lower() != "bearer":
            return 401, f"send the header `Authorization: Bearer`, with the value of {TOKEN_VARIABLE}"
        try:
            seat = self._dispatcher.seat_for_token(token.strip()) if scheme else None
        except (Unauthorized, StoreError) as error:
            return 401 if isinstance(error, Unauthorized) else 503, str(error)
        if self._is_for_seats:
            scope[CALLER] = Caller(seat)
            return None if seat else (401, "only a seat's token is taken here")
        session = None if seat else headers.get(SESSION_HEADER)
        if session is not None and not re.fullmatch(r"[\w-]{1,100}", session, re.ASCII):
            return 400, f"the header {SESSION_HEADER} is not a session's id"

        def is_marked(variable: str) -> bool:
            return processes.connection_is_marked(scope["client"][1], variable)

        has_key = hmac.compare_digest(headers.get(KEY_HEADER, "").encode(), self._key.encode())
        scope[CALLER] = Caller(
            seat,
            is_debating=partial(is_marked, nesting.MARK),
            session=session,
            is_inside_a_run=partial(is_marked, ACTORS_MARK),
            is_the_user=not seat and (bool(scheme) or has_key),
        )
        return None

    def _hosts_are_allowed(self, addresses: list[str]) -> bool:
        try:
            hosts = [urlsplit(address).hostname or "" for address in addresses]
        except ValueError:
            return False
        return all(any(fnmatch.fnmatchcase(host, name) for name in self._hosts) for host in hosts)


def new_bridges_key(file: Path) -> str:
    """Make a key, and put it in a file that only the user can read. Return it in hex."""
    key = secrets.token_bytes(32)
    with contextlib.suppress(OSError):  # a full disk is reported by the store
        file.unlink(missing_ok=True)
        with open(file, "xb", opener=partial(os.open, mode=0o600)) as stream:
            stream.write(key)
    return key.hex()
