"""The known ACP agents: their logins, variables and hosts. Their commands are in `config/backends.py`.

`CliProfile` and `AcpAgent` explain each attribute.
"""

from collections.abc import Mapping
from typing import ClassVar

from roundtable.config.provider import Provider
from roundtable.providers.acp.agent import AcpAgent
from roundtable.providers.cli.logins import Login

# For an agent that can use any vendor's model.
_VENDORS = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "openrouter.ai")


class Copilot(AcpAgent):
    """GitHub Copilot CLI. It does not get GH_TOKEN or GITHUB_TOKEN, which may give access to repositories."""

    install_hint = "npm install -g @github/copilot"
    login_hint = "run `copilot login`"
    login_mark = (".copilot/config.json", r'(?i)"logged_?in_?users":\s*\[\s*\{')
    token_variable = "COPILOT_GITHUB_TOKEN"
    settings_pattern = r"COPILOT_(GITHUB_TOKEN|HOME|MODEL|OFFLINE|GH_HOST|PROVIDER_\w+)|GH_HOST"
    keys_pattern = r"COPILOT_PROVIDER_(API_KEY|BEARER_TOKEN)"
    own_keys_pattern = keys_pattern
    host_only_pattern = "COPILOT_HOME"
    hosts = ("api.github.com", "*.githubcopilot.com")
    hook_files = (".github/hooks", ".github/copilot", ".github/mcp.json", ".mcp.json")
    model_flag = "--model"
    totals_cover_session = True
    notice_pattern = r"(Info|Warning): \S"
    error_pattern = r"Error: \S"


class Cursor(AcpAgent):
    """Cursor's CLI."""

    install_hint = "see https://cursor.com/docs/cli/installation"
    login_hint = "run `cursor-agent login`"
    login_mark = (".cursor/cli-config.json", r'"authInfo":\s*\{\s*"')
    settings_pattern = "CURSOR_(CONFIG_DIR|API_ENDPOINT)"
    keys_pattern = "CURSOR_(API_KEY|AUTH_TOKEN)"
    host_only_pattern = "CURSOR_CONFIG_DIR"
    hosts = ("*.cursor.sh", "*.cursorapi.com")
    hook_files = (".cursor/hooks.json", ".cursor/mcp.json", ".cursor/cli.json")


class Qwen(AcpAgent):
    """Qwen Code. It has no login but a key."""

    install_hint = "npm install -g @qwen-code/qwen-code"
    login_hint = "run `qwen` and then /auth, or export OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL"
    login_mark = (".qwen/settings.json", '"selectedType"')
    separate_login = Login((), ".qwen/settings.json", hint="Type /auth and give your key, and then /quit.")
    settings_pattern = r"QWEN_(HOME|MODEL|RUNTIME_DIR|CODE_SYSTEM_\w+_PATH)|OPENAI_(BASE_URL|MODEL)"
    own_keys_pattern = r"(DASHSCOPE|BAILIAN_\w+)_API_KEY"
    host_only_pattern = r"QWEN_(HOME|RUNTIME_DIR|CODE_SYSTEM_\w+_PATH)"
    hosts = (
        *("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"),
        *("coding.dashscope.aliyuncs.com", "coding-intl.dashscope.aliyuncs.com"),
        *("token-plan.cn-beijing.maas.aliyuncs.com", "token-plan.ap-southeast-1.maas.aliyuncs.com"),
    )
    hook_files = (".qwen", ".mcp.json", ".env")
    # Or its turn may begin before it has the table's tools.
    variables: ClassVar[Mapping[str, str]] = {"QWEN_CODE_LEGACY_MCP_BLOCKING": "1"}
    model_flag = "--model"

    @classmethod
    def credentials(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Add OPENAI_API_KEY only with its address, or Qwen Code would send that key to Alibaba."""
        has_both = env.get("OPENAI_API_KEY") and env.get("OPENAI_BASE_URL")
        key = {"OPENAI_API_KEY": env["OPENAI_API_KEY"]} if has_both else {}
        return super().credentials(provider, env) | key


class Goose(AcpAgent):
    """Goose."""

    install_hint = "see https://block.github.io/goose/docs/getting-started/installation"
    login_hint = "run `goose configure`"
    login_mark = (".config/goose/config.yaml", "GOOSE_PROVIDER|active_provider")
    settings_pattern = r"GOOSE_(PROVIDER|MODEL|PATH_ROOT|DISABLE_KEYRING)|(OPENAI|ANTHROPIC|OLLAMA)_HOST"
    host_only_pattern = "GOOSE_PATH_ROOT"
    hosts = _VENDORS


class Kimi(AcpAgent):
    """Kimi Code CLI."""

    install_hint = "npm install -g @moonshot-ai/kimi-code"
    login_hint = "run `kimi login`"
    login_mark = (".kimi-code/config.toml", r"\[providers\.")
    settings_pattern = r"KIMI_(CODE_HOME|MODEL_\w+)"
    keys_pattern = "KIMI_MODEL_API_KEY"
    own_keys_pattern = keys_pattern
    host_only_pattern = "KIMI_CODE_HOME"
    hosts = ("api.kimi.com", "auth.kimi.com", "api.moonshot.ai", "api.moonshot.cn")
    hook_files = (".kimi-code/mcp.json", ".mcp.json")


class Droid(AcpAgent):
    """Factory's Droid."""

    install_hint = "see https://docs.factory.ai"
    login_hint = "run `droid` and then /login"
    login_mark = (".factory/auth.v2.file", r"\S")
    keys_pattern = "FACTORY_API_KEY"
    hosts = ("*.factory.ai",)
    hook_files = (".factory/settings.json", ".factory/hooks.json", ".factory/mcp.json")


class Pi(AcpAgent):
    """Pi, through the adapter pi-acp. It never asks for permission."""

    install_hint = "npm install -g @earendil-works/pi-coding-agent pi-acp"
    login_hint = "run `pi` and then /login"
    login_mark = (".pi/agent/auth.json", '"type"')
    separate_login = Login(("--terminal-login",), ".pi/agent/auth.json", hint="Type /login, and then /quit.")
    inner_program = "pi"
    settings_pattern = "PI_(CODING_AGENT_DIR|OFFLINE)"
    host_only_pattern = "PI_CODING_AGENT_DIR"
    hosts = (*_VENDORS, "chatgpt.com", "auth.openai.com", "platform.claude.com")
    hook_files = (".pi",)
    notice_pattern = r"Retrying( \(attempt |\.\.\.)|Retry finished, resuming"


PRESETS: dict[str, type[AcpAgent]] = {
    "": AcpAgent,
    **{preset.__name__.lower(): preset for preset in (Copilot, Cursor, Qwen, Goose, Kimi, Droid, Pi)},
}
