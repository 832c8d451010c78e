"""`roundtable doctor [FILE] [--root DIR]`"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, root_option, say, show, show_json
from roundtable.config.cluster import Needs, cluster_for
from roundtable.config.load import load_policy, load_root_config, secrets_at
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor, command_environment
from roundtable.doctor.finding import Finding
from roundtable.doctor.programs import examine_container_engine, examine_git, examine_sandbox, examine_tests
from roundtable.doctor.providers import examine_all, usual_providers
from roundtable.doctor.test_detection import Runner, detect_runner
from roundtable.executors.ray.cluster_health import check_cluster
from roundtable.sandbox import SandboxConfig, sandbox_config
from roundtable.store.database import Reader
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable.workflows.team.preflight import needs_of_a_team

_MARKS = {"ok": "✓", "warning": "!", "problem": "✗"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@root_option
@json_option
def doctor(file: Path | None, root: Root, as_json: bool) -> int:
    """Check the providers, git, the container engine and the test command. No model is called.

    With FILE, check what that project needs; else what the root's team needs, if it has one. What would
    run in a sandbox is checked from inside it, and a cluster on each of its nodes.
    Exits 1 if something stands in the way of a run.
    """
    env = environment()
    redact = Redactor(secrets_at(root, env))
    findings = [examine_git(env)]
    findings += (
        _for_project(PipelinePreflight(file, env, say, fetch_models=False), env)
        if file
        else _for_root(root, env)
    )
    healthy = all(finding.status != "problem" for finding in findings)
    if as_json:
        show_json({"ok": healthy, "checks": redact.everywhere([asdict(finding) for finding in findings])})
    else:
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            fix = f"\n  {'':<{width}}  fix: {finding.fix}" if finding.fix else ""
            show(redact(f"{_MARKS[finding.status]} {finding.name:<{width}}  {finding.detail}{fix}"))
    return 0 if healthy else 1


def _for_root(root: Root, env: Mapping[str, str]) -> list[Finding]:
    config, _ = load_root_config(root, env)
    sandbox = sandbox_config(config.sandbox, "container", env, root.folder)
    if config.executor.kind != "local":
        return _for_a_roots_cluster(root, config, env)
    if config.seats:
        return _for_team(root, config, sandbox, env)
    is_chosen = config.sandbox.model_fields_set and not sandbox.is_host
    return [
        _not_needed(examine_sandbox(sandbox)) if is_chosen else _engine(env),
        *_for_machine(root.path, env),
    ]


def _for_a_roots_cluster(root: Root, config: RootConfig, env: Mapping[str, str]) -> list[Finding]:
    needs = Needs(providers=config.providers_of(config.agents.values()), uses_table_tools=True)
    if config.seats:
        needs = needs_of_a_team(config, load_policy(root, env))
    sandbox = sandbox_config(config.sandbox, "container" if config.seats else "host", env, root.folder)
    cluster = cluster_for(config, sandbox.kind, env)
    assert cluster
    return check_cluster(cluster, needs, env, Redactor(secrets_at(root, env)), is_thorough=True)


def _for_team(
    root: Root, config: RootConfig, sandbox: SandboxConfig, env: Mapping[str, str]
) -> list[Finding]:
    needs = needs_of_a_team(config, load_policy(root, env))
    providers, runs_tests = needs.providers, needs.runs_commands
    place = _engine(env) if sandbox.is_host else examine_sandbox(sandbox)
    if place.status == "problem":
        return [
            place if needs.uses_sandbox else _not_needed(place),
            *examine_all(_outside_any_sandbox(providers), env),
        ]
    runner = Runner(config.test_command, config.setup_command, config.python)
    tests = examine_tests(runner, root.path, command_environment(env, config.env, config.key_names), sandbox)
    return [place, tests if runs_tests else _not_needed(tests), *examine_all(providers, env, sandbox)]


def _for_machine(folder: Path, env: Mapping[str, str]) -> list[Finding]:
    """One usable provider is enough."""
    providers = examine_all(usual_providers(env), env)
    if any(finding.status != "problem" for finding in providers):
        providers = list(map(_not_needed, providers))
    tests = examine_tests(detect_runner(folder, env), folder, command_environment(env, {}, ()))
    return [_not_needed(tests), *providers]


def _on_this_machine(preflight: PipelinePreflight, env: Mapping[str, str]) -> list[Finding]:
    config, project, sandbox = preflight.config, preflight.config.project, preflight.sandbox
    place = _engine(env) if sandbox.is_host else examine_sandbox(sandbox)
    if place.status == "problem":
        return [place]
    runner = Runner(project.test_command, project.setup_command, project.python)
    tests = examine_tests(
        runner, project.repo, command_environment(env, project.env, config.key_names), sandbox
    )
    findings = [place, tests if config.writes_code else _not_needed(tests)]
    for finding in examine_all(config.providers, env, sandbox):
        findings.append(finding if finding.name in config.used_providers else _not_needed(finding))
    return findings


def _for_project(preflight: PipelinePreflight, env: Mapping[str, str]) -> list[Finding]:
    if preflight.cluster:
        findings = check_cluster(
            preflight.cluster, preflight.needs, env, Redactor(preflight.secrets), is_thorough=True
        )
    else:
        findings = _on_this_machine(preflight, env)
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


def _not_needed(finding: Finding) -> Finding:
    return replace(finding, status="warning") if finding.status == "problem" else finding
