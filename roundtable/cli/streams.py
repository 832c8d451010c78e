"""The standard streams of a command's process. A stream that is closed or full never stops the work."""

import errno
import io
import os
import select
import sys
from typing import Any

_NO_READER = (errno.EPIPE, errno.ECONNRESET)


class _Output(io.FileIO):
    """An output that drops what it cannot write, and keeps the first error."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.error: OSError | None = None
        self.is_terminal = self.isatty()  # asked now, since one that has hung up says no

    def write(self, data: Any, /) -> int:
        try:
            while (written := super().write(data)) is None:  # another program has made it non-blocking
                select.select([], [self], [])
        except OSError as error:
            self.error = self.error or error
            return len(data)
        return written


_outputs: dict[str, _Output] = {}


def guard() -> None:
    """Replace stdout and stderr by streams that raise no error. Call this before any file is opened."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # It was closed, so a lock or the database would get its number, and with it stray output.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
        if descriptor:
            _outputs[name] = _Output(descriptor)
            stream = io.TextIOWrapper(
                io.BufferedWriter(_outputs[name]),
                encoding=getattr(sys, name).encoding,
                errors="replace",  # not every locale can encode what a model says
                line_buffering=True,
            )
            setattr(sys, name, stream)


def stdout_has_failed() -> bool:
    """Return whether a write to stdout has failed. A command that only prints can then stop."""
    return "stdout" in _outputs and _outputs["stdout"].error is not None


def lost_output() -> OSError | None:
    """Return the error by which output was lost, if any. A reader that left, as `head` does, lost nothing."""
    sys.stdout.flush()
    output = _outputs["stdout"]
    if output.error is None or output.is_terminal or output.error.errno in _NO_READER:
        return None
    return output.error
