"""Getting a task's patches from its implementer, or from the models under `attempts` and `escalate`."""

import contextlib
from collections import Counter
from functools import partial

from roundtable.agents.question import Answer
from roundtable.agents.replies import Implementation, has_question_mark, is_plain_question
from roundtable.agents.structured import parse_reply
from roundtable.core.errors import Refused, SeatFailed
from roundtable.providers.turn import Turn
from roundtable.table.session_commands import Heartbeat
from roundtable.workflows.attempts.escalation import Escalation
from roundtable.workflows.attempts.records import Candidate
from roundtable.workflows.attempts.side_by_side import NoAttemptAnswered
from roundtable.workflows.team.acceptance import TaskAcceptance
from roundtable.workflows.team.additions import Addition, additions_of
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.attempts import TaskAttempts
from roundtable.workflows.team.author_notes import AuthorNotes
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.machine import require_disks_and_branch
from roundtable.workflows.team.network import retry_for_the_network
from roundtable.workflows.team.outcomes import StepOutcome
from roundtable.workflows.team.step_names import attempt_name
from roundtable.workflows.team.submitter import ProposalSubmitter
from roundtable.workflows.team.work_so_far import work_so_far
from roundtable.workflows.team.worktree import Change, RoundBase, TaskWorktree


class TaskAuthor:
    """The model that is at work on one task. `context`, `seat` and `worktree` change with that model."""

    def __init__(
        self,
        context: TaskContext,
        assignment: Assignment,
        acceptance: TaskAcceptance,
        submitter: ProposalSubmitter,
    ) -> None:
        self._assignment, self._acceptance, self._submitter = assignment, acceptance, submitter
        self._name, spec = attempt_name(assignment.id, assignment.attempt), context.spec
        self.context, self.seat = context, spec.seats[assignment.owner]
        self.worktree = TaskWorktree(spec, self.seat, context.journal)
        self.notes = AuthorNotes(assignment.owner)
        self.escalation = Escalation(
            context.journal.within(self._name), self.seat.lineup, spec.workspace, spec.run_id, self._name
        )
        self.sent_back = Counter[str]()  # how often the model at work has had its patch back, by cap
        self.additions_seen = 0  # how many texts the user had added when the last round began

    def write(
        self, step: str, round: int, base: RoundBase, earlier: Change | None, outcome: StepOutcome
    ) -> tuple[Change, str]:
        """Get a round's change and its summary. If a model gives no usable answer, the next takes over."""
        if round == 1 and (best := self._best_attempt(step, base)):
            return Change(base=base.target, commit=str(best.commit)), best.summary
        while True:
            self.follow_handovers(round)
            last = self.escalation.last
            problem = last.problem if last and last.round == round else ""
            try:
                return self._implement(step, base, earlier, outcome, takes_over_from=problem)
            except Refused as failure:
                if failure.code != "seat_failed" or not self.escalation.has_next:
                    raise
                change = (earlier.base, earlier.commit) if earlier else None
                self.escalation.hand_over(round, str(failure), change)

    def new_additions(self) -> list[Addition]:
        """Return what the user has added since the last round began. It earns the task more rounds."""
        return additions_of(self.context.journal.run())[self.additions_seen :]

    def _best_attempt(self, step: str, base: RoundBase) -> Candidate | None:
        """Make the seat's attempts, and seat the best one's model.

        If none answers, the first model is asked alone: only then is an outage worth a pause.
        """
        if not self.seat.lineup.attempts or self.escalation.level or self.context.journal.attempts(step):
            return None

        def write(context: TaskContext) -> Candidate:
            author = TaskAuthor(context, self._assignment, self._acceptance, self._submitter)
            return author._attempt(base.target)

        try:
            attempts = TaskAttempts(
                self.context, self._assignment, step, base.target, write, self._acceptance
            )
            best = attempts.choose().best
        except NoAttemptAnswered:
            return None
        self._seat_model(self.seat.lineup.attempt_on(best.provider, best.model))
        self.notes.add_files(self.context.spec.workspace.objects, str(best.commit), best.left_out)
        self.notes.said += [] if best.files or best.left_out else [best.summary]
        return best

    def _attempt(self, target: str) -> Candidate:
        """Write a first patch as one of several attempts. The context has that attempt's seat and journal."""
        starting = partial(self.worktree.start_round, self._name, target, None)
        base = self.context.once("prepare", RoundBase, starting)
        change, summary = self._implement("implement", base, None, StepOutcome(), is_needed=False)
        return Candidate(commit=change.commit, summary=summary, left_out=self.notes.left_out)

    def follow_handovers(self, round: int) -> None:
        """Seat the model that has taken over by this round. It has rounds of its own."""
        if self.escalation.catch_up(round):
            self._seat_model(self.escalation.templates)
            self.sent_back.clear()
            self.notes.said.clear()

    def _seat_model(self, templates: list[Turn] | None) -> None:
        if templates:
            self.seat = self.seat.on(templates)
            self.context = self.context.with_seat(self.seat)
            self.worktree = TaskWorktree(self.context.spec, self.seat, self.context.journal)

    def _implement(
        self,
        step: str,
        base: RoundBase,
        earlier: Change | None,
        outcome: StepOutcome,
        *,
        takes_over_from: str = "",
        is_needed: bool = True,
    ) -> tuple[Change, str]:
        def accept(answer: Answer) -> tuple[Change, str]:
            if session := answer.outcome.session_id:
                with contextlib.suppress(Refused):  # someone else may have ended the run
                    context.journal.write(Heartbeat(id=self.seat.session.id, external_session_id=session))
            has_written = False
            if answer.outcome.commit:
                work, summary = answer.outcome.commit, answer.text
            elif is_plain_question(answer.text):
                work, summary = base.start, answer.text
            else:
                reply = parse_reply(answer.text, Implementation)
                excerpted, redact = context.view(repo, answer.turn).excerpted, context.journal.redact
                work = reply.commit(self.seat.workspace, base.start, excerpted, redact, answer.outcome)
                summary, has_written = reply.summary, bool(reply.files or reply.edits or reply.delete)
            git, change = context.spec.workspace.objects, self.worktree.change(base, work)
            self.notes.add_files(git, change.commit, answer.outcome.left_out)
            is_repeated = has_written and earlier is not None and not has_question_mark(summary)
            if not (answer.outcome.left_out or is_repeated) and git.tree_id(work) == git.tree_id(base.start):
                self.notes.said.append(summary)
            return change, summary

        context, task = self.context, self._assignment.task
        paths = [each.path for each in self._assignment.resources if each.type in ("file", "symbol")]
        query = "\n".join([task["title"], task["body_md"], outcome.text])
        repo = RepoContext(context.spec.workspace, base.start, query, list(dict.fromkeys(paths)))
        with context.snapshot() as db:
            so_far = work_so_far(db, context.spec.run_id)
        values = {
            "so_far": so_far,
            "messages": self.new_additions() if earlier else [],
            "task": task,
            "resources": self._assignment.resources,
            "notes": context.journal.run().facts.get("notes", {}),
            "outcome": outcome,
            "takes_over_from": takes_over_from,
            "dropped": base.dropped,
            "earlier_patch": self.worktree.diff(earlier) if earlier and base.dropped else "",
            "answers": self._submitter.answers(),
            "planned": self._assignment.test_changes,
            "left_out": self.notes.advice,
        }
        if not self.seat.workspace.is_ready:  # cleaned away since the round began
            setting_up = partial(self.worktree.set_up, base.target, base.carried)
            retry_for_the_network(context, self.seat, setting_up)
        if not context.journal.attempts(step):  # pay for no work that could not land
            require_disks_and_branch(context.spec)
        session = f"{self._name}/{level}" if (level := self.escalation.level) else self._name
        prompt_spec = PromptSpec("implement.md", repo, values, Implementation, session=session)
        try:
            return context.ask(step, self.seat, prompt_spec, accept, is_needed=is_needed)
        except SeatFailed as failure:
            raise Refused(
                f"{self.seat.id} gave no usable answer. {failure.reasons}", code="seat_failed"
            ) from None
