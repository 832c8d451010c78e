"""Chooses the strongest sandbox in which a project's team can work."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from roundtable.config.cluster import Needs
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import command_environment
from roundtable.doctor.detection.files import Files
from roundtable.doctor.detection.survey import Survey, survey
from roundtable.doctor.programs import examine_tests
from roundtable.providers import readiness
from roundtable.sandbox import Kind, SandboxConfig, check_sandbox, sandbox_config
from roundtable.sandbox.config import ALTERNATIVES

OR_THE_HOST = "Set up one of them, or add `--sandbox host` to let the agents and tests run as you"


class SandboxChoice(NamedTuple):
    """The sandbox that was chosen, and why each stronger one was not."""

    kind: Kind
    passed_over: dict[Kind, str]


def strongest_sandbox(
    root: Root,
    config: RootConfig,
    needs: Needs,
    files: Files,
    env: Mapping[str, str],
    advice: str = OR_THE_HOST,
) -> SandboxChoice:
    """Return a container if that has the seats' programs and the project's tools, or else bubblewrap.

    If neither works, raise `ConfigError` with what each lacks. The host is never chosen.
    """
    passed_over: dict[Kind, str] = {}
    kinds: tuple[Kind, ...] = ("container", "bubblewrap")
    for kind in kinds:
        project = survey(config, files, env, in_container=kind == "container")
        settings = config.sandbox.model_copy(update={"kind": kind})  # the configuration may name the host
        try:
            _require_fit(
                sandbox_config(settings, kind, env, root.folder), root.path, config, needs, project, env
            )
        except ConfigError as error:
            passed_over[kind] = str(error).replace(f", {ALTERNATIVES[kind]}", "")
        else:
            return SandboxChoice(kind, passed_over)
    reasons = "".join(f"\n  {kind}: {reason}" for kind, reason in passed_over.items())
    raise ConfigError(f"no sandbox works here for this project:{reasons}\n{advice}")


def _require_fit(
    sandbox: SandboxConfig,
    folder: Path,
    config: RootConfig,
    needs: Needs,
    project: Survey,
    env: Mapping[str, str],
) -> None:
    check_sandbox(sandbox)
    if needs.runs_commands:
        if sandbox.kind == "container" and project.needs_users_packages and not config.sandbox.image:
            raise ConfigError(
                f"the image {sandbox.image} lacks the project's Python packages",
                fix="install them in setup_command",
            )
        test_env = command_environment(env, config.env, config.key_names)
        if (tests := examine_tests(project.tooling, folder, test_env, sandbox)).status == "problem":
            raise ConfigError(tests.detail, fix=tests.fix)
    for provider in needs.providers.values():
        if provider.has_tools:
            readiness.require_installed(provider, env, sandbox)
