"""Checking a pipeline's configuration and building the pipeline's spec, before any model is called."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from roundtable.checks.imports import bypasses_import_guard
from roundtable.config.cluster import Needs
from roundtable.config.context_files import ContextFile, read_context_file
from roundtable.config.schema import PLANNING_ROLES, Agent, Mode, Role
from roundtable.core.errors import ConfigError
from roundtable.core.text import well_formed
from roundtable.executors.environment import RunEnvironment
from roundtable.providers import cli_for, readiness
from roundtable.providers.request_factory import price_warnings, small_model_warnings
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts.lineup import Lineup
from roundtable.workflows.pipeline.inputs import PipelineInput
from roundtable.workflows.pipeline.spec import PipelineSpec, engineers_home
from roundtable.workspace.branch import PREFIX
from roundtable.workspace.copies import files_to_copy, secrets_among
from roundtable.workspace.git import Git
from roundtable.workspace.source import Source, locate
from roundtable.workspace.workspace import Workspace


class PipelinePreflight:
    """Checks a pipeline's configuration, so that mistakes are found before a model is paid."""

    def __init__(
        self,
        given: PipelineInput,
        env: Mapping[str, str],
        say: Callable[[str], None],
        *,
        fetch_models: bool = True,
    ) -> None:
        self._env, self._say, self._fetch_models = env, say, fetch_models
        self._given, self._document = given, given.document
        self.config, self.folder = given.config, given.folder
        self.environment = RunEnvironment(
            self.config, self._document, env, self.folder, default_sandbox="host"
        )
        self._warnings: list[str] = []
        self._allowed_by_flag: list[str] = []
        self._caps_by_flag: dict[str, float] = {}

    def apply_flags(self, allowed: list[str], caps: dict[str, float]) -> None:
        """Add the values of --allow-test-changes to the project's, and put `caps` in place of its own."""
        self._allowed_by_flag, self._caps_by_flag = allowed, caps
        self.config.project.allow_test_changes.extend(allowed)
        self.config = self.config.model_copy(update={"budget": self.config.budget.with_caps(caps)})

    @property
    def needs(self) -> Needs:
        """What the run needs from the machines that do its jobs."""
        config = self.config
        sets_up = bool(config.project.setup_command) and not config.project.read_in_place
        providers = {name: config.providers[name] for name in config.used_providers}
        return Needs(providers=providers, runs_commands=config.writes_code or sets_up)

    def spec(self, run_id: str) -> PipelineSpec:
        """Return the spec of a new or resumed run. Raises `ConfigError` with the key that is wrong."""
        environment = self.environment
        self._require_programs()
        source = self._source()
        copies = self._copies(source)
        environment.add_copies(copies, secrets_among(source, copies))
        self._warnings += environment.require_ready(self.needs)
        self._require_providers()
        workspace = Workspace(
            run_id=run_id,
            run_folder=self.folder.path / run_id,
            path=self.folder.workspace(run_id, source.checkout, self._env),
            shared_folder=self.folder.shared(run_id, source.checkout, self._env),
            source=source,
            borrowed=environment.copies + self._own_files(source),
            env=environment.git_env,
        )
        context_files, (seats, lineup) = self._context_files(), self._seats()
        engineers = seats.get("engineer", []) + lineup.turns
        self._warn_of_gaps(seats | ({"engineer": engineers} if engineers else {}))
        for turn in (each for each in engineers if each.mode == "agent"):
            turn.home = engineers_home(workspace)
        return PipelineSpec(
            run_id=run_id,
            folder=self.folder,
            budget=self.config.budget,
            secrets=environment.secrets,
            notify=environment.notify_setup(self._given.base),
            warnings=list(dict.fromkeys(self._warnings)),
            config=self.config,
            seats=seats,
            lineup=lineup,
            context_files=context_files,
            workspace=workspace,
            test_setup=environment.test_setup,
            allowed_by_flag=self._allowed_by_flag,
            caps_by_flag=self._caps_by_flag,
            task=self._given.task,
            project_file=well_formed(str(file)) if (file := self._given.project_file) else None,
        )

    def _errors_at(self, *location: str | int) -> AbstractContextManager[None]:
        """Locate errors at a key. A root's config.yaml has the keys of `project` at its top."""
        is_at_the_top = self._given.task and location[0] == "project"
        return self._document.errors_at(*(location[1:] if is_at_the_top else location))

    def _require_programs(self) -> None:
        path, python = self._env.get("PATH", os.defpath), self.config.project.python
        if not shutil.which("git", path=path):
            raise ConfigError("git is not on PATH; install it")
        with self._errors_at("project", "python"):
            is_here = self.environment.sandbox.kind != "container" and not self.environment.cluster
            if python and is_here and not shutil.which(python, path=path):
                raise ConfigError(
                    f"there is no interpreter at {python}; paths are relative to the project file"
                )
        with self._errors_at("project", "test_command"):
            if self.config.project.repo and bypasses_import_guard(self.config.project.test_command):
                raise ConfigError(
                    "with -I, -E or `env -i`, Python could import the checkout's code in place of the "
                    "workspace's; remove that"
                )

    def _require_providers(self) -> None:
        if self.environment.cluster:  # its nodes have been checked, and this machine needs no provider
            return
        for name in self.config.used_providers:
            with self._errors_at("providers", name):
                readiness.require_usable(self.config.providers[name], self._env, self.environment.sandbox)

    def _source(self) -> Source:
        project = self.config.project
        with self._errors_at("project", "repo"):
            source = locate(project.repo, self._env)
            if (
                source.repository
                and source.checkout
                and Git(source.checkout, self._env).commit_id(f"refs/heads/{PREFIX}")
            ):
                raise ConfigError(
                    f"git cannot make {PREFIX}/RUN while a branch is named `{PREFIX}`; rename that"
                )
        with self._errors_at("project", "base_ref"):
            if project.base_ref and not (source.repository and source.checkout):
                raise ConfigError(f"{project.repo} is not a git repository with commits; remove this key")
            if (
                project.base_ref
                and source.checkout
                and not Git(source.checkout, self._env).commit_id(project.base_ref)
            ):
                raise ConfigError(
                    f"there is no branch or commit `{project.base_ref}`; see `git branch --all`"
                )
        return source

    def _copies(self, source: Source) -> list[str]:
        copies: list[str] = []
        for index, pattern in enumerate(self.config.project.copy_files):
            with self._errors_at("project", "copy_files", index):
                copies += files_to_copy(source, pattern)
        return copies

    def _own_files(self, source: Source) -> list[str]:
        """Return the paths of the test report and our own files, which never enter the run's commit."""
        report, top = self.config.project.test_report, source.checkout
        paths = [source.subfolder + str(Path(report))] if report else []
        ours = (file for file in self._given.own_files if top and file.is_relative_to(top))
        return paths + [os.path.relpath(file, top) for file in ours]

    def _context_files(self) -> list[ContextFile]:
        documents = list(self._given.task.context_files) if self._given.task else []
        for index, path in enumerate(self.config.project.context_files):
            with self._errors_at("project", "context_files", index):
                documents.append(read_context_file(path, self._warnings.append))
        return documents

    def _seats(self) -> tuple[dict[str, list[Turn]], Lineup]:
        skips_plan = self._given.task and self._given.task.skips_plan
        factory = self.environment.request_factory(
            self._given.base, self._say, fetch_models=self._fetch_models
        )
        seats: dict[str, list[Turn]] = {}
        lineup = Lineup()
        for role, agent in self.config.agents.items():
            if skips_plan and role in PLANNING_ROLES:
                continue
            with self._errors_at("agents", role):
                templates = partial(factory.templates, mode_on=partial(self._mode, role, agent))
                seats[role] = templates(agent)
                lineup = Lineup.of(agent, templates) if role == "engineer" else lineup
        return seats, lineup

    def _mode(self, role: Role, agent: Agent, provider_name: str) -> Mode:
        provider = self.config.providers[provider_name]
        has_tools = provider.has_tools
        if agent.mode == "auto":
            return "agent" if has_tools and role == "engineer" else "answer"
        if agent.mode != "answer" and not has_tools:
            self._warnings.append(f"{provider_name} has no tools, so as the {role} it works in answer mode")
            return "answer"
        if (
            agent.mode == "read"
            and self.config.project.read_in_place
            and not cli_for(provider).enforces_read_only
        ):
            if provider.cli == "generic":  # the user configured this command, so it is trusted
                self._warnings.append(f"nothing keeps {provider_name} from writing to the checkout")
            else:
                self._warnings.append(f"{provider_name} has no read-only mode, so it works in answer mode")
                return "answer"
        return agent.mode

    def _warn_of_gaps(self, seats: Mapping[str, list[Turn]]) -> None:
        """Warn of small models, unknown prices, and settings that make the run fail or skip steps."""
        config = self.config
        self._warnings += small_model_warnings(seats) + price_warnings(seats)
        needed: list[Role] = ["engineer", "validator"] if config.writes_code else []
        for role in needed:
            if role not in seats:
                self._warnings.append(
                    f"there is no {role} under `agents`, so the run will fail at that stage"
                )
        if config.writes_code and config.engineer_permission.workspace != "write":
            self._warnings.append("permissions.engineer.workspace is not `write`, so the run will fail there")
        if config.project.experiments and not config.writes_code:
            self._warnings.append("experiments run after the tests, so not below autonomy 2")
