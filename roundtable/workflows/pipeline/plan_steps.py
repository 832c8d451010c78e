"""The pipeline's steps that make the plan, and those that change it as the user asks."""

from typing import Any

from roundtable.agents.question import Answer
from roundtable.agents.structured import parse_reply
from roundtable.config.schema import Role
from roundtable.core.text import one_line, plural
from roundtable.journal.journal import Journal
from roundtable.journal.records import model_calls
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.replies import Critique, Plan, require_coverage
from roundtable.workflows.pipeline.roles import Roles
from roundtable.workflows.pipeline.user_input import UserInput


class PlanSteps:
    """Asks the proposer, the critic and the reviser, and keeps the plan in the run's facts."""

    def __init__(self, first: Roles, now: Roles, journal: Journal, facts: Facts, user: UserInput) -> None:
        """`first` asks with the task as it was first given, so that its finished calls still stand."""
        self._first, self._now, self._journal, self._facts, self._user = first, now, journal, facts, user

    @property
    def is_needed(self) -> bool:
        """Whether the agents have yet to agree on a plan, as far as the facts tell."""
        return not (self._now.spec.skips_plan or self._facts.has_whole_plan)

    @property
    def is_built_on(self) -> bool:
        """Whether the engineer has begun."""
        with self._journal.reader.snapshot() as db:
            return any(call.seat == "engineer" for call in model_calls(db, self._journal.run_id))

    @property
    def awaits_approval(self) -> bool:
        """Whether the run must stop with its plan until the user accepts it."""
        config, user = self._now.spec.config, self._user
        is_asked = config.writes_code and (config.confirms_plan or user.has_changed_plan)
        return bool(is_asked and self._facts.plan and not user.has_accepted_plan and not self.is_built_on)

    def has_begun_critique(self, round: int) -> bool:
        return bool(self._journal.attempts(f"critique-{round}"))

    def propose(self) -> Plan:
        return self._ask_for_plan(self._first, "proposer", "propose", "propose.md")

    def critique(self, plan: Plan, round: int) -> Critique:
        critique = self._first.ask_for(Critique, "critic", f"critique-{round}", "critique.md", plan=plan)
        self._facts.record_critique(critique)
        self._journal.note(f"round {round}: {critique.verdict}, {plural(len(critique.issues), 'issue')}")
        return critique

    def revise(self, plan: Plan, critique: Critique, round: int) -> Plan:
        values = {"plan": plan, "critique": critique}
        return self._ask_for_plan(self._first, "reviser", f"revise-{round}", "revise.md", **values)

    def with_users_changes(self) -> Plan | None:
        """Apply the user's new edits and comments to the agents' plan, in order, and return the result."""
        facts = self._facts
        facts.has_whole_plan, facts.plan_approved = True, self._user.has_accepted_plan
        # In a run that only plans, an added requirement can change nothing but the plan.
        comments = ("plan_comment",) if self._now.spec.config.writes_code else ("plan_comment", "requirement")
        for each in self._user.follow_ups[facts.follow_ups_in_plan :]:
            if each.plan:
                facts.replace_plan(Plan.model_validate(each.plan))
            elif each.kind in comments:
                step, values = f"comment-{each.number}", {"plan": facts.plan, "comment": each.text}
                facts.replace_plan(self._ask_for_plan(self._now, "reviser", step, "comment.md", **values))
            facts.follow_ups_in_plan = each.number
        return facts.plan

    def _ask_for_plan(self, roles: Roles, role: Role, step: str, template: str, **values: Any) -> Plan:
        def accept(answer: Answer) -> Plan:
            plan, requirements = parse_reply(answer.text, Plan), roles.spec.config.project.requirements
            require_coverage(plan.acceptance_criteria, requirements, "acceptance_criteria")
            return plan

        self._facts.plan = plan = roles.ask(Plan, role, step, template, accept, values)
        self._journal.note(f"plan: {one_line(plan.summary, 100)}")
        return plan
