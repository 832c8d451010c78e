"""One task of a team, from its implementer's first turn to its landing."""

import contextlib
from collections import Counter
from functools import partial
from itertools import count

from roundtable.agents.question import Answer
from roundtable.agents.replies import Implementation
from roundtable.agents.structured import parse_reply
from roundtable.core.errors import Halted, Interrupted, Refused, RoundtableError, SeatFailed, StoreError
from roundtable.core.text import plural
from roundtable.landing.proposal_commands import Reject
from roundtable.table.session_commands import Heartbeat
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.commands import Advance, ReleaseTask
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.outcomes import NeedsHumanApproval, StepOutcome, Submission
from roundtable.workflows.team.review import Review
from roundtable.workflows.team.submitter import ProposalSubmitter
from roundtable.workflows.team.worktree import Change, RoundBase, TaskWorktree


def run_task(assignment: Assignment, context: TaskContext) -> None:
    TaskRunner(context, assignment).run()


class TaskRunner:
    """Takes one task through rounds of implementing, reviewing and landing, until it lands or is given up.

    Run again after a crash, it replays the steps that it has finished.
    """

    def __init__(self, context: TaskContext, assignment: Assignment) -> None:
        self._context, self._assignment, self._seat = (
            context,
            assignment,
            context.spec.seats[assignment.owner],
        )
        self._name = assignment.id + (f".{assignment.attempt}" if assignment.attempt > 1 else "")
        self._worktree, self._submitter = (
            TaskWorktree(context.spec, self._seat, context.journal),
            ProposalSubmitter(context, assignment),
        )

    def run(self) -> None:
        """Work on the task, and then free its seat.

        An error blocks only this task, but a cap raises `Halted`, and a changed branch `Refused`.
        """
        release = partial(ReleaseTask, **self._submitter.ids)
        try:
            self._run_rounds()
        except StoreError:
            raise
        except (Halted, Interrupted):
            self._write_if_allowed(release())
            raise
        except NeedsHumanApproval as wait:
            self._write_if_allowed(release(problem=str(wait), approval_id=wait.approval_id))
        except (RoundtableError, OSError) as error:
            if isinstance(error, RoundtableError) and error.code == "branch_changed":  # no task can land
                self._write_if_allowed(release())
                raise
            self._write_if_allowed(release(problem=None if self._is_stopping else str(error)))
        else:
            self._write_if_allowed(release(has_landed=True))

    def _run_rounds(self) -> None:
        once, submitter = self._context.once, self._submitter
        change, submitted, outcome, sent_back = None, Submission(), StepOutcome(), Counter[str]()
        for round in count(1):
            step = f"{self._name}/{{}}-{round}".format
            base = once(step("prepare"), RoundBase, partial(self._prepare, step("implement"), change))
            change, summary = self._implement(step("implement"), base, change, outcome)
            patch = self._worktree.patch(change)
            proposing = partial(submitter.submit, step("propose"), patch, summary, submitted, base.answers)
            outcome = submitted = once(step("propose"), Submission, proposing)
            if not outcome.fault:
                review = Review(self._context, self._assignment, step("review"), submitted, change)
                outcome = once(step("review"), StepOutcome, review.run)
            if not outcome.fault:
                outcome = once(step("land"), StepOutcome, partial(submitter.land, submitted))
            if not outcome.fault:
                return
            sent_back[outcome.cap] += 1
            if sent_back[outcome.cap] > getattr(self._context.spec.budget, outcome.cap):
                raise self._give_up(submitted, outcome, round)

    def _prepare(self, name: str, earlier: Change | None) -> RoundBase:
        self._context.journal.write(Advance(**self._submitter.ids, status="in_progress"))
        base = self._worktree.start_round(name, self._context.target(), earlier)
        return base.model_copy(update={"answers": len(self._submitter.answers())})

    def _implement(
        self, step: str, base: RoundBase, earlier: Change | None, outcome: StepOutcome
    ) -> tuple[Change, str]:
        def accept(answer: Answer) -> tuple[Change, str]:
            if session := answer.outcome.session_id:
                self._write_if_allowed(Heartbeat(id=self._seat.session.id, external_session_id=session))
            if answer.outcome.commit:
                return self._worktree.change(base, answer.outcome.commit), answer.text
            reply = parse_reply(answer.text, Implementation)
            excerpted = repo.view(answer.turn.context_chars).excerpted
            work = reply.commit(
                self._seat.workspace, base.start, excerpted, context.journal.redact, answer.outcome
            )
            return self._worktree.change(base, work), reply.summary

        context, task = self._context, self._assignment.task
        paths = [each.path for each in self._assignment.resources if each.type in ("file", "symbol")]
        query = "\n".join([task["title"], task["body_md"], outcome.text])
        repo = RepoContext(context.spec.workspace, base.start, query, list(dict.fromkeys(paths)))
        values = {
            "task": task,
            "resources": self._assignment.resources,
            "notes": context.journal.run().facts.get("notes", {}),
            "outcome": outcome,
            "dropped": base.dropped,
            "earlier_patch": self._worktree.patch(earlier) if earlier and base.dropped else "",
            "answers": self._submitter.answers(),
        }
        if not self._seat.workspace.is_ready:  # cleaned away since the round began
            self._worktree.set_up(base.target, base.carried)
        prompt_spec = PromptSpec("implement.md", repo, values, Implementation, session=self._name)
        try:
            return context.ask(step, self._seat, prompt_spec, accept)
        except SeatFailed as failure:
            raise Refused(
                f"{self._seat.id} gave no usable answer. {failure.reasons}", code="seat_failed"
            ) from None

    def _give_up(self, submitted: Submission, outcome: StepOutcome, rounds: int) -> RoundtableError:
        """Reject the proposal, and return the error that blocks the task."""
        why = f"given up after {plural(rounds, 'round')} (budget.{outcome.cap}). {outcome.text}"
        if submitted.proposal_id:
            self._write_if_allowed(Reject(proposal_id=submitted.proposal_id, reason_md=why, actor="system"))
        return Refused(why, code="rounds_exhausted")

    @property
    def _is_stopping(self) -> bool:
        return self._context.journal.stopping.is_set()

    def _write_if_allowed(self, command: Heartbeat | ReleaseTask | Reject) -> None:
        """Write a command, and ignore a refusal.

        Someone else may have ended the run, the task or the proposal.
        """
        with contextlib.suppress(Refused):
            self._context.journal.write(command)
