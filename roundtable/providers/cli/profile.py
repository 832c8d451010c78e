"""What is known about an agent CLI before it is called: its variables, its login and its hosts."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import ClassVar

from roundtable.config.provider import Provider
from roundtable.core.secrets import basic_environment
from roundtable.core.variables import TOOLCHAINS, USER_TOOLS
from roundtable.providers.cli.logins import Login
from roundtable.providers.turn import Turn


class CliProfile:
    """The fixed facts about a CLI, and the base of `AgentCli`. A subclass sets those that have no default."""

    install_hint: ClassVar[str]  # tells the user how to install it
    login_hint: ClassVar[str]  # tells the user how to log in on the host
    # Regular expressions for the names of environment variables:
    settings_pattern: ClassVar[str]  # those that it needs, beyond the basic ones such as PATH
    keys_pattern: ClassVar[str]  # those that hold API keys, which it gets only with `use_api_key`
    host_only_pattern: ClassVar[str] = ""  # those that lead to the user's own files, which a sandbox lacks

    # A variable that sends its requests to a gateway, and those that hold the key that it would send there.
    gateway_variable: ClassVar[str] = ""
    gateway_keys: ClassVar[tuple[str, ...]] = ()
    token_variable: ClassVar[str] = ""  # holds a subscription's token, whose use costs nothing extra
    hosts: ClassVar[tuple[str, ...]] = ()  # what a sandbox must let it reach, for its model and its login
    separate_login: ClassVar[Login | None] = None  # how `roundtable login` logs it in for sandboxed seats
    login_check: ClassVar[tuple[str, ...]] = ()  # arguments with which it exits 0 if it is logged in
    inner_program: ClassVar[str] = ""  # the agent that it starts, if it is only an adapter
    enforces_read_only: ClassVar[bool] = True  # it has a mode in which it cannot write
    # `arguments` points its shell at `AgentShell`. If not, the CLI itself starts in the tests' environment.
    prepares_shell: ClassVar[bool] = False
    # The files in a repository from which it may run code, whatever flags it is given.
    hook_files: ClassVar[tuple[str, ...]] = ()
    # For list prices, the model that each of its aliases usually means. The key "" is its default model.
    model_aliases: ClassVar[Mapping[str, str]] = {}
    has_named_agents: ClassVar[bool] = False  # users can define agents of their own for it
    copies_named_agents: ClassVar[bool] = False  # it takes a copy of an agent's definition, even in a sandbox

    @classmethod
    def environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables of `env` that the CLI is given on the host.

        They are the basic variables, the toolchains' and the CLI's settings. API keys are included only with
        `use_api_key`, because a CLI that finds a key bills it even if the user has a subscription.
        """
        wanted = basic_environment(
            env, also=f"{TOOLCHAINS}|{USER_TOOLS}|{cls.settings_pattern}|{cls.keys_pattern}"
        )
        given = {name: wanted[name] for name in wanted if provider.use_api_key or not cls._is_key(name)}
        given |= cls.credentials(provider, env)
        has_key = any((given | provider.env).get(name) for name in cls.gateway_keys)
        if not has_key and any(env.get(name) for name in cls.gateway_keys):
            given.pop(cls.gateway_variable, None)  # or the user's login would go there in place of the key
        return given

    @classmethod
    def reads_by_default(cls) -> bool:
        """Return whether a seat that checks others' work gets read mode, unless the user sets its mode."""
        return cls.enforces_read_only

    @classmethod
    def credentials(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables of the user's chosen cloud or gateway, which need no `use_api_key`."""
        return {}

    @classmethod
    def sandbox_environment(cls, provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables for a sandboxed call. `open_launch_env` later drops the host-only ones."""
        return cls.environment(provider, env)

    @classmethod
    def kept_from_shell(cls, turn: Turn, names: Collection[str]) -> set[str]:
        """Return those of the user's exported variables that its own settings keep from its shell."""
        return set()

    @classmethod
    def has_login(cls, env: Mapping[str, str]) -> bool | None:
        """Return whether the CLI is logged in on the host, judging only by files and variables.

        None means unknown: only running the CLI could tell.
        """
        return any(env[name] for name in env if cls._is_key(name)) or None

    @classmethod
    def login_warning(cls, provider: Provider, env: Mapping[str, str]) -> tuple[str, str] | None:
        """Return what the user should know about its login on the host and what to do, or None if nothing."""
        url = cls.gateway_variable
        if env.get(url) and url not in cls.environment(provider, env) | provider.env:
            return f"{url} is ignored, as its key is not passed", "set use_api_key: true to use both"
        return None

    @classmethod
    def has_key_or_token(cls, env: Mapping[str, str]) -> bool:
        """Return whether `env` holds an API key or a subscription's token for it."""
        return any(env[name] for name in env if cls._is_key(name) or name == cls.token_variable)

    @classmethod
    def needs_login(cls, provider: Provider, env: Mapping[str, str]) -> bool:
        """Return whether a sandboxed call with these variables is sure to fail without the separate login."""
        return not cls.has_key_or_token(env)

    @classmethod
    def sandbox_login_hint(cls, provider: Provider) -> str:
        """Return a sentence that tells the user how to log it in for sandboxed seats."""
        key = provider.backend.key_variable or "its key"
        ways = [
            cls.separate_login and f"run `roundtable login {provider.cli_name}`",
            cls.token_variable and f"export {cls.token_variable}",
            f"export {key} and set the provider's `use_api_key: true` to bill that key",
        ]
        return ", or ".join(way for way in ways if way)

    @classmethod
    def presumed_model(cls, model: str, provider: Provider, env: Mapping[str, str]) -> str:
        """Return the model that it is likely to run. The result is empty if `model` already names it."""
        return cls.model_aliases.get(model, "")

    @classmethod
    def hosts_for(cls, model: str) -> tuple[str, ...]:
        """Return the hosts that a sandboxed call to this model must reach."""
        return cls.hosts

    @classmethod
    def named_agents(cls, env: Mapping[str, str], project: Path) -> list[str]:
        """Return the names of the agents that the user and the project define for it. It only reads files."""
        return []

    @classmethod
    def _is_key(cls, name: str) -> bool:
        return bool(re.fullmatch(cls.keys_pattern, name))
