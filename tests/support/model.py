"""The only fake: a model, served on loopback in the vendors' wire formats (see `dialects`)."""

import contextlib
import json
import re
import socket
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import dialects

FIXED = "def add(a, b):\n    return a + b\n"
PLAN = {
    "summary": "Make add add.",
    "steps": ["Fix calc.py"],
    "acceptance_criteria": [{"requirement": 1, "text": "test_add passes"}],
}
ACCEPT = {"verdict": "accept", "issues": []}
REVISE = {"verdict": "revise", "issues": [{"severity": "major", "text": "Mind negative numbers."}]}


def writes(**files):
    """Return an engineer's reply that writes whole files. A name with a dot or a slash needs `**{...}`."""
    return {
        "summary": "Wrote files.",
        "files": [{"path": path, "content": text} for path, text in files.items()],
    }


USUAL_REPLIES = {
    "proposer": PLAN,
    "critic": ACCEPT,
    "reviser": PLAN | {"summary": "Make add add, negative numbers too."},
    "engineer": writes(**{"calc.py": FIXED}),
    "validator": {"checks": [{"requirement": 1, "met": True, "evidence": "test_add passes"}]},
    "synthesizer": {"summary": "add now adds."},
    "interpreter": {"summary": "It is fast enough."},
    "experiment critic": ACCEPT,
    None: "pong",
}


@dataclass
class Reply:
    """A successful reply. Text or a dict will do for one whose other fields are the usual ones."""

    text: str = ""
    finish: str | None = "stop"  # or length, refusal, or a vendor's own word; None breaks off
    usage: tuple | None = (100, 20, 40)  # uncached input, output, cached input
    extra_usage: dict = field(default_factory=dict)  # more keys for the usage of a chat completion
    tool: tuple | None = None  # name, arguments
    endless: bool = False  # streams text until the caller hangs up
    halfway: "Hold | None" = None  # the second half of its text waits for this
    thinking: str = ""  # sent before the text
    parts: list | None = None  # a chat completion's `content`, in place of the text
    whole: bool = False  # not streamed, whatever was asked for


@dataclass
class Error:
    """An HTTP error, in the format of the vendor that was called."""

    status: int
    message: str = "it went wrong"
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)
    in_stream: bool = False  # sent as an event, after status 200


class Hold:
    """A reply that keeps its call in flight until `released` is set, and then gives the reply `then`."""

    def __init__(self, then=None):
        self.then, self.reached, self.released = then, threading.Event(), threading.Event()

    def wait(self):
        """Wait until the held call has arrived."""
        assert self.reached.wait(120), "the held call never came"


@dataclass
class Request:
    """A request that the model has received."""

    path: str
    headers: dict
    body: dict
    prompt: str

    @property
    def role(self):
        found = re.search(r"You are the ([a-z ]+) in a team", self.prompt)
        return found and found[1]


class FakeModel(ThreadingHTTPServer):
    """A server on loopback that records each request, and answers from a script for its role."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._scripts = defaultdict(list)
        self._holds = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, role, *replies):
        """Set a role's replies. They are given in order, and the last one is repeated.

        None stands for the role's usual reply, and a function is called with the request.
        """
        self._scripts[role] = list(replies)

    def hold(self, then=None):
        """Return a new `Hold`, which is released when the model closes."""
        self._holds.append(Hold(then))
        return self._holds[-1]

    @property
    def roles(self):
        return [request.role for request in self.requests]

    def prompts(self, role):
        return [request.prompt for request in self.requests if request.role == role]

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            script = self._scripts[request.role]
            reply = script.pop(0) if len(script) > 1 else next(iter(script), None)
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Hold):
            reply.reached.set()
            reply.released.wait()
            reply = reply.then
        reply = USUAL_REPLIES[request.role] if reply is None else reply
        reply = json.dumps(reply) if isinstance(reply, dict) else reply
        return Reply(reply) if isinstance(reply, str) else reply

    @contextlib.contextmanager
    def gone(self):
        """Refuse every connection until the block ends, as a server that has stopped does."""
        self.shutdown()
        self.socket.close()
        try:
            yield
        finally:
            self.socket = socket.create_server(self.server_address, backlog=self.request_queue_size)
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        for hold in self._holds:
            if not hold.released.is_set():
                hold.then = Error(503, "the test has ended")
                hold.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):  # callers get killed
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if not (dialect := dialects.spoken_at(self.path)):
                return self.send_error(404)
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = self.server.reply_to(Request(self.path, headers, body, dialect.prompt(body)))
            if isinstance(reply, Error) and reply.in_stream:
                status, extra, content_type = 200, reply.headers, dialects.EVENTS
                event = dialect.error(reply)
                chunks = (dialects.named_events if "type" in event else dialects.data_events)([event])
            elif isinstance(reply, Error):
                status, extra, content_type = reply.status, reply.headers, "application/json"
                chunks = [json.dumps(dialect.error(reply))]
            else:
                status, extra, (content_type, chunks) = 200, {}, dialect.respond(reply, body, self.path)
            self.send_response(status)
            for name, value in {"content-type": content_type, **extra}.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk.encode())
        return None

    def log_message(self, *_):
        pass
