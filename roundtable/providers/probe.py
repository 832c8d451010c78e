"""Asking an installed program about itself, on the host or inside a sandbox."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from roundtable.config.provider import Provider
from roundtable.config.schema import Agent
from roundtable.providers import cli_for
from roundtable.providers.cli.launch_env import quarters_for
from roundtable.providers.process import Runner
from roundtable.providers.turn import Turn
from roundtable.sandbox.config import SandboxConfig
from roundtable_supervisor.programs import run_program

TIMEOUT_S = 30


class Said(NamedTuple):
    status: int | None  # None if it did not end
    stdout: str
    stderr: str

    @property
    def first_line(self) -> str:
        return (self.stdout or self.stderr).partition("\n")[0][:200]


def probe(
    argv: Sequence[str], env: Mapping[str, str], run: Runner = run_program, cwd: Path | None = None
) -> Said:
    out, err, deadline = bytearray(), bytearray(), time.monotonic() + TIMEOUT_S

    def check() -> None:
        if time.monotonic() > deadline or len(out) + len(err) > 2**20:
            raise TimeoutError

    with tempfile.TemporaryDirectory(prefix="roundtable-", ignore_cleanup_errors=True) as nowhere:
        try:
            status = run(
                argv,
                cwd=cwd or Path(nowhere),
                env=env,
                on_stdout=out.extend,
                on_stderr=err.extend,
                check=check,
            )
        except TimeoutError:
            return Said(None, "", f"no answer to `{argv[-1]}` within {TIMEOUT_S} s")
    return Said(status, out.decode(errors="replace").strip(), err.decode(errors="replace").strip())


def probe_as_seat(
    argv: Sequence[str],
    provider: Provider,
    env: dict[str, str],
    sandbox: SandboxConfig,
    login: Path | None = None,
) -> Said:
    """With all that a seat of this provider has, but its vendor's hosts."""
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
    with quarters_for(turn, None, (), cli_for(provider).separate_login) as quarters:
        return probe([*quarters.launcher, *argv], quarters.turn.env, quarters.run, quarters.scratch)
