"""The log that `--verbose` turns on: this command's own lines, and those of the actors that it uses."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Self

from roundtable_supervisor import log
from roundtable_supervisor.log import Line, Listener


class VerboseLog:
    """Inside a `with` block, passes every line of the log to a function. Any thread may call the function."""

    current: ClassVar["VerboseLog | None"] = None

    def __init__(self, on_line: Callable[[Line], None]) -> None:
        self._on_line = on_line
        self._listeners: dict[Path, Listener] = {}

    def __enter__(self) -> Self:
        VerboseLog.current = self
        log.send_to(lambda text: self._on_line(Line(time.time(), "command", text)))
        return self

    def __exit__(self, *_: object) -> None:
        VerboseLog.current = None
        log.send_to(None)
        for listener in self._listeners.values():
            listener.close()

    def listen(self, directory: Path) -> None:
        """Include the lines of the supervisor whose sockets are in `directory`, and of its actors."""
        if directory not in self._listeners:
            self._listeners[directory] = Listener(directory, self._on_line)
