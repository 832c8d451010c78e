"""One test suite that was found, and how several are joined into one command."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from roundtable.checks.shell import SEVERAL_SUITES


class Command(NamedTuple):
    """A shell command, and the folder to run it in."""

    folder: str
    text: str

    def __str__(self) -> str:
        folder = ("./" if self.folder.startswith("-") else "") + self.folder.rstrip("/")
        text = f"({self.text})" if "||" in self.text else self.text
        return f"cd {shlex.quote(folder)} && {text}" if folder else self.text


class Suite(NamedTuple):
    """The tests of one language in one folder."""

    test: Command
    setup: Command | None = None
    python: str | None = None


def run_all(commands: list[Command]) -> str:
    """Return a command that runs each of these, even after one fails, and fails if any did."""
    first, *others = commands = list(dict.fromkeys(commands))
    # Outside the longer form, only a leading `python` stands for the project's interpreter.
    if not others and not (first.folder and first.text.startswith("python ")):
        return str(first)
    return SEVERAL_SUITES + "".join(f"({command}) || failed=1; " for command in commands) + "exit $failed"


def each_suite(command: str) -> list[str]:
    """Return the commands that `run_all` has joined. Any other command is returned alone."""
    joined = re.findall(r" \((.*?)\) \|\| failed=1;", command) if command.startswith(SEVERAL_SUITES) else []
    return joined or [command]


def run_in_turn(commands: Iterable[Command]) -> str | None:
    """Return a command that runs each of these once and stops at a failure, or None if there are none."""
    texts = list(dict.fromkeys(map(str, commands)))
    return texts[0] if len(texts) == 1 else " && ".join(f"({text})" for text in texts) or None
