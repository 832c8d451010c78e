"""The registry of backends: every agent CLI, ACP preset and API SDK that a provider can name.

To add one, write `providers/cli/NAME.py` or `providers/api/NAME.py`, and add NAME to `CLIS` or `SDKS`
here. A preset is an entry of `ACP_AGENTS` and one of `providers/acp/presets.py`. Validation, defaults,
`doctor`, `new`, `login` and the debate roster all follow from that entry.

An entry holds the facts that are needed without importing the backend's module: the configuration is a layer
below `providers`, and an SDK is slow to import. Messages list names in the order of the entries.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    """A maker of models. A team prefers a reviewer whose vendor differs from the author's."""

    name: str
    model_pattern: str  # a regular expression that is found in the names of its models


@dataclass(frozen=True, kw_only=True)
class Backend:
    """What is known about any backend, whatever its type."""

    vendor: Vendor | None = None  # None if it runs models from any vendor
    key_variable: str = ""  # the environment variable that usually holds its API key
    default_model: str = ""  # empty if the backend chooses one itself
    window_tokens: int = 128_000  # the default for a provider's `context_tokens`
    slots: int  # the default for a provider's `max_concurrent`
    reports_cost: bool = False  # it says what each call has cost, whatever the model
    takes_cost_limit: bool = False  # it can be told to stop at a cost


@dataclass(frozen=True, kw_only=True)
class Cli(Backend):
    """An agent CLI. Its name is also the name of its program, and of a built-in provider."""

    slots: int = 4
    resume_argument: str = ""  # the flag or subcommand that continues a session, given the session's id
    # The project file from which it reads `mcpServers`, for `roundtable mcp config`. CLIs with another format
    # or extra settings are in gateway/harnesses.py.
    mcp_config_file: str = ""
    # The variables, apart from its API key, that an MCP client must pass to the stdio bridge so that this CLI
    # is logged in when the bridge starts it.
    forwarded_secrets: tuple[str, ...] = ()
    forwarded_settings: tuple[str, ...] = ()
    wins_agent_names: bool = False  # if two CLIs' agents share a name, that name means this CLI's agent


@dataclass(frozen=True, kw_only=True)
class AcpPreset(Backend):
    """An agent CLI that speaks the Agent Client Protocol. Its name is also that of a built-in provider."""

    slots: int = 4
    command: tuple[str, ...] = ()  # starts it as an ACP agent


@dataclass(frozen=True, kw_only=True)
class Server:
    """A model server that the user runs. It needs no key, and a provider's `host` can give its address."""

    address: str
    start_command: str
    list_command: str  # lists its models


@dataclass(frozen=True, kw_only=True)
class Sdk(Backend):
    """A client library for a model API."""

    slots: int = 128
    package: str  # its name on PyPI
    # The name of the provider that `doctor` and `new` offer if `key_variable` is set; by default the SDK's.
    provider_name: str = ""
    is_preferred: bool = False  # `new` chooses it before the other APIs
    is_open_protocol: bool = False  # other vendors serve it too, so a `base_url` cancels `default_model`
    server: Server | None = None


@dataclass(frozen=True, kw_only=True)
class ProviderType:
    """A value of a provider's `type`. Its code is the package of that name under `providers/`."""

    backends: Mapping[str, Backend]
    selector: str = ""  # the provider's key that names one of `backends`; empty if there is only one
    keys: tuple[str, ...] = ()  # the provider's other keys that belong to this type
    has_tools: bool = False  # it is an agent program that can read and edit files, and so can be sandboxed
    is_embedded: bool = False  # the model runs on this machine: it is free, small and has a short window


ANTHROPIC = Vendor("anthropic", r"claude|\b(opus|sonnet|haiku)\b")
OPENAI = Vendor("openai", r"gpt|codex|\bo\d\b")
GOOGLE = Vendor("google", r"gemini|gemma")
XAI = Vendor("xai", r"grok")
ALIBABA = Vendor("alibaba", r"qwen")
MOONSHOT = Vendor("moonshot", r"kimi")

CLIS: dict[str, Cli] = {
    "claude": Cli(
        vendor=ANTHROPIC,
        key_variable="ANTHROPIC_API_KEY",
        reports_cost=True,
        takes_cost_limit=True,
        resume_argument="--resume",
        forwarded_secrets=("CLAUDE_CODE_OAUTH_TOKEN",),
        forwarded_settings=("CLAUDE_CONFIG_DIR",),
    ),
    "codex": Cli(
        vendor=OPENAI,
        key_variable="OPENAI_API_KEY",
        resume_argument="resume",
        forwarded_settings=("CODEX_HOME",),
    ),
    "gemini": Cli(vendor=GOOGLE, key_variable="GEMINI_API_KEY", resume_argument="--resume"),
    "grok": Cli(vendor=XAI, key_variable="XAI_API_KEY", resume_argument="--resume"),
    "agy": Cli(
        vendor=GOOGLE,
        key_variable="GEMINI_API_KEY",
        resume_argument="--conversation",
        mcp_config_file=".agents/mcp_config.json",
    ),
    # Users of OpenCode's debate plugin know its agents by their plain names.
    "opencode": Cli(resume_argument="--session", wins_agent_names=True),
    "generic": Cli(),  # runs the provider's own `command`
}

ACP_AGENTS: dict[str, AcpPreset] = {
    "copilot": AcpPreset(
        command=("copilot", "--acp", "--stdio", "--no-auto-update", "--no-ask-user", "--disable-builtin-mcps")
    ),
    "cursor": AcpPreset(command=("cursor-agent", "acp"), key_variable="CURSOR_API_KEY"),
    # In its other approval modes it edits without asking, or has a model decide.
    "qwen": AcpPreset(command=("qwen", "--acp", "--approval-mode", "default"), vendor=ALIBABA),
    "goose": AcpPreset(command=("goose", "acp")),
    "kimi": AcpPreset(command=("kimi", "acp"), vendor=MOONSHOT),
    "droid": AcpPreset(command=("droid", "exec", "--output-format", "acp"), key_variable="FACTORY_API_KEY"),
    "pi": AcpPreset(command=("pi-acp",)),
}

SDKS: dict[str, Sdk] = {
    "openai_compat": Sdk(
        package="openai",
        vendor=OPENAI,
        key_variable="OPENAI_API_KEY",
        provider_name="openai",
        default_model="gpt-5.5",
        is_open_protocol=True,
    ),
    "anthropic": Sdk(
        package="anthropic",
        vendor=ANTHROPIC,
        key_variable="ANTHROPIC_API_KEY",
        default_model="claude-sonnet-5-6",
        is_preferred=True,
    ),
    "gemini": Sdk(
        package="google-genai",
        vendor=GOOGLE,
        key_variable="GEMINI_API_KEY",
        provider_name="gemini_api",
        default_model="gemini-flash-latest",
    ),
    "ollama": Sdk(
        package="ollama",
        window_tokens=16_384,
        slots=2,
        server=Server(
            address="http://localhost:11434", start_command="ollama serve", list_command="ollama list"
        ),
    ),
}

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_PROGRAM_KEYS = ("command", "binary", "use_api_key", "max_turns", "extra_args", "env")

PROVIDER_TYPES: dict[str, ProviderType] = {
    "cli": ProviderType(backends=CLIS, selector="cli", keys=_PROGRAM_KEYS, has_tools=True),
    "acp": ProviderType(
        backends=ACP_AGENTS | {"": AcpPreset()},  # with no `agent`, it runs the provider's own `command`
        selector="agent",
        keys=_PROGRAM_KEYS,
        has_tools=True,
    ),
    "api": ProviderType(
        backends=SDKS, selector="sdk", keys=("api_key_env", "base_url", "host", "prompt_cache")
    ),
    "local": ProviderType(
        backends={"": Backend(default_model=DEFAULT_LOCAL_MODEL, window_tokens=8192, slots=1)},
        is_embedded=True,
    ),
}


def known_clis() -> list[str]:
    """Return the names of the CLIs that need no configuration, the ACP presets among them."""
    return [name for name in (*CLIS, *ACP_AGENTS) if name != "generic"]


def known_vendors() -> list[Vendor]:
    """Return each vendor that some backend belongs to."""
    backends = (backend for kind in PROVIDER_TYPES.values() for backend in kind.backends.values())
    return list(dict.fromkeys(backend.vendor for backend in backends if backend.vendor))
