"""Who writes a pipeline's next change.

With neither `attempts` nor `escalate`, the engineer writes the first and then fixes it. Otherwise the order
is: the best attempt, the other survivors, the best one's fix rounds, and then each model under `escalate`.
"""

from dataclasses import replace

from roundtable.agents.replies import has_question_mark
from roundtable.core.errors import SeatFailed
from roundtable.journal.journal import Journal
from roundtable.workflows.attempts.escalation import Escalation
from roundtable.workflows.attempts.records import CHOICE_STEP, SWITCH_STEP, Candidate, Choice, Switch
from roundtable.workflows.attempts.side_by_side import NO_CHANGE, NoAttemptAnswered
from roundtable.workflows.attempts.workspaces import remove_attempts
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.attempts import PipelineAttempts, journal_of_attempts, with_set_up
from roundtable.workflows.pipeline.build_steps import BuildSteps, Work
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.roles import Engineer, Roles
from roundtable.workflows.pipeline.user_input import UserInput, in_part


class Engineers:
    """Gets the changes of one part of the run, one after another."""

    def __init__(
        self,
        roles: Roles,
        agents: AgentSteps,
        journal: Journal,
        build: BuildSteps,
        facts: Facts,
        user: UserInput,
    ) -> None:
        self._roles, self._agents, self._journal, self._build = roles, agents, journal, build
        self._spec, self._facts, self._user = roles.spec, facts, user
        self._escalation = Escalation(journal, self._spec.lineup, self._spec.workspace, self._spec.run_id)
        self._round = self._first_round = 0  # the latest, and the first of the model that is at work
        self._waiting: list[Candidate] = []  # the attempts that are still to be put to the validator
        self._best_work = ""  # the best attempt's commit, as it was tested and validated

    def first_change(self, plan: Plan | None) -> Work:
        self._follow_handovers()
        if not self._makes_attempts():
            return self._ask(plan)
        try:
            attempts = PipelineAttempts(self._spec, self._journal, self._build, self._facts, self._user, plan)
            choice = attempts.choose()
        except NoAttemptAnswered as failure:
            if not self._escalation.has_next:
                raise
            self._hand_over(str(failure))
            return self._ask(plan)
        for workspace in remove_attempts(self._spec.workspace):
            workspace.release_kept()
        if others := self._other_survivors(choice):
            self._waiting = [*others, choice.best]
        return self._work_of(choice.best)

    @property
    def can_try_again(self) -> bool:
        """Whether somebody will make another change if the latest is not accepted."""
        if self._build.has_question:
            return self._escalation.has_next and not has_question_mark(self._facts.question)
        return bool(self._waiting) or self._has_fix_round or self._escalation.has_next

    @property
    def goes_back_unchecked(self) -> bool:
        """Whether checking the latest change would be wasted."""
        return self._build.goes_back_unchecked or (self._escalation.has_next and not self._build.has_change)

    def next_change(self, plan: Plan | None) -> Work:
        if self._build.newly_left_out:  # it has not been refused: its author has yet to be told
            self._waiting = []
        if self._build.start and self._build.start.rebases:  # the other attempts lack the user's commits
            self._waiting = []
        if self._waiting:
            return self._next_attempt()
        has_failed = self._build.has_question or not (self._has_fix_round and self._build.has_change)
        self._round += 1
        if not self._follow_handovers() and has_failed and self._escalation.has_next:
            self._hand_over(self._problem)
        return self._ask(plan)

    @property
    def _has_fix_round(self) -> bool:
        """Whether the model at work has a round left, or began one before the user lowered the limit."""
        limit = self._first_round + self._spec.config.budget.max_fix_rounds
        return self._round < limit or self._agents.has_begun_fix(self._round + 1)

    @property
    def _problem(self) -> str:
        """Why the latest change is not accepted."""
        said = self._facts.question and f"{NO_CHANGE}, and said: {self._facts.question}"
        lack = "it lacks files that git ignores" if self._build.newly_left_out else NO_CHANGE
        return "; ".join(filter(None, [*self._facts.shortfalls(), said])) or lack

    def _ask(self, plan: Plan | None) -> Work:
        """Ask for a change. If a model gives no usable answer or deletes every file, the next takes over."""
        while True:
            try:
                work = self._agents.fix(plan, self._round) if self._round else self._agents.implement(plan)
            except SeatFailed as failure:
                if not self._escalation.has_next:
                    raise
                self._facts.forget_failed_turn()
                self._hand_over(f"it gave no usable answer. {failure.reasons}")
                continue
            if not (self._escalation.has_next and self._build.deletes_every_file(work)):
                return work
            self._round += 1  # this round's step holds that answer
            if not self._follow_handovers():
                self._hand_over("it deleted every file, and that has been undone")

    def _hand_over(self, problem: str) -> None:
        build = self._build
        change = (build.base, build.deliverable) if build.has_change and not self._facts.secrets else None
        self._escalation.hand_over(self._round, problem, change, self._user.part)
        self._follow_handovers()

    def _follow_handovers(self) -> bool:
        """Seat the model that has taken over by this round. Return whether it is a new one."""
        escalation, part = self._escalation, self._user.part
        if not (escalation.catch_up(self._round, part) and escalation.templates and escalation.last):
            self._roles.engineer = replace(self._roles.engineer, takes_over_from="")
            return False
        problem = escalation.last.problem if escalation.last.part == part else ""
        self._roles.engineer = Engineer(escalation.templates, escalation.level, problem)
        self._first_round = self._round
        return True

    def _makes_attempts(self) -> bool:
        """Return whether this part begins with attempts. After a follow-up, the author goes on alone."""
        part = self._user.part
        if journal_of_attempts(self._journal, part).stored(CHOICE_STEP, Choice):
            return True
        if self._escalation.level:
            return False
        for earlier in reversed(range(part)):
            journal = journal_of_attempts(self._journal, earlier)
            if (choice := journal.stored(CHOICE_STEP, Choice)) and choice.best.files:
                switch = journal.stored(SWITCH_STEP, Switch)
                number = switch.number if switch else choice.best.number
                self._seat(next(each for each in choice.candidates if each.number == number))
                return False
        has_begun = self._facts.files or self._journal.attempts(in_part("implement", part))
        return bool(self._spec.lineup.attempts) and not has_begun

    def _other_survivors(self, choice: Choice) -> list[Candidate]:
        """Return the survivors after the best, without those that repeat another's change."""
        by_tree: dict[str, Candidate] = {}
        for each in choice.candidates:
            if each.commit and not each.problem:
                by_tree.setdefault(self._spec.workspace.objects.tree_id(each.commit), each)
        return list(by_tree.values())[1:]

    def _next_attempt(self) -> Work:
        candidate, journal = self._waiting.pop(0), journal_of_attempts(self._journal, self._user.part)
        switch = Switch(number=candidate.number, problem=self._problem)
        journal.once(SWITCH_STEP, candidate.number, Switch, lambda: switch, shows_settings=False)
        self._best_work = self._best_work or self._build.latest
        work = self._work_of(candidate)
        # The best one comes back under the same id, so that its tests and its validation are not repeated.
        return work if self._waiting else replace(work, commit=self._best_work)

    def _work_of(self, candidate: Candidate) -> Work:
        self._seat(candidate)
        commit = with_set_up(self._build, self._spec.workspace, str(candidate.commit))
        return Work(commit, candidate.summary, candidate.left_out, not candidate.files, starts_afresh=True)

    def _seat(self, candidate: Candidate) -> None:
        if templates := self._spec.lineup.attempt_on(candidate.provider, candidate.model):
            self._roles.engineer = Engineer(templates)
