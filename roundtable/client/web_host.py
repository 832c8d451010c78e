"""The process of `roundtable web`: it supervises the web server, and does the actions of the page.

The server cannot do them itself. Whatever an actor starts is ended with that actor and counts as an agent,
but a run that the user starts in the page must outlast the server, and has the user's rights.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from roundtable.client.endpoints import web_endpoints
from roundtable.client.interrupts import Interrupts
from roundtable.client.supervisor import NoOwnerYet, SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.config.root_schema import Address
from roundtable.core.errors import Bug, ConfigError, Interrupted, RoundtableError
from roundtable.core.os_errors import explain
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.core.user_folders import user_folder
from roundtable.store.bugs import report_bug
from roundtable.store.project_folder import Owner, ProjectFolder, web_port_lock
from roundtable.store.rpc import SUPERVISOR, WEB, WEB_COMMAND, wire_code
from roundtable_supervisor import wire
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.mailbox import Mailbox, Request
from roundtable_supervisor.spec import CrashReport

MAX_ACTIONS_AT_ONCE, ACTIONS_REMEMBERED = 16, 1000
STOP_GRACE_S = 30  # for the actions in progress, such as a merge

Perform = Callable[[Any], object]


class WebHost:
    """Runs the user's one web server. It owns no store, so it never keeps another command waiting."""

    origin: str  # the page's scheme, host and port, once `start` has returned

    def __init__(self, root: Root, env: Mapping[str, str], say: Callable[[str], None]) -> None:
        self._root, self._env, self._folder = root, env, ProjectFolder(user_folder("state", env) / "web")
        self._redact = Redactor(find_secrets(env.items(), ()))
        self._client = SupervisorClient(
            self._folder, env, self._redact, ["roundtable_actors.web"], lambda crash: say(str(crash))
        )
        self._actions: dict[str, futures.Future[object]] = {}  # by the id of their request, oldest first
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self._client.close(when_idle=False, timeout=None)
            give_up_at = awake_time() + STOP_GRACE_S
            while self._in_progress() and Interrupts.count < 2 and awake_time() < give_up_at:
                time.sleep(0.05)

    def start(self, address: Address | None, certificate: Path | None, key: Path | None) -> Owner | None:
        """Start the server and wait until it answers, or return the command that is serving already."""
        self._folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        while (lock := try_lock(self._folder.owner_lock, timeout_s=0.1)) is None:
            if (other := self._folder.owner()) and other.url:
                self.origin = _require_at(other, address)
                if self._client.try_call(SUPERVISOR, "children", timeout=30) is None:
                    raise RoundtableError(f"{other} does not answer", fix="bring it back or end it")
                self._client.try_call(WEB, wire.PING, timeout=30)  # it may only just be starting
                return other
        try:
            endpoints = web_endpoints(address, certificate, key)
        except RoundtableError:
            os.close(lock)
            raise
        assert endpoints.address
        Interrupts().listen()
        self.origin = endpoints.origin
        self._mark_port(endpoints.address.port)
        self._client.own(lock, Owner(os.getpid(), time.time(), "web", self.origin))
        while (state := self._server_state()) != "running":
            if Interrupts.count:
                raise Interrupted("interrupted")
            with contextlib.suppress(NoOwnerYet):
                if state is None:
                    self._client.start([tree.web(self._root, endpoints, self._env)])
            time.sleep(0.02)
        return None

    def serve(self, perform: Perform) -> None:
        """Do the actions that the server passes on, until the user interrupts."""
        directory = socket_directory("roundtable", self._folder.database)
        mailbox = Mailbox(wire.address(directory, WEB_COMMAND), capacity=256)
        self._cleanup.callback(mailbox.close)
        while not Interrupts.count:
            mailbox.wait(250)
            for request in mailbox.arrived():
                self._begin(request, perform)
            mailbox.restore_socket_file()
            self._server_state()

    def _begin(self, request: Request, perform: Perform) -> None:
        """Start an action. One that is sent again, as by a double click, gets the first answer."""
        if request.id not in self._actions:
            if self._in_progress() >= MAX_ACTIONS_AT_ONCE:
                why = f"{MAX_ACTIONS_AT_ONCE} actions are in progress already; try again in a moment"
                request.fail(wire_code(RoundtableError(code="no_free_slot")), why)
                return
            if len(self._actions) >= ACTIONS_REMEMBERED:
                del self._actions[next(key for key, each in self._actions.items() if each.done())]
            action = self._actions[request.id] = futures.Future()
            work = partial(self._outcome, perform, request.body)
            threading.Thread(target=lambda: action.set_result(work()), daemon=True).start()
        self._actions[request.id].add_done_callback(lambda done: self._answer(request, done.result()))

    def _outcome(self, perform: Perform, body: Any) -> object:
        try:
            return self._redact.everywhere(perform(body))
        except RoundtableError as error:
            return error
        except OSError as error:
            return RoundtableError(explain(error))
        except Exception as error:
            report_bug(self._client.call, WEB_COMMAND, error)
            return Bug.in_request("the action", error)

    def _answer(self, request: Request, outcome: object) -> None:
        if isinstance(outcome, RoundtableError):
            request.fail(wire_code(outcome), self._redact(str(outcome)))
        else:
            request.reply(outcome)

    def _in_progress(self) -> int:
        return sum(not action.done() for action in self._actions.values())

    def _server_state(self) -> str | None:
        """Return the state of the server's actor, if it is known. Raise if it has failed for good."""
        with contextlib.suppress(NoOwnerYet):
            if child := self._client.children().get(WEB):
                if child["state"] == "failed":
                    raise RoundtableError(self._client.describe_crash(CrashReport(**child["last_crash"])))
                return str(child["state"])
        return None

    def _mark_port(self, port: int) -> None:
        """Hold the lock by which the proxies of sandboxes know that they must refuse this port."""
        if (lock := try_lock(web_port_lock(port), timeout_s=2)) is None:
            raise ConfigError(
                f"another `roundtable web` has port {port}", fix="choose another with --address"
            )
        self._cleanup.callback(os.close, lock)
        self._cleanup.callback(web_port_lock(port).unlink, missing_ok=True)


def _require_at(server: Owner, address: Address | None) -> str:
    """Return a running server's origin. Refuse if the user has asked for another address."""
    assert server.url
    if address and not (address.port in (0, urlsplit(server.url).port) and _serves(server.url, address)):
        raise ConfigError(f"the page is already served by {server}", fix="stop that, or leave out --address")
    return server.url


def _serves(origin: str, address: Address) -> bool:
    return address.is_loopback or origin.startswith("https:")
