"""Every key of .roundtable/config.yaml, with its default. docs/root.md says what each one means."""

import ipaddress
import itertools
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, cast, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from roundtable.config.backends import CLIS
from roundtable.config.debate_settings import DebateSettings
from roundtable.config.document import Location
from roundtable.config.forge import ForgeSettings
from roundtable.config.notify import Notify
from roundtable.config.provider import Provider, built_in_providers
from roundtable.config.root import DEFAULT_DATABASE
from roundtable.config.schema import Agent, Budget, RunConfig, Tooling, with_first_attempt
from roundtable.config.sections import Count, PositiveCount, Seconds, Section, UserPath, invalid

TableRole = Literal[
    "chair", "architect", "implementer", "reviewer", "tester", "security", "memory_oracle", "test_writer"
]
_SEAT = re.compile(rf"({'|'.join(get_args(TableRole))})(?:s|(-\w[\w-]*))?", re.ASCII)


class Address(NamedTuple):
    """A host and port to listen on."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse HOST:PORT. An empty host means every interface."""
        found = re.fullmatch(r"(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})", text, re.ASCII)
        if not found or int(found[3]) > 65535:
            raise invalid("write HOST:PORT, such as 127.0.0.1:7117")
        return cls(found[1] or found[2] or "0.0.0.0", int(found[3]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _name(name: str) -> str:
    if not re.fullmatch(r"[^\s,]+( [^\s,]+)*", name) or len(name) > 100 or not name.isprintable():
        raise invalid("a name is up to 100 characters on one line, with no comma")
    return name


class Storage(Section):
    """The `storage` section: where the database is."""

    sqlite_path: Annotated[UserPath, Field(validate_default=True)] = Path(DEFAULT_DATABASE)


class Mcp(Section):
    """The `mcp` section: where the gateway listens, and how it is secured."""

    http_address: Annotated[str, AfterValidator(lambda text: str(Address.parse(text)))] = "127.0.0.1:7117"
    socket_path: Annotated[UserPath, Field(validate_default=True)] = Path(".roundtable/mcp/roundtable.sock")
    tls_cert_file: UserPath | None = None
    tls_key_file: UserPath | None = None
    require_token: bool = False

    @model_validator(mode="after")
    def _tls_has_both_files(self) -> Self:
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            absent = "tls_key_file" if self.tls_cert_file else "tls_cert_file"
            raise invalid("missing; TLS needs both a certificate and its key", absent)
        return self


class AgentRuns(Section):
    """The `agent_runs` section: how many runs outside agents may start or continue."""

    max_at_once: PositiveCount = 2
    max_per_day: Count = 10


class Adapter(Section):
    """An entry under `adapters`: the command that starts a CLI, and the one that resumes its session."""

    command: Annotated[
        list[str], BeforeValidator(lambda words: shlex.split(words) if isinstance(words, str) else words)
    ] = []
    resume_pattern: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_capabilities(cls, data: Any) -> Any:
        """Accept and ignore `supports_*` keys, since what each CLI supports is built in."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if not key.startswith("supports_")}


class Member(Agent):
    """An entry under a root's `agents`. `adapter` is another name for `provider`."""

    provider: str = ""
    adapter: str | None = None
    prompt: str = ""
    agent: str | None = None
    count: Annotated[int, Field(ge=0, le=100)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _adapter_as_provider(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = with_first_attempt(data)
        if not (provider := data.get("provider") or data.get("adapter")):
            raise invalid("missing; name one of `providers`, or write `adapter: codex`", "provider")
        return data | {"provider": provider}


class Team(Section):
    """The `agents` and `adapters` sections. `load_team` reads them alone, so that no API key must be set."""

    agents: dict[Annotated[str, AfterValidator(_name)], Member] = {}
    adapters: dict[str, Adapter] = {}

    @model_validator(mode="after")
    def _only_authors_have_several_models(self) -> Self:
        for key, member in self.agents.items():
            if key != "engineer" and not ((found := _SEAT.fullmatch(key)) and found[1] == "implementer"):
                member.require_one_model("the engineer and the implementers", "agents", key)
        return self

    @property
    def members(self) -> dict[str, Member]:
        """The agents by name, with counts expanded: `reviewers: {count: 2}` is reviewer-1 and reviewer-2."""
        found: dict[str, Member] = {}
        numbered = self._numbered_ids()
        for key, member in self.agents.items():
            is_counted = member.count is not None or key in ("implementers", "reviewers")
            found |= dict.fromkeys(numbered[key] if is_counted else [key], member)
        return found

    @property
    def seats(self) -> dict[str, tuple[TableRole, str]]:
        """The agents that have a role at a table. Each id maps to that role and to its key under `agents`."""
        named = [(key, found) for key in self.agents if (found := _SEAT.fullmatch(key))]
        seats = {key: (cast(TableRole, found[1]), key) for key, found in named if found[2]}
        numbered = self._numbered_ids()
        for key, found in (each for each in named if not each[1][2]):
            seats |= dict.fromkeys(numbered[key], (cast(TableRole, found[1]), key))
        return seats

    def _numbered_ids(self) -> dict[str, list[str]]:
        """Return the ids of each key that has a count or is a bare role. They skip ids that are taken."""
        taken, numbered = set(self.agents), {}
        for key, member in self.agents.items():
            if member.count is not None or ((role := _SEAT.fullmatch(key)) and not role[2]):
                ids = (f"{key.removesuffix('s')}-{number}" for number in itertools.count(1))
                free = (each for each in ids if each not in taken)
                numbered[key] = list(itertools.islice(free, 1 if member.count is None else member.count))
                taken.update(numbered[key])
        return numbered

    @property
    def ids(self) -> list[str]:
        """The ids by which the table knows the agents. For example, `chair` is chair-1."""
        return [*self.seats, *(name for name in self.members if not _SEAT.fullmatch(name))]

    def resume_pattern(self, adapter: str) -> str | None:
        """Return the template of the command that resumes this adapter's sessions, or None if none does."""
        argument = adapter in CLIS and CLIS[adapter].resume_argument
        built_in = argument and f"{adapter} {argument} {{{{external_session_id}}}}"
        return self.adapters.get(adapter, Adapter()).resume_pattern or built_in or None


class RootConfig(Tooling, Team, RunConfig):
    """The whole of .roundtable/config.yaml."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    project_name: str = ""
    storage: Annotated[Storage, Field(validate_default=True)] = {}  # type: ignore[assignment]
    mcp: Annotated[Mcp, Field(validate_default=True)] = {}  # type: ignore[assignment]
    providers: dict[str, Provider] = {}
    debate: DebateSettings = DebateSettings()
    turn_timeout_s: Seconds = 300
    budget: Budget = Budget()
    pricing: UserPath | None = None
    test_gate: Literal["pass", "no_new_failures", "auto"] = "no_new_failures"
    land: Literal["branch", "checkout"] | None = None
    confirm_plan: bool = False
    notify: Notify = Notify()
    agent_runs: AgentRuns = AgentRuns()
    forge: ForgeSettings = ForgeSettings()

    @property
    def all_providers(self) -> dict[str, Provider]:
        """The declared providers, plus one for each adapter and each known CLI whose name is still free."""
        found = built_in_providers()
        for name, adapter in self.adapters.items():
            if adapter.command and name in found and found[name].cli:
                program, *words = adapter.command
                found[name] = found[name].model_copy(update={"binary": program, "extra_args": words})
            elif adapter.command:
                found[name] = Provider(type="cli", cli="generic", command=adapter.command)
        return found | self.providers

    @property
    def tooling(self) -> Tooling:
        return self.plain

    def _provider_references(self) -> Iterator[tuple[str | None, Location]]:
        for name, member in self.agents.items():
            yield from member.listed_providers("agents", name)
            key = "adapter" if member.adapter == member.provider else "provider"
            yield member.provider, ("agents", name, key)
            yield member.fallback, ("agents", name, "fallback")
