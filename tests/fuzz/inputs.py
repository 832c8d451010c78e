"""What the targets share."""

import contextlib
import os

from roundtable.core.errors import RoundtableError
from roundtable_supervisor import wire

ENV = {"PATH": os.defpath, "HOME": "/nonexistent", "GIT_CONFIG_NOSYSTEM": "1"}


@contextlib.contextmanager
def may_refuse():
    try:
        yield
    except (RoundtableError, wire.CallError) as error:
        if not str(error).encode().strip():
            raise AssertionError("a refusal has no message") from error


def text_of(data):
    return data.decode(errors="replace")
