"""What the agent CLIs share: one process a call, JSON events on stdout, and no trust in exit status 0."""

import re
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from roundtable.config.provider import Provider
from roundtable.core.secrets import Redactor, basic_environment
from roundtable.core.text import listing, one_line, well_formed
from roundtable.journal.records import FailureCode, FailureKind
from roundtable.providers.cli.launch_env import LaunchEnv, quarters_for
from roundtable.providers.cli.logins import Login, secrets_in
from roundtable.providers.cli.sessions import (
    Session,
    SessionError,
    is_an_id,
    may_blame_the_session,
    mentions_a_session,
    note_session,
    noted_session,
)
from roundtable.providers.failures import ProviderError, classify, failure_code, reset_time
from roundtable.providers.process import Exit, JsonLines, converse
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn

MCP_TOKEN = "ROUNDTABLE_MCP_TOKEN"  # a variable, because a command line is there for all to read
LINGER_S = 10.0  # for a CLI that has given its answer and does not exit

_HTTP_STATUS = re.compile(
    r"(?:status(?: code)?|HTTP|API Error)\W{1,3}([45]\d\d)\b|\(([45]\d\d)\)", re.IGNORECASE
)
_SANDBOX_SAYS = re.compile(r"^roundtable: (.+)$", re.MULTILINE)
_MENTION = re.compile(r"(?<!\\)@(?=[\"']?([^\s\"'`,;:#()\[\]{}]{1,250}))")


class CliError(NamedTuple):
    message: str
    status: int | None = None  # HTTP's
    kind: FailureKind | None = None  # where the CLI leaves no doubt
    retry_at: float | None = None
    code: FailureCode | None = None


class _Lingering(Exception):
    pass


class AgentCli:
    """One call. A subclass says how its CLI is asked (`arguments`) and what its events mean (`on_event`)."""

    install: ClassVar[str]
    login: ClassVar[str]
    settings: ClassVar[str]  # a pattern for the variables that it needs, beyond the basic ones
    keys: ClassVar[str]  # and for those that it gets only with use_api_key
    token: ClassVar[str] = ""  # the variable for a subscription's token, which bills nothing more
    key: ClassVar[str] = ""  # the usual one for a key, to name in advice
    hosts: ClassVar[tuple[str, ...]] = ()  # its vendor's, for the model and for refreshing a login
    separate_login: ClassVar[Login | None] = None
    resume_flag: ClassVar[str] = ""
    login_check: ClassVar[tuple[str, ...]] = ()  # arguments with which it exits 0 if it is logged in
    enforces_read_only: ClassVar[bool] = True
    # A repository's files whose hooks no flag keeps it from running.
    runs_from: ClassVar[tuple[str, ...]] = ()
    has_named_agents: ClassVar[bool] = False
    copies_named_agents: ClassVar[bool] = False  # so the CLI itself need not reach the user's files

    def __init__(self, quarters: LaunchEnv, folder: Path, stream: Stream, resumed: Session | None) -> None:
        turn, scratch = quarters.turn, quarters.scratch
        self.turn, self.folder, self.scratch, self.stream = turn, folder, scratch, stream
        self._quarters, self._noted = quarters, resumed
        self.resumed = resumed
        self.is_sandboxed = not turn.sandbox.is_host
        self.prompt = turn.text
        if turn.mode == "read" and any(_exists(folder / name) for name in self.runs_from):
            self.folder = Path(tempfile.mkdtemp(dir=scratch))  # so it reads the repository from outside
            self.prompt = f"The repository is at {folder}. Give your tools full paths.\n\n{turn.text}"
        self.repository = folder
        self.env = turn.env | ({MCP_TOKEN: turn.mcp.token} if turn.mcp else {})
        self.agents_env = quarters.users_env if self.copies_named_agents else self.env
        self.complaint: CliError | None = None
        self.finished = False
        self._endings = self._events = self._tool_calls = 0
        self._heard_at = time.monotonic()

    @classmethod
    def environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Without use_api_key, no key: the CLI would bill the API where the user has a subscription."""
        wanted = basic_environment(env, also=f"{cls.settings}|{cls.keys}")
        return {
            name: wanted[name] for name in wanted if provider.use_api_key or not re.fullmatch(cls.keys, name)
        }

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool | None:
        """As far as files and variables tell; None if they do not."""
        return any(env[name] for name in env if re.fullmatch(cls.keys, name)) or None

    @classmethod
    def sandbox_environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """What leads to the user's own files is dropped later, at the sandbox's door."""
        return cls.environment(provider, env)

    @classmethod
    def needs_login(cls, provider: Provider, env: Mapping[str, str]) -> bool:
        """Whether a sandboxed call with these variables is sure to fail without the separate login."""
        return not cls.has_key_or_token(env)

    @classmethod
    def has_key_or_token(cls, env: Mapping[str, str]) -> bool:
        return any(env[name] for name in env if re.fullmatch(cls.keys, name) or name == cls.token)

    @classmethod
    def sandbox_login(cls) -> str:
        """How to give it one."""
        ways = [
            cls.separate_login and f"run `roundtable login {cls.__module__.rpartition('.')[2]}`",
            cls.token and f"export {cls.token}",
            f"export {cls.key or 'its key'} and set the provider's `use_api_key: true` to bill that key",
        ]
        return ", or ".join(way for way in ways if way)

    @classmethod
    def hosts_for(cls, model: str) -> tuple[str, ...]:
        return cls.hosts

    @classmethod
    def named_agents(cls, env: Mapping[str, str], project: Path) -> list[str]:
        """Its own agents, the user's and the project's, as far as files tell. Starts no program."""
        return []

    def arguments(self) -> list[str]:
        """May also add to `env`, and put files in `scratch`."""
        raise NotImplementedError

    def stdin(self) -> str:
        return self.prompt

    def on_event(self, event: dict[str, Any]) -> None:
        """Feed `stream`; call `finish` at a successful end; set `complaint` at a failure."""
        raise NotImplementedError

    def on_stderr(self, chunk: bytes) -> None:
        """For a CLI that tells only its log why it waits."""

    def on_exit(self, ended: Exit) -> None:
        """For what only the exit status or stderr tells."""

    def check(self) -> None:
        """Called all the while; raises to end the call."""
        if self.finished and time.monotonic() - self._heard_at > LINGER_S:
            raise _Lingering
        try:
            self.stream.check()
        except ProviderError:
            if self.stream.complete:  # a timeout or a cancel must not cost an answer that is paid for
                raise _Lingering from None
            raise

    @classmethod
    def answer(cls, turn: Turn, folder: Path, stream: Stream) -> None:
        login = turn.login and cls.separate_login and cls.separate_login.file_in(turn.login)
        secrets = secrets_in(login) if login else {}
        try:
            cls._resume_or_begin(turn, folder, stream)
        except ProviderError as error:
            message = _redactor(secrets, login)(error.failure.message)
            error.failure = error.failure.model_copy(update={"message": message})
            raise
        finally:
            stream.redact(_redactor(secrets, login))

    @classmethod
    def _resume_or_begin(cls, turn: Turn, folder: Path, stream: Stream) -> None:
        if session := noted_session(turn, folder):
            try:
                return cls._call(turn, folder, stream, session)
            except ProviderError as error:
                if stream.has_begun or not may_blame_the_session(error):
                    raise
            stream.session_id, stream.complete, stream.own_cost_usd = None, False, None
        return cls._call(turn, folder, stream, None)

    @classmethod
    def _call(cls, turn: Turn, folder: Path, stream: Stream, resumed: Session | None) -> None:
        with quarters_for(turn, folder, cls.hosts_for(turn.model), cls.separate_login) as quarters:
            cls(quarters, folder, stream, resumed).run()

    def converse(self, argv: list[str], on_stdout: Callable[[bytes], None]) -> Exit:
        return converse(
            *(argv, self.folder, self.env, self.stdin(), self.check, on_stdout, self.on_stderr),
            run=self._quarters.run,
            launcher=self._quarters.launcher,
        )

    def new_tokens(self, totals: tuple[int, int, int]) -> tuple[int, int, int]:
        """This call's part of the session's totals. They are noted for the next call."""
        earlier = self.resumed.tokens if self.resumed else (0, 0, 0)
        self._note(tokens=totals)
        input, output, cached = (total - before for total, before in zip(totals, earlier, strict=True))
        return totals if min(input, output, cached) < 0 else (input, output, cached)

    def new_cost(self, total: float) -> float:
        """Likewise. A total below the earlier one has started again from nothing."""
        earlier = self.resumed.cost_usd if self.resumed else 0
        if total:
            self._note(cost_usd=total)
        return total - earlier if total >= earlier else total

    def _note(self, **totals: object) -> None:
        file, found = self.turn.session_file, self.stream.session_id
        if not (file and found and is_an_id(found)):
            return
        session = self._noted
        if not (session and session.id == found):
            session = Session(cli=str(self.turn.provider.cli), folder=self.folder, id=found)
        if (session := Session.model_validate(session.model_dump() | totals)) != self._noted:
            note_session(file, session)
            self._noted = session

    def finish(self) -> None:
        self.finished, self.complaint = True, None
        self._endings += 1

    def count_tool(self, name: str, input: object, output: object = None) -> None:
        """For a CLI that has no turn limit of its own and does not show its turns: a tool call is one."""
        self.stream.add_tool(name, input, output=output)
        self._tool_calls += 1
        if self._tool_calls > self.turn.max_turns:
            raise self.failure(self.out_of_turns())

    def option(self, flag: str, value: object) -> list[str]:
        return [flag, str(value)] if value else []

    def file(self, name: str, text: str) -> str:
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(well_formed(text), encoding="utf-8")
        return str(path)

    def defused(self, replacement: str) -> str:
        """The prompt, with no `@name` that would make the CLI inline a file. Code is left as it is."""

        def defuse(found: re.Match[str]) -> str:
            name = found[1].rstrip(".!?")
            path = Path(self.env.get("HOME", "/"), name[2:]) if name.startswith("~/") else self.folder / name
            return replacement if name and _exists(path) else "@"

        return _MENTION.sub(defuse, self.prompt)

    def run(self) -> None:
        provider = self.turn.provider
        self._check_named_agent()
        argv = [provider.program, *self.arguments(), *provider.extra_args]
        if self.resumed:  # last, because for Codex it is a subcommand
            argv += [self.resume_flag, self.resumed.id]
        lines = JsonLines(self._hear)
        try:
            ended = self.converse(argv, lines.feed)
        except _Lingering:
            ended = Exit(0, "")
        lines.flush()
        self.on_exit(ended)
        self.stream.complete = self.finished
        if self.complaint or ended.status or not self.finished:
            raise self.failure(
                self.complaint or self._unexplained(ended), _SANDBOX_SAYS.findall(ended.stderr)
            )

    def _check_named_agent(self) -> None:
        """Left to itself, a CLI may fall back to its default agent, which has every tool."""
        if not (agent := self.turn.named_agent):
            return
        if agent.name not in (known := self.named_agents(self.agents_env, agent.project)):
            problem = f"{self.turn.provider.cli} has no agent named `{agent.name}`"
            if self.is_sandboxed and not self.copies_named_agents:
                problem += " in the project, and a sandbox cannot read your own"
            advice = f"Use one of: {listing(known)}" if known else "Define it, or leave out `agent`"
            raise ProviderError("rejected", problem, advice=advice)

    def _hear(self, event: dict[str, Any]) -> None:
        self._events += 1
        self._heard_at = time.monotonic()
        try:
            self.on_event(event)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
            return  # formats drift; an event in an unknown shape must not cost the call
        self._note()
        self.stream.complete = self.finished and self._endings == 1  # one that keeps ending is still spending

    def _unexplained(self, ended: Exit) -> CliError:
        if ended.status == 0:
            return CliError("it ended without an answer; a tool may have been refused", kind="invalid_output")
        never_began = not self._events and ended.status < 128  # a bad flag, most likely
        return CliError(f"it ended with {ended}", status=400 if never_began else None)

    def failure(self, complaint: CliError, asides: Sequence[str] = ()) -> ProviderError:
        """`asides` are shown and not judged, since a refused host may have been only for telemetry."""
        in_text = _HTTP_STATUS.search(complaint.message)
        stated = complaint.status if isinstance(complaint.status, int) else None  # it is the CLI's word
        status = int(in_text[1] or in_text[2]) if in_text else stated
        retry_at = complaint.retry_at or reset_time(complaint.message, time.time())
        kind = complaint.kind or classify(status, complaint.message, retry_at and retry_at - time.time())
        advice = {
            "no_login": f"To log in: {self.sandbox_login() if self.is_sandboxed else self.login}",
            "invalid_output": "Check its `mode` and `extra_args`",
        }
        if complaint.kind == "rejected":
            advice["rejected"] = ""
        message = f"{self.turn.provider.cli}: {complaint.message}"
        if news := [aside for aside in dict.fromkeys(asides) if aside not in message]:
            message = f"{one_line(message, 300)} (the sandbox says: {'. '.join(news)})"
        code = complaint.code or failure_code(complaint.message)
        error_type = SessionError if mentions_a_session(complaint.message) else ProviderError
        return error_type(kind, message, advice=advice.get(kind), retry_at=retry_at, code=code)

    def out_of_turns(self) -> CliError:
        return CliError(f"it used all of its {self.turn.max_turns} turns. Raise max_turns", kind="rejected")


def _redactor(earlier: dict[str, str], login: Path | None) -> Redactor:
    """For the login as it was before the call, and as a refresh may have left it."""
    return Redactor(earlier | (secrets_in(login) if login else {}))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False
