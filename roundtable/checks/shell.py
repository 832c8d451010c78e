"""Running one of the project's commands in the workspace."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from roundtable.checks.command_env import CommandEnv, tools_beside, write_python_launchers
from roundtable.checks.host_turns import turn_on_the_host
from roundtable.checks.imports import (
    GUARD,
    GUARD_VARIABLE,
    changed_packages,
    guard_variables,
    guarded_command,
)
from roundtable.checks.several_suites import rewrite_suites
from roundtable.config.cluster import Cluster
from roundtable.config.schema import Tooling
from roundtable.core.disk import SpaceWatch, temporary_folder
from roundtable.core.secrets import Redactor
from roundtable.core.text import clip
from roundtable.journal.journal import StepResult
from roundtable.sandbox import Access, SandboxConfig, open_sandbox
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.log import log

MAX_OUTPUT_BYTES = 64 * 2**20
KEPT_CHARS = 32_000
_LEADING_PYTHON = re.compile(r"^\s*python3?(?=\s|$)")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PROGRAM_NAME = re.compile(
    r"(?:^|[;&|(`\n])\s*(?:(?:\w+=\S*|env|exec|time|then|do|else)\s+)*([\w.+-]+)(?!/)\b"
)


class CommandResult(StepResult):
    """How a command ended, with its redacted and shortened output."""

    exit_status: int | None  # None if we stopped it
    stopped: str = ""  # why it did not finish, such as "timed out after 60 s"
    timeout_s: float = 0
    output: str

    @property
    def headline(self) -> str:
        """A short phrase that says how the command ended."""
        return self.stopped or f"exit status {self.exit_status}"


class _Stop(Exception):
    """Raised from a callback to end the command. The message says why."""


@dataclass(frozen=True)
class Shell:
    """Runs the project's commands in a workspace, in the configured sandbox and with secrets redacted."""

    workspace: Workspace
    env: Mapping[str, str] = field(repr=False)  # without API keys
    python: str | None
    redact: Redactor
    check: Callable[[], None]
    # The names in `env` that a sandbox gets besides the basic ones. Any other variable may hold a secret.
    declared: frozenset[str] = field(default=frozenset(), kw_only=True)
    sandbox: SandboxConfig = SandboxConfig()
    cluster: Cluster | None = None  # where the executor sends jobs; `run` itself is always local
    home: Path | None = None  # a folder to mount as a sandbox's home, which is otherwise empty

    def with_declared_env(self, tooling: Tooling) -> Self:
        """Return a shell that also passes the variables named in `tooling.env` into the sandbox."""
        return replace(self, declared=frozenset(tooling.env))

    def on_the_host(self) -> Self:
        """Return a shell that runs commands without a sandbox."""
        return replace(self, sandbox=SandboxConfig())

    @property
    def variables(self) -> Mapping[str, str]:
        """The environment that a command gets. A sandbox gets only the basic and the declared variables."""
        if self.sandbox.is_host:
            return self.env
        return self.sandbox.inherited(self.env) | {
            name: self.env[name] for name in self.declared & {*self.env}
        }

    def run(
        self, command: str, tree: WorkingTree, timeout_s: float, extra_env: Mapping[str, str] | None = None
    ) -> CommandResult:
        """Run a shell command in the project's folder. Stop it if it takes too long or prints too much."""
        env = CommandEnv({**self.variables, **(extra_env or {})}, programs=self._programs(command))
        return self._run(command, tree, timeout_s, env)

    def _run(
        self,
        command: str,
        tree: WorkingTree,
        timeout_s: float,
        env: CommandEnv,
        also_writable: tuple[Path, ...] = (),
        prelude: str = "",
        also_held: tuple[int, ...] = (),
    ) -> CommandResult:
        script = f"exec 2>&1; {prelude}{with_interpreter(command, self._interpreter(tree))}"
        output, printed, deadline = bytearray(), 0, awake_time() + timeout_s
        status, stopped = None, ""
        disks = SpaceWatch([tree.folder, self.workspace.run_folder, temporary_folder(self.variables)])

        def keep(chunk: bytes) -> None:
            nonlocal printed
            output.extend(chunk)
            del output[KEPT_CHARS : -4 * KEPT_CHARS]  # more than `clip` keeps, so half a secret never shows
            if (printed := printed + len(chunk)) > MAX_OUTPUT_BYTES:
                raise _Stop(f"was stopped after {MAX_OUTPUT_BYTES // 2**20} MiB of output")

        def check() -> None:
            self.check()
            disks.look()
            if awake_time() > deadline:
                raise _Stop(f"timed out after {timeout_s:g} s")

        log(f"running `{self.redact(command)}` in {tree.folder}")
        try:
            with open_sandbox(self.sandbox, self._access(env, also_writable)) as session:
                status = session.run(
                    ["/bin/sh", "-c", script],
                    cwd=tree.folder,
                    env=env.variables,
                    on_stdout=keep,
                    on_stderr=keep,
                    check=check,
                    hold=(*tree.git.hold, *also_held),
                )
                if session.ran_out_of_memory:
                    stopped = "ran out of memory"
        except _Stop as stop:
            stopped = str(stop)
        finally:
            tree.sanitize()
        log(f"`{self.redact(command)}`: {stopped or f'exit status {status}'}")
        disks.require_room(has_failed=status != 0)  # on a full disk, the result says nothing about the code
        text = self.redact(without_colour(output.decode(errors="replace")))
        text = text.replace(f"{tree.folder}/", "")  # models copy the paths that they see
        return CommandResult(
            exit_status=status, stopped=stopped, timeout_s=timeout_s, output=clip(text, KEPT_CHARS)
        )

    def run_guarded(
        self,
        command: str,
        tree: WorkingTree,
        since: str,
        timeout_s: float,
        extra_env: Mapping[str, str] | None = None,
        also_writable: tuple[Path, ...] = (),
        prelude: str = "",
    ) -> CommandResult:
        """Run a command with the import guard on, so that Python imports the workspace's code.

        Use it for commands that run the project's code. `since` is the commit that the change was made on.
        `prelude` is shell code to run first, and ends with a semicolon. On the host it first waits for the
        repository's turn, and the time limit starts after that.
        """
        env = self.command_env(command, tree, changed_packages(tree, since), extra_env or {})
        prelude = env.path_before('"$PATH"') + prelude
        run = partial(self._run, guarded_command(command), tree, timeout_s, env, also_writable, prelude)
        if not self.sandbox.is_host:  # a sandbox has a network of its own
            return run()
        with turn_on_the_host(self.workspace, self.check) as turn:
            return run((turn,))

    def command_env(
        self, command: str, tree: WorkingTree, packages: Sequence[str], extra_env: Mapping[str, str]
    ) -> CommandEnv:
        """Return the environment for a command that runs the project's code, ours or an agent's.

        `packages` are the folders of the Python packages that take the place of installed ones.
        """
        # Python reuses bytecode if the source has the same size and mtime in whole seconds, as it can after
        # a quick one-character fix.
        variables = {**self.variables, **extra_env, "PYTHONDONTWRITEBYTECODE": "1", GUARD_VARIABLE: GUARD}
        if checkout := self.workspace.source.checkout:
            variables |= guard_variables(variables, checkout, tree, packages)
        readable, first_on_path = [Path(GUARD)], []
        interpreter = self._interpreter(tree)
        # Any other command finds Python on the user's own PATH. A project's first tests may well be Python's.
        if self.python or not command or _starts_with_python(command):
            launchers = self.workspace.run_folder.resolve() / "python"
            write_python_launchers(launchers, interpreter or sys.executable)
            readable.append(launchers)
            first_on_path = [launchers, *(tools_beside(interpreter) if interpreter else ())]
        return CommandEnv(variables, tuple(first_on_path), self._programs(command), tuple(readable))

    def _programs(self, command: str) -> tuple[str, ...]:
        # Only names on PATH: an agent may have chosen the command, and must not choose what is shown.
        return (self.python or sys.executable, *_PROGRAM_NAME.findall(command))

    def _access(self, env: CommandEnv, also_writable: tuple[Path, ...]) -> Access:
        """Return the paths and programs that the sandbox makes available to a command."""
        if self.sandbox.is_host:
            return Access()
        access = self.workspace.access(writable=True)
        return env.added_to(replace(access, writable=(*access.writable, *also_writable), home=self.home))

    def _interpreter(self, tree: WorkingTree) -> str | None:
        """Return the interpreter that replaces a leading `python` in a command, or None for Roundtable's."""
        if self.sandbox.is_host or (self.python and self.sandbox.kind == "bubblewrap"):
            return self.python
        own, checkout = tree.folder / ".venv/bin/python", self.workspace.source.checkout
        if self.python:
            if not (checkout and Path(self.python).is_relative_to(checkout)):
                return self.python  # an interpreter in the image
            own = self.workspace.path / Path(self.python).relative_to(checkout)
        if os.path.lexists(own):  # a link to an interpreter that may exist only in the sandbox
            return str(own)
        return "python3" if self.sandbox.kind == "container" else None


def without_colour(text: str) -> str:
    """Remove a terminal's colour codes from a program's output."""
    return _TERMINAL_COLOUR.sub("", text)


def _starts_with_python(command: str) -> bool:
    return rewrite_suites(command, lambda suite: _LEADING_PYTHON.sub("", suite)) != command


def with_interpreter(command: str, python: str | None) -> str:
    """Replace a leading `python` or `python3` in a command with `python` or, if None, with Roundtable's.

    In a command that runs several suites, each suite's is replaced.
    """
    program = shlex.quote(python or sys.executable)
    return rewrite_suites(command, lambda suite: _LEADING_PYTHON.sub(lambda _: program, suite))
