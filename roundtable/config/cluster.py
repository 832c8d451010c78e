"""Describes the cluster that runs a run's jobs, and what its nodes need in order to run them."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel, ConfigDict, Field

from roundtable.config import placement, schema
from roundtable.config.provider import Provider


class JobConfig(BaseModel):
    """The settings that are sent with every job, so that a node works as this machine would."""

    model_config = ConfigDict(hide_input_in_errors=True)

    sandbox: placement.Sandbox  # its `kind` is always set
    tooling: schema.Tooling
    copies: list[str]  # the paths that `copy_files` matches
    key_names: list[str]  # the names of the variables that hold API keys


class Cluster(BaseModel):
    """How to reach a cluster, and the settings for its jobs."""

    model_config = ConfigDict(hide_input_in_errors=True)

    settings: placement.Executor
    variables: dict[str, str] = Field(repr=False)  # RAY_* variables, which are not sent to nodes
    job_config: JobConfig


class Needs(BaseModel):
    """What a run requires of the machines that do its jobs."""

    model_config = ConfigDict(hide_input_in_errors=True)

    providers: dict[str, Provider]
    runs_commands: bool = False  # it runs the project's set-up or tests
    uses_table_tools: bool = False  # its CLI seats are given the table's MCP tools

    @property
    def uses_sandbox(self) -> bool:
        """Whether the run starts any program that belongs in the sandbox. API seats start none."""
        return self.runs_commands or any(provider.has_tools for provider in self.providers.values())


def cluster_for(
    config: schema.RunConfig, sandbox_kind: str, env: Mapping[str, str], copies: Collection[str] = ()
) -> Cluster | None:
    """Return the cluster that the configuration names, or None if jobs run on this machine."""
    if config.executor.kind == "local":
        return None
    job_config = JobConfig(
        sandbox=config.sandbox.model_copy(update={"kind": sandbox_kind}),
        tooling=config.tooling,
        copies=list(copies),
        key_names=sorted(config.key_names),
    )
    variables = {name: value for name, value in env.items() if name.startswith("RAY_")}
    return Cluster(settings=config.executor, variables=variables, job_config=job_config)
