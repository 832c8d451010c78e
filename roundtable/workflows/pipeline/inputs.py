"""Where a pipeline's configuration comes from: a project file, or a `roundtable do` task at a root."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.config.document import Document
from roundtable.config.load import load_policy, load_project, validated
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.schema import Agent, Project, ProjectFile
from roundtable.config.task import TaskChoices, load_task_config
from roundtable.config.task_seats import pipeline_agents
from roundtable.core.text import well_formed
from roundtable.providers import cli_for
from roundtable.store.project_folder import ProjectFolder


@dataclass(frozen=True)
class PipelineInput:
    """A pipeline's configuration, with what its preflight must know of where that came from."""

    config: ProjectFile
    document: Document  # for locating errors
    folder: ProjectFolder  # where its runs are kept
    base: Path  # where relative paths start
    own_files: list[Path]  # they never enter the run's commit
    task: TaskChoices | None = None
    project_file: Path | None = None  # its own name may be a link, at which relative paths start


def from_file(path: Path, env: Mapping[str, str]) -> PipelineInput:
    """Read a project file."""
    document = Document(path, env)
    config = load_project(document, env)
    folder = ProjectFolder(config.runs_dir / config.project.name)
    base = path.absolute().parent
    return PipelineInput(config, document, folder, base, [path.resolve()], None, base.resolve() / path.name)


def from_task(root: Root, env: Mapping[str, str], choices: TaskChoices) -> PipelineInput:
    """Make the configuration of a `do` run. The task is its one requirement, under a one-line objective."""
    config, document = load_task_config(root, env, choices)
    project = Project(
        **dict(config.tooling),
        name=well_formed(root.path.name).lstrip(".")[:50] or "project",
        objective=title_of(choices.text),
        requirements=[choices.text],
        repo=root.path,
        base_ref=choices.start,
        include_uncommitted=choices.include_uncommitted,
        secrets_allowed_in=load_policy(root, env).secrets_allowed_in,
    )
    providers = config.all_providers
    agents = {
        role: agent
        if role in ("engineer", "test_writer")
        else _reading_if_it_can(agent, providers[agent.provider])
        for role, agent in pipeline_agents(config, choices).items()
    }
    shared = {key: value for key, value in config if key in ProjectFile.model_fields}
    keys = shared | {"project": project, "providers": providers, "agents": agents}
    own_files = [root.own_folder, *root.database_files]
    project_file = validated(document, ProjectFile, keys)
    project_file.add_token_names(config.token_names)
    return PipelineInput(project_file, document, root.folder, root.path, own_files, choices)


def title_of(task: str) -> str:
    """Return a task's first line that has a word, without the marks of a Markdown heading."""
    lines = (line for line in task.splitlines() if re.search(r"\w", line))
    return re.sub(r"^#+ ", "", next(lines, task).strip())


def _reading_if_it_can(agent: Agent, provider: Provider) -> Agent:
    """Let an agent whose mode is not set read the repository, if its CLI can be kept from writing."""
    can_read = agent.mode == "auto" and provider.has_tools and cli_for(provider).reads_by_default()
    return agent.model_copy(update={"mode": "read"}) if can_read else agent
