"""Printing a review's findings."""

import click

from roundtable.checks.findings import CheckedFinding
from roundtable.core.escape import escape_controls
from roundtable.core.text import one_line
from roundtable.views.reviews import ReviewView

MAX_TEST_LINES, MAX_OUTPUT_LINES = 60, 6
_COLOURS = {"confirmed": "red", "unverified": "yellow"}


def show_findings(review: ReviewView) -> None:
    """Print the confirmed findings, then the unverified ones. The refuted ones are only in the report."""
    for finding in review.facts.findings:
        if finding.status != "refuted":
            _show(finding)


def _show(finding: CheckedFinding) -> None:
    place = click.style(_line(finding.place), bold=True)
    status = click.style(finding.status, fg=_COLOURS[finding.status], bold=True)
    click.echo(f"{place}: {status} ({_line(finding.severity)}, from {_line(', '.join(finding.agents))})")
    for text in (finding.text, *finding.other_texts):
        click.echo(f"  {_line(text)}")
    click.secho(f"  {_line(finding.evidence)}", dim=True)
    if finding.test:
        click.secho(f"  ┌ {_line(finding.test.path)}", dim=True)
        _quote(finding.test.content, MAX_TEST_LINES)
    if finding.check and finding.check.shows_a_bug and finding.check.output:
        click.secho("  ├ output", dim=True)
        _quote(finding.check.output.strip().partition("\n\n")[0], MAX_OUTPUT_LINES)
    click.echo()


def _quote(text: str, limit: int) -> None:
    """Print a model's text with a bar before each line, so that none can pass for our own."""
    lines = escape_controls(text.replace("\r\n", "\n")).strip("\n").split("\n")
    for line in lines[:limit]:
        click.echo(f"  {click.style('│', dim=True)} {line}".rstrip())
    if lines[limit:]:
        click.secho("  │ … the report has the rest", dim=True)


def _line(text: str) -> str:
    return escape_controls(one_line(text, 2000))
