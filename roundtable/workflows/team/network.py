"""Telling a set-up that fails for lack of a network from one that a patch has broken.

A patch can name a host that does not exist, so words alone do not decide. The network is down only for as
long as set-up also fails without the patch.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from roundtable.core.errors import RoundtableError, SetUpFailed
from roundtable.core.text import one_line
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.pauses import wait_out
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.spec import Seat

T = TypeVar("T")

# How package managers, curl and git say that a server was not reached, or did not serve.
_NETWORK_ERROR = re.compile(
    r"\bE(CONN(REFUSED|RESET)|NOTFOUND|AI_AGAIN|TIMEDOUT|(HOST|NET)UNREACH|50[234])\b"
    r"|name resolution|(not|n't) resolve (host|proxy)|failure resolving|no such host|unknown ?host|dns error"
    r"|network is (unreachable|down)|no route to host|failed to (connect|establish a new connection)"
    r"|connection (refused|reset|timed out)|(read|operation) timed out|i/o timeout|error sending request"
    r"|bad gateway|service unavailable|gateway time-?out|too many 50[234] error|returned error: 50[234]",
    re.IGNORECASE,
)


def retry_for_the_network(context: TaskContext, seat: Seat, work: Callable[[], T]) -> T:
    """Return `work()`. If its set-up fails with a network error, wait for the network and try once more."""
    try:
        return work()
    except RoundtableError as error:
        if not wait_for_the_network(context, seat, error):
            raise
    return work()


def wait_for_the_network(context: TaskContext, seat: Seat, error: RoundtableError) -> bool:
    """Return whether an unattended run should try again, because `error` is a set-up's network error.

    If so, the run first pauses until the network lets the seat's workspace be set up without any patch.
    """
    if not (_network_error_in(error) and context.journal.run().is_unattended):
        return False
    wait_out(context.journal, partial(_require_the_network, context, seat))
    return True


def _require_the_network(context: TaskContext, seat: Seat) -> None:
    spec, target = context.spec, context.target()
    setup = spec.test_setup.at(spec.workspace, target)
    try:
        with context.seat_locks[seat.id]:
            TestRunner(setup, seat.workspace, spec.redact, context.journal.check).try_set_up(target)
    except SetUpFailed as failure:
        if line := _network_error_in(failure):
            raise RoundtableError(
                f"setup_command cannot reach a server ({line})",
                fix="check the network and the package registry",
                code="network_down",
            ) from None


def _network_error_in(error: RoundtableError) -> str:
    """Return the last line in which a failed set-up reports a network error, or "" if it has none."""
    lines = str(error).splitlines() if error.code == SetUpFailed.code else []
    return next((one_line(line, 300) for line in reversed(lines) if _NETWORK_ERROR.search(line)), "")
