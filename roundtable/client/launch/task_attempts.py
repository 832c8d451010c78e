"""Who makes each attempt of `roundtable do --attempts N`."""

from collections.abc import Mapping
from itertools import cycle, islice

from roundtable.config.provider import Provider
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import ModelChoice
from roundtable.config.task import TaskChoices
from roundtable.doctor.seats import Candidate, find_logins


def spread_attempts(
    count: int, config: RootConfig, env: Mapping[str, str], choices: TaskChoices, found: dict[str, Provider]
) -> tuple[list[ModelChoice], dict[str, Provider]]:
    """Return `count` attempts, and `found` with the providers that they need.

    They go round the agent that writes, the one that checks, and one agent of each other vendor that is
    logged in. A list under the writer's `attempts`, or the agents of --with, are used with no others.
    """
    if (writer := config.agents.get(choices.seats[0])) and writer.attempts:
        return list(islice(cycle(writer.attempts), count)), found

    def seated(name: str) -> Candidate:
        agent = config.agents.get(name)
        provider = agent.provider if agent else name
        return Candidate(provider, (config.all_providers | found)[provider], agent.model if agent else "")

    agents = [seated(name) for name in choices.seats]
    agents = agents[:1] if agents[0] == agents[1] else agents
    if count > len(agents) and not choices.seats_are_named:
        kind = config.sandbox.kind
        logins = find_logins(config, env, is_sandboxed=kind != "host" if kind else choices.is_for_a_team)
        for each in logins.ready:
            is_new_vendor = all(each.vendor != other.vendor for other in agents)
            if is_new_vendor and not (each.may_fail or each.provider.is_embedded):
                agents.append(each)
    chosen = list(islice(cycle(agents), count))
    attempts = [ModelChoice(provider=each.name, model=each.model) for each in chosen]
    return attempts, found | {each.name: each.provider for each in chosen}
