"""An ACP agent as an agent CLI: it is started, sandboxed and logged in like any other."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from roundtable.config.provider import Provider
from roundtable.providers.cli.base import AgentCli
from roundtable.providers.cli.logins import MAX_LOGIN_BYTES
from roundtable.providers.process import Exit, run_process


class AcpAgent(AgentCli):
    """One call to an ACP agent. This class runs a provider's own `command`, and each preset subclasses it."""

    install_hint = "install it"
    login_hint = "see the agent's own manual"
    settings_pattern = ""
    keys_pattern = r"\w+_API_KEY"
    enforces_read_only = False  # we refuse what it asks for, but the protocol does not make it ask

    # A file in the home folder, and a regular expression that is found in it after a login.
    login_mark: ClassVar[tuple[str, str] | None] = None
    own_keys_pattern: ClassVar[str] = ""  # keys that are set only for this agent, so need no `use_api_key`
    variables: ClassVar[Mapping[str, str]] = {}  # set for every call
    model_flag: ClassVar[str] = ""  # the flag that chooses its model, if a session cannot choose any model
    totals_cover_session: ClassVar[bool] = False  # the tokens that end a turn include the earlier turns'
    # Regular expressions for the notices and the errors that it sends as if they were the model's words.
    notice_pattern: ClassVar[str] = ""
    error_pattern: ClassVar[str] = ""

    @classmethod
    def reads_by_default(cls) -> bool:
        return True  # it has the same tools in answer mode, and what it writes in a workspace is undone

    @classmethod
    def can_resume(cls, provider: Provider) -> bool:
        return True  # only the running agent can say that it cannot

    @classmethod
    def credentials(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        return {name: env[name] for name in env if re.fullmatch(cls.own_keys_pattern, name)}

    @classmethod
    def needs_login(cls, provider: Provider, env: Mapping[str, str]) -> bool:
        return not provider.command and super().needs_login(provider, env)

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool | None:
        if cls.has_key_or_token(env):
            return True
        if not (cls.login_mark and env.get("HOME")):
            return None
        name, pattern = cls.login_mark
        try:
            with Path(env["HOME"], name).open(encoding="utf-8", errors="replace") as file:
                return bool(re.search(pattern, file.read(MAX_LOGIN_BYTES))) or None
        except OSError:
            return None

    def arguments(self) -> list[str]:
        model = self.option(self.model_flag, self.turn.model) if self.model_flag else []
        return [*self.turn.provider.base_command[1:], *model]

    def run(self) -> None:
        from roundtable.providers.acp.conversation import converse

        self.env |= {"ROUNDTABLE_MODE": self.turn.mode, "ROUNDTABLE_MODEL": self.turn.model}
        self.env |= self.variables
        converse(self, self._resumed.id if self._resumed else None)

    def run_program(self, stdin: int, on_stdout: Callable[[bytes], None], check: Callable[[], None]) -> Exit:
        """Run the agent to its end, in this call's folder and sandbox, reading the descriptor `stdin`."""
        provider, launch = self.turn.provider, self._launch
        argv = [provider.program, *self.arguments(), *provider.extra_args]
        return run_process(
            argv, self.folder, self.env, stdin, check, on_stdout, run=launch.run, launcher=launch.launcher
        )
