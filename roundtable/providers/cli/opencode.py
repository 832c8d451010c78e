"""The backend for OpenCode."""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.config.provider import Provider
from roundtable.core.errors import GitError
from roundtable.providers.cli.agent_files import mapping
from roundtable.providers.cli.base import MCP_TOKEN, AgentCli
from roundtable.providers.cli.clouds import AWS, AZURE, GOOGLE_CLOUD
from roundtable.providers.cli.errors import CUT_OFF, CliError, refused
from roundtable.providers.cli.logins import Login
from roundtable.providers.cli.opencode_agents import CONFIG, Configuration
from roundtable.providers.failures import ProviderError, classify, codes_in, retry_after
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import NamedAgent, Turn
from roundtable.workspace.git import Git
from roundtable_supervisor.clock import awake_time

SEAT = "roundtable-seat"
PERMISSIONS: dict[str, dict[str, object]] = {
    "answer": {"*": "deny"},
    "read": {"*": "deny", "read": "allow", "grep": "allow", "glob": "allow"},
    "agent": {"external_directory": "deny"},
}
# How long it may retry a failed request, in each mode. It retries silently for as long as a server asks it
# to; its own back-off ends after about 80 s.
TIMEOUT_S = {"answer": 5.0, "read": 90.0, "agent": 90.0}
CLOUDS = {
    "amazon-bedrock": AWS,
    "azure": AZURE,
    "google-vertex": GOOGLE_CLOUD,
    "google-vertex-anthropic": GOOGLE_CLOUD,
}
VENDOR_HOSTS = {  # by the first part of a model's name
    "anthropic": ("api.anthropic.com",),
    "openai": ("api.openai.com", "chatgpt.com", "auth.openai.com"),
    "google": ("generativelanguage.googleapis.com",),
    "xai": ("api.x.ai", "auth.x.ai"),
    "openrouter": ("openrouter.ai",),
    "github-copilot": ("api.githubcopilot.com",),
    "opencode": ("opencode.ai",),
}
_LOGGED_ERROR = re.compile(r'message="stream error".* small=false .*error\.error="(?:AI_\w+: )?(.*)"')


class OpenCode(AgentCli):
    """One call to `opencode run`."""

    install_hint = "npm install -g opencode-ai"
    login_hint = "run `opencode auth login`"
    settings_pattern = r"OPENCODE_(CONFIG\w*|DISABLE_\w+|EXPERIMENTAL\w*)"
    keys_pattern = r"\w+_API_KEY"
    host_only_pattern = "OPENCODE_CONFIG(_DIR)?|GOOGLE_APPLICATION_CREDENTIALS"
    hosts = ("models.opencode.ai",)  # its list of models
    separate_login = Login(("auth", "login"), ".local/share/opencode/auth.json")
    hook_files = (".opencode", "opencode.json", "opencode.jsonc")  # load plugins, even with --pure
    has_named_agents = prepares_shell = True
    _steps = 0
    _log = b""
    _retrying: tuple[float, str] | None = None  # when it began to retry, and the error

    @classmethod
    def credentials(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the credentials of the cloud that the provider's `model` names, if it names one."""
        cloud = CLOUDS.get(provider.model.partition("/")[0], "")
        return {name: env[name] for name in env if re.fullmatch(cloud, name)}

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool | None:
        """Return True if an API key or a saved login is found, and otherwise None, which means unknown.

        It is never False, because OpenCode's configuration can name models that need no login.
        """
        data = Path(env.get("XDG_DATA_HOME") or f"{env.get('HOME')}/.local/share")
        return super().has_login(env) or (data / "opencode/auth.json").exists() or None

    @classmethod
    def needs_login(cls, provider: Provider, env: Mapping[str, str]) -> bool:
        """Return whether the model needs a login that is missing. Some of OpenCode's own models need none."""
        is_vendor_model = provider.model.partition("/")[0] in VENDOR_HOSTS.keys() - {"opencode"}
        return is_vendor_model and CONFIG not in env and super().needs_login(provider, env)

    @classmethod
    def hosts_for(cls, model: str) -> tuple[str, ...]:
        """Return the hosts of the model's vendor, or of every vendor if no model is named."""
        vendors = [model.partition("/")[0]] if model else VENDOR_HOSTS
        return (*cls.hosts, *(host for vendor in vendors for host in VENDOR_HOSTS.get(vendor, ())))

    @classmethod
    def named_agents(cls, env: Mapping[str, str], project: Path) -> list[str]:
        return Configuration(env, project).agents

    @classmethod
    def answer(cls, turn: Turn, folder: Path, stream: Stream) -> None:
        """Run the CLI, and then remove the marker file that it leaves in the user's .git folder."""
        marker = _new_project_marker(folder, turn.env) if turn.sandbox.is_host else None
        try:
            super().answer(turn, folder, stream)
        finally:
            if marker:
                marker.unlink(missing_ok=True)

    def arguments(self) -> list[str]:
        turn = self.turn
        try:
            config = dict(json.loads(self.env.get(CONFIG) or "{}"))
        except (ValueError, TypeError):
            raise ProviderError(
                "rejected", f"{CONFIG} is not a JSON object", advice="Fix or unset it"
            ) from None
        if self.shell:
            config["shell"] = str(self.shell.bash)
        granted: dict[str, object] = {}
        if self.folder != self.repository:
            granted["external_directory"] = {f"{self.repository}/*": "allow"}
        if turn.mcp:
            headers = {"Authorization": f"Bearer {{env:{MCP_TOKEN}}}"}
            server = {"type": "remote", "url": turn.mcp.url, "oauth": False, "headers": headers}
            config["mcp"] = config.get("mcp", {}) | {turn.mcp.name: server}
            granted[f"{turn.mcp.name}_*"] = "allow"
        if turn.named_agent:
            self._confine(turn.named_agent, config, granted)
        else:  # an agent of our own, because its rules come last and so override the user's
            permission = PERMISSIONS[turn.mode] | granted
            seat = {"mode": "primary", "permission": permission, "steps": self._step_limit}
            config["agent"] = config.get("agent", {}) | {SEAT: seat}
        self.env |= {CONFIG: json.dumps(config), "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        # Otherwise it obeys a repository's opencode.json, rewrites it, and installs packages in .opencode.
        self.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        return [
            *("run", "--format", "json", "--dir", str(self.folder)),
            *("--agent", turn.named_agent.name if turn.named_agent else SEAT),
            *("--print-logs", "--log-level", "ERROR"),
            *("--title", "Roundtable"),  # otherwise it spends a model call on a title
            *(["--auto"] if turn.mode == "agent" else []),  # otherwise an "ask" rule ends the run
            *self.option("-m", turn.model),
            *self.option("--variant", turn.effort),
        ]

    @property
    def _step_limit(self) -> int:
        """The step at which OpenCode tells the model to stop and sum up, which then passes for a success.

        Half-made edits must not, so in agent mode the call is ended before that step's reply.
        """
        return self.turn.max_turns + (self.turn.mode == "agent")

    def _confine(self, agent: NamedAgent, config: dict[str, Any], granted: dict[str, object]) -> None:
        """Add to `config` the project's settings for a named agent, and rules that limit it to the mode."""
        name, turn, files = agent.name, self.turn, Configuration(self.env, agent.project)
        # OpenCode uses its default agent in place of a subagent or a disabled one. So make this agent
        # primary and enabled, and (below) the default too.
        fields = {"name": name, "mode": "primary", "disable": False, "steps": self._step_limit}
        fields |= files.project_settings(name)
        if prompt := files.project_prompt(name):  # by file, so that no `{env:...}` in it is expanded
            fields["prompt"] = f"{{file:{self.write_file('prompt.md', prompt)}}}"
        tools = files.permission(name, turn.mode)
        if self.folder != self.repository:
            tools["read"] = _from_outside(tools["read"], self.repository)
        # The last rule wins, but merging keeps a key at the position that the user gave it. So our rules use
        # new keys that mean the same: "read *" matches exactly what "read" does.
        everything = files.unused_wildcard(name)
        permission: dict[str, object] = {everything: "deny", "doom_loop *": "allow"}
        permission |= {f"{tool} *": rules for tool, rules in (tools | granted).items()}
        if files.is_users_mode(name):  # OpenCode applies its `mode` section after `agent`
            _merge(config, {"mode": {name: fields | {"permission": permission}}})
            permission = {f"{everything}*": "deny"}
        _merge(config, {"agent": {name: fields | {"permission": permission}}, "default_agent": name})
        others = [server for server in files.users_servers if not turn.mcp or server != turn.mcp.name]
        _merge(config, {"mcp": {server: {"enabled": False} for server in others}})

    def on_stderr(self, chunk: bytes) -> None:
        lines, _, self._log = (self._log + chunk).rpartition(b"\n")
        for message in _LOGGED_ERROR.findall(lines.decode(errors="replace")):
            if classify(None, message) == "usage_limit":
                raise self.failure(CliError(message))
            self._retrying = self._retrying or (awake_time(), message)

    def check(self) -> None:
        super().check()
        if self._retrying and awake_time() - self._retrying[0] > TIMEOUT_S[self.turn.mode]:
            raise self.failure(CliError(self._retrying[1]))

    def on_event(self, event: dict[str, Any]) -> None:
        self._retrying = None
        self.stream.session_id = event.get("sessionID") or self.stream.session_id
        match event:
            case {"type": "step_start"}:
                self.finished = False
                self._steps += 1
                if self._steps > self.turn.max_turns + (
                    self.turn.mode != "agent"
                ):  # `steps` only asks the model to stop
                    raise self.failure(self.out_of_turns())
            case {"type": "text", "part": {"text": str(text)}}:
                self.stream.set_text(text)
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)}}:
                output = state.get("error") or state.get("output")
                self.stream.add_tool(name, state.get("input"), output=output)
            case {"type": "step_finish", "part": dict(step)}:
                self._on_step(step)
            case {"type": "error", "error": dict(error)}:
                self.error = _cli_error(error)

    def _on_step(self, step: dict[str, Any]) -> None:
        if step.get("reason") == "stop":  # there is no closing event
            self.finish()
        elif step.get("reason") == "length":
            self.error = CUT_OFF
        if step.get("cost"):
            self.stream.own_cost_usd = (self.stream.own_cost_usd or 0) + step["cost"]
        tokens = step["tokens"]
        cache = tokens.get("cache", {})
        output = tokens["output"] + tokens.get("reasoning", 0)
        reads, writes = cache.get("read", 0), cache.get("write", 0)
        self.stream.add_usage(Tokens(tokens["input"] + writes, output, reads, writes))


def _merge(config: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict):
            config[key] = mapping(config.get(key))
            _merge(config[key], value)
        else:
            config[key] = value


def _from_outside(rules: dict[str, str], repository: Path) -> dict[str, str]:
    """Adapt path rules for a CLI that starts outside the repository.

    OpenCode matches paths relative to its starting folder, so `secrets/*` must also match with the
    repository's path in front.
    """
    return {
        spelling: action
        for pattern, action in rules.items()
        for spelling in ([pattern] if pattern.startswith("*") else [pattern, f"*{repository.name}/{pattern}"])
    }


def _new_project_marker(folder: Path, env: Mapping[str, str]) -> Path | None:
    """Return the file in .git where OpenCode will write its project id.

    Return None if that file already exists, or if `folder` is in no repository.
    """
    with contextlib.suppress(GitError, OSError):
        marker = folder / Git(folder, env).text("rev-parse", "--git-common-dir") / "opencode"
        return None if marker.exists() else marker
    return None


def _cli_error(error: dict[str, Any]) -> CliError:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name"))
    if error.get("name") == "ContentFilterError":
        return refused(message)
    if error.get("name") == "MessageOutputLengthError":
        return CUT_OFF
    if error.get("name") == "ProviderAuthError" or "Check server logs" in message:  # it gives no cause
        return CliError(f"{message} Most likely its model is unknown or has no login", kind="no_login")
    wait_s = retry_after(data.get("responseHeaders") or {}, message)
    codes = [str(error.get("name")), *codes_in(str(data.get("responseBody")))]
    return CliError(
        message, data.get("statusCode"), retry_at=wait_s and time.time() + wait_s, vendor_codes=codes
    )


CLI = OpenCode
