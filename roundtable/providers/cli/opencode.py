"""OpenCode."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.providers.cli.base import MCP_TOKEN, AgentCli, Complaint
from roundtable.providers.failures import ProviderError, retry_after

CONFIG = "OPENCODE_CONFIG_CONTENT"
SEAT = "roundtable-seat"
PERMISSIONS = {
    "answer": {"*": "deny"},
    "read": {"*": "deny", "read": "allow", "grep": "allow", "glob": "allow"},
    "agent": {"external_directory": "deny"},  # left at "ask", a look outside ends the run with no answer
}


class OpenCode(AgentCli):
    install = "npm install -g opencode-ai"
    login = "run `opencode auth login`"
    settings = r"OPENCODE_(CONFIG\w*|DISABLE_\w+|EXPERIMENTAL\w*)"
    keys = r"\w+_API_KEY"
    _steps = 0

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool | None:
        """Its own configuration can name models that need none."""
        data = Path(env.get("XDG_DATA_HOME") or f"{env.get('HOME')}/.local/share")
        return super().has_login(env) or (data / "opencode/auth.json").exists() or None

    def arguments(self) -> list[str]:
        turn = self.turn
        try:
            config = dict(json.loads(self.env.get(CONFIG) or "{}"))
        except (ValueError, TypeError):
            raise ProviderError(
                "rejected", f"{CONFIG} is not a JSON object", advice="Mend or unset it"
            ) from None
        permission = PERMISSIONS[turn.mode]
        if turn.mcp:
            headers = {"Authorization": f"Bearer {{env:{MCP_TOKEN}}}"}
            server = {"type": "remote", "url": turn.mcp.url, "oauth": False, "headers": headers}
            config["mcp"] = config.get("mcp", {}) | {turn.mcp.name: server}
            permission = permission | {f"{turn.mcp.name}_*": "allow"}
        # An agent of our own, because its rules come last and so outrank the user's and the repository's.
        seat = {"mode": "primary", "permission": permission, "steps": turn.max_turns}
        config["agent"] = config.get("agent", {}) | {SEAT: seat}
        self.env |= {CONFIG: json.dumps(config), "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        return [
            *("run", "--format", "json", "--agent", SEAT, "--dir", str(self.folder)),
            *("--title", "Roundtable"),  # or it spends a call on one
            *self.option("-m", turn.model),
            *self.option("--variant", turn.effort),
        ]

    def on_event(self, event: dict[str, Any]) -> None:
        self.stream.session_id = event.get("sessionID") or self.stream.session_id
        match event:
            case {"type": "step_start"}:
                self.finished = False
                self._steps += 1
                if self._steps > self.turn.max_turns + 1:  # `steps` only asks the model to stop
                    raise self.failure(self.out_of_turns())
            case {"type": "text", "part": {"text": str(text)}}:
                self.stream.set_text(text)
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)}}:
                self.stream.add_tool(name, state.get("input"))
            case {"type": "step_finish", "part": dict(step)}:
                self._on_step(step)
            case {"type": "error", "error": dict(error)}:
                self.complaint = _complaint(error)

    def _on_step(self, step: dict[str, Any]) -> None:
        if step.get("reason") == "stop":  # there is no closing event
            self.finish()
        if step.get("cost"):
            self.stream.own_cost_usd = (self.stream.own_cost_usd or 0) + step["cost"]
        tokens = step["tokens"]
        cache = tokens.get("cache", {})
        output = tokens["output"] + tokens.get("reasoning", 0)
        self.stream.add_usage(tokens["input"] + cache.get("write", 0), output, cache.get("read", 0))


def _complaint(error: dict[str, Any]) -> Complaint:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name"))
    if error.get("name") == "ProviderAuthError" or "Check server logs" in message:  # it is no more exact
        return Complaint(f"{message} Most likely its model is unknown or has no login", kind="no_login")
    wait_s = retry_after(data.get("responseHeaders") or {}, message)
    return Complaint(message, data.get("statusCode"), retry_at=wait_s and time.time() + wait_s)


CLI = OpenCode
