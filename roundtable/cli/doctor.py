"""`roundtable doctor [FILE] [--root DIR]`"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, root_option, say, show, show_json
from roundtable.config.load import load_policy, load_root_config, secrets_at
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import Provider
from roundtable.errors import RoundtableError
from roundtable.keys import Redactor, command_environment
from roundtable.onboarding.finding import Finding
from roundtable.onboarding.providers import examine_all, usual_providers
from roundtable.onboarding.runners import Runner, detect_runner
from roundtable.onboarding.tools import examine_container_engine, examine_git, examine_sandbox, examine_tests
from roundtable.pipeline.preflight import Preflight
from roundtable.root import Root
from roundtable.sandbox import Cell, cell_for
from roundtable.store.database import Reader

_MARKS = {"ok": "✓", "warning": "!", "problem": "✗"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@root_option
@json_option
def doctor(file: Path | None, root: Root, as_json: bool) -> int:
    """Check the providers, git, the container engine and the test command. No model is called.

    With FILE, check what that project needs; else what the root's team needs, if it has one. What would
    run in a sandbox is checked from inside it. Exits 1 if something stands in the way of a run.
    """
    env = environment()
    redact = Redactor(secrets_at(root, env))
    findings = [examine_git(env)]
    findings += (
        _for_project(Preflight(file, env, say, fetch_models=False), env) if file else _for_root(root, env)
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
    cell = cell_for(config.sandbox, "container", env, root.folder)
    if config.seats:
        return _for_team(root, config, cell, env)
    is_chosen = config.sandbox.model_fields_set and not cell.is_host
    return [_not_needed(examine_sandbox(cell)) if is_chosen else _engine(env), *_for_machine(root.path, env)]


def _for_team(root: Root, config: RootConfig, cell: Cell, env: Mapping[str, str]) -> list[Finding]:
    members = [config.agents[key] for _, key in config.seats.values()]
    names = filter(None, (name for member in members for name in (member.provider, member.fallback)))
    providers = {name: config.all_providers[name] for name in names}
    runs_tests = load_policy(root, env).tests_required
    place = _engine(env) if cell.is_host else examine_sandbox(cell)
    if place.status == "problem":
        is_needed = runs_tests or providers != _outside_any_sandbox(providers)
        return [
            place if is_needed else _not_needed(place),
            *examine_all(_outside_any_sandbox(providers), env),
        ]
    runner = Runner(config.test_command, config.setup_command, config.python)
    tests = examine_tests(runner, root.path, command_environment(env, config.env, config.key_names), cell)
    return [place, tests if runs_tests else _not_needed(tests), *examine_all(providers, env, cell)]


def _for_machine(folder: Path, env: Mapping[str, str]) -> list[Finding]:
    """One usable provider is enough."""
    providers = examine_all(usual_providers(env), env)
    if any(finding.status != "problem" for finding in providers):
        providers = list(map(_not_needed, providers))
    tests = examine_tests(detect_runner(folder, env), folder, command_environment(env, {}, ()))
    return [_not_needed(tests), *providers]


def _for_project(preflight: Preflight, env: Mapping[str, str]) -> list[Finding]:
    config, project = preflight.config, preflight.config.project
    cell = cell_for(config.sandbox, "host", env, preflight.folder)
    place = _engine(env) if cell.is_host else examine_sandbox(cell)
    if place.status == "problem":
        return [place]
    runner = Runner(project.test_command, project.setup_command, project.python)
    tests = examine_tests(runner, project.repo, command_environment(env, project.env, config.key_names), cell)
    findings = [place, tests if config.writes_code else _not_needed(tests)]
    for finding in examine_all(config.providers, env, cell):
        findings.append(finding if finding.name in config.used_providers else _not_needed(finding))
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
    return {name: provider for name, provider in providers.items() if provider.type != "cli"}


def _not_needed(finding: Finding) -> Finding:
    return replace(finding, status="warning") if finding.status == "problem" else finding
