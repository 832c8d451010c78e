"""The tools that propose a patch and land it."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BeforeValidator, Field

from roundtable.config.sections import invalid
from roundtable.core.errors import RoundtableError
from roundtable.core.text import well_formed
from roundtable.landing import rpc
from roundtable.landing.proposal_commands import ProposalMeta, Reject, RequestReview
from roundtable.landing.records import proposal_record, transaction_record
from roundtable.landing.replies import ProposalStatus
from roundtable.store.rows import page, select_rows
from roundtable.tools.arguments import Acting, Arguments, Markdown, Name, Page, Result, Title
from roundtable.tools.context import Context
from roundtable.tools.declaration import HEARTBEAT_S, MAX_JSON_INTEGER, SEATS, tool
from roundtable.tools.tasks import AnyRisk, TaskId
from roundtable_supervisor.clock import awake_time

AUTHORS = ("implementer", "tester", "architect")
ProposalId = Annotated[Name, Field(description="From proposal.create or proposal.list.")]
Revision = Annotated[
    int | None,
    Field(
        ge=1, le=MAX_JSON_INTEGER, description="The one that you read. If there is a newer, you are refused."
    ),
]
Texts = Annotated[list[Markdown], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


def _require_unicode(patch: object) -> object:
    if isinstance(patch, str) and well_formed(patch) != patch:
        raise invalid("it is not UTF-8; for a file in another encoding, send a binary patch")
    return patch


Patch = Annotated[
    str,
    BeforeValidator(_require_unicode),
    Field(
        description="A unified diff, as `git diff --binary` prints it, with paths from the project's root."
    ),
]


class _PatchArgs(Acting):
    """The base of the arguments that include a patch."""

    verbatim = ("patch",)  # a patch must land exactly as it was written


class ProposalCreateArgs(_PatchArgs):
    """The arguments of `proposal.create`."""

    task_id: TaskId
    title: Annotated[Title, Field(description="One line, like a commit's subject.")]
    summary_md: Annotated[Markdown, Field(description="What it changes, and why.")]
    patch: Patch
    affected_resources: Annotated[
        Texts, Field(description="For reviewers. The gates go by the patch itself.")
    ] = []
    risk: AnyRisk = "normal"
    expected_tests: Annotated[Texts, Field(description="The tests that show that it works.")] = []
    rollback_notes: Annotated[
        Markdown, Field(description="What undoing it would take, beyond the files.")
    ] = ""


@tool("proposal.create", roles=AUTHORS)
def create(context: Context, args: ProposalCreateArgs) -> Result:
    """Offer a patch for review, in place of editing the files yourself.

    Claim all that it changes first. Others can vote on it at once, and patch.apply lands it when it has
    passed every gate.
    """
    meta = ProposalMeta(
        **args.model_dump(include={"task_id", "title", "summary_md", "risk"}),
        author=context.acting_as(args.agent_id),
        details=args.model_dump(include={"affected_resources", "expected_tests", "rollback_notes"}),
    )
    request = rpc.ProposeRequest(meta=meta, patch=args.patch)
    return {"proposal": rpc.propose(context.call, request, context.request_id(rpc.PROPOSE, args))}


class ProposalAttachPatchArgs(_PatchArgs):
    """The arguments of `proposal.attach_patch`."""

    proposal_id: ProposalId
    patch: Patch


@tool("proposal.attach_patch", roles=AUTHORS)
def attach_patch(context: Context, args: ProposalAttachPatchArgs) -> Result:
    """Replace your proposal's whole patch.

    That makes a new revision, and voids every vote, test result, review and approval of the earlier ones.
    """
    author = context.acting_as(args.agent_id)
    request = rpc.ReviseRequest(proposal_id=args.proposal_id, author=author, patch=args.patch)
    return {"proposal": rpc.revise(context.call, request, context.request_id(rpc.REVISE, args))}


class ProposalArgs(Arguments):
    """The arguments of a tool that reads one proposal."""

    proposal_id: ProposalId


@tool("proposal.get", roles=SEATS)
def get(context: Context, args: ProposalArgs) -> Result:
    """Get a proposal with its latest patch. Pass its `revision` when you vote."""
    with context.snapshot() as db:
        return {"proposal": proposal_record(db, args.proposal_id, with_patch=True)}


class ProposalListArgs(Page):
    """The arguments of `proposal.list`."""

    task_id: TaskId | None = None
    status: Annotated[ProposalStatus | None, Field(description="Default: any.")] = None


@tool("proposal.list", roles=SEATS)
def list_proposals(context: Context, args: ProposalListArgs) -> Result:
    """List proposals, oldest first, without their patches. The open ones are pending or in_review."""
    with context.snapshot() as db:
        rows = select_rows(
            db, "proposals", args.model_dump(include={"task_id", "status"}), args.limit + 1, args.cursor
        )
        return page("proposals", [proposal_record(db, row["id"]) for row in rows], args.limit)


class ProposalActionArgs(Acting):
    """The arguments of a tool that acts on one proposal."""

    proposal_id: ProposalId


@tool("proposal.request_review", roles=SEATS)
def request_review(context: Context, args: ProposalActionArgs) -> Result:
    """Tell the table that a proposal is ready for votes."""
    command = RequestReview(proposal_id=args.proposal_id, actor=context.author(args.agent_id))
    return {"proposal": context.write(command, args)}


@tool("patch.validate", roles=SEATS)
def validate(context: Context, args: ProposalArgs) -> Result:
    """List every gate that a proposal fails now, and how to pass it. It runs no tests.

    `changed_tests` has the existing tests and test settings that the patch changes. Whether such a change
    needs a human's approval is known only after test.run or patch.apply.
    """
    validation = rpc.validate(context.call, args.proposal_id)
    return {**validation, "changed_tests": rpc.changed_tests(context.call, args.proposal_id)}


class PatchApplyArgs(ProposalActionArgs):
    """The arguments of `patch.apply`."""

    revision: Revision = None
    wait: Annotated[
        bool, Field(description="With false, return once it is in the queue; watch for patch.applied.")
    ] = True


@tool("patch.apply", roles=("chair", *AUTHORS))
def apply(context: Context, args: PatchApplyArgs) -> Result:
    """Land a proposal.

    It waits its turn in the merge queue, and every gate is checked, with the tests run on the tree as it will
    be. If it lands, its task is done. If it is refused, nothing has changed: fix what the refusal names, and
    call again.

    If this call times out, the landing goes on, and calling again joins it.
    """
    require_no_debater(context)
    job = rpc.enqueue_landing(context.call, args.proposal_id, context.author(args.agent_id), args.revision)
    if args.wait or not context.root.folder.daemon():  # with no daemon, the queue stops when we exit
        rpc.wait_for(context.call, job, context.abandoned.is_set, progress_reporter(context))
    with context.snapshot() as db:
        landed = db.execute("SELECT * FROM transactions WHERE job = ?", (job,)).fetchone()
        return {
            "transaction": landed and transaction_record(landed),
            "proposal": proposal_record(db, args.proposal_id),
        }


class PatchRejectArgs(ProposalActionArgs):
    """The arguments of `patch.reject`."""

    reason_md: Annotated[Markdown, Field(description="Why.")]


@tool("patch.reject", roles=("chair", "reviewer", "security"))
def reject(context: Context, args: PatchRejectArgs) -> Result:
    """Close a proposal for good. To ask for changes instead, vote `revise`."""
    command = Reject(
        proposal_id=args.proposal_id, reason_md=args.reason_md, actor=context.author(args.agent_id)
    )
    return {"proposal": context.write(command, args)}


def require_no_debater(context: Context) -> None:
    """Refuse a caller that is a speaker in a debate.

    Its CLI may reach this server through the user's own MCP settings, and so have the operator's rights.
    """
    if context.caller.is_debating():
        raise RoundtableError(
            "a speaker in a debate may only read; answer in your own turn", code="not_permitted"
        )


def progress_reporter(context: Context) -> Callable[[], None]:
    """Return a function that tells the caller, at most every `HEARTBEAT_S`, that its job is still queued."""
    reported_at = awake_time()

    def report() -> None:
        nonlocal reported_at
        if awake_time() > reported_at + HEARTBEAT_S:
            reported_at = awake_time()
            context.report("in the queue, or being tested")

    return report
