"""One debate."""

from functools import partial
from typing import Any

from roundtable.workflows.debate import runner as debate
from roundtable.workflows.debate.prompts import PROMPTS
from roundtable.workflows.debate.spec import DebateSpec
from roundtable_actors.runners.base import Conductor
from roundtable_supervisor.client import Client

PROMPTS.precompile(*(f"{name}.md" for name in ("opening", "heading", "debater", "observer", "summary")))


class DebateConductor(Conductor):
    def __init__(self, client: Client, spec: dict[str, Any], epoch: str) -> None:
        run = DebateSpec.model_validate(spec)
        super().__init__(client, run, epoch, partial(debate.conduct, run))
