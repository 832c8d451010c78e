"""What rows and pages share: each record's subject, with the actions that it offers, and common cells."""

from dataclasses import replace
from typing import Literal

from roundtable.journal.budget import Spend
from roundtable.tui.content import Span, Subject, Verb, status
from roundtable.tui.data_source import DataSource
from roundtable.views.approvals import ApprovalView
from roundtable.views.claims import ClaimView
from roundtable.views.debates import DebateView
from roundtable.views.proposals import ProposalView
from roundtable.views.run_states import RunState
from roundtable.views.steps import Step
from roundtable.views.tasks import TaskView

_STEP_NAMES = {("pipeline", "workspace"): "set-up", ("team", "baseline"): "set-up and baseline"}


def run_subject(state: RunState) -> Subject:
    decides, run = state.has_unbuilt_plan, state.run
    allowed: dict[Verb, bool] = {
        "accept": decides,
        "edit": decides,
        "comment": decides,
        "continue": state.can_be_continued and not decides,
        "say": state.can_be_told,
        "say_now": state.can_be_told,
        "plan": state.takes_follow_ups,
        "diff": state.has_change or bool(state.review),
        "merge": state.can_be_merged,
        "cancel": run.can_be_cancelled,
    }
    return Subject("run", run.id, state.title, {verb: run.id for verb in allowed if allowed[verb]})


def part_of_run(state: RunState, kind: Literal["plan", "diff"]) -> Subject:
    """Return the subject of a run's plan or diff, which offers the run's other actions."""
    run = run_subject(state)
    return replace(run, kind=kind, verbs={verb: id for verb, id in run.verbs.items() if verb != kind})


def debate_subject(debate: DebateView) -> Subject:
    verbs: list[Verb] = ["cancel", "interject", "say_now"] if debate.run.can_be_cancelled else ["extend"]
    verbs = [] if debate.run.pruned_note else verbs
    return Subject("debate", debate.run.id, debate.params.title, dict.fromkeys(verbs, debate.run.id))


def task_subject(task: TaskView) -> Subject:
    allowed: dict[Verb, bool] = {"cancel": task.can_be_cancelled, "reopen": task.can_be_reopened}
    return Subject("task", task.id, task.title, {verb: task.id for verb in allowed if allowed[verb]})


def proposal_subject(proposal: ProposalView) -> Subject:
    return Subject("proposal", proposal.id, proposal.title, _answers(proposal.waiting_approval_id))


def approval_subject(approval: ApprovalView) -> Subject:
    verbs = _answers(approval.id if approval.is_waiting else None)
    return Subject("approval", approval.id, approval.subject, verbs)


def claim_subject(claim: ClaimView) -> Subject:
    title = f"{claim.agent_id}'s claim on {claim.resource_id}"
    return Subject("claim", claim.id, title, {"revoke": claim.id} if claim.is_held else {})


def _answers(approval_id: str | None) -> dict[Verb, str]:
    return {"approve": approval_id, "deny": approval_id} if approval_id else {}


def state_cell(source: DataSource, state: RunState) -> Span:
    run = state.run
    if run.status == "succeeded" and (verdict := source.verdicts.get(run.id)):
        outcome = run.status if verdict.is_complete else verdict.outcome
        return Span(", ".join(filter(None, [outcome, verdict.caveats])), verdict.tone)
    if run.status == "succeeded" and state.review:
        return Span(state.review.headline.lower(), state.review.tone)
    if run.status != "running":
        return status("blocked" if run.is_blocked else run.status)
    if run.pauses and source.is_live:
        return Span("paused", "warn")
    for step in state.open_steps[:1]:
        if run.kind == "pipeline" or step.name == "baseline":  # a team's other steps go on side by side
            return Span(f"▸ {step_name(state, step)}", "busy")
    return status("active") if source.is_live or state.is_going else Span("unattended", "warn")


def step_name(state: RunState, step: Step) -> str:
    return _STEP_NAMES.get((state.run.kind, step.name), step.title)


def debate_state(debate: DebateView) -> Span:
    if debate.run.status != "running":
        return status(debate.run.status)
    return Span(f"{debate.phase} {debate.round}/{debate.params.last_round}", "busy")


def debate_link(source: DataSource, debate: DebateView) -> Span:
    return Span(f"#{debate.run.id}", "dim" if source.navigation == "none" else "link")


def cost(spent: Spend) -> Span:
    """Return the cost to the cent, with ~ if it is estimated, + if partly unknown, and $? if unknown."""
    if spent.calls and spent.unpriced_calls == spent.calls:
        return Span("$?", "dim")
    about = "~" if spent.estimated_calls else ""
    return Span(f"{about}${spent.known_cost_usd:,.2f}{'+' if spent.unpriced_calls else ''}")
