"""The cluster that a run's jobs go to, and what a node must know to do as this machine would."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel, ConfigDict, Field

from roundtable.config import placement, schema
from roundtable.config.provider import Provider


class JobConfig(BaseModel):
    """It goes into every job."""

    model_config = ConfigDict(hide_input_in_errors=True)

    sandbox: placement.Sandbox  # with its kind
    tooling: schema.Tooling
    copies: list[str]
    key_names: list[str]


class Cluster(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    settings: placement.Executor
    variables: dict[str, str] = Field(repr=False)  # Ray's own, such as its token. They stay on this machine
    recipe: JobConfig


class Needs(BaseModel):
    """What a run asks of the machines that do its jobs."""

    model_config = ConfigDict(hide_input_in_errors=True)

    providers: dict[str, Provider]
    runs_commands: bool = False
    uses_table_tools: bool = False  # whose tools its CLIs are given

    @property
    def uses_sandbox(self) -> bool:
        """API seats run no code."""
        return self.runs_commands or any(provider.has_tools for provider in self.providers.values())


def cluster_for(
    config: schema.RunConfig, sandbox_kind: str, env: Mapping[str, str], copies: Collection[str] = ()
) -> Cluster | None:
    """None stands for this machine."""
    if config.executor.kind == "local":
        return None
    recipe = JobConfig(
        sandbox=config.sandbox.model_copy(update={"kind": sandbox_kind}),
        tooling=config.tooling,
        copies=list(copies),
        key_names=sorted(config.key_names),
    )
    variables = {name: value for name, value in env.items() if name.startswith("RAY_")}
    return Cluster(settings=config.executor, variables=variables, recipe=recipe)
