"""The base class of the agent CLIs.

Each call is one process, which prints JSON events on stdout. An exit status of 0 is not enough for success:
the CLI must also have printed its final event.
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from roundtable.config.backends import CLIS
from roundtable.config.provider import Provider
from roundtable.core.secrets import Redactor
from roundtable.core.text import listing, plural, well_formed
from roundtable.providers.cli.errors import CliError, is_session_possibly_lost, provider_error
from roundtable.providers.cli.launch_env import LaunchEnv, open_launch_env
from roundtable.providers.cli.logins import secrets_in
from roundtable.providers.cli.profile import CliProfile
from roundtable.providers.cli.sessions import Session, SessionTracker, saved_session
from roundtable.providers.failures import ProviderError
from roundtable.providers.process import Exit, JsonLines, run_process
from roundtable.providers.reset_times import zone_in
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn
from roundtable_supervisor.clock import awake_time

MCP_TOKEN = "ROUNDTABLE_MCP_TOKEN"  # passed in a variable, because any user can read a command line
LINGER_S = 10.0  # how long a CLI may go on running after its answer

_SANDBOX_NOTICE = re.compile(r"^roundtable: (.+)$", re.MULTILINE)
_MENTION = re.compile(r"(?<!\\)@(?=[\"']?([^\s\"'`,;:#()\[\]{}]{1,250}))")


class _AnswerComplete(Exception):
    """Stops a CLI that has given its whole answer but is still running. The call counts as a success."""


class AgentCli(CliProfile):
    """One call to an agent CLI.

    A subclass sets the attributes of `CliProfile`, builds the command line in `arguments`, and reads the
    output in `on_event`. The other `on_*` methods, `stdin` and `check` are optional.
    """

    def __init__(self, launch: LaunchEnv, folder: Path, stream: Stream, resumed: Session | None) -> None:
        turn, scratch = launch.turn, launch.scratch
        self.turn, self.scratch, self.stream = turn, scratch, stream
        self.folder = self.repository = folder  # the CLI starts in `folder`, and works on `repository`
        self._launch, self._resumed = launch, resumed
        self.is_sandboxed = not turn.sandbox.is_host
        self.prompt, self.shell = turn.text, launch.shell
        if turn.mode == "read" and any(_exists(folder / name) for name in self.hook_files):
            # Start it outside the repository, so that it does not run the repository's hooks.
            self.folder = Path(tempfile.mkdtemp(dir=scratch))
            self.prompt = f"The repository is at {folder}. Give your tools full paths.\n\n{turn.text}"
        self.session = SessionTracker(turn, self.folder, stream, resumed)
        self.env = turn.env | ({MCP_TOKEN: turn.mcp.token} if turn.mcp else {})
        # The variables, such as HOME, that say where the definitions of named agents are.
        self.agents_env = launch.host_env if self.copies_named_agents else self.env
        self.local_zone = zone_in(self.env)  # of the times that it prints; None is this machine's
        self.error: CliError | None = None
        self.finished = False
        self._finishes = self._events = self._tool_calls = 0
        self._last_event_at = awake_time()

    def arguments(self) -> list[str]:
        """Return the CLI's arguments. This may also add to `env`, and write files with `write_file`."""
        raise NotImplementedError

    def stdin(self) -> str:
        """Return the text for the CLI's standard input."""
        return self.prompt

    def on_event(self, event: dict[str, Any]) -> None:
        """Handle one JSON event: add to `stream`, call `finish` on success, or set `error` on failure."""
        raise NotImplementedError

    def on_stderr(self, chunk: bytes) -> None:
        """Handle a piece of standard error, for a CLI that reports its retries only there."""

    def on_exit(self, ended: Exit) -> None:
        """Handle the CLI's exit, for failures that only its exit status or standard error shows."""

    def check(self) -> None:
        """Raise an exception if the call must end. It is called repeatedly while the CLI runs."""
        if self.finished and awake_time() - self._last_event_at > LINGER_S:
            raise _AnswerComplete
        try:
            self.stream.check()
        except ProviderError:
            if self.stream.complete:  # keep a finished answer despite a timeout or a cancel
                raise _AnswerComplete from None
            raise

    @classmethod
    def answer(cls, turn: Turn, folder: Path, stream: Stream) -> None:
        """Run the CLI for one turn, and remove the sandbox login's tokens from its reply or its error."""
        login = turn.login and cls.separate_login and cls.separate_login.file_in(turn.login)
        secrets = secrets_in(login) if login else {}
        try:
            cls._resume_or_start(turn, folder, stream)
        except ProviderError as error:
            message = _redactor(secrets, login)(error.failure.message)
            error.failure = error.failure.model_copy(update={"message": message})
            raise
        finally:
            stream.redact(_redactor(secrets, login))

    @classmethod
    def can_resume(cls, provider: Provider) -> bool:
        """Return whether it may be able to go on with an earlier call's session."""
        return bool(CLIS[provider.backend_name].resume_argument)

    @classmethod
    def _resume_or_start(cls, turn: Turn, folder: Path, stream: Stream) -> None:
        """Resume the saved session if there is one. Start a new one if there is none, or if it is lost."""
        if cls.can_resume(turn.provider) and (session := saved_session(turn, folder)):
            try:
                return cls._call(turn, folder, stream, session)
            except ProviderError as error:
                if stream.has_begun or not is_session_possibly_lost(error):
                    raise
            stream.session_id, stream.complete, stream.own_cost_usd = None, False, None
        return cls._call(turn, folder, stream, None)

    @classmethod
    def _call(cls, turn: Turn, folder: Path, stream: Stream, resumed: Session | None) -> None:
        with open_launch_env(turn, folder, cls, cls.hosts_for(turn.model)) as launch:
            call = cls(launch, folder, stream, resumed)
            try:
                call.run()
            except ProviderError as error:
                call.session.record_charge(stream.usage(error))
                raise

    def run_cli(self, argv: list[str], on_stdout: Callable[[bytes], None]) -> Exit:
        """Run `argv` to its end, with this call's folder, variables, input and sandbox."""
        return run_process(
            *(argv, self.folder, self.env, self.stdin(), self.check, on_stdout, self.on_stderr),
            run=self._launch.run,
            launcher=self._launch.launcher,
        )

    def finish(self) -> None:
        """Record that the CLI has reported success."""
        self.finished, self.error = True, None
        self._finishes += 1

    def count_tool(self, name: str, input: object, output: object = None, *, call_id: str = "") -> None:
        """Record a tool call and count it against `max_turns`, for a CLI with no such limit of its own."""
        self.stream.add_tool(name, input, output=output, call_id=call_id)
        self._tool_calls += 1
        if self._tool_calls > self.turn.max_turns:
            raise self.failure(self.out_of_turns())

    def option(self, flag: str, value: object) -> list[str]:
        """Return `[flag, value]`, or an empty list if the value is empty."""
        return [flag, str(value)] if value else []

    def write_file(self, name: str, text: str) -> str:
        """Write a file in this call's scratch folder, and return its path."""
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(well_formed(text), encoding="utf-8")
        return str(path)

    def prompt_without_mentions(self, replacement: str) -> str:
        """Return the prompt, with `replacement` for each `@` that would make the CLI inline a file.

        An `@` that names no existing file, such as a decorator's, is left as it is.
        """

        def escape(found: re.Match[str]) -> str:
            name = found[1].rstrip(".!?")
            path = Path(self.env.get("HOME", "/"), name[2:]) if name.startswith("~/") else self.folder / name
            return replacement if name and _exists(path) else "@"

        return _MENTION.sub(escape, self.prompt)

    def run(self) -> None:
        """Make the call, and raise `ProviderError` unless the CLI reports success."""
        provider = self.turn.provider
        self._check_named_agent()
        argv = [provider.program, *self.arguments(), *provider.extra_args]
        if self._resumed:  # last, because for Codex it is a subcommand
            argv += [CLIS[provider.backend_name].resume_argument, self._resumed.id]
        lines = JsonLines(self._dispatch)
        self.stream.awaits_server = True  # some CLIs retry a server that is down until they are stopped
        try:
            ended = self.run_cli(argv, lines.feed)
        except _AnswerComplete:
            ended = Exit(0, "")
        lines.flush()
        self.on_exit(ended)
        self.stream.complete = self.finished
        if self.error or ended.status or not self.finished:
            raise self.failure(self.error or self._error_from_exit(ended), ended.stderr)

    def _check_named_agent(self) -> None:
        """Reject an unknown named agent. The CLI might use its default agent instead, with every tool."""
        if not (agent := self.turn.named_agent):
            return
        if agent.name not in (known := self.named_agents(self.agents_env, agent.project)):
            problem = f"{self.turn.provider.cli} has no agent named `{agent.name}`"
            if self.is_sandboxed and not self.copies_named_agents:
                problem += " in the project, and a sandbox cannot read your own"
            advice = f"Use one of: {listing(known)}" if known else "Define it, or leave out `agent`"
            raise ProviderError("rejected", problem, advice=advice)

    def _dispatch(self, event: dict[str, Any]) -> None:
        self._events += 1
        self._last_event_at = awake_time()
        try:
            self.on_event(event)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
            return  # formats change, and an event in an unknown shape must not fail the call
        self.session.save()
        # A CLI that goes on after its first result is still spending, so the budget must be checked again.
        self.stream.complete = self.finished and self._finishes == 1

    def _error_from_exit(self, ended: Exit) -> CliError:
        if ended.status == 0:
            return CliError("it ended without an answer; a tool may have been refused", kind="invalid_output")
        never_began = not self._events and ended.status < 128  # most likely a bad flag, so do not retry
        return CliError(f"it ended with {ended}", status=400 if never_began else None)

    def failure(self, error: CliError, stderr: str = "") -> ProviderError:
        """Return the exception to raise for an error that the CLI has reported, with any sandbox notices."""
        provider = self.turn.provider
        login_hint = self.sandbox_login_hint(provider) if self.is_sandboxed else self.login_hint
        notices = _SANDBOX_NOTICE.findall(stderr)
        return provider_error(error, provider.cli_name, login_hint, notices, self.local_zone)

    def out_of_turns(self) -> CliError:
        """Return the error for a CLI that has reached `max_turns`."""
        problem = f"it used all of its {plural(self.turn.max_turns, 'turn')}. Raise max_turns"
        return CliError(problem, kind="rejected", code="out_of_turns")


def _redactor(earlier: dict[str, str], login: Path | None) -> Redactor:
    """Return a redactor for the login's tokens, both from before the call and after any refresh."""
    return Redactor(earlier | (secrets_in(login) if login else {}))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False
