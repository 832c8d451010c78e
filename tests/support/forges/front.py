"""The server that Roundtable talks to. It records requests, and fails or holds those that a test picks."""

import contextlib
import json
import re
import threading
import traceback
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str  # the path and the query, as they were sent
    headers: dict  # with names in lower case
    body: bytes
    status: int | None = None  # of the reply, once there is one

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)

    def matches(self, pattern):
        return bool(re.search(pattern, f"{self.method} {self.path}"))


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    @classmethod
    def of(cls, status, data, **headers):
        """Return a JSON reply. An underscore in a header's name stands for a hyphen."""
        named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        return cls(status, json.dumps(data).encode(), {"content-type": "application/json", **named})


class Front:
    """Serves `backend(request)` on a free port. A pattern is searched for in "METHOD /path"."""

    def __init__(self, backend):
        self._backend, self._rules, self.requests, self.faults = backend, [], [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def sent(self, pattern):
        return [request for request in self.requests if request.matches(pattern)]

    @contextlib.contextmanager
    def answering(self, pattern, response):
        """Give this reply to the requests that match. It may be a function of the request. None hangs up."""
        rule = (pattern, response if callable(response) else lambda _: response)
        self._rules.append(rule)
        try:
            yield
        finally:
            self._rules.remove(rule)

    def down(self, pattern=""):
        return self.answering(pattern, Response(503, b"<html>Service Unavailable</html>"))

    @contextlib.contextmanager
    def withholding(self, pattern):
        """Carry out the requests that match, but never answer. Yield an event that is set after the first."""
        done, released = threading.Event(), threading.Event()

        def withhold(request):
            self._backend(request)
            done.set()
            released.wait()

        with self.answering(pattern, withhold):
            try:
                yield done
            finally:
                released.set()

    def _answer(self, request):
        self.requests.append(request)
        rules = (answer for pattern, answer in self._rules[::-1] if request.matches(pattern))
        try:
            response = next(rules, self._backend)(request)
        except Exception:  # the fixture fails the test with it
            self.faults.append(f"{request.method} {request.target}\n{traceback.format_exc()}")
            response = Response(500)
        request.status = response and response.status
        return response


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        if response := self.server.answer(Request(self.command, self.path, headers, self._body())):
            with contextlib.suppress(OSError):  # the client may have been killed, or have read enough
                self.send_response(response.status)
                for name, value in (response.headers | {"content-length": len(response.body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def _body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *_):
        pass
