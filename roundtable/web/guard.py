"""The checks that every request passes, and the headers that every response gets."""

import fnmatch
import re

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roundtable.client.endpoints import Endpoints
from roundtable.web.sign_in import SESSION_LIFE_S, SignIns
from roundtable.web.site import Site

SECRET_HEADER = "x-page-secret"
SIGN_OUT = "/sign-out"
_HOST = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
}
_SIGN_IN = "run `roundtable web` in a terminal, and open the link that it prints"


class Guard:
    """ASGI middleware. Reading needs the session's cookie, and anything else needs its secret too.

    It leaves the session's `folder` in the request's state, and at sign-in its `secret`.
    """

    def __init__(self, app: ASGIApp, site: Site, endpoints: Endpoints) -> None:
        assert endpoints.address
        self._app, self._site, self._sign_ins = app, site, SignIns(site.env)
        self._hosts, self._has_tls = endpoints.host_names(), bool(endpoints.certificate)
        self._cookie = (
            f"roundtable-{endpoints.address.port}"  # a browser has one jar for all of a host's ports
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, extra = Request(scope), Response()
        del extra.headers["content-length"]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({**_HEADERS, **extra.headers})
                headers["cache-control"] = "no-cache" if _is_static(request) else "no-store"
            await send(message)

        answer = self._refuse_a_stranger(request)
        if not (answer or _is_static(request)):
            answer = await run_in_threadpool(self._check_session, request, extra)
        await (answer or self._app)(scope, receive, send_with_headers)

    def _refuse_a_stranger(self, request: Request) -> Response | None:
        """Refuse a request for another host, or one that a page of another origin has made."""
        host = ",".join(request.headers.getlist("host")).lower()
        found = _HOST.fullmatch(host)
        if not (found and any(fnmatch.fnmatchcase(found[1] or found[2], name) for name in self._hosts)):
            return PlainTextResponse("the Host header does not name this server", 421)
        origins, own = request.headers.getlist("origin"), f"{request.scope['scheme']}://{host}"
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_a_link = _only_reads(request) and request.headers.get("sec-fetch-dest") == "document"
        if (origins and origins != [own]) or (is_foreign and not is_a_link):
            return PlainTextResponse("pages of another origin may not call this server", 403)
        return None

    def _check_session(self, request: Request, extra: Response) -> Response | None:
        """Return the answer to a request that goes no further, or None. A new cookie is put in `extra`."""
        cookie, token = request.cookies.get(self._cookie, ""), request.query_params.get("token")
        if (
            token and "sec-purpose" in request.headers
        ):  # the browser only guesses that the link will be opened
            return PlainTextResponse("a link is not used up by a prefetch", 503)
        if token and request.method == "GET" and (session := self._sign_ins.redeem(token)):
            self._sign_ins.sign_out(cookie)
            extra.set_cookie(
                self._cookie,
                session.cookie,
                SESSION_LIFE_S,
                secure=self._has_tls,
                httponly=True,
                samesite="lax",
            )
            request.state.folder, request.state.secret = session.folder, session.secret
            return None
        request.state.folder = self._sign_ins.folder_of(cookie)
        if not _only_reads(request):
            return self._check_secret(request, cookie)
        if not request.state.folder:
            return self._site.render("sign_in.html", 401, link_was_given=bool(token))
        return RedirectResponse("/", 303) if token else None

    def _check_secret(self, request: Request, cookie: str) -> Response | None:
        if not request.state.folder:
            return JSONResponse({"error": f"you are signed out; {_SIGN_IN}"}, 401)
        if not self._sign_ins.may_act(cookie, request.headers.get(SECRET_HEADER, "")):
            return JSONResponse({"error": f"this browser lacks the page's secret; {_SIGN_IN}"}, 403)
        if request.scope["path"] == SIGN_OUT:
            self._sign_ins.sign_out(cookie)
            return JSONResponse({"done": {"message": "", "go_to": "/"}})
        return None


def _only_reads(request: Request) -> bool:
    return request.method in ("GET", "HEAD")


def _is_static(request: Request) -> bool:
    """Return whether it asks for a script or a style sheet. The sign-in page needs those too."""
    return _only_reads(request) and request.scope["path"].startswith("/static/")
