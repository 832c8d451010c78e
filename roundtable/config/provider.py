"""The keys of one entry under `providers`. The names that they accept come from `backends`."""

import os
import re
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from roundtable.config.backends import ACP_AGENTS, CLIS, PROVIDER_TYPES, SDKS, Backend, Server, known_clis
from roundtable.config.sections import (
    PositiveCount,
    Program,
    Resources,
    Section,
    Url,
    VariableName,
    Variables,
    invalid,
    program_path,
    spelled_as_in,
    suggest,
)


def _one_of(names: Collection[str]) -> BeforeValidator:
    def check(value: object) -> object:
        value = spelled_as_in(names, value)
        if not (isinstance(value, str) and value in names):
            raise invalid(f"unknown value; {suggest(str(value), names)}")
        return value

    return BeforeValidator(check)


def without_secrets(address: str) -> str:
    """Return an address without its user name, password and query, any of which may hold a key."""
    return re.sub(r"[^/]*@", "", address).partition("?")[0]


class Provider(Section):
    """A backend with the user's settings for it: an agent CLI, a model API or an embedded model."""

    type: Annotated[str, _one_of(PROVIDER_TYPES)]
    model: str = ""
    cli: Annotated[str, _one_of(CLIS)] | None = None
    agent: Annotated[str, _one_of(ACP_AGENTS)] | None = None
    command: list[str] = []
    binary: Program | None = None
    use_api_key: bool = False
    max_turns: PositiveCount = 3
    extra_args: list[str] = []
    env: Variables = {}
    sdk: Annotated[str, _one_of(SDKS)] | None = None
    api_key_env: VariableName | None = None
    base_url: Url | None = None
    host: str | None = None
    context_tokens: Annotated[int, Field(ge=512, lt=2**31)] | None = None
    prompt_cache: bool = True
    max_concurrent: PositiveCount | None = None
    resources: Resources = {}

    @property
    def backend_name(self) -> str:
        """The name of its CLI, preset or SDK. It is empty if the provider selects none."""
        selector = PROVIDER_TYPES[self.type].selector
        return (selector and getattr(self, selector)) or ""

    @property
    def cli_name(self) -> str:
        """What messages, logins and sessions call its agent program. It is empty if it has none."""
        return self.cli or self.agent or os.path.basename(self.program if self.command else "")  # noqa: PTH119

    @property
    def backend(self) -> Backend:
        """Its entry in the registry."""
        return PROVIDER_TYPES[self.type].backends[self.backend_name]

    @property
    def has_tools(self) -> bool:
        """Whether it is an agent program, which can read and edit files and so runs in the sandbox."""
        return PROVIDER_TYPES[self.type].has_tools

    @property
    def is_embedded(self) -> bool:
        """Whether Roundtable runs the model itself. Such a model is free and small."""
        return PROVIDER_TYPES[self.type].is_embedded

    @property
    def server(self) -> Server | None:
        """The model server that the user must run for it, if there is one."""
        return SDKS[self.sdk].server if self.sdk else None

    @property
    def window_tokens(self) -> int:
        """The size of the model's context window."""
        return self.context_tokens or self.backend.window_tokens

    @property
    def slots(self) -> int:
        """How many calls it may have in flight at once."""
        return self.max_concurrent or self.backend.slots

    @property
    def program(self) -> str:
        """The name or path of a CLI's executable."""
        return self.binary or self.base_command[0]

    @property
    def base_command(self) -> list[str]:
        """The words that start a CLI, before `binary` and `extra_args` are applied."""
        return self.command or list(ACP_AGENTS[self.agent].command if self.agent else [str(self.cli)])

    @property
    def address(self) -> str:
        """The address of its API. It is empty if the SDK's own default applies."""
        return self.base_url or self.host or (self.server.address if self.server else "")

    @property
    def shown_address(self) -> str:
        """The address as messages show it."""
        return without_secrets(self.address)

    @field_validator("command")
    @classmethod
    def _resolve_program(cls, command: list[str], info: ValidationInfo) -> list[str]:
        return [program_path(program, info) for program in command[:1]] + command[1:]

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        own = PROVIDER_TYPES[self.type]
        foreign = self.model_fields_set - {own.selector, *own.keys}
        for name, other in PROVIDER_TYPES.items():
            for key in sorted(foreign & {other.selector, *other.keys}):
                if getattr(self, key) != Provider.model_fields[key].default:
                    raise invalid(f"this key is for `type: {name}`; remove it", key)
        if self.type == "acp":
            if bool(self.agent) == bool(self.command):
                presets = ", ".join(ACP_AGENTS)
                raise invalid(f"give either `agent` ({presets}) or `command: [program, argument]`", "agent")
            return self
        if own.selector and not self.backend_name:
            raise invalid(f"missing; add one of: {', '.join(own.backends)}", own.selector)
        if (self.cli == "generic") != bool(self.command):
            raise invalid("`cli: generic`, and no other, takes `command: [program, argument]`", "command")
        if self.host and not self.server:
            servers = " or ".join(f"`sdk: {name}`" for name, sdk in SDKS.items() if sdk.server)
            raise invalid(f"this key is for {servers}; use base_url", "host")
        if self.sdk and not (self.server or self.api_key_env or self.base_url):
            raise invalid("missing; name the variable that holds the key, or give a base_url", "api_key_env")
        return self


def built_in_providers() -> dict[str, Provider]:
    """Return a provider with default settings for each known CLI, under that CLI's name."""
    return {
        name: Provider(type="cli", cli=name) if name in CLIS else Provider(type="acp", agent=name)
        for name in known_clis()
    }
