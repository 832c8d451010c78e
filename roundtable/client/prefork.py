"""The fork server imports for longer than a command does, so a command that needs one launches it first."""

import atexit
import importlib
from collections.abc import Mapping, Sequence

from roundtable.core.secrets import basic_environment
from roundtable_supervisor.forkserver import ForkServer

tree = importlib.import_module("roundtable_actors.tree")  # by name: imports never go from rules to actors
_launched: list[ForkServer] = []


def actors_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Actors serve other commands' runs too, so they get no keys: each run brings its own."""
    return basic_environment(env, also=r"PYTHON\w+")


def launch(preload: Sequence[str], env: Mapping[str, str]) -> None:
    _launched.append(ForkServer(preload, actors_environment(env)))
    atexit.register(dismiss)


def take() -> ForkServer | None:
    return _launched.pop() if _launched else None


def dismiss() -> None:
    """Unless it has been taken. The command was refused, or has found another owner."""
    if fork_server := take():
        fork_server.end()
