"""The tools that judge a proposal: votes, security reviews, a human's approval, and tests."""

import itertools
import re
import sqlite3
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from roundtable import repo
from roundtable.config.kept_gates import config_for, policy_for
from roundtable.core.errors import RoundtableError
from roundtable.doctor.detection import detected_on_disk
from roundtable.landing import rpc
from roundtable.landing.gates import secrets_in
from roundtable.landing.records import (
    find_proposal,
    latest_per_agent,
    open_proposal,
    proposal_record,
    row_by_id,
    test_run_record,
)
from roundtable.landing.replies import Vote
from roundtable.landing.review_commands import CastVote, RequestApproval, ReviewSecurity
from roundtable.store.rows import as_record
from roundtable.table.runs import kept_gates
from roundtable.tools.arguments import Acting, Arguments, Markdown, Mutation, Name, Result, Title
from roundtable.tools.context import Context
from roundtable.tools.declaration import SEATS, tool
from roundtable.tools.proposals import (
    ProposalActionArgs,
    ProposalArgs,
    ProposalId,
    Revision,
    progress_reporter,
    require_no_debater,
)
from roundtable.tools.tasks import TaskId
from roundtable.workflows.team.assignments import current_task_id

MAX_SUGGESTED = 20
_TEST_PATH = re.compile(r"(^|[/_.-])(tests?|specs?|__tests__)[/_.-]|Tests?\.java$")
_VERDICT_SYNONYMS = {
    "approved": ("approve", "pass", "passed", "ok", "clean"),
    "rejected": ("reject", "fail", "failed", "veto", "vetoed", "blocked"),
}


def _canonical_verdict(word: object) -> object:
    return next((verdict for verdict, others in _VERDICT_SYNONYMS.items() if word in others), word)


class VoteCastArgs(ProposalActionArgs):
    """The arguments of `vote.cast`."""

    vote: Annotated[
        Vote, Field(description="Only the first two count towards landing, and only a veto blocks it.")
    ]
    reason_md: Annotated[Markdown, Field(description="What you checked, and what must change.")]
    confidence: Annotated[
        float | None, Field(ge=0, le=100, description="From 0 to 1. It is only recorded.")
    ] = None
    revision: Revision = None


@tool("vote.cast", roles=("chair", "architect", "reviewer", "tester", "security"))
def cast(context: Context, args: VoteCastArgs) -> Result:
    """Vote on a proposal that you have read with proposal.get, and pass that `revision`.

    A later vote of yours replaces this one. You cannot approve your own work.
    """
    fields = args.model_dump(exclude={"agent_id", "request_id"})
    return {"vote": context.write(CastVote(**fields, **context.acting_as(args.agent_id)._asdict()), args)}


@tool("vote.list", roles=SEATS)
def list_votes(context: Context, args: ProposalArgs) -> Result:
    """List the votes that count: each agent's last on the latest revision. Others are in `void_votes`."""
    with context.snapshot() as db:
        counting = {vote["id"] for vote in latest_per_agent(db, "votes", find_proposal(db, args.proposal_id))}
        votes = db.execute(
            "SELECT * FROM votes WHERE proposal_id = ? ORDER BY number", (args.proposal_id,)
        ).fetchall()
    return {
        "votes": [as_record(vote) for vote in votes if vote["id"] in counting],
        "void_votes": [as_record(vote) for vote in votes if vote["id"] not in counting][-100:],
    }


class SecurityReviewArgs(ProposalActionArgs):
    """The arguments of `security.review`."""

    status: Annotated[
        Annotated[Literal["approved", "rejected"], BeforeValidator(_canonical_verdict)] | None,
        Field(description="Your own verdict, if you have read the patch. A rejection blocks it."),
    ] = None
    summary_md: Annotated[Markdown, Field(description="What you checked, and what you found.")] = ""
    revision: Revision = None


@tool("security.review", roles=("security", "reviewer", "chair"))
def review(context: Context, args: SecurityReviewArgs) -> Result:
    """Record a security review of a proposal, which a high-risk path needs.

    The scan for secrets always runs, and if it finds one the review is rejected, whatever your verdict.
    """
    with context.snapshot() as db:
        proposal = open_proposal(db, args.proposal_id, args.revision)
        policy = policy_for(context.root, context.env, kept_gates(db, proposal.run_id))
    command = ReviewSecurity(
        proposal_id=proposal.id,
        revision=proposal.revision,
        agent_id=context.author(args.agent_id),
        session_id=context.caller.session,
        verdict=args.status,
        summary_md=args.summary_md,
        findings=secrets_in(proposal, policy),
    )
    return {"review": context.write(command, args)}


class RequestApprovalArgs(Acting):
    """The arguments of `human.request_approval`."""

    subject: Annotated[Title, Field(description="The question, in one line.")]
    reason_md: Annotated[Markdown, Field(description="What the human needs to know to answer.")]
    proposal_id: ProposalId | None = None
    task_id: TaskId | None = None


@tool("human.request_approval", roles=SEATS)
def request_approval(context: Context, args: RequestApprovalArgs) -> Result:
    """Ask the human.

    With a proposal_id, that revision cannot land until they approve. They answer in their own terminal, so
    tell them the approval's id if you can; never answer for them.
    """
    fields = args.model_dump(exclude={"agent_id", "request_id"})
    if (seat := context.caller.seat) and not args.task_id:
        with context.snapshot() as db:
            fields["task_id"] = current_task_id(db, seat.run_id, seat.agent_id)
    command = RequestApproval(**fields, requested_by=context.author(args.agent_id))
    return {"approval": context.write(command, args)}


class ApprovalStatusArgs(Arguments):
    """The arguments of `human.approval_status`."""

    approval_id: Annotated[Name, Field(description="From human.request_approval.")]


@tool("human.approval_status", roles=SEATS)
def approval_status(context: Context, args: ApprovalStatusArgs) -> Result:
    """Get an approval. Its status is requested, approved, denied, answered (in its note), or void if
    its patch was replaced."""
    with context.snapshot() as db:
        return {"approval": as_record(row_by_id(db, "approvals", args.approval_id, "approval"))}


class TestSuggestArgs(Arguments):
    """The arguments of `test.suggest`."""

    proposal_id: ProposalId | None = None
    task_id: TaskId | None = None
    command: Annotated[
        str | None,
        Field(max_length=10_000, description="In place of the project's test command. The gate ignores it."),
    ] = None


@tool("test.suggest", roles=SEATS)
def suggest(context: Context, args: TestSuggestArgs) -> Result:
    """Get the test command that the gate runs, and the test files that may bear on a change.

    Those are the test files whose names resemble the files of a proposal, or of a task's claims.
    """
    with context.snapshot() as db:
        proposal = proposal_record(db, args.proposal_id) if args.proposal_id else None
        query = "SELECT path FROM claims WHERE task_id = ? AND resource_type IN ('file', 'symbol')"
        paths = [file["path"] for file in proposal["files"]] if proposal else []
        paths += [claim["path"] for claim in db.execute(query, (args.task_id,))]
        kept = kept_gates(db, _run_of(context, db, args))
    stems = list(dict.fromkeys(PurePosixPath(path).stem for path in paths))[:MAX_SUGGESTED]
    named_alike = (
        path
        for stem in stems
        for path, _ in itertools.takewhile(
            lambda found: not found[1], repo.names_matching(context.root, context.env, stem)
        )
    )
    files = [path for path in dict.fromkeys(itertools.chain(paths, named_alike)) if _TEST_PATH.search(path)]
    tooling = config_for(context.root, context.env, kept)[0].tooling
    command = context.redact(detected_on_disk(tooling, context.root.path, context.env).test_command)
    commands = list(dict.fromkeys(filter(None, (args.command, command))))
    return {
        "commands": commands,
        "test_files": files[:MAX_SUGGESTED],
        "expected_tests": proposal["expected_tests"] if proposal else [],
    }


def _run_of(context: Context, db: sqlite3.Connection, args: TestSuggestArgs) -> str | None:
    """Return the run of the proposal or task that the arguments name, or else that of the caller's seat."""
    query = "SELECT run_id FROM proposals WHERE id = ? UNION ALL SELECT run_id FROM tasks WHERE id = ?"
    if named := db.execute(query, (args.proposal_id, args.task_id)).fetchone():
        run_id: str | None = named[0]
        return run_id
    return context.caller.seat.run_id if context.caller.seat else None


class TestRunArgs(Mutation, TestSuggestArgs):
    """The arguments of `test.run`."""

    wait: Annotated[
        bool, Field(description="With false, return at once; test.get_result has the outcome.")
    ] = True


@tool("test.run", roles=SEATS)
def run(context: Context, args: TestRunArgs) -> Result:
    """Run the tests in Roundtable's own workspace, on the project as it is or with a proposal's patch.

    It lands nothing, and patch.apply runs them again.
    """
    require_no_debater(context)
    if args.command and context.caller.seat:
        raise RoundtableError(
            "a seat may run only the project's test command; leave out `command`", code="not_permitted"
        )
    job, test_run_id = rpc.enqueue_tests(
        context.redacted_call,
        run_id=context.caller.seat.run_id if context.caller.seat else None,
        proposal_id=args.proposal_id,
        task_id=args.task_id,
        command=args.command,
        request_id=context.request_id(rpc.TEST, args),
    )
    if args.wait or not context.root.folder.daemon():
        rpc.wait_for(context.call, job, context.abandoned.is_set, progress_reporter(context))
    return get_result.handler(context, TestResultArgs(test_run_id=test_run_id))


class TestResultArgs(Arguments):
    """The arguments of `test.get_result`."""

    test_run_id: Annotated[Name, Field(description="From test.run, or from a refusal of patch.apply.")]


@tool("test.get_result", roles=SEATS)
def get_result(context: Context, args: TestResultArgs) -> Result:
    """Get a test run: its status, the tests that fail, and the end of the output.

    The status is queued, passed, failed or not_run.
    """
    with context.snapshot() as db:
        return {"test_run": test_run_record(row_by_id(db, "test_runs", args.test_run_id, "test run"))}
