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


class Launch(NamedTuple):
    """How to start the test command so that its runners report to us."""

    prelude: str  # for the shell to run first, since only it knows a container's PATH
    command: str
    env: dict[str, str]


def install_hooks(context: Context, runners: Sequence[Runner], only: Sequence[str]) -> Launch:
    """Copy the hooks to `context.hooks`, and prepare each runner. `only` is as for `run_suite`."""
    hooks, command = context.hooks, context.command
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
    prelude, command = "", _extend_assignments(command, "PYTHONPATH", f"{_FOLDER}/python")
    for runner in runners:
        env |= runner.prepare()
        if runner.program and context.sources.folders_with(runner.manifest):
            folder = _install_wrapper(hooks, runner.program)
            # A script that asks whether the program is installed must get the true answer.
            prelude += f"command -v {runner.program} >/dev/null && PATH={folder}:$PATH; "
            if re.search(rf"\b{runner.program}\b", context.command):
                command = _extend_assignments(command, "PATH", folder)
                by_path = rf"(?<![^\s;&|(])[\w~$/.{{}}+-]*/{runner.program}(?= +(test\b|-C|\+))"
                command = re.sub(by_path, rf"{folder}/{runner.program} --wrapping \g<0>", command)
    return Launch(prelude, command, env)


def _install_wrapper(hooks: Path, program: str) -> str:
    """Make a folder that holds only the wrapper for a program, and return its path for a shell."""
    (folder := hooks / "wrappers" / program).mkdir(parents=True)
    Path(shutil.copyfile(hooks / "wrapper.sh", folder / program)).chmod(0o755)
    return f"{_FOLDER}/wrappers/{program}"


def _extend_assignments(command: str, variable: str, folder: str) -> str:
    """Put a folder first in a search path, wherever the command itself sets that."""
    return re.sub(rf"(?<![^\s;&|(]){variable}=", rf"\g<0>{folder}:", command)
