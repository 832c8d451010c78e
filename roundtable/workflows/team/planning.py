"""A team's work before and after its tasks: choosing the start, the baseline, the plan, and the lessons."""

from functools import partial

from roundtable.agents.question import Answer
from roundtable.agents.replies import is_plain_question
from roundtable.agents.structured import parse_reply
from roundtable.checks.attention import MAX_QUESTION_CHARS
from roundtable.core.errors import ConfigError, Halted, Interrupted, RoundtableError, SeatFailed, StoreError
from roundtable.core.outages import outage_in
from roundtable.core.text import clip, listing, one_line, plural
from roundtable.journal.journal import StepResult, keyed_step
from roundtable.landing import rpc
from roundtable.landing.targets import start_ref
from roundtable.table import memory
from roundtable.workflows.team import assignments
from roundtable.workflows.team.assignments import PlannedTask
from roundtable.workflows.team.commands import AdoptPlan
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.replies import Plan, validate_plan
from roundtable.workflows.team.spec import Seat
from roundtable.workspace.excludes import is_among
from roundtable.workspace.source import uncommitted_paths
from roundtable.workspace.start import snapshot_checkout

MEMORIES_SHOWN, MAX_NOTE_CHARS = 30, 8000


class Start(StepResult):
    """The commit that the run starts from."""

    commit: str
    base_branch: str = ""  # the branch that a pull request would go to
    warnings: list[str] = []

    @property
    def headline(self) -> str:
        return f"from {self.base_branch or self.commit[:10]}"


class Baseline(StepResult):
    """The result of the tests before any change."""

    counts: str = ""
    problem: str = ""

    @property
    def headline(self) -> str:
        return self.counts or "the policy asks for no tests"


class ChairQuestion(StepResult):
    """What the chair said in place of a plan."""

    text: str

    @property
    def headline(self) -> str:
        return one_line(self.text, 200)


def prepare_run(context: TaskContext) -> None:
    """Record the starting commit. In an unattended run, also run the tests and have the chair plan."""
    spec, journal = context.spec, context.journal
    for workspace in (spec.workspace, *(seat.workspace for seat in spec.seats.values())):
        workspace.run_folder.mkdir(parents=True, exist_ok=True)
        workspace.initialise()
    start = context.once("start", Start, partial(_start, context))
    for warning in spec.warnings + start.warnings:
        journal.note(warning, "warning")
    if spec.auto and "notes" not in journal.run().facts:
        _plan(context, RepoContext(spec.workspace, start.commit, spec.goal), check_baseline(context))


def check_baseline(context: TaskContext) -> Baseline:
    """Run the tests, once in a run. Raises `ConfigError` if no patch could be judged against them."""
    baseline = context.once("baseline", Baseline, partial(_run_baseline, context))
    if baseline.problem:
        warning = f"before any change, {baseline.problem}. Only a patch that fixes this can land"
        context.journal.note(warning, "warning")
    return baseline


def record_lessons(context: TaskContext) -> None:
    """Have the memory oracle write down what later runs should know."""
    for oracle in context.spec.seats_for("memory_oracle")[:1]:
        with context.snapshot() as db:
            work = [each for each in assignments.for_run(db, context.spec.run_id) if each.attempt]
        if not work:
            return
        step = keyed_step("remember", [(each.id, each.task["status"]) for each in work])
        prompt_spec = PromptSpec(
            "remember.md",
            RepoContext(context.spec.workspace, context.target(), context.spec.goal),
            {"work": work},
        )
        try:
            lessons = _consult(context, step, _without_waiting(oracle), prompt_spec)
        except Halted:
            return  # the lessons are optional, so a cap does not halt a finished run
        if lessons:
            record = memory.RecordMemory(
                scope="project",
                memory_kind="lesson",
                title=one_line(f"From the run for: {context.spec.goal}", 200),
                body_md=lessons,
                importance=memory.DEFAULT_IMPORTANCE,
                source_event_id=None,
                task_id=None,
                agent_id=oracle.id,
            )
            context.journal.write(record, f"{context.spec.run_id}/{step}")


def _without_waiting(seat: Seat) -> Seat:
    """Return a copy of the seat that does not wait out a usage limit, which would hold up the run's end."""
    agent = seat.templates[0].agent.model_copy(update={"on_usage_limit": "fallback"})
    return seat.model_copy(
        update={"templates": [turn.model_copy(update={"agent": agent}) for turn in seat.templates]}
    )


def _start(context: TaskContext) -> Start:
    """Record where the run's branch starts. That is fixed now, since the user may switch branches later."""
    spec, workspace = context.spec, context.spec.workspace
    commit = context.target()
    if not spec.branch:
        return Start(commit=commit)
    if spec.include_uncommitted:
        commit = snapshot_checkout(workspace)
    workspace.objects.run("update-ref", start_ref(spec.branch), commit)
    left_out = [
        each for each in uncommitted_paths(workspace.checkout) if not is_among(each, workspace.borrowed)
    ]
    warning = f"the branch starts from HEAD, and lacks your uncommitted changes to {listing(left_out)}"
    base_branch = workspace.checkout.text("symbolic-ref", "-q", "--short", "HEAD", ok=(0, 1))
    warnings = [warning] if left_out and not spec.include_uncommitted else []
    return Start(commit=commit, base_branch=base_branch, warnings=warnings)


def _run_baseline(context: TaskContext) -> Baseline:
    """Run the tests before any model is called, so that a broken set-up is found at once."""
    if not rpc.policy(context.journal.call, context.spec.run_id).tests_required:
        return Baseline()
    try:
        run = context.test(None)
    except (Halted, Interrupted, StoreError):
        raise
    except RoundtableError as error:
        if outage_in(error):
            raise
        raise ConfigError(str(error)) from None
    if run["baseline_problem"]:
        raise ConfigError(run["baseline_problem"])
    return Baseline(counts=run["counts"], problem=run["problem"])


def _plan(context: TaskContext, repo: RepoContext, baseline: Baseline) -> None:
    def accept(answer: Answer) -> list[PlannedTask] | ChairQuestion:
        is_prose = is_plain_question(answer.text)
        plan = Plan(tasks=[], question=answer.text) if is_prose else parse_reply(answer.text, Plan)
        if not plan.tasks and (question := plan.question.strip()):
            return ChairQuestion(
                text=f"{chair.id} made no plan, and said: {clip(question, MAX_QUESTION_CHARS)}"
            )
        return validate_plan(plan, spec.root.path)

    spec, notes = context.spec, {}
    with context.snapshot() as db:
        found = memory.search(db, spec.goal, {"status": "active"}, MEMORIES_SHOWN, 0)
        found += memory.most_important(db, None, None, MEMORIES_SHOWN)
    if memories := list({each["id"]: each for each in found}.values())[:MEMORIES_SHOWN]:
        for oracle in spec.seats_for("memory_oracle")[:1]:
            notes["memory oracle"] = _consult(
                context, "recall", oracle, PromptSpec("recall.md", repo, {"memories": memories})
            )
    for architect in spec.seats_for("architect")[:1]:
        notes["architect"] = _consult(
            context, "design", architect, PromptSpec("design.md", repo, {"notes": notes})
        )
    chair = spec.seats_for("chair")[0]
    values = {"notes": notes, "baseline": baseline.counts, "implementers": len(spec.seats_for("implementer"))}
    try:
        reply = context.ask("plan", chair, PromptSpec("plan.md", repo, values, Plan), accept)
    except SeatFailed as failure:
        raise RoundtableError(f"{chair.id} gave no plan that can be used. {failure.reasons}") from None
    if isinstance(reply, ChairQuestion):
        context.once("question", ChairQuestion, lambda: reply)
        raise RoundtableError(f"{chair.id} made no plan. Start a new run, with a goal that answers it")
    context.journal.write(AdoptPlan(**context.journal.ids, chair=chair.id, tasks=reply, notes=notes))
    context.journal.note(f"the plan has {plural(len(reply), 'task')}")


def _consult(context: TaskContext, step: str, seat: Seat, prompt_spec: PromptSpec) -> str:
    """Ask a seat for advice and return it. If the seat fails, warn the user and return ""."""
    try:
        return context.ask(step, seat, prompt_spec, lambda answer: clip(answer.text.strip(), MAX_NOTE_CHARS))
    except SeatFailed as failure:
        context.journal.note(f"going on without {seat.id}: {failure.reasons}", "warning")
        return ""
