"""A table run and what became of its tasks, with or without a team."""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from roundtable.checks.attention import Attention
from roundtable.core.text import plural
from roundtable.journal.records import Attempt, Run, model_calls
from roundtable.landing.records import Proposal, latest_per_agent, patch_of
from roundtable.patches.diffs import FilePatch, parse
from roundtable.store.rows import select_rows
from roundtable.views.commits import CommitView, Contributor
from roundtable.views.runs import RunView, run_view
from roundtable.views.steps import Step
from roundtable.views.store import Store
from roundtable.views.verdicts import AttentionView, VerdictView
from roundtable.workflows.acceptance.records import RESULT_STEP, AcceptanceResult
from roundtable.workflows.team.plan_text import as_text
from roundtable.workflows.team.results import TaskResult, TeamResult, team_result
from roundtable.workflows.team.step_names import TaskStep
from roundtable.workspace.branch import ChangedFile

_TIMED_STAGES = ("baseline", "tests", "land")
_Calls = list[tuple[TaskStep, Attempt]]


@dataclass(frozen=True)
class TeamView:
    """A table run with the result of each of its tasks."""

    run: RunView
    result: TeamResult

    @cached_property
    def verdict(self) -> VerdictView:
        result = self.result
        patched = [task for task in result.landed if _landed_proposal(task)]
        kinds = Counter(task.evidence or "not recorded" for task in patched)
        shares = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        return VerdictView(
            status=self.run.status,
            outcome=result.outcome,
            reason=self._reason(),
            evidence=result.evidence,
            attention=self._attention(),
            is_complete=result.outcome == "done",
            untested="" if "none" not in kinds else "untested" if len(kinds) == 1 else "partly untested",
            evidence_note=f"the weakest of the tasks: {shares}" if len(kinds) > 1 else "",
            has_unrecorded_evidence="not recorded" in kinds,
            tests=patched[-1].tests if patched else "",
            tests_before=patched[0].tests_before if patched else "",
            is_over_budget=bool(self.run.spend.over_budget),
        )

    @property
    def draft_text(self) -> str:
        """The plan that waits for the user, or "" if none does."""
        return as_text(self.result.draft) if self.result.draft else ""

    def _reason(self) -> str:
        result = self.result
        if result.draft:
            size = plural(len(result.draft.tasks), "task")
            return f"the plan has {size}, and nothing is built until you accept it"
        return f"{len(result.landed):,} of {plural(len(result.tasks), 'task')} landed"

    def _attention(self) -> list[AttentionView]:
        titles: dict[Attention, list[str]] = defaultdict(list)
        for task in self.result.tasks if len(self.result.tasks) > 1 else ():
            for item in task.attention:
                titles[item].append(task.title)
        return [AttentionView.of(item, titles[item]) for item in self.result.attention]


def team_view(store: Store, run: Run) -> TeamView:
    with store.snapshot() as db:
        return TeamView(run_view(store, run), team_result(db, store.folder, run))


def team_acceptance(store: Store, run: Run) -> AcceptanceResult | None:
    """Return a team's requirements with their tests. The tasks are read only if one has had a test writer."""
    query = "SELECT 1 FROM steps WHERE run_id = ? AND name GLOB ?"
    with store.snapshot() as db:
        has_tests = db.execute(query, (run.id, f"*/{RESULT_STEP}")).fetchone()
        return team_result(db, store.folder, run).acceptance if has_tests else None


def team_commits(store: Store, team: TeamView) -> dict[str, CommitView]:
    """Return the change that each task has landed, by the task's id."""
    with store.snapshot() as db:
        calls: dict[str, _Calls] = defaultdict(list)
        for call in model_calls(db, team.run.id):
            if call.status == "done":
                step = TaskStep.named(call.name)
                calls[step.task_id].append((step, call))
        return {
            task.id: _commit(db, task, proposal, calls[task.id])
            for task in team.result.landed
            if (proposal := _landed_proposal(task))
        }


def is_timed_step(step: Step) -> bool:
    """Return whether a team's step runs tests or lands. The others wrap a model call, or are instant."""
    return step.name.rpartition("/")[2].partition("-")[0] in _TIMED_STAGES


def _landed_proposal(task: TaskResult) -> Proposal | None:
    return task.proposal if task.proposal and task.proposal.status == "applied" else None


def _commit(db: sqlite3.Connection, task: TaskResult, proposal: Proposal, calls: _Calls) -> CommitView:
    # A task that was begun afresh keeps nothing of its earlier attempts.
    calls = [(step, call) for step, call in calls if step.attempt == calls[-1][0].attempt]
    writing = (call for step, call in calls if step.stage == "implement" and call.seat == proposal.agent_id)
    writing = (call for call in writing if call.name not in task.comparison.unused_calls)
    votes = [(row["agent_id"], row["vote"]) for row in latest_per_agent(db, "votes", proposal)]
    votes += [
        (row["agent_id"], f"security review {row['verdict']}")
        for row in latest_per_agent(db, "security_reviews", proposal, "verdict IS NOT NULL")
    ]
    approval = {"proposal_id": proposal.id, "revision": proposal.revision, "status": "approved"}
    return CommitView(
        id=task.commit,
        title=task.title,
        summary=proposal.summary_md,
        files=list(map(_changed_file, parse(patch_of(db, proposal.id, proposal.revision) or ""))),
        evidence=task.evidence,
        tests=task.tests,
        tests_before=task.tests_before,
        authors=[Contributor.of(proposal.agent_id, writing)],
        reviewers=[Contributor.of(agent, _last_review(calls, agent), vote) for agent, vote in votes],
        is_approved_by_a_human=bool(select_rows(db, "approvals", approval)),
        revisions=proposal.revision,
        notes=task.notes,
    )


def _last_review(calls: _Calls, seat: str) -> list[Attempt]:
    """Return the calls of the last round in which a seat reviewed the task."""
    own = [(step, call) for step, call in calls if step.stage == "review" and call.seat == seat]
    return [call for step, call in own if step.round == own[-1][0].round]


def _changed_file(file: FilePatch) -> ChangedFile:
    signs = Counter(line.sign for hunk in file.hunks for line in hunk.lines)
    return ChangedFile(
        path=file.name,
        status="added" if not file.old else "deleted" if not file.new else "changed",
        added=None if file.binary else signs["+"],
        removed=None if file.binary else signs["-"],
    )
