"""Chooses a session's mode, model and effort among those that the agent offers."""

import re
from collections.abc import Sequence

from acp import schema
from acp.interfaces import Agent

from roundtable.core.text import listing
from roundtable.providers.acp.agent import AcpAgent
from roundtable.providers.cli.errors import CliError

OpenedSession = schema.NewSessionResponse | schema.LoadSessionResponse | schema.ResumeSessionResponse

# What agents call a mode in which they only read, or ask before they write, from the strictest on.
_CAREFUL_MODES = ("read-only", "ask", "approve", "default")
_MODEL_NAME = re.compile(r"[^\W_][\w./:@-]*")  # any other value is a key that only the agent knows


async def configure(agent: Agent, call: AcpAgent, session_id: str, session: OpenedSession) -> None:
    """Apply the seat's settings. A mode or an effort that is not offered is left as it is."""
    turn, options = call.turn, session.config_options or []

    def offered(category: str) -> schema.SessionConfigOptionSelect | None:
        return next((each for each in options if each.type == "select" and each.category == category), None)

    async def choose(option: schema.SessionConfigOptionSelect, value: str) -> None:
        nonlocal options
        if value != option.current_value:
            response = await agent.set_config_option(config_id=option.id, session_id=session_id, value=value)
            if response and response.config_options:  # another model may have other efforts
                options = response.config_options

    if turn.mode != "agent":
        if (option := offered("mode")) and (choice := _choice(option, _CAREFUL_MODES)):
            await choose(option, choice.value)
        elif session.modes and (mode := _careful_mode(session.modes)) != session.modes.current_mode_id:
            await agent.set_session_mode(session_id=session_id, mode_id=mode)
    if (option := offered("model")) and not (turn.model and call.model_flag):
        if choice := _choice(option, [turn.model or option.current_value]):
            await choose(option, choice.value)
            call.stream.model = choice.value if _MODEL_NAME.fullmatch(choice.value) else choice.name
        elif turn.model:
            advice = f"Use one of: {listing([each.value for each in _choices(option)], 20)}"
            raise call.failure(CliError(f"it has no model `{turn.model}`", kind="rejected", advice=advice))
    if (option := offered("thought_level")) and (choice := _choice(option, [turn.effort or ""])):
        await choose(option, choice.value)


def _careful_mode(modes: schema.SessionModeState) -> str:
    """Return the strictest of the careful modes that is offered, or else the current mode."""
    offered = {mode.id for mode in modes.available_modes}
    return next((mode for mode in _CAREFUL_MODES if mode in offered), modes.current_mode_id)


def _choices(option: schema.SessionConfigOptionSelect) -> list[schema.SessionConfigSelectOption]:
    return [
        choice
        for each in option.options
        for choice in (each.options if isinstance(each, schema.SessionConfigSelectGroup) else [each])
    ]


def _choice(
    option: schema.SessionConfigOptionSelect, wanted: Sequence[str]
) -> schema.SessionConfigSelectOption | None:
    """Return the first of the wanted choices that is offered, by its value or its name."""
    choices = _choices(option)
    return next(
        (each for name in wanted for each in choices if name and name in (each.value, each.name)), None
    )
