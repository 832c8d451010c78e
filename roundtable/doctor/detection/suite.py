"""One test suite that was found, and how several are joined into one command."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from roundtable.checks.several_suites import join_suites
from roundtable.core.errors import ConfigError
from roundtable.workspace.git import display_path


class Command(NamedTuple):
    """A shell command, and the folder to run it in."""

    folder: str
    text: str

    def __str__(self) -> str:
        if (shown := display_path(self.folder)) != self.folder:
            raise ConfigError(f"{shown} has tests, but its name is not UTF-8; rename it, or set test_command")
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
    return join_suites(map(str, commands))


def run_in_turn(commands: Iterable[Command]) -> str | None:
    """Return a command that runs each of these once and stops at a failure, or None if there are none."""
    texts = list(dict.fromkeys(map(str, commands)))
    return texts[0] if len(texts) == 1 else " && ".join(f"({text})" for text in texts) or None
