"""Reporting an unexpected exception that ends only one request, and not the actor that met it."""

import contextlib
import os
import traceback

from roundtable.core.errors import RoundtableError
from roundtable.store.rpc import SUPERVISOR, Call


def report_bug(call: Call, actor: str, error: BaseException) -> None:
    """Have the supervisor add a report of the exception to the store's crash log."""
    notice = {
        "child": actor,
        "pid": os.getpid(),
        "reason": f"raised {type(error).__name__}: {error}",
        "traceback": "".join(traceback.format_exception(error)),
    }
    with contextlib.suppress(RoundtableError):  # without a supervisor, the actor is about to end anyway
        call(SUPERVISOR, "report_bug", notice, timeout=2)
