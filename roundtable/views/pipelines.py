"""A pipeline run: its plan, its tests, its change and why it succeeded."""

import contextlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.agents.structured import parse_reply
from roundtable.checks.suite import SuiteRun
from roundtable.core.errors import GitError, InvalidReply
from roundtable.core.text import one_line
from roundtable.journal.records import Attempt, Run, all_attempts, model_calls
from roundtable.views.commits import CommitView, by_seat
from roundtable.views.runs import RunView, run_view
from roundtable.views.store import Store
from roundtable.views.verdicts import AttentionView, VerdictView
from roundtable.workflows.attempts.comparison import Comparison
from roundtable.workflows.pipeline import delivery, part_start
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.follow_up import current_facts
from roundtable.workflows.pipeline.plan_text import as_text
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.summary import comparison_of
from roundtable.workspace import branch

_WRITES, _REVIEWS = re.compile(r"(implement|fix)\b"), re.compile(r"validate\b")
_PLANS = re.compile(r"(propose|revise|comment)\b")


@dataclass(frozen=True)
class PipelineView:
    """A pipeline run, with the facts that it stored when it last ended."""

    run: RunView
    facts: Facts
    comparison: Comparison

    @property
    def verdict(self) -> VerdictView:
        run, facts = self.run, self.facts
        has_succeeded = run.status == "succeeded"
        return VerdictView(
            status=run.status,
            outcome=run.status,
            reason=self._why_it_succeeded() if has_succeeded else self._why_it_has_not(),
            evidence=facts.evidence,
            attention=list(map(AttentionView.of, facts.attention)),
            is_complete=has_succeeded,
            untested="untested" if has_succeeded and facts.evidence == "none" else "",
            has_unrecorded_evidence=bool(facts.files) and not facts.evidence,
            tests=facts.tests.counts if facts.tests else "",
            tests_before=facts.baseline or "",
            is_over_budget=bool(run.spend.over_budget),
        )

    @property
    def other_test_results(self) -> dict[str, list[str]]:
        """The tests that are gone, newly skipped or flaky, by label, unless the attention items have them.

        Those lack them if the gate was not met, or if the run is from an older release.
        """
        tests = self.facts.tests
        if not tests or (self.facts.evidence and tests.passed):
            return {}
        found = {"gone": tests.vanished, "skipped": tests.newly_skipped, "flaky": tests.flaky}
        return {label: names for label, names in found.items() if names}

    def _why_it_succeeded(self) -> str:
        facts = self.facts
        if not facts.tests:
            accepted = "accepted" if facts.plan_accepted else "not accepted"
            return f"the plan is in the report; the critic has {accepted} it"
        tests = "no test newly fails" if facts.tests.failing else "the tests pass"
        tests = "no test ran" if facts.evidence == "none" else tests
        goal = "every requirement" if facts.requirements else "the objective"
        return f"{tests}, and the validator finds {goal} met" if facts.checks else tests

    def _why_it_has_not(self) -> str:
        if self.run.status == "running":
            return "this is the run so far"
        if self.run.status == "waiting":
            return "nothing is built until you accept the plan"
        first = next(iter(self.run.problems), "the run can be resumed")
        return one_line(first.partition("\n")[0].rstrip(":"), 120)

    @property
    def change_size(self) -> str:
        """The number of changed files and lines, in words."""
        return branch.diffstat(self.facts.files)

    def branch_commands(self, cwd: Path | None = None) -> list[str]:
        """Return the commands that show the run's branch and check it out, as typed in `cwd`."""
        name, source = self.facts.branch, self.facts.workspace.source
        if not name:
            return []

        def quoted(path: Path) -> str:
            return shlex.quote(str(path.relative_to(cwd) if cwd and path.is_relative_to(cwd) else path))

        if source.repository and source.checkout:
            git = "git" if source.checkout == cwd else f"git -C {quoted(source.checkout)}"
            return [f"{git} show {name}", f"{git} switch {name}"]
        repository = quoted(self.facts.workspace.repository)
        return [
            f"git --git-dir {repository} show {name}",
            f"git clone --branch {name} {repository} {shlex.quote(f'{self.facts.project}-result')}",
        ]


@dataclass(frozen=True)
class SuiteResult:
    """One run of the project's tests."""

    is_baseline: bool  # it ran before the change
    has_passed: bool
    headline: str
    output: str


def pipeline_view(store: Store, run: Run) -> PipelineView:
    with store.snapshot() as db:
        return PipelineView(run_view(store, run), current_facts(db, run), comparison_of(db, run))


def pipeline_commit(store: Store, pipeline: PipelineView) -> CommitView:
    """Return the run's change. Its reviewers are those who saw it as it is now."""
    facts, commit, work = pipeline.facts, None, None
    writing, written, reviewing = list[Attempt](), list[Attempt](), list[Attempt]()
    with store.snapshot() as db:
        steps = [step for step in all_attempts(db, pipeline.run.id) if step.status == "done"]
    for step in steps:
        if _WRITES.match(step.name):
            writing = [step]
        elif _REVIEWS.match(step.name):
            reviewing.append(step)
        elif step.name == delivery.STEP:
            commit = step.result["id"]
            if (
                step.result.get("work", work) != work
            ):  # not so if it was only signed, or a round changed nothing
                work, written, reviewing = step.result["work"], written + writing, []
    if (comparison := pipeline.comparison).authors:
        answers = (call for author in comparison.authors for call in author.answers)
        written = [call for call in answers if call.name not in comparison.unused_calls]
    return CommitView(
        id=commit,
        title=facts.objective,
        summary=facts.change_summary,
        files=facts.files,
        evidence=facts.evidence,
        tests=pipeline.verdict.tests,
        tests_before=pipeline.verdict.tests_before,
        authors=by_seat(written),
        reviewers=by_seat(reviewing),
    )


def suite_results(store: Store, run_id: str) -> list[SuiteResult]:
    """Return each run of the tests, oldest first. They come from the steps, so a live run has them too."""
    results = []
    for step in _finished_steps(store, run_id, "baseline", "test"):
        suite = SuiteRun.model_validate(step.result)
        has_passed = suite.exit_status == 0 and not suite.named("failed")
        results.append(SuiteResult(step.name == "baseline", has_passed, suite.headline, suite.output))
    return results


def recorded_commits(store: Store, run_id: str) -> list[str]:
    """Return the commit that a run started from and those that it has made, on its branch or not."""
    return [step.result["id"] for step in _finished_steps(store, run_id, "start", delivery.STEP)]


def pipeline_diff(store: Store, pipeline: PipelineView, env: Mapping[str, str]) -> str | None:
    """Return the run's change as a diff: "" if it has committed none, None if git has lost its commits."""
    commits = recorded_commits(store, pipeline.run.id)
    if len(commits) < 2 or commits[0] == commits[-1]:
        return ""
    git = pipeline.facts.workspace.model_copy(update={"env": dict(env)}).objects
    first, last = commits[0], commits[-1]
    try:
        if _finished_steps(store, pipeline.run.id, part_start.STEP):  # leave out the user's own commits
            first = branch.with_files_of(git, last, first, {file.path for file in pipeline.facts.files})
        return branch.diff(git, first, last)
    except (GitError, OSError):
        return None


def latest_draft_plan(store: Store, run_id: str) -> str:
    """Return the last plan that an agent has replied with, or "". It comes from the steps of a live run."""
    with store.snapshot() as db:
        for call in model_calls(db, run_id)[::-1]:
            if call.status == "done" and _PLANS.match(call.name):
                with contextlib.suppress(InvalidReply):
                    return as_text(parse_reply(call.reply_text(db), Plan))
    return ""


def _finished_steps(store: Store, run_id: str, *names: str) -> list[Attempt]:
    with store.snapshot() as db:
        return [step for step in all_attempts(db, run_id) if step.name in names and step.status == "done"]
