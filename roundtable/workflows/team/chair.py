"""The chair's planning: the first plan, a plan for what the user adds, and the user's decisions on each."""

import json
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from roundtable.agents.question import Answer
from roundtable.agents.replies import is_plain_question
from roundtable.agents.structured import parse_reply
from roundtable.checks.attention import MAX_QUESTION_CHARS
from roundtable.core.errors import InvalidReply, RoundtableError, SeatFailed
from roundtable.core.text import clip, one_line, plural
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.journal import StepResult
from roundtable.table import memory, tasks
from roundtable.table.records import TaskRecord
from roundtable.workflows.team import assignments, plans
from roundtable.workflows.team.additions import Addition, additions_of, chair_question, last_message
from roundtable.workflows.team.assignments import PlannedTask
from roundtable.workflows.team.commands import AdoptPlan, SaveDraft
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.plans import TeamPlan
from roundtable.workflows.team.replies import LaterPlan, Plan, validate_plan
from roundtable.workflows.team.spec import Seat
from roundtable.workflows.team.step_names import planning_step
from roundtable.workflows.team.work_so_far import work_so_far

MEMORIES_SHOWN, MAX_NOTE_CHARS = 30, 8000


class PlanWaits(RoundtableError):
    """The run cannot go on until the user has decided on its plan."""


class ChairQuestion(StepResult):
    """What the chair said in place of a plan."""

    text: str

    @property
    def headline(self) -> str:
        return one_line(self.text, 200)


class Planner:
    """Brings a run's tasks up to date with its goal and with the user's follow-ups.

    Each write records how many follow-ups it takes into account, so after a crash none is lost or used twice.
    """

    def __init__(self, context: TaskContext, run_tests: Callable[[int], str]) -> None:
        """`run_tests` runs the baseline for a follow-up's number, or for 0, and returns its counts."""
        self._context, self._journal, self._spec = context, context.journal, context.spec
        self._run_tests, run = run_tests, context.journal.run()
        with context.snapshot() as db:
            self._given = follow_ups(db, self._spec.run_id)
            self._draft = plans.draft_of(db, run)

    def run(self) -> None:
        """Return when the tasks may be worked on. Raises `PlanWaits` if the user has yet to accept them."""
        for follow_up in plans.not_yet_planned(self._given, self._journal.run()):
            if follow_up.kind == "plan_accepted" and self._draft:
                self._adopt(self._draft, follow_up.number)
        run = self._journal.run()
        new = {each.number: each for each in plans.not_yet_planned(self._given, run)}
        added = [each for each in additions_of(run) if each.follow_up in new and each.is_for_the_chair]
        has_comment = any(each.kind == "plan_comment" for each in new.values())
        if not self._spec.auto:  # the user writes the tasks, so each text is one
            for addition in added:
                self._adopt(TeamPlan(tasks=[_as_a_task(addition)]), addition.follow_up)
        elif added or has_comment or not (self._draft or plans.has_adopted_a_plan(run)):
            self._plan(added)
        if self._draft:
            raise PlanWaits("the plan waits for the user")

    def _plan(self, added: list[Addition]) -> None:
        reply, number = self._ask_chair(added), last_message(self._given)
        if isinstance(reply, ChairQuestion):
            self._context.once(planning_step("question", number), ChairQuestion, lambda: reply)
            if not self._draft:
                raise RoundtableError(f"{self._chair.id} made no plan. Answer it with `roundtable continue`")
            self._save_draft(self._draft)
        elif self._draft or (self._spec.confirm_plan and (reply.tasks or reply.cancel)):
            self._save_draft(reply)
        else:
            self._adopt(reply, len(self._given))

    def _ask_chair(self, added: list[Addition]) -> TeamPlan | ChairQuestion:
        context, spec, run = self._context, self._spec, self._journal.run()
        with context.snapshot() as db:
            earlier = plans.earlier_tasks(db, run)
            left = [
                each for each in assignments.for_run(db, run.id) if each.task["status"] not in tasks.FINISHED
            ]
            question = chair_question(db, run.id, self._given[:-1])
        additions = additions_of(run)
        counts = self._run_tests(additions[-1].follow_up if earlier is not None else 0)
        query = "\n".join([spec.goal, *(each.text for each in additions)])
        repo = RepoContext(spec.workspace, context.target(), query)
        notes = self._draft.notes if self._draft else run.facts.get("notes")
        notes = self._advice(repo) if notes is None else notes
        since_acceptance = takewhile(lambda each: each.kind != "plan_accepted", reversed(self._given))
        with context.snapshot() as db:
            so_far = work_so_far(db, run.id)
        values = {
            "notes": notes,
            "baseline": counts,
            "so_far": so_far,
            "implementers": len(spec.seats_for("implementer")),
            "is_later": earlier is not None,
            "added": added,
            "unfinished": left,
            "draft": self._draft and json.dumps(self._draft.as_json(), ensure_ascii=False, indent=1),
            "comments": [each.text for each in since_acceptance if each.kind == "plan_comment"][::-1],
            "question": question,
        }
        prompt_spec = PromptSpec("plan.md", repo, values, Plan if earlier is None else LaterPlan)
        accept = partial(self._accept, earlier, may_be_empty=bool(left or question or self._draft))
        try:
            reply = context.ask(
                planning_step("plan", last_message(self._given)), self._chair, prompt_spec, accept
            )
        except SeatFailed as failure:
            problem = f"{self._chair.id} gave no plan that can be used. {failure.reasons}"
            raise RoundtableError(problem) from None
        return reply.model_copy(update={"notes": notes}) if isinstance(reply, TeamPlan) else reply

    def _accept(
        self, earlier: list[TaskRecord] | None, answer: Answer, *, may_be_empty: bool
    ) -> TeamPlan | ChairQuestion:
        is_prose = is_plain_question(answer.text)
        shape = Plan if earlier is None else LaterPlan
        plan = Plan(tasks=[], question=answer.text) if is_prose else parse_reply(answer.text, shape)
        if not plan.tasks and (question := plan.question.strip()):
            return ChairQuestion(
                text=f"{self._chair.id} made no plan, and said: {clip(question, MAX_QUESTION_CHARS)}"
            )
        valid = validate_plan(plan, self._spec.root.path, earlier)
        if not (valid.tasks or may_be_empty):
            raise InvalidReply('the plan has no tasks; give some, or say under "question" why it needs none')
        return valid

    def _advice(self, repo: RepoContext) -> dict[str, str]:
        """Return the notes of the memory oracle and the architect, by role."""
        context, spec, notes = self._context, self._spec, {}
        with context.snapshot() as db:
            found = memory.search(db, spec.goal, {"status": "active"}, MEMORIES_SHOWN, 0)
            found += memory.most_important(db, None, None, MEMORIES_SHOWN)
        if memories := list({each["id"]: each for each in found}.values())[:MEMORIES_SHOWN]:
            for oracle in spec.seats_for("memory_oracle")[:1]:
                notes["memory oracle"] = consult(
                    context, "recall", oracle, PromptSpec("recall.md", repo, {"memories": memories})
                )
        for architect in spec.seats_for("architect")[:1]:
            notes["architect"] = consult(
                context, "design", architect, PromptSpec("design.md", repo, {"notes": notes})
            )
        return notes

    def _save_draft(self, plan: TeamPlan) -> None:
        self._journal.write(SaveDraft(**self._journal.ids, plan=plan, up_to=len(self._given)))
        self._draft = plan

    def _adopt(self, plan: TeamPlan, up_to: int) -> None:
        chair = self._chair.id if self._spec.auto else None
        self._journal.write(AdoptPlan(**self._journal.ids, chair=chair, plan=plan, up_to=up_to))
        self._journal.note(f"the plan has {plural(len(plan.tasks), 'task')}")
        self._draft = None

    @property
    def _chair(self) -> Seat:
        return self._spec.seats_for("chair")[0]


def consult(context: TaskContext, step: str, seat: Seat, prompt_spec: PromptSpec) -> str:
    """Ask a seat for advice and return it. If the seat fails, warn the user and return ""."""
    try:
        return context.ask(step, seat, prompt_spec, lambda answer: clip(answer.text.strip(), MAX_NOTE_CHARS))
    except SeatFailed as failure:
        context.journal.note(f"going on without {seat.id}: {failure.reasons}", "warning")
        return ""


def _as_a_task(addition: Addition) -> PlannedTask:
    title = one_line(addition.text.partition("\n")[0], 72)
    return PlannedTask(title=title, body_md=addition.text, resources=[], depends_on=[])
