"""One run of a pipeline."""

from functools import partial
from typing import Any

from roundtable.pipeline import conduct as pipeline
from roundtable.pipeline.spec import RunSpec
from roundtable_actors.conductors.base import Conductor
from roundtable_supervisor.client import Client


class PipelineConductor(Conductor):
    def __init__(self, client: Client, spec: dict[str, Any], sitting: str) -> None:
        run = RunSpec.model_validate(spec)
        super().__init__(client, run, sitting, partial(pipeline.conduct, run))
