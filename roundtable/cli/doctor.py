"""`roundtable doctor`, which checks that this machine is ready for a run."""

from dataclasses import asdict
from pathlib import Path

import click

from roundtable.cli.options import environment, json_option, root_option
from roundtable.cli.output import say, show, show_json
from roundtable.client.diagnosis import diagnose
from roundtable.config.load import secrets_at
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor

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
    findings = diagnose(file, root, env, say)
    healthy = all(finding.status != "problem" for finding in findings)
    if as_json:
        show_json({"ok": healthy, "checks": redact.everywhere([asdict(finding) for finding in findings])})
    else:
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            fix = f"\n  {'':<{width}}  fix: {finding.fix}" if finding.fix else ""
            show(redact(f"{_MARKS[finding.status]} {finding.name:<{width}}  {finding.detail}{fix}"))
    return 0 if healthy else 1
