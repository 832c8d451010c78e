"""On the host, one repository's test runs take turns, since a suite often binds a port or shares a database.

The turn is a file lock, so it holds across runs and processes, and a holder that is killed gives it up.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from roundtable.workspace.source import Source
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.locks import locked_when_free
from roundtable_supervisor.log import log


@contextlib.contextmanager
def turn_on_the_host(workspace: Workspace, check: Callable[[], None]) -> Iterator[int]:
    """Wait for the repository's turn, and yield the descriptor that holds it. `check` may end the wait."""
    say_once = cache(log)

    def while_waiting() -> None:
        say_once(f"waiting for another test run of this repository, to run one in {workspace.folder}")
        check()

    with locked_when_free(_folder_to_lock(workspace.source) or workspace.path, while_waiting) as lock:
        yield lock


def _folder_to_lock(source: Source) -> Path | None:
    """Return a folder that all of a project's runs and linked worktrees share, and nothing else locks."""
    if source.repository and source.checkout and (source.checkout / ".git").exists():
        return source.repository / "objects"
    return source.checkout
