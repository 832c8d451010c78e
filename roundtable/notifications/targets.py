"""Sending a notice to the user's command, or to a URL."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from roundtable.config.notify import NotifySetup
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.notifications.notice import Notice
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.programs import run_program

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT_S = 10
MAX_STDERR_BYTES = 2**16

Send = Callable[[Notice], None]  # raises `RoundtableError` or `OSError` if it fails


def targets_of(setup: NotifySetup) -> dict[str, Send]:
    """Return the function that sends to each target, by the name that messages use for the target."""
    targets: dict[str, Send] = {name: partial(_post, url) for name, url in setup.settings.named_urls.items()}
    if setup.settings.command:
        targets["notify.command"] = partial(_run_command, setup)
    return targets


def service_at(url: str) -> "Apprise":
    """Return the sender for a URL, without connecting. The error for a bad URL does not repeat it."""
    from apprise import Apprise  # it is slow to import

    try:
        service = Apprise.instantiate(url)
    except ValueError:  # from urllib, for a host in unbalanced brackets
        service = None
    if service is None:
        raise ConfigError(
            "Apprise cannot use this URL",
            fix="write it in the form that Apprise gives for the service, such as ntfys://HOST/TOPIC",
        )
    return Apprise(service)


def _post(url: str, notice: Notice) -> None:
    title = f"Roundtable: run {notice.run_id} {'has' if notice.event == 'finished' else 'is'} {notice.event}"
    # With the format named, Apprise escapes the text for a service that takes HTML or Markdown.
    with service_at(url).notify(notice.text, title, body_format="text", timeout=TIMEOUT_S) as result:
        if not result:  # its own messages are not passed on, since they can quote parts of the URL
            raise RoundtableError("the service refused the message, or did not answer in time")


def _run_command(setup: NotifySetup, notice: Notice) -> None:
    deadline, stderr = awake_time() + TIMEOUT_S, bytearray()

    def require_time_left() -> None:
        if awake_time() > deadline:
            raise RoundtableError(f"it was stopped after {TIMEOUT_S} s")

    status = run_program(
        setup.settings.command,
        cwd=setup.folder,
        env=setup.env,
        stdin=f"{json.dumps(asdict(notice))}\n".encode(),
        on_stdout=lambda _: None,
        on_stderr=lambda chunk: stderr.extend(chunk[: MAX_STDERR_BYTES - len(stderr)]),
        check=require_time_left,
    )
    if status:
        last_line = stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise RoundtableError(": ".join([f"it exited with status {status}", *last_line]))
