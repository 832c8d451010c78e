"""The backend for xAI's Grok CLI."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from roundtable.providers.cli.errors import CliError
from roundtable.providers.cli.logins import Login
from roundtable.providers.cli.messages_stream import MessagesStreamCli
from roundtable.providers.process import Exit

MCP_TOOLS = ["search_tool", "use_tool"]  # it reaches every MCP tool through these
ZERO_WIDTH_SPACE = "\u200b"


class Grok(MessagesStreamCli):
    """One call to `grok`."""

    install_hint = "npm install -g @xai-official/grok"
    login_hint = "run `grok login`"
    settings_pattern = r"GROK_(?!AGENT$|SESSION_ID$)\w+"
    keys_pattern = r"(?!ANTHROPIC|OPENAI|CODEX|GEMINI|GOOGLE)\w+_API_KEY"
    host_only_pattern = "GROK_(HOME|AUTH|AUTH_PATH|CONFIG_PATH)"
    model_aliases: ClassVar = dict.fromkeys(("", "grok-build"), "grok-build-0.1")
    hosts = ("api.x.ai", "cli-chat-proxy.grok.com", "auth.x.ai")
    separate_login = Login(("login",), ".grok/auth.json", file_variable="GROK_AUTH_PATH")
    # It runs code from these if the user has marked the folder as trusted.
    hook_files = (".grok", ".claude", ".cursor", ".mcp.json", ".envrc")
    prepares_shell = True

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool:
        home = Path(env.get("GROK_HOME") or f"{env.get('HOME')}/.grok")
        return bool(super().has_login(env)) or (home / "auth.json").exists()

    def arguments(self) -> list[str]:
        turn = self.turn
        self.env = self._defaults() | self.env
        if self.shell:
            self.env |= dict.fromkeys(("SHELL", "GROK_SHELL"), str(self.shell.bash))
            self.env["GROK_LOGIN_ENV"] = "0"  # or it brings back the profile's PATH and aliases
        denied = ["Agent", *([] if turn.mcp else MCP_TOOLS)]
        modes = {
            # `--tools ""` leaves every tool on, so one is allowed and then denied.
            "answer": ["--tools", "read_file", "--disallowed-tools", ",".join(["read_file", *denied])],
            "read": ["--tools", "read_file,grep,list_dir", "--disallowed-tools", ",".join(denied)],
            "agent": ["--always-approve"],
        }
        return [
            *("--prompt-file", "/dev/stdin", "--no-auto-update"),
            *("--output-format", "streaming-messages-json"),
            "--verbatim",  # otherwise a long prompt silently loses its middle
            *modes[turn.mode],
            *self._mcp(),
            *self.option("-m", turn.model),
            *self.option("--reasoning-effort", turn.effort),
            *self.option("--json-schema", turn.reply_schema and json.dumps(turn.reply_schema)),
            *self.option("--max-turns", turn.max_turns),
        ]

    def _defaults(self) -> dict[str, str]:
        """Return the variables that we set unless the user has set them."""
        env = {
            "GROK_CLAUDE_MCPS_ENABLED": "false",
            "GROK_CURSOR_MCPS_ENABLED": "false",
            "GROK_TURN_SUMMARY": "false",  # a model call that its usage leaves out
            # By default it retries silently for many minutes.
            "GROK_MAX_RETRIES": "0" if self.turn.mode == "answer" else "4",
            "GROK_TURN_TRANSIENT_RETRY": "false",
        }
        # This stops it from waiting for a 429's Retry-After, unless the user sets GROK_CONFIG_PATH.
        overlay = json.dumps({"models": {"rate_limit_retry_threshold": 1}})
        return env | {"GROK_CONFIG_PATH": self.write_file("overlay.json", overlay)}

    def _mcp(self) -> list[str]:
        """Return the flags that give it our MCP server, which it accepts only in an agent file."""
        if not (mcp := self.turn.mcp):
            return []
        header = {"name": "Authorization", "value": f"Bearer {mcp.token}"}
        server = {"name": mcp.name, "type": "http", "url": mcp.url, "headers": [header]}
        front_matter = json.dumps(
            {"name": "seat", "description": "A Roundtable seat", "mcpServers": [server]}
        )
        return [
            "--agent",
            self.write_file("seat.md", f"---\n{front_matter}\n---\n"),
            "--allow",
            f"MCPTool({mcp.name}__*)",
            # Deny the server from `mcp config`: a call that is neither allowed nor denied ends the run.
            *self.option("--deny", mcp.name != "roundtable" and "MCPTool(roundtable__*)"),
        ]

    def stdin(self) -> str:
        return self.prompt_without_mentions(f"@{ZERO_WIDTH_SPACE}")

    def on_event(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "error", "message": str(message)}:
                self.error = CliError(message)
            case {"stopReason": reason, "sessionId": session}:  # extra_args chose --output-format json
                result = {
                    "type": "result",
                    "session_id": session,
                    "result": event["text"],
                    "stop_reason": reason,
                }
                details = {
                    "is_error": reason == "cancelled",
                    "structured_output": event.get("structuredOutput"),
                }
                super().on_event(event | result | details)
            case _:
                super().on_event(event)

    def on_tool_result(self, call_id: str, content: object) -> None:
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            content = _tool_output_text(json.loads(str(content)))
        super().on_tool_result(call_id, content)

    def on_exit(self, ended: Exit) -> None:
        if "max turns reached" in ended.stderr:
            self.error = self.out_of_turns()
        elif self.error and "(no_visible_content)" in self.error.message:  # the server did answer
            self.error = self.error._replace(kind="invalid_output")


def _tool_output_text(result: object) -> object:
    """Return the text that the model saw, from the record that Grok prints for a tool's result."""
    match result:
        case {"output_for_prompt": text} | {"tool_output_for_prompt": text} | {"content": text}:
            return text
        case {"stdout": list(stdout), "stderr": list(stderr)}:
            return bytes(stdout + stderr).decode(errors="replace")
        case {"type": "MCP", "output": dict(outcome)}:
            return list(outcome.values())
        case dict(record) if "type" in record and len(record) == 2:  # a wrapper, such as FileContent
            return _tool_output_text(next(record[key] for key in record if key != "type"))
        case dict():
            return json.dumps(result, ensure_ascii=False)
    return result


CLI = Grok
