"""Runs a short command, such as `--version`, to learn about an installed program."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from roundtable.config.provider import Provider
from roundtable.config.schema import Agent
from roundtable.providers import cli_for
from roundtable.providers.cli.launch_env import open_launch_env
from roundtable.providers.process import RunProgram
from roundtable.providers.turn import Turn
from roundtable.sandbox.config import SandboxConfig
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.programs import run_program

TIMEOUT_S = 30


class ProbeResult(NamedTuple):
    """The exit status and output of a probe."""

    status: int | None  # None if it was stopped for taking too long or printing too much
    stdout: str
    stderr: str

    @property
    def first_line(self) -> str:
        return (self.stdout or self.stderr).partition("\n")[0][:200]

    @property
    def is_not_found(self) -> bool:
        """Whether `command -v` ran and found nothing. Shells differ in the status that says so."""
        return self.status in (1, 127)


def probe(
    argv: Sequence[str], env: Mapping[str, str], run: RunProgram = run_program, cwd: Path | None = None
) -> ProbeResult:
    """Run `argv` with limits on time and output, in an empty folder unless `cwd` is given."""
    out, err, deadline = bytearray(), bytearray(), awake_time() + TIMEOUT_S

    def check() -> None:
        if awake_time() > deadline or len(out) + len(err) > 2**20:
            raise TimeoutError

    with tempfile.TemporaryDirectory(prefix="roundtable-", ignore_cleanup_errors=True) as empty_folder:
        try:
            status = run(
                argv,
                cwd=cwd or Path(empty_folder),
                env=env,
                on_stdout=out.extend,
                on_stderr=err.extend,
                check=check,
            )
        except TimeoutError:
            return ProbeResult(None, "", f"no answer to `{argv[-1]}` within {TIMEOUT_S} s")
    return ProbeResult(status, out.decode(errors="replace").strip(), err.decode(errors="replace").strip())


def probe_as_seat(
    argv: Sequence[str],
    provider: Provider,
    env: dict[str, str],
    sandbox: SandboxConfig,
    login: Path | None = None,
) -> ProbeResult:
    """Run `argv` in the sandbox that a seat of this provider would have, with no access to its vendor."""
    agent = Agent(provider="probed")
    turn = Turn(
        provider_name="",
        provider=provider,
        agent=agent,
        model="",
        mode="answer",
        env=env,
        sandbox=sandbox,
        login=login,
    )
    with open_launch_env(turn, None, cli_for(provider), ()) as launch:
        return probe([*launch.launcher, *argv], launch.turn.env, launch.run, launch.scratch)
