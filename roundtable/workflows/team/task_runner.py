"""One task, from its implementer's first turn to its landing. Run again, it replays what it has done."""

import contextlib
from collections import Counter
from functools import partial
from itertools import count

from roundtable.agents.answers import Answer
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


class TaskRunner:
    def __init__(self, clerk: TaskContext, assignment: Assignment) -> None:
        self._clerk, self._assignment, self._seat = clerk, assignment, clerk.spec.seats[assignment.owner]
        self._name = assignment.id + (f".{assignment.take}" if assignment.take > 1 else "")
        self._desk, self._docket = (
            TaskWorktree(clerk.spec, self._seat, clerk.journal),
            ProposalSubmitter(clerk, assignment),
        )

    def run(self) -> None:
        """Whatever goes wrong holds up only this task. Raises `Halted` at a cap."""
        put_down = partial(ReleaseTask, **self._docket.about)
        try:
            self._see_through()
        except StoreError:
            raise
        except (Halted, Interrupted):
            self._write_unless_late(put_down())
            raise
        except NeedsHumanApproval as wait:
            self._write_unless_late(put_down(problem=str(wait), approval_id=wait.approval_id))
        except (RoundtableError, OSError) as error:
            self._write_unless_late(put_down(problem=None if self._is_stopping else str(error)))
        else:
            self._write_unless_late(put_down(has_landed=True))

    def _see_through(self) -> None:
        once, docket = self._clerk.once, self._docket
        change, submitted, finding, returns = None, Submission(), StepOutcome(), Counter[str]()
        for round in count(1):
            step = f"{self._name}/{{}}-{round}".format
            footing = once(step("prepare"), RoundBase, partial(self._prepare, step("implement"), change))
            change, summary = self._implement(step("implement"), footing, change, finding)
            patch = self._desk.patch(change)
            proposing = partial(docket.submit, step("propose"), patch, summary, submitted, footing.answers)
            finding = submitted = once(step("propose"), Submission, proposing)
            if not finding.fault:
                review = Review(self._clerk, self._assignment, step("review"), submitted, change)
                finding = once(step("review"), StepOutcome, review.hold)
            if not finding.fault:
                finding = once(step("land"), StepOutcome, partial(docket.land, submitted))
            if not finding.fault:
                return
            returns[finding.cap] += 1
            if returns[finding.cap] > getattr(self._clerk.spec.budget, finding.cap):
                raise self._giving_up(submitted, finding, round)

    def _prepare(self, name: str, earlier: Change | None) -> RoundBase:
        self._clerk.journal.write(Advance(**self._docket.about, status="in_progress"))
        footing = self._desk.footing(name, self._clerk.target(), earlier)
        return footing.model_copy(update={"answers": len(self._docket.answers())})

    def _implement(
        self, step: str, footing: RoundBase, earlier: Change | None, finding: StepOutcome
    ) -> tuple[Change, str]:
        def accept(answer: Answer) -> tuple[Change, str]:
            if session := answer.outcome.session_id:
                self._write_unless_late(Heartbeat(id=self._seat.session.id, external_session_id=session))
            if answer.outcome.commit:
                return self._desk.change(footing, answer.outcome.commit), answer.text
            reply = parse_reply(answer.text, Implementation)
            excerpted = sight.view(answer.turn.context_chars).excerpted
            work = reply.committed(self._seat.workspace, footing.start, excerpted, clerk.journal.redact)
            return self._desk.change(footing, work), reply.summary

        clerk, task = self._clerk, self._assignment.task
        paths = [each.path for each in self._assignment.resources if each.type in ("file", "symbol")]
        query = "\n".join([task["title"], task["body_md"], finding.text])
        sight = RepoContext(clerk.spec.workspace, footing.start, query, list(dict.fromkeys(paths)))
        values = {
            "task": task,
            "resources": self._assignment.resources,
            "notes": clerk.journal.run().facts.get("notes", {}),
            "finding": finding,
            "dropped": footing.dropped,
            "earlier_patch": self._desk.patch(earlier) if earlier and footing.dropped else "",
            "answers": self._docket.answers(),
        }
        if not self._seat.workspace.is_ready:  # cleaned away since the round began
            self._desk.ready(footing.target, footing.carried)
        brief = PromptSpec("implement.md", sight, values, Implementation, session=self._name)
        try:
            return clerk.ask(step, self._seat, brief, accept)
        except SeatFailed as failure:
            raise Refused(
                f"{self._seat.id} gave no usable answer. {failure.reasons}", code="seat_failed"
            ) from None

    def _giving_up(self, submitted: Submission, finding: StepOutcome, rounds: int) -> RoundtableError:
        why = f"given up after {plural(rounds, 'round')} (budget.{finding.cap}). {finding.text}"
        if submitted.proposal_id:
            self._write_unless_late(Reject(proposal_id=submitted.proposal_id, reason_md=why, actor="system"))
        return Refused(why, code="rounds_exhausted")

    @property
    def _is_stopping(self) -> bool:
        return self._clerk.journal.stopping.is_set()

    def _write_unless_late(self, command: Heartbeat | ReleaseTask | Reject) -> None:
        """The run, the task or the proposal may have been ended from outside."""
        with contextlib.suppress(Refused):
            self._clerk.journal.write(command)
