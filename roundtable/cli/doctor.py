"""`roundtable doctor`, which checks that this machine is ready for a run."""

import contextlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import click

from roundtable.cli.options import (
    environment,
    json_option,
    optional_project_file,
    root_path_option,
    trust_option,
)
from roundtable.cli.output import say, show, show_json
from roundtable.client.diagnosis import diagnose
from roundtable.config.document import Document
from roundtable.config.load import load_project, secrets_at, secrets_of
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.doctor.bundle import Subject, require_replaceable, write_bundle
from roundtable.doctor.finding import Finding
from roundtable.workspace.source import top_of

_MARKS = {"ok": "✓", "warning": "!", "problem": "✗"}


@click.command()
@optional_project_file
@root_path_option
@click.option(
    "--bundle",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Also write a file for a bug report, with no secrets, prompts or code.",
)
@trust_option
@json_option
def doctor(file: Path | None, path: Path, bundle: Path | None, trust: bool, as_json: bool) -> int:
    """Check the providers, git, the container engine and the test command. No model is called.

    With FILE, check what that project needs; else what the root's team needs or, with no team, `do`. What
    would run in a sandbox is checked from inside it, and a cluster on each of its nodes.
    Exits 1 if something stands in the way of a run. With --bundle, exits 0 if the bundle is written.
    """
    env = environment()
    if bundle:
        _check_and_bundle(file, path, bundle.expanduser(), env, trust, as_json)
        return 0
    root = _root_at(path, env)
    findings = diagnose(file, root, env, say, trust=trust)
    _print(findings, Redactor(secrets_at(root, env)), as_json)
    return 0 if _is_healthy(findings) else 1


def _root_at(path: Path, env: Mapping[str, str]) -> Root:
    """Return the root at a folder or, if the folder has no .roundtable/, the one that `do` would take."""
    root = Root.at(path, env)
    return root if root.own_folder.is_dir() else Root.at(top_of(root.path, env), env)


def _check_and_bundle(
    file: Path | None, path: Path, bundle: Path, env: Mapping[str, str], trust: bool, as_json: bool
) -> None:
    """Run the checks and write the bundle. An error that stops the checks becomes a finding."""
    require_replaceable(bundle)
    subject = Subject.of_project(file, env) if file else Subject.of_root(path, env)
    secrets = find_secrets(env.items(), ())
    if file:
        with contextlib.suppress(ConfigError):  # the checks report it
            secrets |= secrets_of(load_project(Document(file, env), env), env)
    try:
        root = _root_at(path, env)
        secrets |= secrets_at(root, env)
        findings = diagnose(file, root, env, say, trust=trust)
    except (RoundtableError, OSError) as error:
        findings = [Finding.from_error("configuration", error)]
    redact = Redactor(secrets)
    write_bundle(bundle, subject, findings, redact)
    _print(findings, redact, as_json)
    say(f"Wrote {bundle}. Read it before you share it.")


def _is_healthy(findings: list[Finding]) -> bool:
    return all(finding.status != "problem" for finding in findings)


def _print(findings: list[Finding], redact: Redactor, as_json: bool) -> None:
    if as_json:
        show_json({"ok": _is_healthy(findings), "checks": redact.everywhere(list(map(asdict, findings)))})
    else:
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            lines = [*finding.detail.splitlines(), *([f"fix: {finding.fix}"] if finding.fix else [])]
            text = f"\n  {'':<{width}}  ".join(lines)
            show(redact(f"{_MARKS[finding.status]} {finding.name:<{width}}  {text}"))
