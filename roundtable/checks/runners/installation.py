"""Putting the hooks where one run of the test command finds them."""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from roundtable.checks.runners.base import Context, Runner

_HOOKS = Path(__file__).with_name("hooks")
_FOLDER = '"$ROUNDTABLE_HOOKS"'
_STARTS_RUNNER = re.compile(
    r"[\s(]*(\w+=\S* +)*((uv|poetry) run |npx )?(\S*python[\d.]* (-m )?)?"
    r"(pytest|unittest|jest|vitest|(go|cargo|npm|pnpm|yarn|bun|make|manage.py)( run)? test|\S*(mvn|gradle)w?)"
    r"(?![^\s);])"
)
_REACHED = "last-runner-reached"


class Launch(NamedTuple):
    """How to start the test command so that its runners report to us."""

    prelude: str  # for the shell to run first, since only it knows a container's PATH
    command: str
    env: dict[str, str]


def install_hooks(context: Context, runners: Sequence[Runner], only: Sequence[str]) -> Launch:
    """Copy the hooks to `context.hooks`, and prepare each runner. `only` is as for `run_suite`."""
    hooks, command = context.hooks, _mark_last_runner(context.command)
    # Without the modes, since the installed package may be read-only.
    shutil.copytree(
        _HOOKS, hooks, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("__pycache__")
    )
    (hooks / "results").mkdir()
    settings = {
        "only": [str(context.sources.top / file) for file in only],
        "has_own_report": context.has_own_report,
    }
    (hooks / "settings.json").write_text(json.dumps(settings))
    env = {"ROUNDTABLE_HOOKS": str(hooks), "ROUNDTABLE_PYTHON": os.path.realpath(sys.executable)}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(hooks / "python"), context.env.get("PYTHONPATH"))))
    prelude, command = "", _extend_assignments(command, "PYTHONPATH", f"{_FOLDER}/python")
    for runner in runners:
        env |= runner.prepare()
        is_named = re.search(rf"\b{runner.program}\b", context.command)
        if runner.program and (is_named or context.sources.folders_with(runner.manifest)):
            folder = _install_wrapper(hooks, runner.program)
            # A script that asks whether the program is installed must get the true answer.
            prelude += f"command -v {runner.program} >/dev/null && PATH={folder}:$PATH; "
            if is_named:
                command = _extend_assignments(command, "PATH", folder)
                by_path = rf"(?<![^\s;&|(])[\w~$/.{{}}+-]*/{runner.program}(?= +(test\b|-C|\+))"
                command = re.sub(by_path, rf"{folder}/{runner.program} --wrapping \g<0>", command)
    return Launch(prelude, command, env)


def skipped_a_runner(context: Context) -> bool:
    """Return whether the command joins several runners with `&&`, and ended before the last."""
    return _mark_last_runner(context.command) != context.command and not context.recorded(_REACHED)


def _mark_last_runner(command: str) -> str:
    """Make a command that joins several runners with `&&` write a file when it comes to the last."""
    parts = command.split("&&")
    runners = [at for at, part in enumerate(parts) if _STARTS_RUNNER.match(part)]
    if len(runners) > 1:
        parts.insert(runners[-1], f" {{ true 2>/dev/null >{_FOLDER}/results/{_REACHED} || true; }} ")
    return "&&".join(parts)


def _install_wrapper(hooks: Path, program: str) -> str:
    """Make a folder that holds only the wrapper for a program, and return its path for a shell."""
    (folder := hooks / "wrappers" / program).mkdir(parents=True)
    Path(shutil.copyfile(hooks / "wrapper.sh", folder / program)).chmod(0o755)
    return f"{_FOLDER}/wrappers/{program}"


def _extend_assignments(command: str, variable: str, folder: str) -> str:
    """Put a folder first in a search path, wherever the command itself sets that."""
    return re.sub(rf"(?<![^\s;&|(]){variable}=", rf"\g<0>{folder}:", command)
