"""Every key of a project file, with its default. docs/configuration.md says what each one means."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from roundtable.config.placement import Placement
from roundtable.config.sections import (
    Count,
    PositiveCount,
    Program,
    Resources,
    Seconds,
    Section,
    Url,
    UserPath,
    VariableName,
    Variables,
    mistake,
    nearest,
    program_path,
)

Role = Literal[
    "proposer",
    "critic",
    "reviser",
    "engineer",
    "validator",
    "synthesizer",
    "interpreter",
    "experiment_critic",
]
Mode = Literal["answer", "read", "agent"]
Cli = Literal["claude", "codex", "gemini", "grok", "agy", "opencode", "generic"]
Sdk = Literal["openai_compat", "anthropic", "gemini", "ollama"]

KNOWN_CLIS: list[Cli] = [cli for cli in get_args(Cli) if cli != "generic"]
DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_OLLAMA_HOST = "http://localhost:11434"
STAND_INS: dict[Role, Role] = {
    "reviser": "proposer",
    "interpreter": "synthesizer",
    "experiment_critic": "critic",
}


class Price(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None


class Caps(Section):
    max_calls: Count | None = None
    max_tokens: Count | None = None
    max_cost_usd: NonNegativeFloat | None = None


class Budget(Caps):
    max_rounds: Count = 3
    max_fix_rounds: Count = 1
    max_seconds: NonNegativeFloat | None = None
    per_provider: dict[str, Caps] = {}

    @property
    def has_a_cost_cap(self) -> bool:
        return any(caps.max_cost_usd is not None for caps in (self, *self.per_provider.values()))


_KEYS_OF_TYPE = {
    "cli": {"cli", "command", "binary", "use_api_key", "max_turns", "extra_args", "env"},
    "api": {"sdk", "api_key_env", "base_url", "host"},
}
# A provider's window in tokens, and its calls at one time, unless it says otherwise.
_DEFAULT_WINDOW = {"local": 8192, "ollama": 16_384, "cli": 128_000, "api": 128_000}
_DEFAULT_SLOTS = {"local": 1, "ollama": 2, "cli": 4, "api": 128}


class Provider(Section):
    type: Literal["cli", "api", "local"]
    model: str = ""
    cli: Cli | None = None
    command: list[str] = []
    binary: Program | None = None
    use_api_key: bool = False
    max_turns: PositiveCount = 3
    extra_args: list[str] = []
    env: Variables = {}
    sdk: Sdk | None = None
    api_key_env: VariableName | None = None
    base_url: Url | None = None
    host: str | None = None
    context_tokens: Annotated[int, Field(ge=512, lt=2**31)] | None = None
    max_concurrent: PositiveCount | None = None
    resources: Resources = {}

    @property
    def window_tokens(self) -> int:
        return self.context_tokens or _DEFAULT_WINDOW["ollama" if self.sdk == "ollama" else self.type]

    @property
    def slots(self) -> int:
        return self.max_concurrent or _DEFAULT_SLOTS["ollama" if self.sdk == "ollama" else self.type]

    @property
    def backend(self) -> str:
        return f"{self.type}:{self.cli or self.sdk or 'llama.cpp'}"

    @property
    def program(self) -> str:
        return self.binary or (self.command[0] if self.command else str(self.cli))

    @property
    def address(self) -> str:
        """Empty for an SDK's own default."""
        return self.base_url or self.host or (DEFAULT_OLLAMA_HOST if self.sdk == "ollama" else "")

    @property
    def shown_address(self) -> str:
        return re.sub(r"[^/]*@", "", self.address)

    @field_validator("command")
    @classmethod
    def _find_the_program(cls, command: list[str], info: ValidationInfo) -> list[str]:
        return [program_path(program, info) for program in command[:1]] + command[1:]

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        for kind, keys in _KEYS_OF_TYPE.items():
            for key in sorted(keys & self.model_fields_set) if kind != self.type else ():
                if getattr(self, key) != Provider.model_fields[key].default:
                    raise mistake(f"this key is for `type: {kind}`; remove it", key)
        if self.type == "cli" and not self.cli:
            raise mistake(f"missing; add one of: {', '.join(get_args(Cli))}", "cli")
        if self.type == "api" and not self.sdk:
            raise mistake(f"missing; add one of: {', '.join(get_args(Sdk))}", "sdk")
        if (self.cli == "generic") != bool(self.command):
            raise mistake("`cli: generic`, and no other, takes `command: [program, argument]`", "command")
        if self.host and self.sdk != "ollama":
            raise mistake("this key is for `sdk: ollama`; use base_url", "host")
        if self.sdk not in (None, "ollama") and not (self.api_key_env or self.base_url):
            raise mistake("missing; name the variable that holds the key, or give a base_url", "api_key_env")
        return self


class Agent(Section):
    provider: str
    model: str = ""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.2
    max_tokens: PositiveCount = 4096
    timeout_s: Seconds = 300
    effort: Literal["none", "low", "medium", "high"] = "none"
    retries: Count = 2
    retry_backoff_s: NonNegativeFloat = 3
    fallback: str | None = None
    fallback_model: str = ""
    on_usage_limit: Literal["fallback", "wait", "halt"] = "fallback"
    mode: Literal["auto", Mode] = "auto"
    max_turns: PositiveCount = 40
    context_chars: Count | None = None


class Permission(Section):
    workspace: Literal["none", "read", "write"] = "write"
    run_tests: bool = False
    paths: list[str] = []  # all that the engineer may change; empty is no limit


class GitOptions(Section):
    sign: bool = False
    hooks: bool = False


class Experiment(Section):
    name: str
    command: str


class Tooling(Section):
    """How a workspace is set up and tested."""

    copy_files: list[str] = []
    setup_command: str | None = None
    setup_timeout_s: Seconds = 1800
    test_command: str = "python -m pytest -q"
    test_timeout_s: Seconds = 300
    test_gate: Literal["pass", "no_new_failures"] = "pass"
    test_report: str | None = None
    test_retries: Count = 0
    python: Program | None = None
    env: Variables = {}
    git: GitOptions = GitOptions()

    @property
    def plain(self) -> "Tooling":
        """Without the keys of whatever section it is a part of."""
        return Tooling.model_validate(self.model_dump(include=set(Tooling.model_fields)))

    @model_validator(mode="after")
    def _paths_stay_inside(self) -> Self:
        for key, paths in (("copy_files", self.copy_files), ("test_report", [self.test_report or "-"])):
            if any(not Path(path).parts or path[0] in "/~" or ".." in Path(path).parts for path in paths):
                raise mistake("write a path relative to the repository, and inside it", key)
        return self


class Project(Tooling):
    name: str
    objective: str
    requirements: list[str] = []
    domain: Literal["trading"] | None = None
    context_files: list[UserPath] = []
    repo: UserPath | None = None
    base_ref: str | None = None
    include_uncommitted: bool = False
    read_in_place: bool = False
    experiments: list[Experiment] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "/" in self.name or self.name.startswith(".") or len(self.name.encode()) > 200:
            raise mistake("it names a folder: keep it short, with no slash and no leading dot", "name")
        for key in ("base_ref", "include_uncommitted", "read_in_place", "copy_files"):
            if getattr(self, key) and not self.repo:
                raise mistake("this needs `repo`; add that, or remove this key", key)
        for key in ("include_uncommitted", "read_in_place"):
            if getattr(self, key) and self.base_ref:
                raise mistake("this takes the checkout as it is, so it cannot go with base_ref", key)
        return self


class ProjectFile(Placement):
    project: Project
    autonomy: Annotated[int, Field(ge=0, le=4)] = 2
    runs_dir: Annotated[UserPath, Field(validate_default=True)] = Path("runs")
    pricing: UserPath | None = None
    budget: Budget = Budget()
    providers: dict[str, Provider]
    agents: dict[Role, Agent]
    permissions: dict[Role, Permission] = {}

    @property
    def writes_code(self) -> bool:
        return self.autonomy >= 2

    @property
    def key_names(self) -> set[str]:
        return {provider.api_key_env for provider in self.providers.values() if provider.api_key_env}

    @property
    def used_providers(self) -> list[str]:
        names = (name for agent in self.agents.values() for name in (agent.provider, agent.fallback))
        return list(dict.fromkeys(filter(None, names)))

    @property
    def engineer_permission(self) -> Permission:
        return self.permissions.get("engineer", Permission())

    def seat_for(self, role: Role) -> Role | None:
        """The agent that plays this role."""
        return next((seat for seat in (role, STAND_INS.get(role)) if seat and seat in self.agents), None)

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        references = [(name, ("budget", "per_provider", name)) for name in self.budget.per_provider]
        for role, agent in self.agents.items():
            references.append((agent.provider, ("agents", role, "provider")))
            if agent.fallback:
                references.append((agent.fallback, ("agents", role, "fallback")))
            if agent.mode == ("read" if role == "engineer" else "agent"):
                problem = "`agent` is for the engineer alone, and `read` for every other seat"
                raise mistake(problem, "agents", role, "mode")
        for name, location in references:
            if name not in self.providers:
                raise mistake(f"no provider is named `{name}`; {nearest(name, self.providers)}", *location)
        for needed in ("proposer", "critic"):
            if needed not in self.agents:
                raise mistake(f"missing; add `{needed}: {{provider: NAME}}`", "agents", needed)
        if self.project.read_in_place and self.writes_code:
            raise mistake("this is for audits; set autonomy to 0 or 1", "project", "read_in_place")
        return self
