"""Asking reviewers whether a task needs no patch, because another task has already done its work."""

from itertools import product

from roundtable.checks.attention import Attention
from roundtable.core.errors import SeatFailed
from roundtable.core.text import listing, one_line
from roundtable.landing import rpc
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.outcomes import NO_CHANGE, StepOutcome
from roundtable.workflows.team.replies import Ballot
from roundtable.workflows.team.voter import ballot_in

MAX_QUOTED_CHARS = 600


def confirm_already_done(
    context: TaskContext, assignment: Assignment, step: str, commit: str, said: str
) -> StepOutcome:
    """Return an outcome with no `fault` if reviewers find that `commit` already does the task.

    `said` is why its author changed nothing. The reviewers that a patch would have are asked, and as many
    must approve, but at least one. Any objection sends it back.
    """
    spec, task = context.spec, assignment.task
    needed = max(rpc.policy(context.journal.call, spec.run_id).approvals_required, 1)
    paths = [each.path for each in assignment.resources if each.type in ("file", "symbol")]
    query = "\n".join([task["title"], task["body_md"], said])
    repo = RepoContext(spec.workspace, commit, query, list(dict.fromkeys(paths)))
    prompt_spec = PromptSpec("confirm.md", repo, {"task": task, "said": said}, Ballot)
    first, reserve = spec.reviewers_for(assignment.owner, needed)
    approving: list[str] = []
    # An outage is worth a pause only in the second pass, when no other seat could stand in.
    for is_needed, seat in product((False, True), [*first, *reserve] or spec.seats_for("chair")[:1]):
        if seat.id in approving or ((is_needed or seat in reserve) and len(approving) >= needed):
            continue
        try:
            ballot = context.ask(f"{step}/{seat.id}", seat, prompt_spec, ballot_in, is_needed=is_needed)
        except SeatFailed as failure:
            context.journal.note(f"{seat.id} gave no vote: {one_line(failure.reasons, 600)}", "warning")
            continue
        if ballot.objects:
            text = f"{NO_CHANGE} {seat.id} finds that the task is not done: {ballot.reason_md}"
            return StepOutcome(fault="tests", text=text)
        if ballot.approves:
            approving.append(seat.id)
    if len(approving) >= needed:
        return _confirmed(assignment, approving, said)
    return StepOutcome(fault="tests", text=f"{NO_CHANGE} Too few reviewers confirm that the task is done.")


def _confirmed(assignment: Assignment, approving: list[str], said: str) -> StepOutcome:
    text = (
        f"“{one_line(assignment.task['title'], 100)}” has no patch, and no test was run for it. "
        f"{listing(approving)} confirmed that it was already done. "
        f"{assignment.owner} said: {one_line(said, MAX_QUOTED_CHARS)}"
    )
    return StepOutcome(
        text=f"already done, as confirmed by {listing(approving)}",
        attention=[Attention(code="already_done", text=text)],
    )
