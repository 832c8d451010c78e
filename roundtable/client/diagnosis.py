"""Chooses and runs the checks of `roundtable doctor`, for a project file or for a root.

The single checks are in `doctor/`. They are combined here because that needs the workflows and the cluster.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from roundtable.config.cluster import Needs, cluster_for
from roundtable.config.load import load_merged_config, load_policy, load_root_config, secrets_at
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor, command_environment
from roundtable.doctor.detection import detected_on_disk
from roundtable.doctor.finding import Finding
from roundtable.doctor.programs import examine_container_engine, examine_git, examine_sandbox, examine_tests
from roundtable.doctor.providers import examine_all, usual_providers
from roundtable.executors.ray.cluster_health import check_cluster
from roundtable.notifications.findings import examine_notify
from roundtable.sandbox import SandboxConfig, sandbox_config
from roundtable.store.database import Reader, require_sqlite
from roundtable.workflows.pipeline.inputs import from_file
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable.workflows.team.preflight import team_needs


def diagnose(
    file: Path | None, root: Root, env: Mapping[str, str], say: Callable[[str], None]
) -> list[Finding]:
    """Check what a run of the project `file` needs or, with no file, what the root needs."""
    git = examine_git(env)
    try:
        require_sqlite()
    except RoundtableError as error:
        return [git, Finding.from_error("sqlite", error)]
    if file:
        preflight = PipelinePreflight(from_file(file, env), env, say, fetch_models=False)
        return [git, *_for_project(preflight, env), *examine_notify(preflight.config.notify, env)]
    return [git, *_for_root(root, env), *examine_notify(load_merged_config(root, env)[0].notify, env)]


def _for_root(root: Root, env: Mapping[str, str]) -> list[Finding]:
    config, _ = load_root_config(root, env)
    sandbox = sandbox_config(config.sandbox, "container", env, root.folder)
    if config.executor.kind != "local":
        return _for_cluster(root, config, env)
    if config.seats:
        return _for_team(root, config, sandbox, env)
    is_configured = config.sandbox.model_fields_set and not sandbox.is_host
    return [
        _optional(examine_sandbox(sandbox)) if is_configured else _engine(env),
        *_for_machine(root.path, config, env),
    ]


def _for_cluster(root: Root, config: RootConfig, env: Mapping[str, str]) -> list[Finding]:
    needs = Needs(providers=config.providers_of(config.agents.values()), uses_table_tools=True)
    if config.seats:
        needs = team_needs(config, load_policy(root, env))
    sandbox = sandbox_config(config.sandbox, "container" if config.seats else "host", env, root.folder)
    cluster = cluster_for(config, sandbox.kind, env)
    assert cluster
    return check_cluster(cluster, needs, env, Redactor(secrets_at(root, env)), is_thorough=True)


def _for_team(
    root: Root, config: RootConfig, sandbox: SandboxConfig, env: Mapping[str, str]
) -> list[Finding]:
    needs = team_needs(config, load_policy(root, env))
    providers, runs_tests = needs.providers, needs.runs_commands
    isolation = _engine(env) if sandbox.is_host else examine_sandbox(sandbox)
    if isolation.status == "problem":
        return [
            isolation if needs.uses_sandbox else _optional(isolation),
            *examine_all(_outside_any_sandbox(providers), env),
        ]
    tooling = detected_on_disk(config, root.path, env)
    tests = examine_tests(tooling, root.path, command_environment(env, config.env, config.key_names), sandbox)
    return [isolation, tests if runs_tests else _optional(tests), *examine_all(providers, env, sandbox)]


def _for_machine(folder: Path, config: RootConfig, env: Mapping[str, str]) -> list[Finding]:
    """Check this machine, for a root that configures no team. One usable provider is enough."""
    providers = examine_all(usual_providers(env), env)
    if any(finding.status != "problem" for finding in providers):
        providers = list(map(_optional, providers))
    tests = examine_tests(detected_on_disk(config, folder, env), folder, command_environment(env, {}, ()))
    return [_optional(tests), *providers]


def _for_local_project(preflight: PipelinePreflight, env: Mapping[str, str]) -> list[Finding]:
    config, project, sandbox = preflight.config, preflight.config.project, preflight.environment.sandbox
    isolation = _engine(env) if sandbox.is_host else examine_sandbox(sandbox)
    if isolation.status == "problem":
        return [isolation]
    tooling = detected_on_disk(project, project.repo, env)
    tests = examine_tests(
        tooling, project.repo, command_environment(env, project.env, config.key_names), sandbox
    )
    findings = [isolation, tests if config.writes_code else _optional(tests)]
    for finding in examine_all(config.providers, env, sandbox):
        findings.append(finding if finding.name in config.used_providers else _optional(finding))
    return findings


def _for_project(preflight: PipelinePreflight, env: Mapping[str, str]) -> list[Finding]:
    if cluster := preflight.environment.cluster:
        findings = check_cluster(
            cluster, preflight.needs, env, Redactor(preflight.environment.secrets), is_thorough=True
        )
    else:
        findings = _for_local_project(preflight, env)
    if any(finding.status == "problem" for finding in findings):
        return findings  # the preflight would only say the first of these again
    try:
        Reader(preflight.folder.database).verify()
        warnings = preflight.spec("doctor").warnings
    except RoundtableError as error:
        return [*findings, Finding("project", "problem", str(error))]
    return findings + [Finding("project", "warning", warning) for warning in warnings]


def _engine(env: Mapping[str, str]) -> Finding:
    return examine_container_engine(command_environment(env, {}, ()))


def _outside_any_sandbox(providers: Mapping[str, Provider]) -> dict[str, Provider]:
    return {name: provider for name, provider in providers.items() if not provider.has_tools}


def _optional(finding: Finding) -> Finding:
    """Turn a problem into a warning, for something that the run does not need."""
    return replace(finding, status="warning") if finding.status == "problem" else finding
