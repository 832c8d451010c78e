"""The backend for Claude Code."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from roundtable.config.provider import Provider
from roundtable.core.jsonc import parse_jsonc
from roundtable.providers.cli.agent_files import mapping, text_of
from roundtable.providers.cli.base import MCP_TOKEN
from roundtable.providers.cli.claude_agents import find_agents, settings_folder, tool_of
from roundtable.providers.cli.clouds import AWS, AZURE, GOOGLE_CLOUD
from roundtable.providers.cli.logins import Login
from roundtable.providers.cli.messages_stream import MessagesStreamCli, covers
from roundtable.providers.pricing import enforces_cost_cap
from roundtable.providers.tokens import Tokens, total
from roundtable.providers.turn import NamedAgent

BASE_URL, GATEWAY_TOKEN = "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"
SWITCHED_ON = ("1", "true", "yes", "on")
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": AWS,
    "CLAUDE_CODE_USE_MANTLE": AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": rf"{AWS}|ANTHROPIC_AWS_\w+",
    "CLAUDE_CODE_USE_VERTEX": GOOGLE_CLOUD,
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": GOOGLE_CLOUD,
    "CLAUDE_CODE_USE_FOUNDRY": rf"{AZURE}|ANTHROPIC_FOUNDRY_\w+",
}
READ_TOOLS, WEB_TOOLS = ["Read", "Grep", "Glob"], ["WebFetch", "WebSearch"]
TOOLS = {"answer": ["--tools", ""], "read": ["--tools", ",".join(READ_TOOLS)], "agent": []}
NAMED_AGENT_TOOLS = {
    "answer": [],
    "read": [*READ_TOOLS, *WEB_TOOLS],
    "agent": [*READ_TOOLS, *WEB_TOOLS, "Edit", "Write", "NotebookEdit", "Bash"],
}
PERMISSION_MODES = {"read": "dontAsk", "agent": "acceptEdits"}  # --dangerously-skip-permissions fails as root


class Claude(MessagesStreamCli):
    """One call to `claude -p`."""

    install_hint = "npm install -g @anthropic-ai/claude-code"
    login_hint = "run `claude auth login`"
    login_check = ("auth", "status")
    settings_pattern = (
        r"ANTHROPIC_\w+|CLAUDE_CONFIG_DIR|DISABLE_(AUTOUPDATER|UPDATES|GROWTHBOOK|PROMPT_CACHING\w*)"
        r"|CLAUDE_CODE_(OAUTH_TOKEN|CERT_STORE|CLIENT_(CERT|KEY|KEY_PASSPHRASE)|(USE|SKIP|DISABLE|MAX)_\w+)"
    )
    keys_pattern = r"ANTHROPIC_\w*(KEY|TOKEN)"
    host_only_pattern = "CLAUDE_CONFIG_DIR|GOOGLE_APPLICATION_CREDENTIALS"
    gateway_variable, gateway_keys = BASE_URL, (GATEWAY_TOKEN, "ANTHROPIC_API_KEY")
    token_variable = "CLAUDE_CODE_OAUTH_TOKEN"
    hosts = ("api.anthropic.com", "platform.claude.com")
    separate_login = Login(
        ("auth", "login"), ".claude/.credentials.json", folder_variable="CLAUDE_SECURESTORAGE_CONFIG_DIR"
    )
    model_aliases: ClassVar = {
        **dict.fromkeys(("", "opus"), "claude-opus-5-6"),
        "sonnet": "claude-sonnet-5-6",
        "haiku": "claude-haiku-5-5",
    }
    has_named_agents = copies_named_agents = prepares_shell = True

    @classmethod
    def environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the usual variables, plus the credentials that the user's own settings file calls for."""
        saved = mapping(parse_jsonc(text_of(settings_folder(env) / "settings.json")).get("env"))
        return super().environment(provider, env) | _credentials({**env, **provider.env, **saved}, env)

    @classmethod
    def sandbox_environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the usual variables only, since the user's settings file does not apply in a sandbox."""
        return super().environment(provider, env)

    @classmethod
    def credentials(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        return _credentials({**env, **provider.env}, env)

    @classmethod
    def needs_login(cls, provider: Provider, env: Mapping[str, str]) -> bool:
        on_a_cloud = any(env[name] for name in env if name.startswith("CLAUDE_CODE_USE_"))
        return super().needs_login(provider, env) and not on_a_cloud

    @classmethod
    def named_agents(cls, env: Mapping[str, str], project: Path) -> list[str]:
        return sorted(find_agents(env, project))

    def arguments(self) -> list[str]:
        turn = self.turn
        self.env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # otherwise `@name` in a prompt inlines that file
        # Its default of ten retries takes minutes. Allow a few only where a failure would lose much work.
        self.env.setdefault("CLAUDE_CODE_MAX_RETRIES", "0" if turn.mode == "answer" else "3")
        if self.shell:  # it runs this before each command, after its snapshot of the user's shell
            self.env["CLAUDE_ENV_FILE"] = str(self.shell.script)
        if turn.named_agent:
            tools, allowed = self._as_named_agent(turn.named_agent)
        else:
            tools, allowed = TOOLS[turn.mode], ["Bash"] if turn.mode == "agent" else []
        mcp = None
        if turn.mcp:
            server = {
                "type": "http",
                "url": turn.mcp.url,
                "headers": {"Authorization": f"Bearer ${{{MCP_TOKEN}}}"},
            }
            mcp = json.dumps({"mcpServers": {turn.mcp.name: server}})
            allowed.append(f"mcp__{turn.mcp.name}")
        return [
            *("-p", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"),
            *("--setting-sources", "user"),  # a repository's hooks would run with no trust prompt
            *tools,
            *self.option("--permission-mode", PERMISSION_MODES.get(turn.mode)),
            *self.option("--allowedTools", ",".join(allowed)),
            *self.option("--mcp-config", mcp),
            *self.option("--model", turn.model),
            *self.option("--effort", turn.effort),
            *self.option("--json-schema", turn.reply_schema and json.dumps(turn.reply_schema)),
            # It reports its cost only at the end, so it must enforce the cap itself.
            *self.option("--max-budget-usd", enforces_cost_cap(turn) and self.stream.allowance.cost_usd),
            *self.option("--max-turns", turn.max_turns),
        ]

    def this_calls_part(
        self, main: Tokens, by_model: dict[str, Tokens], cost_usd: float
    ) -> tuple[dict[str, Tokens], float]:
        """Subtract the session's earlier calls, since Claude Code reports the whole session's totals.

        It may have lost the earlier calls, which shows when too little is left after subtracting them.
        """
        new_cost = self.session.new_cost(cost_usd)
        if not by_model or (new_tokens := self.session.new_tokens_by_model(by_model)) is None:
            has_lost_them = bool(by_model) and total(by_model.values()) == main
            return {}, cost_usd if has_lost_them else new_cost
        if not covers(new_tokens, main):
            return by_model, cost_usd
        # Its totals hold a call that was cut off only if it had the time to save them.
        overlap = total(new_tokens.values()).minus(main).at_most(self.session.charged_tokens)
        if any(overlap):
            new_cost = max(new_cost - (self.session.charged.cost_usd or 0), 0)
        for model, used in new_tokens.items():
            new_tokens[model], overlap = used.minus(overlap).plausible(), overlap.minus(used).plausible()
        return new_tokens, new_cost

    def _as_named_agent(self, named: NamedAgent) -> tuple[list[str], list[str]]:
        """Return the flags that run a named agent, and the tool rules to approve in advance.

        The agent runs from a filtered copy of its definition, which takes precedence over its own file.
        """
        agent = find_agents(self.agents_env, named.project)[named.name]
        rules = agent.rules_for(NAMED_AGENT_TOOLS[self.turn.mode])
        flags = [
            *("--agents", self.write_file("agents.json", json.dumps({named.name: agent.definition}))),
            *("--agent", named.name),
            *("--tools", ",".join(dict.fromkeys(map(tool_of, rules)))),
            *self.option("--disallowedTools", ",".join(agent.denied)),
        ]
        # File tools need no approval in the workspace, and approving them would open the whole disk.
        return flags, [rule for rule in rules if tool_of(rule) in ("Bash", *WEB_TOOLS)]


def _credentials(settings: Mapping[str, object], env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of `env` that log in to the cloud or the gateway that `settings` choose."""
    patterns = [CLOUDS[switch] for switch in CLOUDS if str(settings.get(switch)).lower() in SWITCHED_ON]
    # A token that is exported with one address must not go to another.
    if (url := settings.get(BASE_URL)) and env.get(BASE_URL, url) == url:
        patterns.append(GATEWAY_TOKEN)
    return {name: env[name] for name in env if re.fullmatch("|".join(patterns), name)}


CLI = Claude
