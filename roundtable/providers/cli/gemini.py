"""The backend for Gemini CLI. Several options exist only as settings, so each call gets its own home."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any, ClassVar

from roundtable.config.provider import Provider
from roundtable.core.text import keep_end
from roundtable.providers.cli.agent_files import mapping
from roundtable.providers.cli.base import MCP_TOKEN, AgentCli
from roundtable.providers.cli.errors import CliError, refused
from roundtable.providers.cli.gemini_account import (
    API_KEY,
    GOOGLE_LOGIN,
    KEY_STORE,
    LOGIN_FILE,
    VERTEX,
    GeminiAccount,
)
from roundtable.providers.cli.logins import Login
from roundtable.providers.process import MAX_LINE_BYTES, Exit, JsonLines
from roundtable.providers.tokens import Tokens

KEY = "GEMINI_API_KEY"
READ_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
LOGIN_FILES = (LOGIN_FILE, KEY_STORE, "google_accounts.json")
SESSIONS = ".gemini-sessions"
# Makes the CLI's writes block. Otherwise it exits with output still queued, and the answer can be lost behind
# its echo of a long prompt.
BLOCKING_STDOUT = "process.stdout._handle?.setBlocking?.(true)"
# Makes it die at once when it is stopped. Otherwise it takes the whole call out of its session. The programs
# that its shell runs have GEMINI_CLI set, and are left alone.
NO_ROLLBACK = 'process.env.GEMINI_CLI || process.on("SIGTERM", () => process.kill(process.pid, "SIGKILL"))'
NO_LOGIN, OUT_OF_TURNS = 41, 53
HTTP_STATUS_BY_EXIT = {status % 256: status for status in (400, 401, 403, 404, 429, 500, 502, 503, 504)}


class Gemini(AgentCli):
    """One call to `gemini`."""

    install_hint = "npm install -g @google/gemini-cli"
    login_hint = f"export {KEY}, or run `gemini` and choose Vertex AI or a Code Assist licence"
    settings_pattern = (
        r"GEMINI_(CLI_(HOME|CUSTOM_HEADERS|USE_COMPUTE_ADC)|MODEL|API_KEY_AUTH_MECHANISM|FORCE_\w*FILE_STORAGE)"
        r"|GOOGLE_((GEMINI|VERTEX)_BASE_URL|CLOUD_\w+|GENAI_\w+|APPLICATION_CREDENTIALS)|CLOUDSDK_CONFIG"
    )
    keys_pattern = "(GEMINI|GOOGLE)_API_KEY"
    host_only_pattern = "GEMINI_CLI_HOME|GOOGLE_APPLICATION_CREDENTIALS"
    model_aliases: ClassVar = {
        **dict.fromkeys(("", "auto", "pro"), "gemini-pro-latest"),
        "flash": "gemini-flash-latest",
        "flash-lite": "gemini-flash-lite-latest",
    }
    hosts = tuple(
        f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2", "www")
    )
    separate_login = Login(
        (), ".gemini/oauth_creds.json", home_is_scratch=True, hint="Sign in with Google, then type /quit"
    )
    prepares_shell = True

    @classmethod
    def environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables of `env` that the CLI is given on the host.

        A key is included if `use_api_key` is set, and also if the user has no other login that is served.
        """
        account, keys = GeminiAccount({**env, **provider.env}), []
        if account.method in ("", API_KEY) or account.is_personal:
            keys = [KEY]
        elif account.method == VERTEX and not account.has_project:
            keys = ["GOOGLE_API_KEY"]  # Vertex's express mode
        given = account.saved_variables | super().environment(provider, env)
        return given | {name: env[name] for name in keys if name in env}

    @classmethod
    def sandbox_environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables for a sandboxed call, which include the API key only with `use_api_key`.

        A user with no login on the host may still have one for the sandbox.
        """
        return super().environment(provider, env)

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool | None:
        account = GeminiAccount(env)
        if account.method == API_KEY and not env.get(KEY):
            return (account.folder / KEY_STORE).exists() or None  # it may be in the system's keychain
        return bool(env.get(KEY) or account.method)

    @classmethod
    def login_warning(cls, provider: Provider, env: Mapping[str, str]) -> tuple[str, str] | None:
        if (provider.use_api_key and env.get(KEY)) or not GeminiAccount({**env, **provider.env}).is_personal:
            return None
        problem = "Gemini CLI no longer serves personal Google accounts"
        licence = "export GOOGLE_CLOUD_PROJECT if you have a Code Assist licence"
        if env.get(KEY) or provider.env.get(KEY):
            return (
                f"{KEY} is used and billed, as {problem}",
                f"set use_api_key: true to accept that, or {licence}",
            )
        return problem, f"export {KEY}, use `agy`, or {licence}"

    def arguments(self) -> list[str]:
        account = GeminiAccount(self._launch.host_env)
        self.write_file(".gemini/settings.json", json.dumps(self._settings(account)))
        for name in () if self.is_sandboxed else LOGIN_FILES:  # on the host, the login is the user's own
            if (original := account.folder / name).exists():
                (self.scratch / ".gemini" / name).symlink_to(original)
        if self.turn.home:  # keep its sessions between calls, but not its settings
            (self.turn.home / SESSIONS).mkdir(exist_ok=True)
            (self.scratch / ".gemini/tmp").symlink_to(self.turn.home / SESSIONS)
        code = [BLOCKING_STDOUT, NO_ROLLBACK]
        if self.shell:  # set from inside, or a shell script that starts the CLI would obey them too
            code.append(f"Object.assign(process.env, {json.dumps(self.shell.startup_variables)})")
        preload = json.dumps(self.write_file("preload.cjs", ";\n".join(code)), ensure_ascii=False)
        self.env["NODE_OPTIONS"] = f"{self.env.get('NODE_OPTIONS', '')} --require {preload}"
        self.env["GEMINI_CLI_HOME"] = str(self.scratch)
        # `--approval-mode plan` is not read-only: the model can leave it.
        access = ["--approval-mode", "yolo"] if self.turn.mode == "agent" else ["--policy", self._policy()]
        # GEMINI_CLI_TRUST_WORKSPACE, unlike this flag, would run the commands in a repository's settings.
        return ["-o", "stream-json", "--skip-trust", *access, *self.option("-m", self.turn.model)]

    def _settings(self, account: GeminiAccount) -> dict[str, Any]:
        turn = self.turn
        settings: dict[str, Any] = {
            "security": {"auth": self._auth(account)},
            "privacy": mapping(account.settings.get("privacy")),
            "general": {"maxAttempts": 1 if turn.mode == "answer" else 4},  # ten would take minutes
            "model": {"maxSessionTurns": turn.max_turns},
            # Otherwise it searches for every `@word`, and inlines any file with that word in its name.
            "context": {"fileFiltering": {"enableRecursiveFileSearch": False}},
        }
        if any(self.env.get(name, "") not in ("", "0") for name in ("DO_NOT_TRACK", "DISABLE_TELEMETRY")):
            settings["privacy"]["usageStatisticsEnabled"] = False  # it reads neither variable
        if turn.effort and turn.model:
            thinking = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": turn.effort.upper()}}}
            settings["modelConfigs"] = {
                "customOverrides": [{"match": {"model": turn.model}, "modelConfig": thinking}]
            }
        if turn.mcp:
            headers = {"Authorization": f"Bearer ${{{MCP_TOKEN}}}"}
            settings["mcpServers"] = {
                turn.mcp.name: {"httpUrl": turn.mcp.url, "headers": headers, "trust": True}
            }
        return settings

    def _auth(self, account: GeminiAccount) -> dict[str, Any]:
        if self.env.get(KEY):
            return {"selectedType": API_KEY}
        if self.is_sandboxed:
            return {"selectedType": GOOGLE_LOGIN} if self.turn.login else {}
        return account.auth | ({"selectedType": account.method} if account.method else {})

    def _policy(self) -> str:
        """Write a policy file that denies every tool that the mode does not grant, and return its path."""
        rules: list[dict[str, object]] = [{"toolName": "*", "decision": "deny", "priority": 900}]
        if self.turn.mode == "read":
            rules.append({"toolName": READ_TOOLS, "decision": "allow", "priority": 950})
        if self.turn.mcp:
            rules.append(
                {"mcpName": self.turn.mcp.name, "toolName": "*", "decision": "allow", "priority": 950}
            )
        tables = (["[[rule]]", *(f"{key} = {json.dumps(rule[key])}" for key in rule)] for rule in rules)
        return self.write_file("policy.toml", "\n".join(line for table in tables for line in table))

    def stdin(self) -> str:
        return self.prompt_without_mentions("\\@")

    def on_event(self, event: dict[str, Any]) -> None:
        self.stream.session_id = event.get("session_id") or self.stream.session_id
        match event:
            case {"type": "init", "model": str(model)}:
                self.stream.model = model
            case {"type": "message", "role": "assistant", "content": str(delta)}:
                self.stream.add_text(delta)
            case {"type": "tool_use", "tool_name": str(name)}:
                self.stream.set_text("")  # what came before was a progress note
                self.stream.add_tool(name, event.get("parameters"), call_id=str(event.get("tool_id")))
            case {"type": "tool_result", "tool_id": str(call_id)}:
                if output := event.get("error") or event.get("output"):
                    self.stream.set_tool_output(call_id, output)
            case {"type": "error", "severity": "error", "message": str(message)}:  # the reply is unusable
                is_blocked = "response was blocked" in message
                self.error = refused(message) if is_blocked else CliError(message, kind="invalid_output")
            case {"type": "result", "status": status}:
                if status == "success":
                    self.finish()
                elif "error" in event or not self.error:
                    self.error = CliError(str((event.get("error") or {}).get("message") or status))
                by_model = event["stats"].get("models") or {"": event["stats"]}
                self.stream.set_usage_by_model(
                    {  # its output_tokens leaves out thinking
                        model: Tokens(
                            used["input"], used["total_tokens"] - used["input_tokens"], used["cached"]
                        )
                        for model, used in by_model.items()
                    }
                )
            case {"response": str(text), "stats": {"models": models}}:  # extra_args chose `-o json`
                self.stream.set_text(text)
                self.finish()
                for model, stats in models.items():
                    used = stats["tokens"]
                    tokens = Tokens(used["input"], used["total"] - used["prompt"], used["cached"])
                    self.stream.add_usage(tokens, model)

    def on_exit(self, ended: Exit) -> None:
        self._recover_tool_outputs()
        message = self.error.message if self.error else keep_end(ended.stderr, 500)
        if ended.status == OUT_OF_TURNS:
            self.error = self.out_of_turns()
        elif ended.status == NO_LOGIN:
            self.error = CliError(message, kind="no_login")
        elif ended.status in HTTP_STATUS_BY_EXIT:
            self.error = CliError(message, HTTP_STATUS_BY_EXIT[ended.status])

    def _recover_tool_outputs(self) -> None:
        """Fill in the output of read and search tools from the session's record, as the CLI prints none."""
        for record in self.scratch.glob(".gemini/tmp/*/chats/*.jsonl"):
            with contextlib.suppress(OSError):
                # A seat can put anything there, such as a pipe or a huge file.
                if record.is_file() and record.stat().st_size < MAX_LINE_BYTES:
                    JsonLines(self._on_recorded).feed(record.read_bytes())

    def _on_recorded(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "user", "content": list(parts)}:
                for part in parts:
                    match part:
                        case {"functionResponse": {"id": str(call_id), "response": {"output": output}}}:
                            self.stream.set_tool_output(call_id, output)


CLI = Gemini
