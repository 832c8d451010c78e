"""One run of a pipeline."""

from functools import partial
from typing import Any

from roundtable.workflows.pipeline import runner as pipeline
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable_actors.runners.base import Conductor
from roundtable_supervisor.client import Client


class PipelineConductor(Conductor):
    def __init__(self, client: Client, spec: dict[str, Any], epoch: str) -> None:
        run = PipelineSpec.model_validate(spec)
        super().__init__(client, run, epoch, partial(pipeline.conduct, run))
