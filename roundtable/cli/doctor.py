"""`roundtable doctor [FILE]`"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, say, show, show_json
from roundtable.errors import RoundtableError
from roundtable.keys import Redactor, command_environment, find_secrets
from roundtable.onboarding.finding import Finding
from roundtable.onboarding.providers import examine_all, usual_providers
from roundtable.onboarding.runners import Runner, detect_runner
from roundtable.onboarding.tools import examine_container_engine, examine_git, examine_tests
from roundtable.pipeline.preflight import Preflight
from roundtable.store.database import Reader

_MARKS = {"ok": "✓", "warning": "!", "problem": "✗"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@json_option
def doctor(file: Path | None, as_json: bool) -> int:
    """Check the providers, git, the container engine and the test command. No model is called.

    With FILE, check what that project needs. Exits 1 if something stands in the way of a run.
    """
    env = environment()
    redact = Redactor(find_secrets(env.items(), ()))
    findings = [examine_git(env), examine_container_engine(command_environment(env, {}, ()))]
    findings += (
        _for_project(Preflight(file, env, say, fetch_models=False), env) if file else _for_machine(env)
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


def _for_machine(env: Mapping[str, str]) -> list[Finding]:
    """One usable provider is enough."""
    providers = examine_all(usual_providers(env), env)
    if any(finding.status != "problem" for finding in providers):
        providers = list(map(_not_needed, providers))
    tests = examine_tests(detect_runner(Path.cwd(), env), Path.cwd(), command_environment(env, {}, ()))
    return [_not_needed(tests), *providers]


def _for_project(preflight: Preflight, env: Mapping[str, str]) -> list[Finding]:
    config, project = preflight.config, preflight.config.project
    runner = Runner(project.test_command, project.setup_command, project.python)
    tests = examine_tests(
        runner, project.repo or Path("/"), command_environment(env, project.env, config.key_names)
    )
    findings = [tests if config.writes_code else _not_needed(tests)]
    for finding in examine_all(config.providers, env):
        findings.append(finding if finding.name in config.used_providers else _not_needed(finding))
    if any(finding.status == "problem" for finding in findings):
        return findings  # the preflight would only say the first of these again
    try:
        Reader(preflight.folder.database).verify()
        warnings = preflight.spec("doctor").warnings
    except RoundtableError as error:
        return [*findings, Finding("project", "problem", str(error))]
    return findings + [Finding("project", "warning", warning) for warning in warnings]


def _not_needed(finding: Finding) -> Finding:
    return replace(finding, status="warning") if finding.status == "problem" else finding
