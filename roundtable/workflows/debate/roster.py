"""The agents that can debate: those of the root, the installed CLIs, and those CLIs' own agents."""

from collections.abc import Mapping
from pathlib import Path

from roundtable.config.backends import CLIS, known_clis
from roundtable.config.root_schema import Member, RootConfig
from roundtable.core.errors import ConfigError
from roundtable.providers import cli_for, readiness


def roster(config: RootConfig, env: Mapping[str, str], project: Path) -> dict[str, Member]:
    """Return every agent that can debate, by name.

    A CLI's own agent goes by its name, or by `CLI:NAME` where that name is taken.
    """
    providers, found = config.all_providers, config.members
    installed = [cli for cli in known_clis() if not _problem(config, cli, env)]
    for cli in installed:
        found.setdefault(cli, Member(provider=cli))
    for cli in sorted(installed, key=lambda cli: not (cli in CLIS and CLIS[cli].wins_agent_names)):
        if providers[cli].has_tools:
            seat_env = readiness.environment_for(providers[cli], env)
            for name in cli_for(providers[cli]).named_agents(seat_env, project):
                taken = name in found or name in known_clis()
                found.setdefault(f"{cli}:{name}" if taken else name, Member(provider=cli, agent=name))
    return found


def member_named(
    name: str, known: Mapping[str, Member], config: RootConfig, env: Mapping[str, str]
) -> Member:
    """Return the agent with this name. Raises `ConfigError`, listing the available ones, if there is none."""
    cli, _, own_agent = name.partition(":")
    spelled_out = (each for each in known.values() if (each.provider, each.agent) == (cli, own_agent))
    if member := known.get(name) or next(spelled_out, None):
        return member
    why = f" ({problem})" if cli in known_clis() and (problem := _problem(config, cli, env)) else ""
    raise ConfigError(f"unknown agent `{name}`{why}. {availability(known)}")


def availability(known: Mapping[str, Member]) -> str:
    """Return the sentence that lists the available agents in an error message."""
    none = "none. Install an agent CLI, or add `agents` to .roundtable/config.yaml"
    return f"Available agents: {', '.join(known) or none}"


def _problem(config: RootConfig, cli: str, env: Mapping[str, str]) -> str | None:
    """Return why a CLI cannot be used on this machine, or None if it can."""
    if config.executor.kind != "local":
        return None  # the CLI runs on the cluster's nodes, which are checked before a debate
    try:
        readiness.require_usable(config.all_providers[cli], env)
    except ConfigError as error:
        return str(error)
    return None
