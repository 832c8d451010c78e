"""The shell command that runs several test suites: `failed=0; (SUITE) || failed=1; ... exit $failed`."""

import re
from collections.abc import Callable, Iterable

_START = "failed=0; "
_WORD = r"""(?:[^\s'"]|'[^']*'|"[^"]*")+"""
_SUITE = re.compile(rf"\((cd {_WORD} && |)(.*?)\) \|\| failed=1; ")


def join_suites(commands: Iterable[str]) -> str:
    """Return a command that runs each of these, even after one fails, and fails if any did."""
    return _START + "".join(f"({command}) || failed=1; " for command in commands) + "exit $failed"


def each_suite(command: str) -> list[str]:
    """Return the commands that `join_suites` has joined. Any other command is returned alone."""
    suites = _SUITE.findall(command) if command.startswith(_START) else []
    return [cd + suite for cd, suite in suites] or [command]


def rewrite_suites(command: str, rewrite: Callable[[str], str]) -> str:
    """Rewrite what follows the `cd` in each of the joined commands. Any other command is rewritten whole."""
    if not command.startswith(_START):
        return rewrite(command)
    return _SUITE.sub(lambda suite: f"({suite[1]}{rewrite(suite[2])}) || failed=1; ", command)
