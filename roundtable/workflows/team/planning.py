"""A team's work before and after its tasks: choosing the start, the baseline, and the lessons."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from roundtable.core.errors import ConfigError, Halted, Interrupted, RoundtableError, StoreError
from roundtable.core.outages import outage_in
from roundtable.core.text import listing, one_line
from roundtable.journal.journal import StepResult, keyed_step
from roundtable.landing import rpc
from roundtable.landing.targets import start_ref
from roundtable.table import memory
from roundtable.workflows.team import assignments
from roundtable.workflows.team.chair import Planner, consult
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.spec import Seat
from roundtable.workflows.team.step_names import planning_step
from roundtable.workspace.excludes import is_among
from roundtable.workspace.source import uncommitted_paths
from roundtable.workspace.start import snapshot_checkout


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


def prepare_run(context: TaskContext) -> None:
    """Record the starting commit. Then plan whatever has no tasks yet, after a run of the tests."""
    spec, journal = context.spec, context.journal
    for workspace in (spec.workspace, *(seat.workspace for seat in spec.seats.values())):
        workspace.run_folder.mkdir(parents=True, exist_ok=True)
        workspace.initialise()
    spec.workspace.make_shared_folder()  # the merge queue uses it only if it exists
    start = context.once("start", Start, partial(_start, context))
    for warning in spec.warnings + start.warnings:
        journal.note(warning, "warning")
    Planner(context, partial(_before_planning, context, start.commit)).run()


def _before_planning(context: TaskContext, start: str, follow_up: int) -> str:
    """Run the baseline, and return its counts. Meanwhile, check out the seats that will read the files."""

    def check_out(seat: Seat) -> None:
        # A failure comes again at the seat's first turn, which reports it.
        with contextlib.suppress(RoundtableError, OSError), context.workspace_of(seat, start):
            pass

    readers = context.spec.seats_for("chair")[:1] + context.spec.seats_for("reviewer")[:1]
    with ThreadPoolExecutor() as pool:
        checkouts = pool.map(check_out, [seat for seat in readers if seat.has_files and not follow_up])
        counts = check_baseline(context, follow_up).counts
    list(checkouts)
    return counts


def check_baseline(context: TaskContext, follow_up: int = 0) -> Baseline:
    """Run the tests, once at the start and once for each addition that is planned.

    Raises `ConfigError` if no patch could be judged against them.
    """
    baseline = context.once(planning_step("baseline", follow_up), Baseline, partial(_run_baseline, context))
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
            lessons = consult(context, step, _without_waiting(oracle), prompt_spec)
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
    commit = spec.start_commit or context.target()
    if not spec.branch:
        return Start(commit=commit)
    if spec.include_uncommitted:
        commit = snapshot_checkout(workspace)
    workspace.objects.run("update-ref", start_ref(spec.branch), commit)
    if spec.start_commit:  # the checkout has nothing to do with this run
        return Start(commit=commit)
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
