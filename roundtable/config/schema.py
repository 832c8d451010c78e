"""Every key of a project file, with its default. docs/configuration.md says what each one means."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    model_validator,
)

from roundtable.config.document import Location
from roundtable.config.notify import Notify
from roundtable.config.placement import Placement
from roundtable.config.provider import Provider
from roundtable.config.sections import (
    Count,
    Glob,
    Globs,
    PositiveCount,
    Program,
    Seconds,
    Section,
    UserPath,
    Variables,
    invalid,
    suggest,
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
    "test_writer",
]
Mode = Literal["answer", "read", "agent"]

PLANNING_ROLES: tuple[Role, ...] = ("proposer", "critic", "reviser")
MAX_ATTEMPTS = 8  # also the longest list under `escalate`
NO_TOOLS_FOR_THE_TEST_WRITER = "with tools, the test writer could find the change; remove `mode`"

# Who plays a role that has no agent of its own.
SUBSTITUTE_ROLES: dict[Role, Role] = {
    "reviser": "proposer",
    "interpreter": "synthesizer",
    "experiment_critic": "critic",
}


class Price(Section):
    """A model's price, in dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Caps(Section):
    """Limits on spending, for a whole run or for one provider. None means no limit."""

    max_calls: Count | None = None
    max_tokens: Count | None = None
    max_cost_usd: NonNegativeFloat | None = None


class Budget(Caps):
    """The `budget` section: the limits of one run."""

    max_rounds: Count = 3
    max_fix_rounds: Count = 1
    max_seconds: NonNegativeFloat | None = None
    max_pause_s: NonNegativeFloat = 6 * 3600
    per_provider: dict[str, Caps] = {}

    @property
    def has_a_cost_cap(self) -> bool:
        return any(caps.max_cost_usd is not None for caps in (self, *self.per_provider.values()))

    def with_caps(self, caps: Mapping[str, float]) -> "Budget":
        """Return a copy in which these caps, given by their keys, replace its own."""
        return Budget.model_validate(self.model_dump() | dict(caps))


class ModelChoice(Section):
    """An entry under an agent's `attempts` or `escalate`."""

    provider: str
    model: str = ""


class Agent(Section):
    """An entry under `agents`: a provider and a model, with the settings for calls and retries."""

    provider: str
    model: str = ""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None  # the default depends on the model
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
    attempts: list[ModelChoice] = []  # side by side, in place of `provider` and `model`
    escalate: list[ModelChoice] = []  # in turn, after it has failed

    @model_validator(mode="before")
    @classmethod
    def _provider_from_attempts(cls, data: Any) -> Any:
        return with_first_attempt(data)

    @model_validator(mode="after")
    def _lists_are_short(self) -> Self:
        for key in ("attempts", "escalate"):
            if len(getattr(self, key)) > MAX_ATTEMPTS:
                raise invalid(f"give at most {MAX_ATTEMPTS} entries", key)
        return self

    @property
    def provider_names(self) -> list[str]:
        """The providers that it may call."""
        others = (each.provider for each in (*self.attempts, *self.escalate))
        return [*filter(None, (self.provider, self.fallback)), *others]

    def on(self, choice: ModelChoice) -> Self:
        """Return this agent with another provider and model, and with no `attempts` or `escalate`."""
        return self.model_copy(update=dict(choice) | {"attempts": [], "escalate": []})

    def listed_providers(self, *at: str) -> Iterator[tuple[str, Location]]:
        """Yield the providers under `attempts` and `escalate`, with their keys. `at` is the agent's key."""
        for key in ("attempts", "escalate"):
            for index, choice in enumerate(getattr(self, key)):
                yield choice.provider, (*at, key, index, "provider")

    def require_one_model(self, owners: str, *at: str) -> None:
        """Refuse `attempts` and `escalate` on an agent that writes no code. They are for `owners`."""
        for key in ("attempts", "escalate"):
            if getattr(self, key):
                raise invalid(f"this key is only for {owners}", *at, key)


def with_first_attempt(data: Any) -> Any:
    """Return an agent's keys with the provider and the model of its first attempt, if it has attempts."""
    if not (isinstance(data, dict) and data.get("attempts")):
        return data
    first = data["attempts"][0] if isinstance(data["attempts"], list) else None
    keys = dict(first) if isinstance(first, dict | ModelChoice) else {}
    # A mistake is reported once, at the entry itself.
    provider, model = (keys[key] if isinstance(keys.get(key), str) else "" for key in ("provider", "model"))
    return data | {"provider": provider or "none", **({"model": model} if model or "model" in data else {})}


class Permission(Section):
    """An entry under `permissions`: what a role may do in the workspace."""

    workspace: Literal["none", "read", "write"] = "write"
    run_tests: bool = False
    paths: Globs = []  # the paths that the engineer may change; empty means any path


class GitOptions(Section):
    """Whether Roundtable's commits are signed, and whether they run the repository's hooks."""

    sign: bool = False
    hooks: bool = False


class Experiment(Section):
    """A named command that is run after the tests."""

    name: str
    command: str


class Tooling(Section):
    """The keys that say how a workspace is set up and tested."""

    copy_files: Globs = []
    setup_command: str | None = None
    setup_timeout_s: Seconds = 1800
    share_setup: bool | None = None  # by default, wherever the whole result is known to be in the workspace
    test_command: str = ""  # detected if it is left out
    test_timeout_s: Seconds = 300
    test_gate: Literal["pass", "no_new_failures", "auto"] = "pass"
    test_report: Glob | None = None
    test_retries: Count = 0
    allow_test_changes: list[str] = []
    allow_broken_baseline: bool = False
    python: Program | None = None
    env: Variables = {}
    git: GitOptions = GitOptions()

    @property
    def plain(self) -> "Tooling":
        """A copy with only the keys of `Tooling`, without those that a subclass adds."""
        return Tooling.model_validate(self.model_dump(include=set(Tooling.model_fields)))

    @model_validator(mode="after")
    def _paths_stay_inside(self) -> Self:
        for key, paths in (("copy_files", self.copy_files), ("test_report", [self.test_report or "-"])):
            if any(not Path(path).parts or path[0] in "/~" or ".." in Path(path).parts for path in paths):
                raise invalid("write a path relative to the repository, and inside it", key)
        return self


class Project(Tooling):
    """The `project` section: the objective, the repository and its tooling."""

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
    secrets_allowed_in: Globs = []
    confirm_plan: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "/" in self.name or self.name.startswith(".") or len(self.name.encode()) > 200:
            raise invalid("it names a folder: keep it short, with no slash and no leading dot", "name")
        for key in ("base_ref", "include_uncommitted", "read_in_place", "copy_files"):
            if getattr(self, key) and not self.repo:
                raise invalid("this needs `repo`; add that, or remove this key", key)
        for key in ("include_uncommitted", "read_in_place"):
            if getattr(self, key) and self.base_ref:
                raise invalid("this takes the checkout as it is, so it cannot go with base_ref", key)
        return self


class RunConfig(Placement):
    """The settings that every kind of run has: the base class of a project file and of a root's config."""

    # Each subclass declares these fields itself, so that messages list its keys in its own order.
    if TYPE_CHECKING:
        providers: dict[str, Provider]
        budget: Budget
        pricing: Path | None
        notify: Notify

    _more_key_names: tuple[str, ...] = ()
    _token_names: frozenset[str] = frozenset()

    @property
    @abstractmethod
    def tooling(self) -> Tooling:
        """The set-up and test keys, without the other keys of the section that holds them."""

    @abstractmethod
    def _provider_references(self) -> Iterator[tuple[str | None, Location]]:
        """Yield each provider name that an agent gives, with the key that gives it."""

    @property
    def all_providers(self) -> Mapping[str, Provider]:
        """The providers that an agent can name."""
        return self.providers

    def providers_of(self, agents: Iterable[Agent]) -> dict[str, Provider]:
        """Return the providers that these agents use, including their fallbacks."""
        known = self.all_providers
        return {name: known[name] for agent in agents for name in agent.provider_names}

    @property
    def key_names(self) -> set[str]:
        """The names of the environment variables that hold the providers' API keys, or the forge's token."""
        named = (provider.api_key_env for provider in self.providers.values() if provider.api_key_env)
        return {*named, *self._more_key_names, *self._token_names}

    @property
    def token_names(self) -> frozenset[str]:
        """The names of the environment variables that may hold the forge's token."""
        return self._token_names

    def add_token_names(self, names: Iterable[str]) -> None:
        self._token_names |= frozenset(names)

    def add_key_names(self, names: Iterable[str]) -> None:
        """Treat these variables as API keys too, though no provider names them any more."""
        self._more_key_names += tuple(names)

    @model_validator(mode="after")
    def _providers_exist(self) -> Self:
        known = self.all_providers
        in_budget = [(name, ("budget", "per_provider", name)) for name in self.budget.per_provider]
        for name, location in (*in_budget, *self._provider_references()):
            if name is not None and name not in known:
                raise invalid(f"no provider is named `{name}`; {suggest(name, known)}", *location)
        return self


class ProjectFile(RunConfig):
    """A whole project file, which configures a pipeline."""

    project: Project
    autonomy: Annotated[int, Field(ge=0, le=4)] = 2
    confirm_plan: bool = False
    runs_dir: Annotated[UserPath, Field(validate_default=True)] = Path("runs")
    pricing: UserPath | None = None
    budget: Budget = Budget()
    providers: dict[str, Provider]
    agents: dict[Role, Agent]
    permissions: dict[Role, Permission] = {}
    notify: Notify = Notify()

    @property
    def writes_code(self) -> bool:
        """Whether the run goes beyond a plan, to implement and test it."""
        return self.autonomy >= 2

    @property
    def confirms_plan(self) -> bool:
        """Whether the user must accept the plan. The key can be at the top or under `project`."""
        return self.confirm_plan or self.project.confirm_plan

    @property
    def tooling(self) -> Tooling:
        return self.project.plain

    @property
    def used_providers(self) -> dict[str, Provider]:
        """The providers that some agent uses, including fallbacks."""
        return self.providers_of(self.agents.values())

    @property
    def engineer_permission(self) -> Permission:
        return self.permissions.get("engineer", Permission())

    def seat_for(self, role: Role) -> Role | None:
        """Return the key under `agents` that plays this role: its own, its substitute's, or else None."""
        return next(
            (seat for seat in (role, SUBSTITUTE_ROLES.get(role)) if seat and seat in self.agents), None
        )

    def _provider_references(self) -> Iterator[tuple[str | None, Location]]:
        for role, agent in self.agents.items():
            yield from agent.listed_providers("agents", role)
            yield agent.provider, ("agents", role, "provider")
            yield agent.fallback, ("agents", role, "fallback")

    @model_validator(mode="after")
    def _agents_fit_their_roles(self) -> Self:
        for role, agent in self.agents.items():
            if agent.mode == ("read" if role == "engineer" else "agent"):
                problem = "`agent` is for the engineer alone, and `read` for every other seat"
                raise invalid(problem, "agents", role, "mode")
            if role != "engineer":
                agent.require_one_model("the engineer", "agents", role)
        if (writer := self.agents.get("test_writer")) and writer.mode == "read":
            raise invalid(NO_TOOLS_FOR_THE_TEST_WRITER, "agents", "test_writer", "mode")
        for needed in ("proposer", "critic"):
            if needed not in self.agents:
                raise invalid(f"missing; add `{needed}: {{provider: NAME}}`", "agents", needed)
        if self.project.read_in_place and self.writes_code:
            raise invalid("this is for audits; set autonomy to 0 or 1", "project", "read_in_place")
        return self
