"""Whether git, a container engine and the test command are there."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from roundtable.checks.shell import with_interpreter
from roundtable.onboarding.finding import Finding
from roundtable.onboarding.runners import Runner
from roundtable.providers.probe import probe

OLDEST_GIT = (2, 30)


def examine_git(env: Mapping[str, str]) -> Finding:
    found = re.search(r"version ((\d+)\.(\d+)\S*)", probe(["git", "--version"], env).stdout)
    if not found:
        return Finding("git", "problem", "not installed", "install git", installed=False)
    if (int(found[2]), int(found[3])) < OLDEST_GIT:
        return Finding(
            "git", "problem", f"{found[1]} is too old", "install git 2.30 or newer", True, found[1]
        )
    return Finding("git", "ok", found[1], installed=True, version=found[1])


def examine_container_engine(env: Mapping[str, str]) -> Finding:
    """Never a problem: a pipeline runs on the host."""
    engines = [name for name in ("podman", "docker") if shutil.which(name, path=env.get("PATH", os.defpath))]
    for engine in engines:
        if probe([engine, "info"], env).status == 0:
            version = probe([engine, "--version"], env).first_line
            return Finding("containers", "ok", version, installed=True, version=version)
    detail = (
        f"{engines[0]} is installed, but its engine does not answer" if engines else "no Podman or Docker"
    )
    fix = f"{'start it' if engines else 'install one'} if your tests need it; a pipeline itself does not"
    return Finding("containers", "warning", detail, fix, installed=bool(engines))


def examine_tests(runner: Runner | None, folder: Path, env: Mapping[str, str]) -> Finding:
    """The tests are not run: that could take long, and would write to the checkout."""
    if runner is None:
        return Finding("tests", "warning", "no test runner was recognised here", "set project.test_command")
    if not (missing := _what_is_missing(with_interpreter(runner.test_command, runner.python), folder, env)):
        return Finding("tests", "ok", f"`{runner.test_command}` can start", installed=True)
    fix = "install it, or set project.python or project.setup_command"
    if runner.setup_command:
        return Finding("tests", "warning", missing, "none, if setup_command provides it", installed=False)
    return Finding("tests", "problem", missing, fix, installed=False)


def _what_is_missing(command: str, folder: Path, env: Mapping[str, str]) -> str:
    try:
        words = [word for word in shlex.split(command) if not re.match(r"\w+=", word)]
    except ValueError as error:
        return f"the command cannot be parsed: {error}"
    program, *arguments = words or [""]
    if program.startswith(("(", "{", "$", "~")):
        return ""  # only a shell can tell
    program = str(folder / program) if "/" in program else program
    if probe(["/bin/sh", "-c", 'command -v "$0"', program], env).status != 0:
        return f"`{program}` is not installed"
    if "python" in Path(program).name and arguments[:1] == ["-m"] and arguments[1:]:
        module = arguments[1].partition(".")[0]
        look = "import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))"
        path = os.pathsep.join([str(folder), env.get("PYTHONPATH", "")])
        if probe([program, "-c", look, module], {**env, "PYTHONPATH": path}).status != 0:
            return f"{program} has no module {module}"
    return ""
