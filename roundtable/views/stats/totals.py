"""The totals for each model, and for each pair of author and reviewer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from roundtable.checks.findings import STATUSES, Status
from roundtable.core.errors import RoundtableError
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import StoredRun, Warn
from roundtable.views.stats.steps import Effort, Model
from roundtable.views.stats.tasks import Reviewing, Task, tasks_of
from roundtable.views.store import Store


@dataclass
class Totals:
    """The tasks of one author, or those in which one reviewer read its work."""

    tried: int = 0
    landed: int = 0
    first_try: int = 0
    unfinished: int = 0
    passed_over: int = 0
    changed_tests_refused: int = 0
    effort: Effort = field(default_factory=Effort)  # in all these tasks, landed or not
    findings: Counter[Status] = field(default_factory=Counter)  # those against the author

    def add(self, task: Task, author: Model) -> None:
        writing, has_landed = task.writing[author], task.landed_by == author
        self.effort += writing.effort
        if writing.has_tried:
            self.tried += 1
            self.landed += has_landed
            self.first_try += has_landed and writing.answers == 1
            self.unfinished += task.is_unfinished
            self.passed_over += writing.is_passed_over
            self.changed_tests_refused += writing.has_refused_tests

    def per_landed(self, amount: float | None) -> float | None:
        return amount / self.landed if self.landed and amount is not None else None

    def as_json(self) -> dict[str, Any]:
        return {
            "tried": self.tried,
            "landed": self.landed,
            "first_try": self.first_try,
            "first_try_rate": self.first_try / self.tried if self.tried else None,
            "unfinished": self.unfinished,
            "passed_over": self.passed_over,
            "changed_tests_refused": self.changed_tests_refused,
            "cost_per_landed_usd": self.per_landed(self.effort.cost_usd),
            "seconds_per_landed": self.per_landed(self.effort.seconds),
            **_effort_and_findings(self.effort, self.findings),
        }


@dataclass
class ReviewerTotals:
    """The reviews by one model."""

    reviewed: int = 0  # tasks, and runs of `review`
    effort: Effort = field(default_factory=Effort)
    findings: Counter[Status] = field(default_factory=Counter)

    def as_json(self) -> dict[str, Any]:
        return {"reviewed": self.reviewed, **_effort_and_findings(self.effort, self.findings)}


@dataclass
class Stats:
    """The totals of some runs. Each table is sorted with its busiest row first."""

    runs: int = 0  # those with a task that counts
    authors: dict[Model, Totals] = field(default_factory=lambda: defaultdict(Totals))
    reviewers: dict[Model, ReviewerTotals] = field(default_factory=lambda: defaultdict(ReviewerTotals))
    pairs: dict[tuple[Model, Model], Totals] = field(default_factory=lambda: defaultdict(Totals))

    def add(self, task: Task) -> None:
        for author in task.writing:
            self.authors[author].add(task, author)
        for (of, reviewer), reviewing in task.reviewing.items():
            self.reviewers[reviewer].effort += reviewing.effort
            self.reviewers[reviewer].findings.update(reviewing.findings.values())
            if of and reviewing.has_answered:
                self._add_pair(task, of, reviewer, reviewing)
        for reviewer in {reviewer for (_, reviewer), each in task.reviewing.items() if each.has_answered}:
            self.reviewers[reviewer].reviewed += 1

    def _add_pair(self, task: Task, author: Model, reviewer: Model, reviewing: Reviewing) -> None:
        pair = self.pairs[author, reviewer]
        pair.add(task, author)
        pair.effort += reviewing.effort
        for totals in (pair, self.authors[author]):
            totals.findings.update(reviewing.findings.values())

    def in_order(self) -> "Stats":
        """Return the totals sorted, and without the models that were called but never reached."""
        authors = sorted(self.authors.items(), key=lambda item: (-item[1].tried, item[0]))
        reviewers = sorted(self.reviewers.items(), key=lambda item: (-item[1].reviewed, item[0]))
        return Stats(
            self.runs,
            {model: totals for model, totals in authors if totals.tried},
            {model: totals for model, totals in reviewers if totals.reviewed},
            dict(sorted(self.pairs.items(), key=lambda item: (-item[1].tried, item[0]))),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "authors": [model._asdict() | totals.as_json() for model, totals in self.authors.items()],
            "reviewers": [model._asdict() | totals.as_json() for model, totals in self.reviewers.items()],
            "pairs": [
                {"author": author._asdict(), "reviewer": reviewer._asdict(), **totals.as_json()}
                for (author, reviewer), totals in self.pairs.items()
            ],
        }


def stats_of(runs: Iterable[StoredRun], since: float, warn: Warn) -> Stats:
    """Return the totals of the tasks that were begun at the time `since` or later."""
    by_store: dict[ProjectFolder, list[Run]] = defaultdict(list)
    for each in runs:
        if each.run.updated_at >= since:
            by_store[each.store.folder].append(each.run)
    stats = Stats()
    for tasks in _tasks_by_run(by_store, warn):
        recent = [task for task in tasks if task.began_at >= since]
        stats.runs += bool(recent)
        for task in recent:
            stats.add(task)
    return stats.in_order()


def _tasks_by_run(by_store: dict[ProjectFolder, list[Run]], warn: Warn) -> Iterator[list[Task]]:
    for folder, runs in by_store.items():
        try:
            with Store(folder).snapshot() as db:  # a handle of its own, so that one store is open at a time
                tasks = [tasks_of(db, run) for run in runs]
        except (RoundtableError, OSError) as error:
            warn(f"a store is left out: {error}")
        else:
            yield from tasks


def _effort_and_findings(effort: Effort, findings: Counter[Status]) -> dict[str, Any]:
    return {
        "calls": effort.calls,
        "seconds": effort.seconds,
        "cost_usd": effort.cost_usd,
        "known_cost_usd": effort.known_cost_usd,
        "unpriced_calls": effort.unpriced_calls,
        "estimated_calls": effort.estimated_calls,
        "findings": {status: findings[status] for status in STATUSES},
    }
