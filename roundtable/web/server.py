"""The web server: its routes, its answers to errors, and its event loop."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from roundtable.client.endpoints import Endpoints, listen
from roundtable.config.root import Root
from roundtable.core.errors import Bug, ConfigError, Refused, RoundtableError, StoreError
from roundtable.core.os_errors import explain
from roundtable.core.text import well_formed
from roundtable.reports.html.page import TEMPLATES
from roundtable.store.bugs import report_bug
from roundtable.store.rpc import DO_ACTION, WEB, WEB_COMMAND, Call
from roundtable.web.guard import Guard
from roundtable.web.live import event_stream
from roundtable.web.pages import PAGES
from roundtable.web.site import Site

MAX_BODY_BYTES = 2**20
ACTION_TIMEOUT_S = 3600  # a preflight may have to build an image, and a merge runs the user's hooks
_STATUS_OF = {"not_found": 404, "file_too_large": 413, "no_free_slot": 429, "usage": 400, "bug": 500}


class WebServer:
    """Serves the pages, and passes each action to the `web` command."""

    def __init__(self, root: Root, endpoints: Endpoints, env: Mapping[str, str], call: Call) -> None:
        """Bind the port, or raise `RoundtableError`."""
        assert endpoints.address
        self._site, self._endpoints, self._call = Site(root, env), endpoints, call
        self._listener = listen(endpoints.address, setting="--address")
        self.loop = asyncio.new_event_loop()

    def run(self) -> None:
        config = uvicorn.Config(
            Guard(self._application(), self._site, self._endpoints),
            ssl_certfile=self._endpoints.certificate,
            ssl_keyfile=self._endpoints.key,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        self.loop.run_until_complete(uvicorn.Server(config).serve([self._listener]))

    def _application(self) -> Starlette:
        routes = [
            *(Route(path, partial(self._page, show)) for path, show in PAGES.items()),
            Route("/events", partial(event_stream, self._site.stores)),
            Route("/actions/{name}", self._action, methods=["POST"]),
            *(Route(f"/static/report/{css.name}", partial(_file, css)) for css in TEMPLATES.glob("*.css")),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: self._no_such_page})

    def _page(self, show: Callable[[Site, Request], Response], request: Request) -> Response:
        try:
            return show(self._site, request)
        except RoundtableError as error:
            return self._error_page(error)
        except OSError as error:
            return self._error_page(StoreError(explain(error)))
        except Exception as error:
            report_bug(self._call, WEB, error)
            return self._error_page(Bug.in_request("this page", error))

    def _no_such_page(self, _request: Request, _error: Exception) -> Response:
        return self._error_page(Refused("there is no page at this address", code="not_found"))

    def _error_page(self, error: RoundtableError) -> Response:
        return self._site.render("error.html", _status(error), error=error)

    async def _action(self, request: Request) -> Response:
        try:
            fields = read_fields(await _body(request))
            if not re.fullmatch(r"[\w-]{8,64}", key := request.headers.get("idempotency-key", ""), re.ASCII):
                raise ConfigError("an action needs an Idempotency-Key of 8 to 64 letters and digits")
            body = {
                "name": request.path_params["name"],
                "fields": fields,
                "folder": str(request.state.folder),
            }
            send = partial(self._call, WEB_COMMAND, DO_ACTION, body, timeout=ACTION_TIMEOUT_S, request_id=key)
            return JSONResponse(await run_in_threadpool(send))
        except RoundtableError as error:
            return JSONResponse({"error": str(error), "code": error.code}, _status(error))
        except ClientDisconnect:
            return Response(status_code=400)


def read_fields(body: bytes) -> dict[str, str]:
    """Return the fields of a form from the body of an action, which is one JSON object of texts."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not (isinstance(fields, dict) and all(isinstance(value, str) for value in fields.values())):
        raise ConfigError("the body of an action must be a JSON object whose values are texts")
    return {well_formed(name): well_formed(value).replace("\r\n", "\n") for name, value in fields.items()}


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise Refused(f"the form is over the limit of {MAX_BODY_BYTES:,} bytes", code="file_too_large")
    return body


def _file(path: Path, _request: Request) -> Response:
    return FileResponse(path)


def _status(error: RoundtableError) -> int:
    return _STATUS_OF.get(error.code, 500 if isinstance(error, StoreError) else 409)
