"""What every front end shows first about a run that can change code: its evidence, and what needs a look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from roundtable.checks.attention import Attention, AttentionCode
from roundtable.checks.evidence import Evidence
from roundtable.core.text import listing, one_line, plural
from roundtable.journal.records import RunStatus

# "plain" is a success of which nothing is known, since the release that made the run recorded no evidence.
Tone = Literal["good", "warn", "bad", "busy", "plain"]

_TONES: dict[RunStatus, Tone] = {"failed": "bad", "running": "busy"}
_MEANINGS: dict[Evidence, str] = {
    "fail_to_pass": "a test that fails without the change passes with it",
    "no_regressions": "no test newly fails, but none shows that the change works",
    "none": "no test shows that the change works, or that it breaks nothing",
}
_LABELS: dict[AttentionCode, str] = {
    "test_changed": "Changed test",
    "test_settings_changed": "Test settings",
    "question": "Question",
    "disputed_test": "Disputed test",
    "acceptance_test": "Acceptance tests",
    "open_objection": "Open objection",
    "not_reviewed": "Not reviewed",
    "already_done": "Already done",
    "left_out": "Left out",
    "outside_plan": "Outside the plan",
    "stray_file": "Stray file",
    "large_diff": "Large diff",
    "flaky": "Flaky test",
}


@dataclass(frozen=True)
class AttentionView:
    """One thing that a person should look at."""

    code: AttentionCode
    label: str  # the code in words
    text: str  # a question is an agent's own text, and may have several lines
    where: str = ""  # the titles of its tasks, in a run that has several

    @classmethod
    def of(cls, item: Attention, tasks: Sequence[str] = ()) -> Self:
        titles = (f"“{one_line(title, 60)}”" for title in tasks)
        return cls(item.code, _LABELS[item.code], item.text.strip(), listing(titles, 3))

    @property
    def heading(self) -> str:
        return f"{self.label}, in {self.where}" if self.where else self.label


@dataclass(frozen=True)
class VerdictView:
    """How a run ended, how much its tests have shown, and what needs a look."""

    status: RunStatus
    outcome: str  # the status in the words of the run's kind, such as "done" or "out of budget"
    reason: str  # written by Roundtable, and not by a model
    evidence: Evidence | None
    attention: list[AttentionView]
    is_complete: bool  # it succeeded, and nothing has been rolled back since
    untested: Literal["", "untested", "partly untested"] = ""
    evidence_note: str = ""  # for a run of several changes, how many have each kind of evidence
    has_unrecorded_evidence: bool = False  # some of its code was written under an older release
    tests: str = ""  # the counts after the change; empty if the tests were not run
    tests_before: str = ""
    is_over_budget: bool = False  # it has spent more than one of its caps

    @property
    def questions(self) -> list[str]:
        """What the agents have asked the user."""
        return [item.text for item in self.attention if item.code == "question"]

    @property
    def tone(self) -> Tone:
        """The colour of the run's banner. It is good if the run is tested, in budget and needs no look."""
        if not self.is_complete or self.untested or self.attention or self.is_over_budget:
            return _TONES.get(self.status, "warn")
        return "plain" if self.has_unrecorded_evidence else "good"

    def is_worth_showing(self, kind: str) -> bool:
        """Return whether it says something true of a run now. A pipeline's is from its last stop."""
        return self.status != "running" or (kind != "pipeline" and bool(self.evidence or self.attention))

    @property
    def title(self) -> str:
        """The outcome, such as "Succeeded" or "Done, but untested"."""
        buts = " and ".join(filter(None, [self.untested, self._over_budget]))
        return self.outcome.capitalize() + (f", but {buts}" if self.is_complete and buts else "")

    @property
    def _over_budget(self) -> str:
        return "over budget" if self.is_complete and self.is_over_budget else ""

    @property
    def to_look_at(self) -> str:
        """How many things need a look, in words, or "" if none does."""
        count = len(self.attention)
        return f"{plural(count, 'thing')} {'needs' if count == 1 else 'need'} a look" if count else ""

    @property
    def headline(self) -> str:
        """The whole verdict in one line."""
        return f"{self.title}: {self.reason}" + (f" ({self.to_look_at})" if self.attention else "")

    @property
    def caveats(self) -> str:
        """What a list of runs adds to the status, such as "untested, 2 to look at"."""
        items = f"{len(self.attention):,} to look at" if self.attention else ""
        return ", ".join(filter(None, [self.untested, self._over_budget, items]))

    @property
    def evidence_in_words(self) -> str:
        """The evidence with its meaning, or "" if no code was written."""
        if not self.evidence:
            return "not recorded by the release that made this run" if self.has_unrecorded_evidence else ""
        return evidence_in_words(self.evidence) + (f" ({self.evidence_note})" if self.evidence_note else "")

    @property
    def tests_in_words(self) -> str:
        return tests_in_words(self.tests, self.tests_before)


def evidence_in_words(evidence: Evidence) -> str:
    return f"{evidence}: {_MEANINGS[evidence]}"


def tests_in_words(after: str, before: str) -> str:
    """Return the counts of two test runs as "2 passed (before: 2 failed)", or "" with no run `after`."""
    return f"{after} (before: {before})" if after and before else after
