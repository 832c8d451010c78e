"""Prepares the place where a CLI's call runs: its sandbox, folders, variables, allowed hosts and login."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from roundtable.core.variables import TOOLCHAINS, USER_TOOLS
from roundtable.providers.cli.agent_shell import AgentShell
from roundtable.providers.cli.profile import CliProfile
from roundtable.providers.process import RunProgram
from roundtable.providers.turn import Turn
from roundtable.sandbox import open_sandbox, scratch_folder
from roundtable.sandbox.config import Access

# Variables that lead to the user's own files, login or network, which a sandbox lacks. Each CLI adds more.
_HOST_ONLY = (
    rf"HOME|SHELL|TMPDIR|XDG_\w+|DBUS_\w+|(?i:\w+_PROXY)|SSL_CERT_DIR|(DY)?LD_LIBRARY_PATH|{USER_TOOLS}"
)
_BASE_URL = re.compile(
    r"(?:base[_-]?url|api[_-]base|endpoint)\w{0,30}\W{1,6}(https?://[^\s\"'\\,}]+)", re.IGNORECASE
)


@dataclass(frozen=True)
class LaunchEnv:
    """All that is needed to start a CLI, on the host or in an open sandbox."""

    turn: Turn  # with its variables and MCP address as the CLI sees them
    host_env: Mapping[str, str]  # the variables before the sandbox changed them
    scratch: Path  # a folder that lasts for this call
    run: RunProgram
    launcher: Sequence[str] = ()  # words to put before the CLI's command line
    shell: AgentShell | None = None  # if the agent may run the tests


@contextlib.contextmanager
def open_launch_env(
    turn: Turn, folder: Path | None, cli: type[CliProfile], hosts: Sequence[str]
) -> Iterator[LaunchEnv]:
    """Open the turn's sandbox for one call, which may use `folder` and reach `hosts`."""
    with scratch_folder(turn.sandbox) as scratch:
        launcher, env = [], turn.env
        access = Access(table=turn.mcp.socket if turn.mcp else None)
        if turn.home:
            turn.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not turn.sandbox.is_host:
            (home := turn.home or scratch / "home").mkdir(exist_ok=True)
            env, own = _sandbox_variables(turn, cli) | {"HOME": str(home)}, [scratch, home]
            if (login := cli.separate_login) and turn.login:
                env |= login.variables(turn.login)
                launcher = login.launcher(turn.login, scratch if login.home_is_scratch else home)
                own.append(turn.login)
            work = _workspace_access(turn, folder) if folder else Access()
            hosts = (*hosts, *base_url_hosts(env, turn.provider.extra_args))
            access = replace(
                work,
                writable=(*work.writable, *own),
                hosts=hosts,
                table=access.table,
                programs=(*work.programs, turn.provider.program, *filter(None, [cli.inner_program])),
            )
        if turn.shell_env:
            access = turn.shell_env.added_to(access)
        with open_sandbox(turn.sandbox, access) as session:
            mcp = turn.mcp
            if mcp and mcp.socket:
                mcp = mcp.model_copy(update={"url": session.table_url})
            inside = turn.model_copy(update={"env": env, "mcp": mcp})
            shell = None
            if turn.shell_env:
                shell = AgentShell(scratch / "shell")
                variables = session.variables(turn.shell_env.variables)
                kept_out = cli.kept_from_shell(inside, turn.shell_env.exported)
                shell.write(
                    turn.shell_env, {name: variables[name] for name in variables.keys() - kept_out}, inside
                )
                if not cli.prepares_shell:
                    launcher = [*launcher, *shell.launcher(inside)]
            yield LaunchEnv(inside, turn.env, scratch, session.run, launcher, shell)


def _sandbox_variables(turn: Turn, cli: type[CliProfile]) -> dict[str, str]:
    host_only = re.compile(f"{_HOST_ONLY}|{cli.host_only_pattern}")
    inherited = {name: value for name, value in turn.env.items() if not host_only.fullmatch(name)}
    if turn.sandbox.kind == "container":
        inherited = {name: inherited[name] for name in inherited if not re.fullmatch(TOOLCHAINS, name)}
        # Codex prints a reset time without its zone, and an image may lack the data for any other zone.
        inherited["TZ"] = "UTC"
    return inherited | turn.provider.env


def _workspace_access(turn: Turn, folder: Path) -> Access:
    """Return the access to its working folder that the turn's mode allows."""
    editing = turn.mode == "agent"
    if turn.place and not turn.place.live_checkout:
        return turn.place.workspace.access(editing)
    return Access(writable=(folder,)) if editing and not turn.place else Access(readable=(folder,))


def base_url_hosts(env: Mapping[str, str], extra_args: Sequence[str]) -> list[str]:
    """Return `host` or `host:port` for each base URL in the variables and arguments.

    A sandbox lets the CLI reach these. A URL that is given for any other purpose is ignored.
    """
    hosts = []
    for text in (" ".join(extra_args), *(f"{name}={value}" for name, value in env.items())):
        for url in _BASE_URL.findall(text):
            with contextlib.suppress(ValueError):
                hosts.append(urlsplit(url).netloc.rpartition("@")[2].lower())
    return list(dict.fromkeys(filter(None, hosts)))
