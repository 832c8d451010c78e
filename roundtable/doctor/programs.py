"""Checks git, the container engine, the sandbox and the test command."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from roundtable.checks.several_suites import each_suite
from roundtable.checks.shell import with_interpreter
from roundtable.config.schema import Tooling
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.doctor.detection import NO_TESTS
from roundtable.doctor.detection.pip import VENV_PYTHON
from roundtable.doctor.detection.tools import required_programs
from roundtable.doctor.finding import Finding
from roundtable.providers.probe import ProbeResult, probe
from roundtable.providers.readiness import HOST
from roundtable.sandbox import Access, SandboxConfig, check_sandbox, open_sandbox
from roundtable.sandbox.config import ALTERNATIVES, DEFAULT_IMAGE
from roundtable.sandbox.discovery import find_engine

MIN_GIT_VERSION = (2, 30)
_ENGINES = ("podman", "docker")


def examine_git(env: Mapping[str, str]) -> Finding:
    """Check that git is installed and is new enough."""
    found = re.search(r"version ((\d+)\.(\d+)\S*)", probe(["git", "--version"], env).stdout)
    if not found:
        return Finding("git", "problem", "not installed", "install git", installed=False)
    if (int(found[2]), int(found[3])) < MIN_GIT_VERSION:
        return Finding(
            "git", "problem", f"{found[1]} is too old", "install git 2.30 or newer", True, found[1]
        )
    return Finding("git", "ok", found[1], installed=True, version=found[1])


def examine_container_engine(env: Mapping[str, str]) -> Finding:
    """Check the engine that a run would use. A missing one is only a warning: a pipeline runs without it."""
    from roundtable.sandbox.engine import connected  # the docker SDK is slow to load

    found = find_engine(env)
    sandbox = SandboxConfig(kind="container", engine=found.address, engine_named_by=found.named_by)
    try:
        with connected(sandbox) as engine, engine.translating_errors():
            info = engine.info
    except RoundtableError as error:
        fix = error.fix.removesuffix(f", {ALTERNATIVES['container']}")
        fix = "; ".join(filter(None, (fix, "a pipeline or a debate needs none")))
        is_installed = any(shutil.which(name, path=env.get("PATH", os.defpath)) for name in _ENGINES)
        return Finding("containers", "warning", error.cause, fix, installed=is_installed)
    return Finding("containers", "ok", f"{info}, at {found.address}", installed=True, version=info.version)


def examine_sandbox(sandbox: SandboxConfig) -> Finding:
    """Check that the configured sandbox can be opened, and can set its limits."""
    try:
        warnings = check_sandbox(sandbox)
    except RoundtableError as error:
        return Finding.from_error("sandbox", error)
    detail = (
        f"the image {sandbox.image}, at {sandbox.engine}" if sandbox.kind == "container" else sandbox.kind
    )
    return Finding("sandbox", "warning" if warnings else "ok", "; ".join([detail, *warnings]))


def examine_tests(
    tooling: Tooling, folder: Path | None, env: Mapping[str, str], sandbox: SandboxConfig = HOST
) -> Finding:
    """Check that the test command can start. Running it could take long, and would write to the checkout."""
    if not tooling.test_command:
        return Finding("tests", "warning", NO_TESTS, "if there are tests, set test_command")
    suites = each_suite(with_interpreter(tooling.test_command, _interpreter(tooling, folder, sandbox)))
    tools = [each for each in required_programs(tooling) if each != "java" or not _has_jdk(env, sandbox)]
    others = [command for command in suites if command.partition(" ")[0] not in tools]
    if "venv .venv" in (tooling.setup_command or ""):  # the set-up makes that interpreter
        others = [command for command in others if VENV_PYTHON not in command]
    try:
        missing_tool = _first_problem(tools, folder, env, sandbox)
        missing = missing_tool or _first_problem(others, folder, env, sandbox)
    except ConfigError as error:  # the sandbox itself failed
        return Finding.from_error("tests", error)
    if not missing:
        after = f", after `{tooling.setup_command}`" if tooling.setup_command else ""
        return Finding("tests", "ok", f"`{tooling.test_command}` can start{after}", installed=True)
    fix = "install it" if missing_tool else "install it, or set `python` or `setup_command`"
    if sandbox.kind == "container":
        missing, fix = f"{missing} in {sandbox.image}", "add it to the image, or set setup_command"
        fix = "run `roundtable image --build`" if missing_tool and sandbox.image == DEFAULT_IMAGE else fix
    missing += f" (the tests are `{tooling.test_command}`)"
    if tooling.setup_command and not missing_tool:
        return Finding("tests", "warning", missing, "none, if setup_command provides it", installed=False)
    return Finding("tests", "problem", missing, fix, installed=False)


def _has_jdk(env: Mapping[str, str], sandbox: SandboxConfig) -> bool:
    return sandbox.kind != "container" and bool(env.get("JAVA_HOME"))


def _first_problem(
    commands: list[str], folder: Path | None, env: Mapping[str, str], sandbox: SandboxConfig
) -> str:
    return next(filter(None, (_start_problem(command, folder, env, sandbox) for command in commands)), "")


def _interpreter(tooling: Tooling, folder: Path | None, sandbox: SandboxConfig) -> str | None:
    """Return the Python for the tests, or None if none is set.

    A container cannot use a Python in the checkout, so it uses its image's `python3`.
    """
    is_outside_checkout = tooling.python and not (folder and Path(tooling.python).is_relative_to(folder))
    return tooling.python if sandbox.kind != "container" or is_outside_checkout else "python3"


def _start_problem(command: str, folder: Path | None, env: Mapping[str, str], sandbox: SandboxConfig) -> str:
    """Return what stops the command from starting, or an empty string if no obstacle is found."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        return f"the command cannot be parsed: {error}"
    place = Path(words[1]) if words[:1] == ["cd"] and words[2:3] == ["&&"] else None
    program, *arguments = _without_variables(words[3 if place else 0 :]) or [""]
    if program.startswith(("(", "{", "$", "~")):
        return ""  # only a shell can tell
    program = str((folder or Path("/")) / (place or "") / program) if "/" in program else program

    def ask(*argv: str, **variables: str) -> ProbeResult:
        with open_sandbox(
            sandbox, Access(readable=(folder,) if folder else (), programs=(program,))
        ) as session:
            if sandbox.is_host:
                return probe(argv, {**env, **variables})
            return probe(argv, sandbox.inherited(env) | variables, session.run, Path("/"))

    found = ask("/bin/sh", "-c", 'command -v "$0"', program)
    if found.is_not_found:
        return f"`{program}` is not installed"
    if found.status != 0:
        raise ConfigError(
            f"looking for `{program}` failed ({found.first_line or f'exit status {found.status}'})"
        )
    if "python" in Path(program).name and arguments[:1] == ["-m"] and arguments[1:]:
        module = arguments[1].partition(".")[0]
        script = "import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))"
        path = os.pathsep.join([str(folder or ""), env.get("PYTHONPATH", "")])
        if ask(program, "-c", script, module, PYTHONPATH=path).status != 0:
            return f"{program} has no module {module}"
    return ""


def _without_variables(words: list[str]) -> list[str]:
    """Return a command's words without the leading ones that set or unset variables."""
    while words and (words[0] in ("env", "-u") or re.match(r"\w+=", words[0])):
        words = words[2 if words[0] == "-u" else 1 :]
    return words
