"""Every key of a project file, with its default. docs/configuration.md says what each one means."""

import difflib
import os.path
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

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


def mistake(problem: str, *at: str | int) -> PydanticCustomError:
    """An error about the key `at`, below the one that is being checked."""
    return PydanticCustomError("mistake", "{problem}", {"problem": problem, "at": at})


def nearest(word: str, choices: Iterable[str]) -> str:
    known = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.strip().lower(), known, n=1)
    return f"did you mean `{known[close[0]]}`?" if close else f"use one of: {', '.join(known.values())}"


def _expand_home(text: str, info: ValidationInfo) -> str:
    if info.context and (text == "~" or text.startswith("~/")):
        return str(info.context["home"]) + text[1:]
    return text


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if not info.context:
        return path
    # `Path.resolve` raises at a loop of symlinks.
    return Path(os.path.realpath(Path(info.context["folder"], _expand_home(str(path), info))))


def _program(name: str, info: ValidationInfo) -> str:
    """Not resolved: a virtual environment's interpreter is a symlink that must stay one."""
    return str(info.context["folder"] / _expand_home(name, info)) if info.context and "/" in name else name


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise mistake("write a full address, such as http://localhost:8080/v1")
    return text


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name):  # never echoed: it may be the key itself
        raise mistake("write the variable's name, such as OPENAI_API_KEY, not its value and no ${ }")
    return name


UserPath = Annotated[Path, AfterValidator(_beside_the_file)]
Program = Annotated[str, AfterValidator(_program)]
Url = Annotated[str, AfterValidator(_url)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Variables = dict[VariableName, Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]]
Count = Annotated[int, Field(ge=0, lt=2**53)]
PositiveCount = Annotated[int, Field(gt=0, lt=2**53)]
Seconds = Annotated[float, Field(gt=0)]
Port = Annotated[int, Field(gt=0, lt=2**16)]
Resources = dict[str, Annotated[float, Field(ge=0.001)]]  # of a Ray node


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise mistake(f"unknown key; {nearest(key, cls.model_fields)}", key)
        # An empty value means "the default", which lets ${VAR:-} work.
        return {key: value for key, value in data.items() if value not in (None, "")}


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


_KEYS_OF_TYPE = {
    "cli": {"cli", "command", "binary", "use_api_key", "max_turns", "extra_args", "env"},
    "api": {"sdk", "api_key_env", "base_url", "host"},
}
# A provider's window in tokens, and its calls at one time, unless it says otherwise.
_USUAL_WINDOW = {"local": 8192, "ollama": 16_384, "cli": 128_000, "api": 128_000}
_USUAL_SLOTS = {"local": 1, "ollama": 2, "cli": 4, "api": 128}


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
        return self.context_tokens or _USUAL_WINDOW["ollama" if self.sdk == "ollama" else self.type]

    @property
    def slots(self) -> int:
        return self.max_concurrent or _USUAL_SLOTS["ollama" if self.sdk == "ollama" else self.type]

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
        return [_program(program, info) for program in command[:1]] + command[1:]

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


def _size_in_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.lower(), re.ASCII)
    size = int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")) if found else 0
    if not 16 * 2**20 <= size < 2**60:
        raise mistake("write a size of 16m or more, such as 512m or 2g")
    return size


def _size(value: object) -> str:
    _size_in_bytes(str(value))
    return str(value)


def _host_pattern(text: str) -> str:
    found = re.fullmatch(
        r"(?:(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?", text, re.ASCII
    )
    if not found or not 0 < int(found[1] or 443) < 2**16:
        raise mistake("write a host with no scheme or path, such as pypi.org, *.npmjs.org or localhost:5432")
    try:
        urlsplit(f"//{text}")
    except ValueError:
        raise mistake("write a host's IPv6 address between the brackets, such as [::1]:5432") from None
    return text


class Sandbox(Section):
    kind: Literal["container", "bubblewrap", "host"] | None = None
    image: str | None = None
    allow_hosts: list[Annotated[str, AfterValidator(_host_pattern)]] = []
    memory: Annotated[str, BeforeValidator(_size)] = "2g"
    cpus: Annotated[float, Field(ge=0.01)] = 2
    pids: Annotated[int, Field(ge=16, le=2**22)] = 512

    @property
    def memory_bytes(self) -> int:
        return _size_in_bytes(self.memory)


class Executor(Section):
    kind: Literal["local", "ray"] = "local"
    address: str | None = None
    resources: Resources = {}  # for set-up and tests
    gateway_host: str | None = None
    gateway_ports: tuple[Port, Port] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.kind == "ray" and not re.fullmatch(r"auto|(ray://)?[^\s/@]+:\d{1,5}", self.address or ""):
            raise mistake(
                "write the head's HOST:6379, or ray://HOST:10001 from outside the cluster", "address"
            )
        if self.gateway_ports and self.gateway_ports[0] > self.gateway_ports[1]:
            raise mistake("write the first port and then the last, such as [7200, 7299]", "gateway_ports")
        return self


class Placement(Section):
    """Where jobs run."""

    sandbox: Sandbox = Sandbox()
    executor: Executor = Executor()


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
