"""The runner of a review. Whatever stops it, the findings that it has by then are kept."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from roundtable.checks.findings import CheckedFinding, in_order, merge_duplicates
from roundtable.core.errors import GitError, Halted, RoundtableError, SeatFailed
from roundtable.core.os_errors import explain
from roundtable.core.text import one_line
from roundtable.journal.budget import is_a_cap
from roundtable.workflows.base.runner import INTERRUPTED, RUN_ERRORS, Ending, Runner
from roundtable.workflows.review.facts import Facts, Reviewer
from roundtable.workflows.review.reviewers import Reviewers
from roundtable.workflows.review.spec import ReviewSpec
from roundtable.workflows.review.test_steps import TestSteps
from roundtable.workflows.review.workspaces import remove_all, scratch
from roundtable.workspace.branch import changed_files, diffstat

FINDINGS_EXIT_STATUS = 1


@dataclass(frozen=True)
class _Reply:
    """One reviewer's findings in one part of the diff."""

    reviewer: str
    part: int
    findings: list[CheckedFinding]


class ReviewRunner(Runner[ReviewSpec]):
    spec_type = ReviewSpec
    facts_from_flags = ("caps_by_flag",)

    def initial_facts(self) -> dict[str, Any]:
        return self._new_facts().model_dump(mode="json")

    def work(self) -> Ending:
        self._facts = facts = self._new_facts()
        self._replies: list[_Reply] = []
        ending = Ending()
        try:
            self._review()
        except RUN_ERRORS as error:
            ending = INTERRUPTED if self.journal.stopping.is_set() else Ending.caused_by(error)
            facts.problems = [] if ending == INTERRUPTED else [explain(error)]
        order = list(self.spec.seats)
        replies = sorted(self._replies, key=lambda reply: (order.index(reply.reviewer), reply.part))
        found = in_order(finding for reply in replies for finding in reply.findings)
        facts.findings = in_order(merge_duplicates(found))
        self._tidy_up(is_finished=ending == Ending())
        if ending == Ending() and facts.fails:
            ending = Ending(exit_status=FINDINGS_EXIT_STATUS)
        return replace(ending, facts=self.journal.redact.everywhere(facts.model_dump(mode="json")))

    def _review(self) -> None:
        """Ask for findings, run their tests, have the broken ones mended, and try the base."""
        spec, facts, change = self.spec, self._facts, self.spec.choices.change
        for warning in spec.warnings:
            self._warn(warning)
        spec.workspace.initialise()
        for commit in {change.head, change.compared, change.tested, change.read}:
            spec.workspace.keep(commit)
        workspace = scratch(spec.workspace, "tests")
        tests = TestSteps(self.journal, spec.test_setup, workspace, change.base, change.tested)
        reviewers = Reviewers(spec, self.journal, tests.command)
        facts.test_command = tests.command
        facts.size = diffstat(changed_files(spec.workspace.objects, change.base, change.compared))
        facts.attention = max(reviewers.diffs.values(), key=lambda diff: len(diff.parts)).attention

        with ThreadPoolExecutor(len(facts.reviewers)) as pool:
            errors = list(pool.map(lambda reviewer: self._read(reviewers, reviewer), facts.reviewers))
        self._replies.sort(key=lambda reply: (reply.reviewer, reply.part))
        stop = _reason_to_stop(errors)
        for reply in self._replies:
            tests.run(reply.findings)
        try:
            for reply in [] if stop else self._replies:
                self._mend(reviewers, tests, reply)
        except Halted as halt:
            stop = halt
        for reply in self._replies:
            tests.run_on_base(reply.findings)
        if stop:
            raise stop

    def _read(self, reviewers: Reviewers, reviewer: Reviewer) -> RoundtableError | None:
        """Have one reviewer read every part of the diff. Return the error that stopped it, if any."""
        try:
            for part in range(1, len(reviewers.diffs[reviewer.name].parts) + 1):
                self._replies.append(_Reply(reviewer.name, part, reviewers.review(reviewer.name, part)))
        except (SeatFailed, Halted) as error:
            reviewer.problem = one_line(error.reasons if isinstance(error, SeatFailed) else str(error), 600)
            return error
        return None

    def _mend(self, reviewers: Reviewers, tests: TestSteps, reply: _Reply) -> None:
        """Give a reviewer one chance to correct the tests that showed nothing."""
        if not (broken := tests.to_mend(reply.findings)):
            return
        try:
            mended = reviewers.mend(reply.reviewer, reply.part, broken)
        except (SeatFailed, Halted) as error:
            if _is_at_a_cap(error):
                raise
            self._warn(f"{reply.reviewer} did not mend its tests: {one_line(str(error), 600)}")
            return
        tests.run_mended(broken, mended)

    def _tidy_up(self, *, is_finished: bool) -> None:
        workspace, facts = self.spec.workspace, self._facts
        with contextlib.suppress(GitError, OSError):  # `roundtable clean` can do it later
            remove_all(workspace)
            is_still_needed = facts.findings or any(each.problem for each in facts.reviewers)
            if is_finished and not is_still_needed:  # `continue` starts from the reviewed commit
                workspace.release_kept()

    def _warn(self, warning: str) -> None:
        self._facts.warnings.append(warning)
        self.journal.note(warning, "warning")

    def _new_facts(self) -> Facts:
        spec = self.spec
        return Facts(
            goal=f"Review of {spec.choices.change.title}",
            choices=spec.choices,
            caps_by_flag=spec.caps_by_flag,
            workspace=spec.workspace.model_copy(update={"env": {}}),
            reviewers=[
                Reviewer(name=name, provider=turn.provider_name, model=turn.model or turn.presumed_model)
                for name, (turn, *_) in spec.seats.items()
            ],
        )


def _reason_to_stop(errors: list[RoundtableError | None]) -> RoundtableError | None:
    """Return why the review is unfinished, given each reviewer's error: a cap, or that all have failed."""
    return next(filter(_is_at_a_cap, errors), errors[0] if all(errors) else None)


def _is_at_a_cap(error: RoundtableError | None) -> bool:
    """Return whether a cap of the run caused the error. A vendor's usage limit stops only its reviewer."""
    return isinstance(error, Halted) and is_a_cap(error.cap)


RUNNER = ReviewRunner
