"""A review, as the front ends show it."""

from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.checks.findings import STATUSES, CheckedFinding
from roundtable.core.errors import GitError
from roundtable.core.text import plural
from roundtable.journal.records import Run
from roundtable.views.runs import RunView, run_view
from roundtable.views.store import Store
from roundtable.views.verdicts import Tone
from roundtable.workflows.review.facts import Facts
from roundtable.workspace import branch

_ON_THE_BASE = {
    True: "It also fails on the base.",
    False: "It passes on the base.",
    None: "It gives no result on the base, which may lack the code that it tests.",
}


@dataclass(frozen=True)
class ReviewView:
    """A review's findings, with the words for them."""

    run: RunView
    facts: Facts

    @property
    def counts(self) -> str:
        """Such as "3 findings: 1 confirmed, 2 refuted"."""
        counts = [
            f"{len(found)} {status}" for status in STATUSES if (found := self.facts.with_status(status))
        ]
        total = plural(len(self.facts.findings), "finding")
        return f"{total}: {', '.join(counts)}" if counts else "no findings"

    @property
    def headline(self) -> str:
        if self.run.status != "succeeded":
            so_far = f", with {self.counts}" if self.facts.findings else ""
            return f"{self.run.status.capitalize()}{so_far}"
        failed = sum(bool(each.problem) for each in self.facts.reviewers)
        missing = f" ({failed} of {len(self.facts.reviewers)} reviewers did not finish)" if failed else ""
        return f"{self.counts.capitalize()}{missing}"

    @property
    def tone(self) -> Tone:
        facts = self.facts
        if facts.with_status("confirmed") or self.run.status == "failed":
            return "bad"
        is_open = facts.with_status("unverified") or facts.attention or self.unfinished_reviewers
        return "warn" if is_open or self.run.status != "succeeded" else "good"

    @property
    def unfinished_reviewers(self) -> list[str]:
        return [
            f"{each.name} did not finish: {each.problem}" for each in self.facts.reviewers if each.problem
        ]

    @staticmethod
    def evidence(finding: CheckedFinding) -> str:
        """Say in a sentence or two what a finding's test has shown."""
        if not finding.test:
            return "It has no test."
        on_the_base = f" {_ON_THE_BASE[finding.fails_on_base]}" if finding.status == "confirmed" else ""
        return f"Its test: {finding.reason}.{on_the_base}"

    def diff(self, env: Mapping[str, str]) -> str:
        """Return the reviewed diff, or "" if git no longer has its commits."""
        git, change = (
            self.facts.workspace.model_copy(update={"env": dict(env)}).objects,
            self.facts.choices.change,
        )
        try:
            return branch.diff(git, change.base, change.head)
        except (GitError, OSError):
            return ""


def review_view(store: Store, run: Run) -> ReviewView:
    return ReviewView(run_view(store, run), Facts.model_validate(run.facts))
