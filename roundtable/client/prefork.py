"""Starting the fork server early.

The fork server takes longer to import its modules than a command does. So a command that will need one
starts it before its own imports, and the two overlap.
"""

import atexit
import importlib
from collections.abc import Mapping, Sequence

from roundtable.core.secrets import basic_environment
from roundtable_supervisor.forkserver import ForkServer

tree = importlib.import_module("roundtable_actors.tree")  # by name: `roundtable` may not import the actors

# A variable of every actor. Agents and tests descend from actors, so it shows which callers are inside a run.
ACTORS_MARK = "ROUNDTABLE_ACTOR"

_launched: list[ForkServer] = []


def actors_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that actors get.

    They hold no API keys, since actors serve other commands' runs too.
    """
    return basic_environment(env, also=r"PYTHON\w+") | {ACTORS_MARK: "1"}


def launch(preload: Sequence[str], env: Mapping[str, str]) -> None:
    """Start a fork server that imports the modules in `preload`."""
    _launched.append(ForkServer(preload, actors_environment(env)))
    atexit.register(dismiss)


def take() -> ForkServer | None:
    """Return the fork server that was started early, or None. The caller becomes responsible for it."""
    return _launched.pop() if _launched else None


def dismiss() -> None:
    """End an unused fork server: the command was refused, or another one already runs the supervisor."""
    if fork_server := take():
        fork_server.end()
