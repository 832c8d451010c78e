"""Running one of the project's commands in the workspace."""

import re
import shlex
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from roundtable.checks.imports import guard_variables, guarded_command
from roundtable.journal.journal import StepResult
from roundtable.keys import Redactor
from roundtable.sandbox import Cell
from roundtable.text import clip
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.programs import run_program

MAX_OUTPUT_BYTES = 64 * 2**20
KEPT_CHARS = 32_000
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class CommandResult(StepResult):
    exit_status: int | None  # None if we stopped it
    stopped: str = ""
    timeout_s: float = 0
    output: str

    @property
    def headline(self) -> str:
        return self.stopped or f"exit status {self.exit_status}"


class _Stop(Exception):
    pass


@dataclass(frozen=True)
class Shell:
    workspace: Workspace
    env: Mapping[str, str] = field(repr=False)  # without keys
    python: str | None
    redact: Redactor
    check: Callable[[], None]
    cell: Cell = Cell()

    def run(
        self, command: str, tree: WorkingTree, timeout_s: float, extra_env: Mapping[str, str] | None = None
    ) -> CommandResult:
        output, printed, deadline = bytearray(), 0, time.monotonic() + timeout_s

        def keep(chunk: bytes) -> None:
            nonlocal printed
            output.extend(chunk)
            del output[KEPT_CHARS : -4 * KEPT_CHARS]  # wider than `clip`, so a key is never cut unredacted
            if (printed := printed + len(chunk)) > MAX_OUTPUT_BYTES:
                raise _Stop(f"was stopped after {MAX_OUTPUT_BYTES // 2**20} MiB of output")

        def check() -> None:
            self.check()
            if time.monotonic() > deadline:
                raise _Stop(f"timed out after {timeout_s:g} s")

        status, stopped = None, ""
        try:
            status = run_program(
                ["/bin/sh", "-c", f"exec 2>&1; {with_interpreter(command, self.python)}"],
                cwd=tree.folder,
                env={**self.env, **(extra_env or {})},
                on_stdout=keep,
                on_stderr=keep,
                check=check,
                hold=tree.git.hold,
            )
        except _Stop as stop:
            stopped = str(stop)
        text = self.redact(_TERMINAL_COLOUR.sub("", output.decode(errors="replace")))
        text = text.replace(f"{tree.folder}/", "")  # models copy the paths that they see
        return CommandResult(
            exit_status=status, stopped=stopped, timeout_s=timeout_s, output=clip(text, KEPT_CHARS)
        )

    def run_guarded(
        self, command: str, tree: WorkingTree, since: str, timeout_s: float, **env: str
    ) -> CommandResult:
        """For commands that run the project's code, as it has been changed `since` a commit."""
        # Bytecode is trusted by size and whole seconds, which a quick one-character fix does not change.
        env["PYTHONDONTWRITEBYTECODE"] = "1"
        if checkout := self.workspace.source.checkout:
            command, env = guarded_command(command), env | guard_variables(self.env, checkout, tree, since)
        return self.run(command, tree, timeout_s, env)


def with_interpreter(command: str, python: str | None) -> str:
    return re.sub(r"^\s*python3?(?=\s|$)", lambda _: shlex.quote(python or sys.executable), command)
