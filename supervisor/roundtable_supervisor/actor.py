"""The base class of actors, and the main function of an actor's process."""

import importlib
import logging
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

import pykka
from pykka._envelope import Envelope

from roundtable_supervisor import log, wire
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Mailbox, Request
from roundtable_supervisor.spec import ChildSpec, CrashNotice
from roundtable_supervisor.wire import CallError
from roundtable_supervisor.workers import Workers


class GiveUp(Exception):
    """Raised by an actor to crash without being restarted. The message is meant for the user."""


class _Inbox:
    """A pykka inbox that reads straight from the mailbox, with no thread or queue in between."""

    def __init__(self) -> None:
        self.mailbox: Mailbox | None = None
        self._local: deque[Envelope[Any]] = deque()  # messages from this process, such as pykka's stop
        self._arrived: Iterator[Request] = iter(())

    def put(self, envelope: Envelope[Any], /) -> None:
        self._local.append(envelope)
        if self.mailbox:
            self.mailbox.wake()

    def get(self) -> Envelope[Any]:
        assert self.mailbox
        while not self._local:
            if request := next(self._arrived, None):
                return Envelope(request)
            self.mailbox.wait()
            self._arrived = self.mailbox.arrived()
        return self._local.popleft()

    def empty(self) -> bool:
        return not self._local


class Actor(pykka.ThreadingActor):
    """The base class of actors. Each one runs in its own process and handles one request at a time.

    Set up in `__init__(client, **spec.args)`, answer in `on_request`, and clean up in `on_stop`. A handler
    must not block: hand long work to `workers`, and reply from there. Raise `CallError` to refuse a request.
    Any other exception, in any thread, crashes the process.
    """

    actor_inbox: _Inbox

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client, self.workers = client, Workers()

    def on_request(self, request: Request) -> None:
        """Handle one request. Subclasses override this, and call it for kinds that they do not know."""
        raise CallError("bad_request", f"unknown kind of request: {request.kind}")

    def on_ping(self, request: Request) -> None:
        """Answer a health check. An actor that works on another thread can answer from that thread."""
        request.reply()

    def in_background(self, work: Callable[[], None]) -> threading.Thread:
        """Start a daemon thread, for work that lasts as long as the actor."""
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        return thread

    def on_receive(self, message: Request) -> None:
        if message.expired:
            message.fail("timeout", "the deadline passed before the request was read")
        elif message.kind == wire.PING:
            self.on_ping(message)
        elif message.kind == wire.STOP:
            self.stop()
        else:
            self._dispatch(message)

    def _dispatch(self, request: Request) -> None:
        try:
            if request.kind == wire.BATCH:
                for part in request.split():
                    self._dispatch(part)
            else:
                self.on_request(request)
        except CallError as error:
            request.fail(error.code, str(error))

    @staticmethod
    def _create_actor_inbox() -> Any:
        return _Inbox()

    def serve(self, mailbox: Mailbox) -> NoReturn:
        """Handle requests on this thread until the actor stops, then exit. This replaces pykka's `start`."""
        self.actor_inbox.mailbox = mailbox
        self._actor_loop()
        os._exit(0)  # whatever is still unanswered is sent again by its caller

    def _handle_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # pykka's public hook, on_failure, does not see failures in on_start and on_stop.
        _crash(self.client, exception_value)


def run_actor(spec: ChildSpec, directory: Path) -> NoReturn:
    """Create the actor that `spec` names, and run it in this process until it stops or crashes."""
    client = Client(directory)
    log.send_to(log.Broadcast(directory, spec.name).send)
    threading.excepthook = lambda failure: _crash(client, failure.exc_value)
    logging.getLogger().addHandler(logging.NullHandler())  # the terminal belongs to the supervisor
    try:
        module, _, class_name = spec.actor.partition(":")
        actor: Actor = getattr(importlib.import_module(module), class_name)(client, **spec.args)
        actor.serve(Mailbox(wire.address(directory, spec.name), spec.mailbox_size))
    except BaseException as error:
        _crash(client, error)


def _crash(client: Client, error: BaseException | None) -> NoReturn:
    """Tell the supervisor about the exception, and exit with status 1."""
    try:
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, GiveUp):
            notice = CrashNotice(os.getpid(), f"gave up: {error}", trace, str(error))
        else:
            notice = CrashNotice(os.getpid(), f"raised {type(error).__name__}: {error}", trace, None)
        client.call(wire.SUPERVISOR, "report_crash", asdict(notice), timeout=1)
    finally:
        os._exit(1)
