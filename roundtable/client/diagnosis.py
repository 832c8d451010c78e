"""Chooses and runs the checks of `roundtable doctor`, for a project file or for a root.

The single checks are in `doctor/`. They are combined here because that needs the workflows and the cluster.
"""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from roundtable.client.launch import table
from roundtable.client.launch.choices_in_words import seats_and_sandbox
from roundtable.client.launch.task import TaskRequest, preflight_task
from roundtable.config.cluster import Needs, cluster_for
from roundtable.config.load import load_merged_config, load_policy, load_root_config, secrets_at
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import Redactor, command_environment
from roundtable.doctor.detection import detected_on_disk
from roundtable.doctor.detection.survey import files_of
from roundtable.doctor.finding import Finding
from roundtable.doctor.forge import examine_forge
from roundtable.doctor.programs import examine_container_engine, examine_git, examine_sandbox, examine_tests
from roundtable.doctor.providers import examine_all, usual_providers
from roundtable.doctor.sandboxes import strongest_sandbox
from roundtable.executors.ray.cluster_health import check_cluster
from roundtable.notifications.findings import examine_notify
from roundtable.repo.trust import require_trust
from roundtable.sandbox import Kind, SandboxConfig, sandbox_config
from roundtable.store.database import Reader, require_sqlite
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.pipeline.inputs import from_file
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workflows.team.preflight import team_needs
from roundtable.workspace.source import require_repository

_ANY_TASK = "Check that a run would start"


def diagnose(
    file: Path | None, root: Root, env: Mapping[str, str], say: Callable[[str], None], *, trust: bool = False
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
    findings = [*_for_root(root, env, trust), *examine_forge(root, env)]
    return [git, *findings, *examine_notify(load_merged_config(root, env)[0].notify, env)]


def _for_root(root: Root, env: Mapping[str, str], trust: bool) -> list[Finding]:
    """Check the team of the root's config.yaml or, if it has none, `do` and `do --team`."""
    config, _ = load_root_config(root, env)
    if trust:
        require_trust(root, env, trust=True)
    if config.seats:
        return _for_team(root, config, env)
    if config.executor.kind != "local":
        needs = Needs(providers=config.providers_of(config.agents.values()), uses_table_tools=True)
        return _for_cluster(root, config, needs, "host", env)
    try:
        require_repository(root.path, env)
    except RoundtableError as error:  # debates work here, and so does a project file
        return [*_for_machine(root, config, env), _optional(Finding.from_error("do", error))]
    return _for_tasks(root, config, env)


def _for_cluster(
    root: Root, config: RootConfig, needs: Needs, default_sandbox: Kind, env: Mapping[str, str]
) -> list[Finding]:
    cluster = cluster_for(config, config.sandbox.kind or default_sandbox, env)
    assert cluster
    return check_cluster(cluster, needs, env, Redactor(secrets_at(root, env)), is_thorough=True)


def _for_team(root: Root, config: RootConfig, env: Mapping[str, str]) -> list[Finding]:
    needs, kind, notes = team_needs(config, load_policy(root, env)), config.sandbox.kind, []
    if config.executor.kind != "local":
        findings = _for_cluster(root, config, needs, "container", env)
    else:
        if not kind and needs.uses_sandbox:
            with contextlib.suppress(ConfigError):  # then the checks below say what a container lacks
                files = files_of(root.path, env, committed=False)
                kind, passed_over = strongest_sandbox(root, config, needs, files, env)
                notes = [_not_in_a_container(reason) for reason in passed_over.values()]
        sandbox = sandbox_config(config.sandbox, kind or "container", env, root.folder)
        findings = _in_sandbox(root, config, needs, sandbox, env)
    if _has_a_problem(findings):
        return findings  # the preflight would only say the first of these again
    return [*findings, *notes, _team_would_start(root, config, env, by_task=bool(notes))]


def _not_in_a_container(reason: str) -> Finding:
    detail = f"`do --team` takes bubblewrap, but `run` needs a container unless sandbox.kind is set: {reason}"
    return Finding("containers", "warning", detail)


def _team_would_start(root: Root, config: RootConfig, env: Mapping[str, str], *, by_task: bool) -> Finding:
    """Run the preflight of `run`, with --auto if the team has a chair, or else that of `do --team`."""
    if by_task:
        return _task_would_start(root, env, team=True)[0]
    has_a_chair = any(role == "chair" for role, _ in config.seats.values())
    request = table.TableRequest(goal=_ANY_TASK, auto=has_a_chair, fetch_models=False)
    name = "run --auto" if has_a_chair else "run"
    try:
        table.prepare(root, env, request, _say_nothing)
    except RoundtableError as error:
        return Finding.from_error(name, error)
    return Finding(name, "ok", "would start")


def _in_sandbox(
    root: Root, config: RootConfig, needs: Needs, sandbox: SandboxConfig, env: Mapping[str, str]
) -> list[Finding]:
    isolation = _engine(env) if sandbox.is_host else examine_sandbox(sandbox)
    if isolation.status == "problem":
        return [
            isolation if needs.uses_sandbox else _optional(isolation),
            *examine_all(_outside_any_sandbox(needs.providers), env),
        ]
    tooling = detected_on_disk(config, root.path, env)
    tests = examine_tests(tooling, root.path, command_environment(env, config.env, config.key_names), sandbox)
    return [
        isolation,
        tests if needs.runs_commands else _optional(tests),
        *examine_all(needs.providers, env, sandbox),
    ]


def _for_tasks(root: Root, config: RootConfig, env: Mapping[str, str]) -> list[Finding]:
    """Check a repository with no team. `do` must be able to start, and `do --team` need not."""
    task, spec = _task_would_start(root, env, team=False)
    if not spec:
        return [*_for_machine(root, config, env), task]
    assert isinstance(spec, PipelineSpec)
    seated = _for_seats(spec, root, env)
    names = {finding.name for finding in seated}
    others = {name: each for name, each in usual_providers(env).items() if name not in names}
    findings = [*seated, *map(_optional, examine_all(others, env))]
    if _has_a_problem(findings):
        return findings
    return [*findings, task, _optional(_task_would_start(root, env, team=True)[0])]


def _task_would_start(root: Root, env: Mapping[str, str], *, team: bool) -> tuple[Finding, RunSpec | None]:
    """Run the preflight of `do`, and return what it chose with its spec, or else why it refused."""
    name, request = "do --team" if team else "do", TaskRequest(text=_ANY_TASK, team=team)
    try:
        launch, _ = preflight_task(root, env, request, _say_nothing, fetch_models=False)
    except RoundtableError as error:
        return Finding.from_error(name, error), None
    return Finding(name, "ok", f"would start {seats_and_sandbox(launch.spec)}"), launch.spec


def _for_seats(spec: PipelineSpec, root: Root, env: Mapping[str, str]) -> list[Finding]:
    """Check what a pipeline's preflight leaves to the run: its seats' logins, and its test command."""
    setup = spec.test_setup
    providers = {turn.provider_name: turn.provider for turns in spec.templates.values() for turn in turns}
    return [
        _engine(env) if setup.sandbox.is_host else examine_sandbox(setup.sandbox),
        examine_tests(detected_on_disk(setup.tooling, root.path, env), root.path, setup.env, setup.sandbox),
        *examine_all(providers, env, setup.sandbox),
    ]


def _for_machine(root: Root, config: RootConfig, env: Mapping[str, str]) -> list[Finding]:
    """Check this machine, where there is no run to check. One usable provider is enough."""
    sandbox = sandbox_config(config.sandbox, "host", env, root.folder)
    providers = examine_all(usual_providers(env), env)
    if any(finding.status != "problem" for finding in providers):
        providers = list(map(_optional, providers))
    tooling = detected_on_disk(config, root.path, env)
    return [
        _engine(env) if sandbox.is_host else _optional(examine_sandbox(sandbox)),
        _optional(examine_tests(tooling, root.path, command_environment(env, {}, ()))),
        *providers,
    ]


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
    if _has_a_problem(findings):
        return findings  # the preflight would only say the first of these again
    try:
        Reader(preflight.folder.database).verify()
        warnings = preflight.spec("doctor").warnings
    except RoundtableError as error:
        return [*findings, Finding("project", "problem", str(error))]
    said = " ".join(finding.detail for finding in findings)
    return findings + [Finding("project", "warning", each) for each in warnings if each not in said]


def _has_a_problem(findings: list[Finding]) -> bool:
    return any(finding.status == "problem" for finding in findings)


def _say_nothing(_progress: str) -> None:
    """Drop a preflight's progress, which is about a run that will not be started."""


def _engine(env: Mapping[str, str]) -> Finding:
    return examine_container_engine(command_environment(env, {}, ()))


def _outside_any_sandbox(providers: Mapping[str, Provider]) -> dict[str, Provider]:
    return {name: provider for name, provider in providers.items() if not provider.has_tools}


def _optional(finding: Finding) -> Finding:
    """Turn a problem into a warning, for something that the run does not need."""
    return replace(finding, status="warning") if finding.status == "problem" else finding
