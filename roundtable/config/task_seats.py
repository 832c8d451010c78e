"""Who takes each seat of a `roundtable do` run.

Every seat either writes or checks. A seat that the files leave empty goes to whoever has another seat of its
side, or else to an agent that was found logged in.
"""

from typing import Literal

from roundtable.config.root_schema import Member, RootConfig
from roundtable.config.schema import PLANNING_ROLES, SUBSTITUTE_ROLES, Agent, Role
from roundtable.config.task import TaskChoices
from roundtable.core.errors import ConfigError

Side = Literal["writes", "checks"]

SIDES: tuple[Side, Side] = ("writes", "checks")
DEFAULT_IMPLEMENTERS = 2

# The roles of each side. An empty seat goes to the first of them that has an agent.
_PIPELINE_ROLES: dict[Side, tuple[Role, ...]] = {
    "writes": ("engineer", "proposer", "reviser"),
    "checks": ("validator", "critic"),
}
_TEAM_ROLES: dict[Side, tuple[str, ...]] = {"writes": ("implementer", "chair"), "checks": ("reviewer",)}
EDITING_TIMEOUT_S, READING_TIMEOUT_S = 1200, 600


def configured_agent(config: RootConfig, side: Side, *, for_a_team: bool) -> str | None:
    """Return the key under `agents` of a seat on this side, or None if the files give none."""
    pipeline: list[str] = [role for role in _PIPELINE_ROLES[side] if role in config.agents]
    team = [key for role in _TEAM_ROLES[side] for key in _keys_of(config, role)]
    return next(iter(team + pipeline if for_a_team else pipeline + team), None)


def pipeline_agents(config: RootConfig, choices: TaskChoices) -> dict[Role, Agent]:
    """Return a pipeline's agents by role. There is no synthesizer, whose summary only restates the report."""
    agents: dict[Role, Agent] = {}
    for side, roles in _PIPELINE_ROLES.items():
        for role in roles:
            is_idle = choices.skips_plan and role in PLANNING_ROLES  # so its own provider need not be ready
            keys = (role, SUBSTITUTE_ROLES.get(role))
            own = next((config.agents[key] for key in keys if key in config.agents and not is_idle), None)
            member = _seated(config, choices, side, own, edits=role == "engineer")
            agents[role] = Agent(**member.model_dump(include=set(Agent.model_fields), exclude_unset=True))
    for key in _keys_of(config, "test_writer")[:1]:  # it is on neither side, so `--with` leaves it alone
        given = config.agents[key].model_dump(include=set(Agent.model_fields), exclude_unset=True)
        agents["test_writer"] = Agent.model_validate({"timeout_s": READING_TIMEOUT_S} | given)
    return agents


def with_team(config: RootConfig, choices: TaskChoices, *, reviewers: int) -> RootConfig:
    """Return the configuration with a chair, implementers and reviewers. Its other seats stay as they are.

    `reviewers` is how many to seat if the files seat none.
    """
    agents = dict(config.agents)
    new_seats = {
        "chair": ("chair", 1),
        "implementer": ("implementers", DEFAULT_IMPLEMENTERS),
        "reviewer": ("reviewers", reviewers),
    }
    for side, roles in _TEAM_ROLES.items():
        for role in roles:
            keys, edits = _keys_of(config, role), role == "implementer"
            for key in keys:
                agents[key] = _seated(config, choices, side, agents[key], edits=edits)
            new_key, count = new_seats[role]
            if not keys:
                member = _seated(config, choices, side, None, edits=edits)
                agents[new_key] = member.model_copy(update={"count": count})
            if edits and choices.implementers:
                first, *_ = [agents.pop(key) for key in keys or [new_key]]
                agents[new_key] = first.model_copy(update={"count": choices.implementers})
    return config.model_copy(update={"agents": agents})


def configured_reviewers(config: RootConfig) -> list[str]:
    """Return the keys under `agents` of a team's reviewers, or else that of a pipeline's checker."""
    checker = configured_agent(config, "checks", for_a_team=False)
    return _keys_of(config, "reviewer") or ([checker] if checker else [])


def reading_agent(config: RootConfig, name: str) -> Member:
    """Return the agent or provider with this name, for a seat that only reads."""
    member = _named(config, name)
    has_timeout = "timeout_s" in member.model_fields_set
    return member if has_timeout else member.model_copy(update={"timeout_s": READING_TIMEOUT_S})


def _keys_of(config: RootConfig, role: str) -> list[str]:
    """Return the keys under `agents` that fill seats of a team's role."""
    return list(dict.fromkeys(key for seat_role, key in config.seats.values() if seat_role == role))


def _seated(
    config: RootConfig, choices: TaskChoices, side: Side, own: Member | None, *, edits: bool
) -> Member:
    """Return the agent for one seat. `own` is the one that the files give it."""
    name = choices.seats[SIDES.index(side)]
    if own and (own.provider == name or not choices.seats_are_named):
        member = own
        if choices.seats_are_named and own.attempts:  # --with has named one agent
            member = own.model_copy(update={"attempts": []})
    else:
        other = not choices.seats_are_named and configured_agent(
            config, side, for_a_team=choices.is_for_a_team
        )
        member = _borrowed(_named(config, other or name), edits=edits)
        member = member.model_copy(update={"count": own and own.count})
    if edits and choices.attempts:
        member = member.model_copy(update=dict(choices.attempts[0]) | {"attempts": choices.attempts})
    if "timeout_s" in member.model_fields_set:
        return member
    return member.model_copy(update={"timeout_s": EDITING_TIMEOUT_S if edits else READING_TIMEOUT_S})


def _named(config: RootConfig, name: str) -> Member:
    if name in config.agents:
        return config.agents[name]
    if name not in config.all_providers:
        raise ConfigError(f"the run's agent `{name}` is no longer configured", fix="put it back")
    return Member(provider=name)


def _borrowed(member: Member, *, edits: bool) -> Member:
    """Return an agent without the keys that suit only the seat for which it was written."""
    unsuited = {"count", "prompt", "agent", *(() if edits else ("attempts", "escalate"))}
    keys = member.model_dump(exclude_unset=True, exclude=unsuited)
    return Member.model_validate(keys | ({} if member.mode == "answer" else {"mode": "auto"}))
