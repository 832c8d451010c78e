"""A delivered change as the person who merges it needs it: its size, its tests, its authors and reviewers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from roundtable.checks.evidence import Evidence
from roundtable.core.text import plural
from roundtable.journal.records import Attempt
from roundtable.providers.vendors import vendor_of_model
from roundtable.views.verdicts import evidence_in_words, tests_in_words
from roundtable.workspace.branch import ChangedFile, diffstat


@dataclass(frozen=True)
class Contributor:
    """An agent that wrote or reviewed a change, with the models that answered for it."""

    name: str
    models: list[str]  # empty for an outside agent, which makes its own model calls
    vote: str = ""  # a reviewer's last word, if it has a single one

    @classmethod
    def of(cls, name: str, calls: Iterable[Attempt], vote: str = "") -> Self:
        return cls(name, list(dict.fromkeys(map(_model_that_answered, calls))), vote.replace("_", " "))

    def __str__(self) -> str:
        return f"{self.name} ({'; '.join(self.models) or 'an outside agent, whose model is not known'})"

    @property
    def review_in_words(self) -> str:
        if self.vote == "approve":
            return f"Reviewed and approved by {self}"
        return f"Reviewed by {self}" + (f": {self.vote}" if self.vote else "")


@dataclass(frozen=True)
class CommitView:
    """One change of a run: a pipeline's commit, or the patch of one task."""

    id: str | None  # None if it landed in the checkout's working files
    title: str
    summary: str  # in its author's words
    files: list[ChangedFile]
    evidence: Evidence | None  # None if it was made under an older release
    tests: str
    tests_before: str
    authors: list[Contributor]
    reviewers: list[Contributor]
    is_approved_by_a_human: bool = False
    revisions: int = 1
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> str:
        return diffstat(self.files)

    @property
    def evidence_in_words(self) -> str:
        return evidence_in_words(self.evidence) if self.evidence else "not recorded"

    @property
    def tests_in_words(self) -> str:
        return tests_in_words(self.tests, self.tests_before)


def total_size(commits: Iterable[CommitView]) -> str:
    """Return how many files these commits change, and the sums of their lines: "3 files, +10 -4"."""
    files = [file for commit in commits for file in commit.files]
    added, removed = sum(file.added or 0 for file in files), sum(file.removed or 0 for file in files)
    return f"{plural(len({file.path for file in files}), 'file')}, +{added} -{removed}"


def by_seat(calls: list[Attempt]) -> list[Contributor]:
    """Return a contributor for each seat that answered one of these calls."""
    seats = dict.fromkeys(call.seat for call in calls if call.seat)
    return [Contributor.of(seat, (call for call in calls if call.seat == seat)) for seat in seats]


def _model_that_answered(call: Attempt) -> str:
    """Return a call's vendor, model and provider: "anthropic claude-opus-5, via claude"."""
    model = call.result.get("answering_model") or call.model or ""
    vendor = call.result.get("vendor") or vendor_of_model(model)
    return f"{' '.join(filter(None, [vendor, model or 'default model']))}, via {call.provider}"
