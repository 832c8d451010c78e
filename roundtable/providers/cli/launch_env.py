"""Where a CLI's call runs: its sandbox, and the folders, variables, hosts and login that it has there."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from roundtable.providers.cli.logins import Login
from roundtable.providers.process import Runner
from roundtable.providers.turn import Turn
from roundtable.sandbox import open_sandbox
from roundtable.sandbox.config import Access

# These lead to the user's own files, login or network, none of which a sandbox has.
_OF_THE_HOST = re.compile(
    r"HOME|SHELL|TMPDIR|XDG_\w+|DBUS_\w+|(?i:\w+_PROXY)|SSL_CERT_\w+|\w+_CA_(BUNDLE|CERTS|CERTIFICATE)"
    r"|(DY)?LD_LIBRARY_PATH|(CODEX|GEMINI_CLI|GROK)_HOME|(CLAUDE|OPENCODE)_CONFIG(_DIR)?"
    r"|GROK_(AUTH|AUTH_PATH|CONFIG_PATH)|GOOGLE_APPLICATION_CREDENTIALS"
)
_BASE_URL = re.compile(
    r"(?:base[_-]?url|api[_-]base|endpoint)\w{0,30}\W{1,6}(https?://[^\s\"'\\,}]+)", re.IGNORECASE
)


@dataclass(frozen=True)
class LaunchEnv:
    turn: Turn  # with the variables and the table's address as they are in there
    users_env: Mapping[str, str]
    scratch: Path
    run: Runner
    launcher: Sequence[str] = ()


@contextlib.contextmanager
def quarters_for(
    turn: Turn, folder: Path | None, hosts: Sequence[str], login: Login | None
) -> Iterator[LaunchEnv]:
    with tempfile.TemporaryDirectory(prefix="roundtable-", ignore_cleanup_errors=True) as temporary:
        scratch, launcher, env = Path(temporary).resolve(), [], turn.env
        access = Access(table=turn.mcp.socket if turn.mcp else None)
        if turn.home:
            turn.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not turn.sandbox.is_host:
            (home := turn.home or scratch / "home").mkdir(exist_ok=True)
            env, own = _inside(turn) | {"HOME": str(home)}, [scratch, home]
            if login and turn.login:
                env |= login.variables(turn.login)
                launcher = login.launcher(turn.login, scratch if login.home_is_scratch else home)
                own.append(turn.login)
            work = _work(turn, folder) if folder else Access()
            hosts = (*hosts, *base_url_hosts(env, turn.provider.extra_args))
            access = replace(
                work,
                writable=(*work.writable, *own),
                hosts=hosts,
                table=access.table,
                programs=(*work.programs, turn.provider.program),
            )
        with open_sandbox(turn.sandbox, access) as room:
            mcp = turn.mcp
            if mcp and mcp.socket:
                mcp = mcp.model_copy(update={"url": room.table_url})
            inside = turn.model_copy(update={"env": env, "mcp": mcp})
            yield LaunchEnv(inside, turn.env, scratch, room.run, launcher)


def _inside(turn: Turn) -> dict[str, str]:
    inherited = {name: value for name, value in turn.env.items() if not _OF_THE_HOST.fullmatch(name)}
    return inherited | turn.provider.env


def _work(turn: Turn, folder: Path) -> Access:
    editing = turn.mode == "agent"
    if turn.place and not turn.place.live_checkout:
        return turn.place.workspace.access(editing)
    return Access(writable=(folder,)) if editing and not turn.place else Access(readable=(folder,))


def base_url_hosts(env: Mapping[str, str], extra_args: Sequence[str]) -> list[str]:
    """`host` or `host:port`, for each address that is given as a base URL. Any other opens nothing."""
    hosts = []
    for text in (" ".join(extra_args), *(f"{name}={value}" for name, value in env.items())):
        for url in _BASE_URL.findall(text):
            with contextlib.suppress(ValueError):
                hosts.append(urlsplit(url).netloc.rpartition("@")[2].lower())
    return list(dict.fromkeys(filter(None, hosts)))
