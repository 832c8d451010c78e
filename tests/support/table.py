"""`Table`: a repository with .roundtable/ and three agents on the fake model, and ways to call its tools."""

import asyncio
import contextlib
import json
import re
import signal
import socket

import httpx
import yaml
from mcp import Client, StdioServerParameters

from tests.support.project import Project
from tests.support.waiting import until

AGENTS = ("ann", "bob", "cat")
ACCEPT = {"accept": "application/json, text/event-stream"}


def speaker(request):
    """Return who a debate's request is for: an agent's name, or "observer"."""
    return "observer" if "You are the observer" in request.prompt else request.body["model"]


def round_of(request):
    return int(re.search(r"This is round (\d+)", request.prompt)[1])


def usual_reply(request):
    """Return a debater's reply when the test has scripted none. No two are alike, so no loop is detected."""
    if speaker(request) == "observer":
        return "They agree."
    if "# Your vote" in request.prompt:
        return {"ranking": [1, 2], "reason": "It came first."}
    return f"{speaker(request)}-says-{round_of(request)}"


class Refusal(Exception):
    """A tool's error. Its message is the text that the agent would see."""

    def __init__(self, text, code=None):
        super().__init__(text)
        self.code = code


def result_of(response):
    assert response.status_code == 200, response.text
    return json.loads(re.findall(r"^data: (.+)$", response.text, re.MULTILINE)[-1])["result"]


def content_of(result):
    if result.get("isError"):
        raise Refusal(result["content"][0]["text"], result.get("_meta", {}).get("code"))
    return result["structuredContent"]


class Table(Project):
    """A `Project` whose commands run in the repository, with .roundtable/config.yaml as its settings."""

    def __init__(self, root, model, **options):
        super().__init__(root, model, **options)
        self.cwd = self.repo
        self.own = self.repo / ".roundtable"
        self.folder, self.database = self.own / "runs", self.own / "roundtable.db"
        self.url = self.server = self.token = None
        self.reset()

    def reset(self):
        """Put the settings and the model back as they are at the start of a test."""
        self.config = {
            "mcp": {"http_address": "127.0.0.1:0"},
            "sandbox": {"kind": "host"},
            "providers": {"fake": self.provider()},
            "agents": {name: {"provider": "fake", "model": name, "retry_backoff_s": 0} for name in AGENTS},
        }
        self.save()
        self.model.requests.clear()
        self.script()

    def save(self):
        self.write({".roundtable/config.yaml": yaml.safe_dump(self.config, sort_keys=False)})

    def script(self, **replies):
        """Give each speaker a reply as for `FakeModel.script`, or a list to use before the usual ones."""

        def reply_to(request):
            reply = replies.get(speaker(request))
            if isinstance(reply, list):
                reply = reply.pop(0) if reply else None
            reply = reply(request) if callable(reply) else reply
            return usual_reply(request) if reply is None else reply

        self.model.script(None, reply_to)

    @property
    def speakers(self):
        return [speaker(request) for request in self.model.requests]

    def prompts(self, name):
        return [request.prompt for request in self.model.requests if speaker(request) == name]

    def debate(self, *flags, prompt="Tabs or spaces?", agents="ann,bob", expect=0):
        """Run `roundtable debate` to its end, and return the `Result`."""
        self.save()
        return self.cli("debate", prompt, "--agents", agents, "--json", *flags, expect=expect)

    def serve(self, *command):
        """Start `roundtable start`, or another command that serves, and wait until its gateway listens."""
        self.save()
        self.server = server = self.launch(*(command or ["start"]))
        until(lambda: "socket at" in server.output or server.poll() is not None, "the gateway to listen")
        assert server.poll() is None, server.progress
        self.url = next(iter(re.findall(r"MCP at (\S+)", server.output)), None)
        return server

    def stop(self):
        """Stop the server with Ctrl-C, and return its `Result`."""
        self.server.send_signal(signal.SIGINT)
        return self.server.finish(0)

    def post(self, method, params=None, headers=None, **options):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        options = {"timeout": 120, "trust_env": False, "verify": False} | options
        return httpx.post(self.url, json=message, headers=ACCEPT | (headers or {}), **options)

    def use_a_token(self):
        """Have the next server take a token for the user's, and send it with each call."""
        self.env["ROUNDTABLE_MCP_TOKEN"] = self.token = "the-users-own-token"

    def rpc(self, method, params=None, token=None):
        token = token or self.token
        return result_of(self.post(method, params, token and {"authorization": f"Bearer {token}"}))

    def call(self, tool, /, token=None, **arguments):
        """Call a tool over HTTP, with no MCP handshake. Return its result, or raise `Refusal`."""
        return content_of(self.rpc("tools/call", {"name": tool, "arguments": arguments}, token))

    def with_client(self, work, *, mode="auto", bridge=None):
        """Run `await work(client)` on the official client: over HTTP, or a bridge with these flags."""
        command = [*self.command, "mcp", "stdio", "--root", str(self.repo), *(bridge or ())]
        stdio = StdioServerParameters(command=command[0], args=command[1:], env=self.env)

        async def session():
            async with Client(self.url if bridge is None else stdio, mode=mode) as client:
                return await work(client)

        return asyncio.run(asyncio.wait_for(session(), 180))

    @contextlib.contextmanager
    def line_socket(self):
        """Connect to the JSON-lines socket, and yield a function that sends a request and reads a reply."""
        with socket.socket(socket.AF_UNIX) as line, line.makefile("rwb") as stream:
            line.settimeout(60)
            with contextlib.chdir(self.own / "mcp"):
                line.connect("roundtable.sock")

            def ask(request):
                stream.write(
                    (request if isinstance(request, bytes) else json.dumps(request).encode()) + b"\n"
                )
                stream.flush()
                return json.loads(stream.readline())

            yield ask
