"""One debate."""

from functools import partial
from typing import Any

from roundtable.debate import conduct as debate
from roundtable.debate.spec import DebateSpec
from roundtable.templates import precompile
from roundtable_actors.conductors.base import Conductor
from roundtable_supervisor.client import Client

precompile(*(f"debate/{name}.md" for name in ("opening", "heading", "debater", "observer", "summary")))


class DebateConductor(Conductor):
    def __init__(self, client: Client, spec: dict[str, Any], sitting: str) -> None:
        run = DebateSpec.model_validate(spec)
        super().__init__(client, run, sitting, partial(debate.conduct, run))
