"""Finds which package managers and build tools a project's commands run."""

import posixpath
import re
from typing import NamedTuple

from roundtable.config.schema import Tooling

# The tool behind each program.
_TOOLS = {
    **{name: name for name in ("node", "npm", "pnpm", "yarn", "bun", "pip", "uv", "poetry", "go", "cargo")},
    **{name: name for name in ("mvn", "mvnw", "gradle", "gradlew", "make")},
    "npx": "npm",
    "bunx": "bun",
    "pip3": "pip",
    "uvx": "uv",
}
_WRAPPERS = ("mvnw", "gradlew")  # scripts in the repository, which need only Java
_PREFIX = r"(?:\w+=\S*\s+|(?:env|exec|time|sh|-u\s+\w+)\s+)*"
_STEP = re.compile(rf"\s*{_PREFIX}(\S+)(?:\s+-m\s+(\S+))?")
_INSTALLS_NOTHING = re.compile(r"cd|export|exit|true|\w+=.*|python[\d.]*|pytest")


class _Step(NamedTuple):
    """One simple command of a shell command."""

    program: str  # as it is written
    module: str  # what follows `-m`
    text: str

    @property
    def tool(self) -> str | None:
        return _TOOLS.get("pip" if self.module == "pip" else posixpath.basename(self.program))

    @property
    def is_understood(self) -> bool:
        """Whether its name tells which tools it runs. That of a script or of `make` does not."""
        name = posixpath.basename(self.program)
        return self.tool != "make" and bool(self.tool or _INSTALLS_NOTHING.fullmatch(name))


def tools_of(tooling: Tooling) -> list[str]:
    """Return the tools that the set-up and the tests run by name."""
    steps = _steps(tooling.setup_command) + _steps(tooling.test_command)
    return list(dict.fromkeys(step.tool for step in steps if step.tool))


def runs_scripts(tooling: Tooling) -> bool:
    """Return whether the commands may run more tools than they name."""
    steps = _steps(tooling.setup_command) + _steps(tooling.test_command)
    return not all(step.is_understood for step in steps)


def required_programs(tooling: Tooling) -> list[str]:
    """Return the tools' programs that must be installed, because no earlier step could provide them."""
    required, mentioned = [], set[str]()
    for is_set_up, command in ((True, tooling.setup_command), (False, tooling.test_command)):
        for step in _steps(command):
            if step.tool in _WRAPPERS:
                required.append("java")
            elif step.program in _TOOLS and step.program not in mentioned:
                required.append(step.program)
            if is_set_up and not step.is_understood:
                return list(dict.fromkeys(required))
            mentioned.update(re.findall(r"\w+", step.text))
    return list(dict.fromkeys(required))


def _steps(command: str | None) -> list[_Step]:
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\d?>&\d""", "", command or "")
    steps = (_STEP.match(text) for text in re.split(r"[;&|()\n]", unquoted))
    return [_Step(step[1], step[2] or "", step.string) for step in steps if step]
