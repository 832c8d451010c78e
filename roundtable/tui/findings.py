"""Findings, as the pages of a review and of a proposal show them."""

from collections.abc import Iterable, Iterator

from roundtable.checks.findings import CheckedFinding
from roundtable.core.text import clip
from roundtable.tui.content import Span, status

TEST_CHARS = 4000


def finding_blocks(findings: Iterable[CheckedFinding]) -> Iterator[Span]:
    """Yield each finding with its evidence, and a confirmed one with its test."""
    for finding in findings:
        about = f"{finding.place}: {finding.status} (from {', '.join(finding.agents)})"
        yield from (Span(about, status(finding.status).tone), Span(finding.text))
        yield Span(finding.evidence, "dim")
        if finding.test and finding.status == "confirmed":
            yield Span(f"{finding.test.path}\n{clip(finding.test.content.rstrip(), TEST_CHARS)}", "dim")
