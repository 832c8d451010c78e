"""The result of a team's run: which tasks landed, why the others did not, and what to do next."""

import json
import shlex
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from roundtable.agents.continuation import has_unfinished_edits
from roundtable.checks.attention import Attention, in_order
from roundtable.checks.evidence import Evidence, weakest
from roundtable.core.text import listing, one_line
from roundtable.journal.budget import CAP_FLAGS, is_a_cap
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.records import Attempt, Run, attempts_at
from roundtable.landing.records import APPROVING, Proposal, find_proposal, latest_per_agent, row_by_id
from roundtable.landing.verdicts import LandingVerdict
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rows import select_rows
from roundtable.table import tasks
from roundtable.table.runs import stored_gates
from roundtable.workflows.acceptance.records import AcceptanceResult
from roundtable.workflows.attempts.comparison import Comparison, compare, steps_to_compare
from roundtable.workflows.team import assignments
from roundtable.workflows.team.acceptance import stored_result
from roundtable.workflows.team.additions import additions_of, chair_question
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.findings import VoteFindings, findings_of_task
from roundtable.workflows.team.plans import TeamPlan, draft_of
from roundtable.workflows.team.step_names import TaskStep, attempt_name

_HALTS: dict[str | None, str] = {"usage_limit": "at a usage limit", "max_pause_s": "halted by an outage"}
_TEST_CHANGES = {"vanished": "are gone", "newly_skipped": "are now skipped", "flaky": "are flaky"}


@dataclass(frozen=True)
class TaskResult:
    """What became of one task."""

    id: str
    title: str
    body_md: str
    status: str
    proposal: Proposal | None  # the one that landed, or else the latest
    problem: str  # why it has not landed; empty if it has
    findings: list[VoteFindings] = field(default_factory=list)  # by revision
    commit: str | None = None
    approved_by: list[str] = field(default_factory=list)
    tests: str = ""  # the counts of the test run that let it land
    notes: list[str] = field(default_factory=list)  # what someone who merges it should know
    tests_before: str = ""  # the counts of the tree that it was applied to
    tested_tree: str | None = None
    batch: list[str] = field(default_factory=list)  # the ids of the tasks in that tree, if it was not alone
    evidence: Evidence | None = None  # None if no code was written, or it landed under an older release
    attention: list[Attention] = field(default_factory=list)
    comparison: Comparison = field(default_factory=Comparison)  # empty without attempts or an escalation
    acceptance: AcceptanceResult | None = None  # None unless it has had a test writer

    @property
    def batch_in_words(self) -> str:
        """How its patch was tested, or "" if that was alone."""
        if not (self.batch and self.tested_tree):
            return ""
        return f"tested in a batch of {len(self.batch)}, as tree {self.tested_tree[:10]}"


@dataclass(frozen=True)
class TeamResult:
    """What became of a table run's tasks, and the commands that the user may want next."""

    goal: str
    outcome: str  # the run's status in the words of its report, such as "done" or "out of budget"
    landed: list[TaskResult]  # in the order of their landings
    not_landed: list[TaskResult]
    branch: str | None  # None until a commit is on it
    base_branch: str
    pull_request_file: Path  # where the text of a pull request is written, if there is a branch
    pull_request_commands: list[str]
    resume_commands: list[str]
    questions: list[Attention] = field(default_factory=list)  # what the chair said in place of a plan
    additions: list[str] = field(default_factory=list)  # to the goal, by the user
    draft: TeamPlan | None = None  # the plan that waits for the user

    @property
    def tasks(self) -> list[TaskResult]:
        return self.landed + self.not_landed

    @property
    def evidence(self) -> Evidence | None:
        """The weakest evidence of any task."""
        return weakest(task.evidence for task in self.tasks)

    @property
    def attention(self) -> list[Attention]:
        """What a person should look at, in the whole run."""
        untested = self.acceptance.about_untested if self.acceptance and self.outcome != "active" else []
        return in_order(
            [*self.questions, *untested, *(item for task in self.tasks for item in task.attention)]
        )

    @property
    def acceptance(self) -> AcceptanceResult | None:
        """The acceptance tests of every task, or None if none has had a test writer."""
        found = [task.acceptance for task in self.tasks if task.acceptance and task.status != "cancelled"]
        requirements = [self.goal or "The tasks", *self.additions]
        tests = [test for each in found for test in each.tests]
        return AcceptanceResult(requirements=requirements, tests=tests) if found else None

    @property
    def next_commands(self) -> list[str]:
        return self.pull_request_commands + self.resume_commands


def team_result(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> TeamResult:
    """Read the result of a table run, with or without a team."""
    results = [_task_result(db, run, assignment) for assignment in assignments.for_run(db, run.id)]
    results = _with_comparisons(steps_to_compare(db, run.id), results)
    not_landed = [task for task in results if task.problem]
    landed = _in_landing_order(db, [task for task in results if not task.problem])
    outcome = _outcome(run, not_landed)
    branch = run.facts.get("branch") if any(task.commit for task in landed) else None
    base_branch = next((s.result["base_branch"] for s in attempts_at(db, run.id, "start") if s.result), "")
    text_file = folder.pull_request(run.id)
    asked = chair_question(db, run.id, follow_ups(db, run.id))
    questions = [Attention(code="question", text=asked)] if asked else []
    return TeamResult(
        goal=run.facts["goal"],
        outcome=outcome,
        landed=landed,
        not_landed=not_landed,
        branch=branch,
        base_branch=base_branch,
        pull_request_file=text_file,
        pull_request_commands=_pull_request_commands(run, branch, base_branch, text_file) if branch else [],
        resume_commands=[] if outcome in ("done", "active") else _resume_commands(db, run, results, asked),
        questions=questions,
        additions=[each.text for each in additions_of(run)],
        draft=draft_of(db, run) if run.status == "waiting" else None,
    )


def task_result(db: sqlite3.Connection, run: Run, task_id: str) -> TaskResult:
    """Read what became of one of a run's tasks."""
    result = _task_result(db, run, assignments.named(db, task_id))
    return _with_comparisons(steps_to_compare(db, run.id), [result])[0]


def _with_comparisons(steps: list[Attempt], results: list[TaskResult]) -> list[TaskResult]:
    """Add the models that worked on each task since it was last begun afresh."""
    by_task: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for step in steps:
        name = TaskStep.named(step.name)
        by_task[name.task_id][name.attempt].append(step)

    def with_comparison(task: TaskResult) -> TaskResult:
        *_, own = [[], *by_task[task.id].values()]
        comparison = compare(own, task.problem if task.status in ("done", "blocked") else None, None)
        return replace(task, comparison=comparison) if comparison.reason else task

    return list(map(with_comparison, results))


def _outcome(run: Run, not_landed: list[TaskResult]) -> str:
    if run.status == "halted":
        return _HALTS.get(run.halted_by, "out of budget")
    if run.status == "failed" and run.facts.get("blocked"):
        return "blocked"
    if run.status == "succeeded" and any(task.status != "cancelled" for task in not_landed):
        return "reopened"  # by a rollback
    return {"succeeded": "done", "running": "active"}.get(run.status, run.status)


def _in_landing_order(db: sqlite3.Connection, landed: list[TaskResult]) -> list[TaskResult]:
    """Sort tasks by their first landing. Those that were marked as done with no patch come last."""
    order = [row[0] for row in db.execute("SELECT task_id FROM transactions ORDER BY number")]
    return sorted(landed, key=lambda task: order.index(task.id) if task.id in order else len(order))


def _pull_request_commands(run: Run, branch: str, base_branch: str, text_file: Path) -> list[str]:
    title = one_line(run.facts["goal"].strip().partition("\n")[0], 72) or f"Run {run.id}"
    base = ["--base", base_branch] if base_branch else []
    text = ["--title", title, "--body-file", str(text_file)]
    return [
        shlex.join(["git", "push", "-u", "origin", branch]),
        shlex.join(["gh", "pr", "create", "--head", branch, *base, *text]),
    ]


def _resume_commands(db: sqlite3.Connection, run: Run, results: list[TaskResult], question: str) -> list[str]:
    """Return the commands that go on with a run. `question` is what the chair said in place of a plan."""
    which = f"--run {shlex.quote(run.id)}"
    if run.status == "waiting":
        return [
            f"roundtable continue {which}   # builds the plan",
            f'roundtable continue "COMMENT" {which}   # has it revised',
            f"roundtable plan {which} --edit",
        ]
    answering = [f'roundtable continue "ANSWER" {which}']
    if question:
        return answering
    task_ids = {task.id for task in results}
    requested = select_rows(db, "approvals", {"status": "requested"})
    approving = [f"roundtable approve {each['id']}" for each in requested if each["task_id"] in task_ids]
    said = (item for task in results if task.problem for item in task.attention if item.code == "question")
    return [*approving, *(answering if any(said) else []), _resume_command(db, run)]


def _resume_command(db: sqlite3.Connection, run: Run) -> str:
    cap, gates, which = run.halted_by, stored_gates(db, run.id), f"--run {shlex.quote(run.id)}"
    comment = f"   # after raising budget.{cap}" if is_a_cap(cap) else ""
    if gates and gates.task:  # a run of `do` may have no file in which to raise a cap
        return f"roundtable continue {which}" + (f" {CAP_FLAGS[cap]}" if cap in CAP_FLAGS else comment)
    return f"roundtable run --resume {which}{comment}"


def _task_result(db: sqlite3.Connection, run: Run, assignment: Assignment) -> TaskResult:
    task, proposals = assignment.task, select_rows(db, "proposals", {"task_id": assignment.id})
    candidates = [each for each in proposals if each["status"] == "applied"] or proposals
    proposal = find_proposal(db, candidates[-1]["id"]) if candidates else None
    if task["status"] == "done":
        problem = ""
    elif task["status"] == "open" and proposal and proposal.status == "rolled_back":
        problem = "it was rolled back"
    else:
        problem = _why_not_landed(db, run, assignment)
    findings = findings_of_task(db, run.id, task["id"])
    result = TaskResult(
        task["id"], task["title"], task["body_md"], task["status"], proposal, problem, findings
    )
    if task["status"] == "blocked":
        result = replace(
            result, attention=in_order([*assignment.attention, *_open_questions(db, assignment)])
        )
    elif task["status"] == "done":
        result = replace(result, attention=[it for it in assignment.attention if it.code == "already_done"])
    if proposal and proposal.status == "applied":
        result = _with_landing(db, result, proposal)
    return _with_acceptance(result, stored_result(db, run.id, assignment))


def _with_acceptance(task: TaskResult, acceptance: AcceptanceResult | None) -> TaskResult:
    if not acceptance or task.status == "cancelled":
        return task
    attention = [*task.attention, *acceptance.attention]
    if not acceptance.lack and len(acceptance.untested) == len(acceptance.requirements):
        text = f"No acceptance test covers “{one_line(task.title, 100)}”."
        attention.append(Attention(code="acceptance_test", text=text))
    return replace(task, acceptance=acceptance, attention=in_order(attention))


def _with_landing(db: sqlite3.Connection, result: TaskResult, proposal: Proposal) -> TaskResult:
    """Add the commit, the votes and the test results of the proposal that landed."""
    votes = latest_per_agent(db, "votes", proposal)
    landing = select_rows(db, "transactions", {"proposal_id": proposal.id})[0]
    notes = json.loads(landing["notes"]) + [
        f"{vote['agent_id']} ({vote['vote'].replace('_', ' ')}): {vote['reason_md']}"
        for vote in votes
        if vote["vote"] not in ("approve", "abstain")
    ]
    counts = ""
    for test_run in select_rows(db, "test_runs", {"id": landing["test_run_id"] or ""}):
        tests = json.loads(test_run["result"])
        counts = tests["counts"]
        notes += [
            f"tests that {how}: {listing(tests[key], 10)}" for key, how in _TEST_CHANGES.items() if tests[key]
        ]
    approved_by = [vote["agent_id"] for vote in votes if vote["vote"] in APPROVING]
    verdict = LandingVerdict.model_validate_json(landing["verdict"] or "{}")
    return replace(
        result,
        commit=landing["commit_id"],
        approved_by=approved_by,
        tests=counts,
        notes=notes,
        tests_before=verdict.tests_before,
        tested_tree=verdict.tested_tree,
        batch=[row_by_id(db, "proposals", each, "proposal")["task_id"] for each in verdict.batch],
        evidence=verdict.evidence,
        attention=verdict.attention,
    )


def _open_questions(db: sqlite3.Connection, assignment: Assignment) -> list[Attention]:
    """Return an item for each question about the task that a human has yet to answer."""
    return [
        Attention(code="question", text=f"{asked['requested_by'] or 'An agent'} asks: {asked['subject']}")
        for asked in select_rows(db, "approvals", {"task_id": assignment.id, "status": "requested"})
        if not asked["proposal_id"]
    ]


def _why_not_landed(db: sqlite3.Connection, run: Run, assignment: Assignment) -> str:
    task = assignment.task
    if task["status"] == "cancelled":
        return "it was cancelled"
    if task["status"] == "blocked":
        retrying = "it was blocked, and the run has not yet come to its next try"
        return "it was marked as blocked" if assignment.problem is None else assignment.problem or retrying
    if task["waiting_for"]:
        titles = (f"“{one_line(tasks.get_task(db, each)['title'], 100)}”" for each in task["waiting_for"])
        return f"it depends on {listing(titles)}, which has not landed"
    if run.facts.get("blocked") and (wait := assignments.outside_wait(db, assignment, ())):
        return wait.text
    stage = {"open": "it has not been begun", "in_review": "it is in review"}
    cause = f"; the run reached {run.halted_by}" if run.halted_by else ""
    kept = ". Its edits are kept, and a resume goes on from them" if _was_cut_off(db, run, assignment) else ""
    return stage.get(task["status"], "it is unfinished") + cause + kept


def _was_cut_off(db: sqlite3.Connection, run: Run, assignment: Assignment) -> bool:
    """Return whether the run has stopped while the task's implementer had unfinished edits."""
    query = "SELECT name FROM steps WHERE run_id = ? AND name GLOB ? ORDER BY rowid DESC LIMIT 1"
    step = db.execute(
        query, (run.id, f"{attempt_name(assignment.id, assignment.attempt)}/implement-*")
    ).fetchone()
    has_stopped = run.status != "running" and assignment.is_under_way
    return bool(has_stopped and step) and has_unfinished_edits(attempts_at(db, run.id, step["name"]))
