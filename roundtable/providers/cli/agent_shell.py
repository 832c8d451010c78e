"""The start-up scripts that give an agent's shell the tests' environment.

The CLI itself keeps its own variables. The project's could make it start another Node.js, load the project's
modules, or send its login to a test's server. A script also comes after a login shell's reset of PATH.
"""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.checks.command_env import CommandEnv
from roundtable.core.secrets import is_model_key
from roundtable.providers.turn import Turn

_SHELL_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# The shell's own state, and the marks that CLIs set for their commands.
_LEFT_ALONE = re.compile(
    r"PATH|HOME|SHELL|(OLD)?PWD|SHLVL|_|IFS|PS\d|OPTIND|E?[UG]ID|PPID|(SHELL|BASH)OPTS|BASH_\w+|ENV|ZDOTDIR"
    r"|CLAUDECODE|(CLAUDE|CODEX|GEMINI_CLI|GROK|OPENCODE)(_\w+)?|ROUNDTABLE_(MCP_\w+|MODE|MODEL|SHELL_READY)"
)
# What could redirect a program's calls to its model, or stop it from starting.
_AFFECTS_A_CLI = re.compile(
    r"(ANTHROPIC|OPENAI|GEMINI|XAI|OLLAMA)_\w+|(?i:\w+_PROXY)|NODE_OPTIONS|PYTHONHOME"
)
# A script that the agent runs may have activated another environment, so only a login shell repeats this.
_BASH_ENV = 'if [ -z "${{ROUNDTABLE_SHELL_READY-}}" ] || shopt -q login_shell; then . {0}; fi\n'
_BASH = """#!/bin/sh
command -v bash >/dev/null && BASH_ENV={bash_env} exec bash "$@"
. {script}
exec /bin/sh "$@"
"""
# The program and its interpreter are looked up before PATH changes. With -E, Python ignores PYTHONPATH, but
# still passes it on.
_LAUNCHER = """locate() { program=$(command -v "$1") || { echo "$1: not found" >&2; exit 127; }; }
script=$1 python_option=$2
locate "$3"; shift 3
line=; { read -r line <"$program"; } 2>/dev/null
set -f
case $line in
'#!'*=*) ;;
'#!'*/env\\ *) line=${line#*/env }; set -- ${line#-S } "$program" "$@"; locate "$1"; shift ;;
'#!'*/python*) set -- ${line#??} "$program" "$@"; program=$1; shift ;;
esac
case ${program##*/} in python | python[0-9]*) set -- $python_option "$@" ;; esac
. "$script"
exec "$program" "$@"
"""


@dataclass(frozen=True)
class AgentShell:
    """The scripts for one call. Each CLI uses whichever of them it can be pointed at."""

    folder: Path

    @property
    def script(self) -> Path:
        """The script that sets the environment, in any POSIX shell."""
        return self.folder / "environment.sh"

    @property
    def bash(self) -> Path:
        """A program to use as the shell: bash, which then runs the script."""
        return self.folder / "bash"

    @property
    def startup_variables(self) -> dict[str, str]:
        """The variables that make bash and zsh run the script, after any profile."""
        return {"BASH_ENV": str(self.folder / "bash_env.sh"), "ZDOTDIR": str(self.folder)}

    def write(self, env: CommandEnv, variables: Mapping[str, str], turn: Turn) -> None:
        """Write the scripts. `variables` are those of `env`, as they are inside the turn's sandbox."""
        own = turn.provider.env.keys() - {"PATH"}  # what the user has chosen for this CLI
        for_shell = {name: variables[name] for name in variables.keys() - (own - {"PYTHONPATH"})}
        for_cli = {
            name: variables[name] for name in variables.keys() - own if not _AFFECTS_A_CLI.fullmatch(name)
        }
        # The tests have neither the CLI's key nor the variables that we add for Codex and Gemini.
        unwanted = {"CODEX_API_KEY", "NODE_OPTIONS", *filter(is_model_key, turn.env)} - own
        script = f"unset {' '.join(filter(_SHELL_NAME.fullmatch, unwanted))}\n{_script(env, for_shell)}"
        quoted, bash_env = shlex.quote(str(self.script)), shlex.quote(self.startup_variables["BASH_ENV"])
        files = {
            self.script.name: script,
            "program.sh": _script(env, for_cli),
            "program_bash_env.sh": _BASH_ENV.format(shlex.quote(str(self.folder / "program.sh"))),
            "bash_env.sh": _BASH_ENV.format(quoted),
            ".zshenv": f'[ -n "${{ROUNDTABLE_SHELL_READY-}}" ] || . {quoted}\n',
            ".zlogin": f". {quoted}\n",
            self.bash.name: _BASH.format(bash_env=bash_env, script=quoted),
        }
        self.folder.mkdir()
        for name, text in files.items():
            (self.folder / name).write_bytes(os.fsencode(text))
        self.bash.chmod(0o700)

    def launcher(self, turn: Turn) -> list[str]:
        """Return the words that start a program in the environment, for a CLI whose shell is unknown."""
        python_option = "" if any(name.startswith("PYTHON") for name in turn.provider.env) else "-E"
        code = f"export BASH_ENV={shlex.quote(str(self.folder / 'program_bash_env.sh'))}\n{_LAUNCHER}"
        return ["/bin/sh", "-c", code, "sh", str(self.folder / "program.sh"), python_option]


def _script(env: CommandEnv, variables: Mapping[str, str]) -> str:
    """Return shell code that sets the variables. The shell's own PATH stays last, for the CLI's own tools."""
    path = shlex.quote(variables["PATH"]) if "PATH" in variables else '"${ROUNDTABLE_IMAGE_PATH:-$PATH}"'
    lines = [
        env.path_before(f'{path}:"$PATH"'),
        "unalias python python3 2>/dev/null || true",
        "export ROUNDTABLE_SHELL_READY=1",
        *(
            f"export {name}={shlex.quote(value)}"
            for name, value in variables.items()
            if _SHELL_NAME.fullmatch(name) and not _LEFT_ALONE.fullmatch(name)
        ),
    ]
    return "".join(f"{line}\n" for line in lines)
