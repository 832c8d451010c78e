"""Works out a run's sandbox, cluster, variables and secrets from its configuration and the environment."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from roundtable.checks.baseline import NO_TESTS
from roundtable.checks.suite import SuiteRun
from roundtable.config.cluster import Cluster, Needs, cluster_for
from roundtable.config.document import Document
from roundtable.config.load import prices_named_in, secrets_of
from roundtable.config.notify import NotifySetup
from roundtable.config.schema import RunConfig, Tooling
from roundtable.core.secrets import Redactor, command_environment, find_secrets
from roundtable.doctor.detection import detected
from roundtable.executors.ray.cluster_health import require_healthy
from roundtable.providers.request_factory import RequestFactory
from roundtable.providers.turn import Place, Turn
from roundtable.sandbox import Kind, SandboxConfig, check_sandbox, sandbox_config
from roundtable.store.project_folder import ProjectFolder
from roundtable.workspace.copies import last_changes
from roundtable.workspace.workspace import Workspace

# The keys that say how results are judged, delivered or shared. Any other key may change a test's result.
_NOT_INPUTS = {
    "test_gate",
    "test_retries",
    "allow_test_changes",
    "allow_broken_baseline",
    "git",
    "share_setup",
}


class TestSetup(BaseModel):
    """A project's set-up and test commands, with the files, variables, sandbox and cluster that they use."""

    model_config = ConfigDict(hide_input_in_errors=True)

    tooling: Tooling
    copies: list[str]  # the files that `copy_files` names, as paths from the top of the checkout
    env: dict[str, str]  # without API keys
    sandbox: SandboxConfig
    cluster: Cluster | None  # None if the commands run on this machine

    def at(self, workspace: Workspace, commit: str) -> Self:
        """Return a copy with the commands that the user left out detected from a commit's files."""
        tooling = detected(self.tooling, workspace.objects, commit, workspace.source, self.env)
        return self.model_copy(update={"tooling": tooling})

    def for_change(self, workspace: Workspace, start: str, change: str) -> tuple[Self, SuiteRun | None]:
        """Return the commands that judge a change, and the start's test run if that is known to be empty.

        They are the start's commands. Only if the start has no test runner may the change bring one.
        """
        setup = self.at(workspace, start)
        return (setup, None) if setup.tooling.test_command else (self.at(workspace, change), NO_TESTS)

    def given_to(self, place: Place, turn: Turn) -> Place:
        """Return a seat's place, with what it needs to run the tests if it edits the files."""
        if turn.mode != "agent":
            return place
        return place.model_copy(update={"tooling": self.tooling.plain, "test_env": self.env})

    def inputs(self, checkout: Path | None) -> dict[str, Any]:
        """Return all that bears on a test's result, apart from the code.

        A result may be used again only while these are the same. `checkout` holds the copied files.
        """
        return {
            **self.tooling.plain.model_dump(mode="json", exclude=_NOT_INPUTS),
            "copied_files": last_changes(checkout, self.copies) if checkout else {},
            "sandbox": self.sandbox.model_dump(
                mode="json", include={"kind", "image", "allow_hosts", "memory_bytes", "cpus", "pids"}
            ),
            "executor": self.cluster and self.cluster.settings.model_dump(mode="json"),
        }


class RunEnvironment:
    """The sandbox, cluster, variables and secrets of a run. Pipelines, debates and teams all use it.

    Creating it starts no process and writes no file.
    """

    def __init__(
        self,
        config: RunConfig,
        document: Document,
        env: Mapping[str, str],
        folder: ProjectFolder,
        *,
        default_sandbox: Kind,
    ) -> None:
        self._config, self._document, self._env = config, document, env
        self.sandbox = sandbox_config(config.sandbox, default_sandbox, env, folder)
        self.secrets = secrets_of(config, env)
        self.copies: list[str] = []

    def add_copies(self, copies: list[str], secrets: Mapping[str, str]) -> None:
        """Record the files that workspaces copy from the checkout, and the secrets that those hold."""
        self.copies = copies
        self.secrets = {**secrets, **self.secrets}

    @property
    def cluster(self) -> Cluster | None:
        """The Ray cluster that does the jobs, or None if this machine does."""
        return cluster_for(self._config, self.sandbox.kind, self._env, self.copies)

    @property
    def git_env(self) -> dict[str, str]:
        """The variables for Roundtable's own git commands: the user's, without API keys."""
        return command_environment(self._env, {}, self._config.key_names)

    @property
    def test_setup(self) -> TestSetup:
        tooling = self._config.tooling
        env = self._without_forge_token(command_environment(self._env, tooling.env, self._config.key_names))
        return TestSetup(
            tooling=tooling, copies=self.copies, env=env, sandbox=self.sandbox, cluster=self.cluster
        )

    def notify_setup(self, folder: Path) -> NotifySetup:
        """Return how the user is notified of the run. Their command starts in `folder`."""
        return NotifySetup.of(self._config.notify, folder, self._env, self._config.key_names)

    def require_ready(self, needs: Needs) -> list[str]:
        """Raise `ConfigError` unless the cluster, or this machine's sandbox, can do what the run needs.

        Return warnings for the run to show.
        """
        if cluster := self.cluster:
            with self._document.errors_at("executor"):
                return require_healthy(cluster, needs, self._env, Redactor(self.secrets))
        elif needs.uses_sandbox:
            with self._document.errors_at("sandbox", "kind"):
                return check_sandbox(self.sandbox)
        return []

    def request_factory(
        self, folder: Path, say: Callable[[str], None], *, fetch_models: bool = True
    ) -> RequestFactory:
        """Return the factory of the seats' request templates. Relative paths start at `folder`."""
        providers, without_token = self._config.all_providers, self._without_forge_token
        # A provider's own key stays, since GitHub serves models for the same token.
        key_names = {each.api_key_env for each in providers.values()}
        keys = {name: value for name, value in self._env.items() if name in key_names}
        return RequestFactory(
            providers={
                name: each.model_copy(update={"env": without_token(each.env)}) if each.env else each
                for name, each in providers.items()
            },
            prices=prices_named_in(self._document, self._config.pricing, self._env),
            env=without_token(self._env) | keys,
            folder=folder,
            say=say,
            fetch_models=fetch_models,
            sandbox=self.sandbox,
            cluster=self.cluster,
        )

    def _without_forge_token(self, variables: Mapping[str, str]) -> dict[str, str]:
        names = self._config.token_names
        tokens = find_secrets(((name, self._env.get(name, "")) for name in names), names)
        return {name: value for name, value in variables.items() if not any(each in value for each in tokens)}
