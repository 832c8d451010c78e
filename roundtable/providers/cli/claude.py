"""Claude Code."""

import json
from collections.abc import Mapping

from roundtable.config.schema import Provider
from roundtable.keys import basic_environment
from roundtable.providers.cli.base import MCP_TOKEN
from roundtable.providers.cli.messages_stream import MessagesStreamCli

CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": r"AWS_\w+",
    "CLAUDE_CODE_USE_VERTEX": r"CLOUD_ML_REGION|GOOGLE_(APPL|CLOUD)\w+",
}
MODES = {
    "answer": ["--tools", ""],
    "read": ["--tools", "Read,Grep,Glob", "--permission-mode", "dontAsk"],
    "agent": ["--permission-mode", "acceptEdits"],  # --dangerously-skip-permissions fails as root
}


class Claude(MessagesStreamCli):
    install = "npm install -g @anthropic-ai/claude-code"
    login = "run `claude auth login`"
    login_check = ("auth", "status")
    settings = r"ANTHROPIC_\w+|CLAUDE_CONFIG_DIR|CLAUDE_CODE_(OAUTH_TOKEN|(USE|SKIP|DISABLE|MAX)_\w+)"
    keys = r"ANTHROPIC_\w*(KEY|TOKEN)"

    @classmethod
    def environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """On a cloud's models, that cloud's variables are its login."""
        clouds = "|".join(pattern for switch, pattern in CLOUDS.items() if env.get(switch))
        return super().environment(provider, env) | basic_environment(env, also=clouds)

    def arguments(self) -> list[str]:
        turn = self.turn
        self.env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # or `@name` in a prompt inlines that file
        # Its ten retries take minutes. A few are worth it only where a failure would lose many turns.
        self.env.setdefault("CLAUDE_CODE_MAX_RETRIES", "0" if turn.mode == "answer" else "3")
        allowed = ["Bash"] if turn.mode == "agent" else []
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
            *MODES[turn.mode],
            *self.option("--allowedTools", ",".join(allowed)),
            *self.option("--mcp-config", mcp),
            *self.option("--model", turn.model),
            *self.option("--effort", turn.effort),
            *self.option("--json-schema", turn.reply_schema and json.dumps(turn.reply_schema)),
            # It tells its cost only at the end, so without a price only it can stop at the cap.
            *self.option("--max-budget-usd", not turn.price and self.stream.allowance.cost_usd),
            *self.option("--max-turns", turn.max_turns),
        ]


CLI = Claude
