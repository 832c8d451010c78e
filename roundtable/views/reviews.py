"""A review, as the front ends show it."""

from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.checks.findings import counts_of
from roundtable.core.errors import GitError
from roundtable.journal.records import Run
from roundtable.views.runs import RunView, run_view
from roundtable.views.store import Store
from roundtable.views.verdicts import Tone
from roundtable.workflows.review.facts import Facts
from roundtable.workspace import branch


@dataclass(frozen=True)
class ReviewView:
    """A review's findings, with the words for them."""

    run: RunView
    facts: Facts

    @property
    def counts(self) -> str:
        """Such as "3 findings: 1 confirmed, 2 refuted"."""
        return counts_of(self.facts.findings)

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

    def diff(self, env: Mapping[str, str]) -> str:
        """Return the reviewed diff, or "" if git no longer has its commits."""
        git, change = (
            self.facts.workspace.model_copy(update={"env": dict(env)}).objects,
            self.facts.choices.change,
        )
        try:
            return branch.diff(git, change.base, change.compared)
        except (GitError, OSError):
            return ""


def review_view(store: Store, run: Run) -> ReviewView:
    return ReviewView(run_view(store, run), Facts.model_validate(run.facts))
