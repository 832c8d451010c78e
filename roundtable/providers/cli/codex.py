"""The backend for OpenAI's Codex CLI."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from roundtable.config.provider import Provider
from roundtable.providers.cli.base import MCP_TOKEN, AgentCli
from roundtable.providers.cli.codex_settings import CodexSettings
from roundtable.providers.cli.errors import CUT_OFF, CliError, refused
from roundtable.providers.cli.logins import Login
from roundtable.providers.process import Exit
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn
from roundtable.sandbox.build_caches import build_caches

# No switch removes every tool: a patch tool remains, and the sandbox refuses it.
NO_TOOLS = ["--disable", "shell_tool", "--disable", "multi_agent", "--disable", "view_image"]
DEFAULT_MODEL = "gpt-6.3-astra"


class Codex(AgentCli):
    """One call to `codex exec`."""

    install_hint = "npm install -g @openai/codex"
    login_hint = "run `codex login`"
    login_check = ("login", "status")
    settings_pattern = "CODEX_(HOME|ACCESS_TOKEN)|OPENAI_BASE_URL"
    keys_pattern = r"(?!ANTHROPIC|XAI|GROK|GEMINI|GOOGLE)\w+_API_KEY"
    host_only_pattern = "CODEX_HOME"
    gateway_variable, gateway_keys = "OPENAI_BASE_URL", ("OPENAI_API_KEY", "CODEX_API_KEY")
    token_variable = "CODEX_ACCESS_TOKEN"
    hosts = ("api.openai.com", "chatgpt.com", "auth.openai.com")
    separate_login = Login(("login",), ".codex/auth.json")
    prepares_shell = True

    @classmethod
    def presumed_model(cls, model: str, provider: Provider, env: Mapping[str, str]) -> str:
        """Return the model that its arguments or settings choose. Its output never names the model."""
        if model or "--oss" in provider.extra_args:
            return ""
        return str(CodexSettings(env, provider.extra_args).values.get("model") or DEFAULT_MODEL)

    @classmethod
    def kept_from_shell(cls, turn: Turn, names: Collection[str]) -> set[str]:
        settings = CodexSettings(turn.env, turn.provider.extra_args)
        return {name for name in names if not settings.passes_to_shell(name)}

    def arguments(self) -> list[str]:
        turn = self.turn
        if "OPENAI_API_KEY" in self.env:  # `exec` reads its own variable
            self.env.setdefault("CODEX_API_KEY", self.env["OPENAI_API_KEY"])
        config: dict[str, object] = {"approval_policy": "never"}
        if turn.effort:
            config["model_reasoning_effort"] = turn.effort
        if turn.mode == "answer":
            config |= {"agents.enabled": False, "web_search": "disabled"}
        if self.shell:
            startup = self.shell.startup_variables
            config |= {f"shell_environment_policy.set.{name}": startup[name] for name in startup}
            config["features.shell_snapshot"] = False  # it would bring back the profile's PATH
        if turn.mcp:
            server = {
                "url": turn.mcp.url,
                "bearer_token_env_var": MCP_TOKEN,
                "required": True,
                "default_tools_approval_mode": "approve",
            }
            config |= {f"mcp_servers.{turn.mcp.name}.{key}": value for key, value in server.items()}
        schema = turn.reply_schema and self.write_file("schema.json", json.dumps(turn.reply_schema))
        return [  # with no prompt in its arguments, it reads stdin
            *("exec", "--json", "--skip-git-repo-check"),
            *("--disable", "unbounded_connection_retries"),  # otherwise it retries for ever
            *("-s", self._sandbox_mode()),
            *(() if turn.mode == "agent" else self._untrusted_flags()),
            *self._test_permissions(),
            *(NO_TOOLS if turn.mode == "answer" else ()),
            *(word for key, value in config.items() for word in ("-c", f"{key}={json.dumps(value)}")),
            *self.option("-m", turn.model),
            *self.option("--output-schema", schema),
        ]

    def _sandbox_mode(self) -> str:
        """Return the mode for Codex's own sandbox.

        Codex's sandbox cannot start inside Roundtable's, so it is off there and our mounts limit access.
        """
        if self.is_sandboxed and self.turn.mode != "answer":
            return "danger-full-access"
        return "workspace-write" if self.turn.mode == "agent" else "read-only"

    def _test_permissions(self) -> list[str]:
        """Return the flags that let the project's tests run in Codex's own sandbox, unless the user decides.

        Without them a test cannot open a socket, even on loopback, and build tools cannot write their caches.
        """
        place, shell_env = self.turn.place, self.turn.shell_env
        if self.is_sandboxed or not (shell_env and place and place.tooling and place.tooling.test_command):
            return []
        own = CodexSettings(self.env, self.turn.provider.extra_args, self.folder)
        flags = [] if own.decides("network_access") else ["-c", "sandbox_workspace_write.network_access=true"]
        caches = [] if own.decides("writable_roots") else build_caches(self.folder, shell_env.variables)
        return flags + [word for folder in caches for word in ("--add-dir", str(folder))]

    def _untrusted_flags(self) -> list[str]:
        """Return the flags that mark the repository as untrusted and ignore its rules.

        Otherwise the repository's MCP servers, and any command that a rule allows, run outside Codex's
        sandbox.
        """
        folder = json.dumps(str(self.folder.resolve()), ensure_ascii=False)
        return ["--ignore-rules", "-c", f'projects={{{folder}={{trust_level="untrusted"}}}}']

    def on_event(self, event: dict[str, Any]) -> None:
        """Handle one event. `error` events can be mere warnings, so only `turn.failed` is a failure."""
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self.stream.session_id = thread
            case {"type": "item.completed", "item": dict(item)}:
                self._on_item(item)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.error = _cli_error(message)
            case {"type": "turn.completed"}:
                self.finish()
                usage = event.get("usage") or {}
                reads, writes = usage.get("cached_input_tokens", 0), usage.get("cache_write_input_tokens", 0)
                totals = Tokens(
                    usage.get("input_tokens", 0) - reads, usage.get("output_tokens", 0), reads, writes
                )
                self.stream.set_usage(self.session.new_tokens(totals))

    def on_exit(self, ended: Exit) -> None:
        if "input_too_large" in ended.stderr:
            problem = "the prompt exceeds the maximum length, about a million characters. Lower context_chars"
            self.error = CliError(problem, kind="rejected", code="context_overflow")

    def _on_item(self, item: dict[str, Any]) -> None:
        match item:
            case {"type": "agent_message", "text": str(text)}:
                self.stream.set_text(text)
            case {"type": "reasoning", "text": str(text)}:
                self.stream.add_thinking(text)
            case {"type": "command_execution", "command": command}:
                self.count_tool("shell", command, item.get("aggregated_output"))
            case {"type": "file_change", "changes": changes}:
                self.count_tool("patch", changes)
            case {"type": "mcp_tool_call", "server": server, "tool": tool}:
                output = item.get("error") or item.get("result")
                self.count_tool(f"{server}.{tool}", item.get("arguments"), output)
            case {"type": "web_search", "query": query}:
                self.count_tool("web_search", query)


def _cli_error(message: str) -> CliError:
    """Return the error for a failed turn. The API's reason for an incomplete reply ends the message."""
    if message.endswith("reason: max_output_tokens"):
        return CUT_OFF
    return refused(message) if message.endswith("reason: content_filter") else CliError(message)


CLI = Codex
