"""Before the tasks: fix where the run starts, try the tests, and have the chair split the goal."""

from functools import partial

from roundtable.agents.answers import Answer
from roundtable.agents.structured import parse_reply
from roundtable.core.errors import ConfigError, Halted, Interrupted, RoundtableError, SeatFailed, StoreError
from roundtable.core.text import clip, listing, one_line, plural
from roundtable.journal.journal import StepResult, keyed_step
from roundtable.landing import rpc
from roundtable.landing.targets import start_of
from roundtable.table import memory
from roundtable.workflows.team import assignments
from roundtable.workflows.team.commands import AdoptPlan, PlannedTask
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.replies import Plan, checked
from roundtable.workflows.team.spec import Seat
from roundtable.workspace.excludes import is_among
from roundtable.workspace.source import uncommitted_paths

MEMORIES_SHOWN, MAX_NOTE_CHARS = 30, 8000


class Start(StepResult):
    commit: str
    base_branch: str = ""  # that a pull request would go to
    warnings: list[str] = []

    @property
    def headline(self) -> str:
        return f"from {self.base_branch or self.commit[:10]}"


class Baseline(StepResult):
    counts: str = ""
    problem: str = ""

    @property
    def headline(self) -> str:
        return self.counts or "the policy asks for no tests"


def open_the_run(clerk: TaskContext) -> None:
    spec, journal = clerk.spec, clerk.journal
    start = clerk.once("start", Start, partial(_start, clerk))
    for workspace in (seat.workspace for seat in spec.seats.values()):
        workspace.run_folder.mkdir(parents=True, exist_ok=True)
        workspace.initialise()
    for warning in spec.warnings + start.warnings:
        journal.note(warning, "warning")
    if spec.auto and "notes" not in journal.run().facts:
        trial = clerk.once("baseline", Baseline, partial(_try_the_tests, clerk))
        if trial.problem:
            journal.note(
                f"before any change, {trial.problem}. Only a patch that mends this can land", "warning"
            )
        _plan(clerk, RepoContext(spec.workspace, start.commit, spec.goal), trial)


def remember(clerk: TaskContext) -> None:
    """The memory oracle's last word, for the runs to come."""
    for oracle in clerk.spec.seated("memory_oracle")[:1]:
        with clerk.snapshot() as db:
            work = [each for each in assignments.of_a_run(db, clerk.spec.run_id) if each.take]
        if not work:
            return
        step = keyed_step("remember", [(each.id, each.task["status"]) for each in work])
        brief = PromptSpec(
            "remember.md", RepoContext(clerk.spec.workspace, clerk.target(), clerk.spec.goal), {"work": work}
        )
        try:
            lessons = _consult(clerk, step, _impatient(oracle), brief)
        except Halted:
            return  # the work is no less done
        if lessons:
            record = memory.Remember(
                scope="project",
                memory_kind="lesson",
                title=one_line(f"From the run for: {clerk.spec.goal}", 200),
                body_md=lessons,
                importance=0.5,
                source_event_id=None,
                task_id=None,
                agent_id=oracle.id,
            )
            clerk.journal.write(record, f"{clerk.spec.run_id}/{step}")


def _impatient(seat: Seat) -> Seat:
    """At a usage limit it uses its fallback or halts, and so keeps no finished run from ending."""
    agent = seat.turns[0].agent.model_copy(update={"on_usage_limit": "fallback"})
    return seat.model_copy(
        update={"turns": [turn.model_copy(update={"agent": agent}) for turn in seat.turns]}
    )


def _start(clerk: TaskContext) -> Start:
    """The user may switch branches overnight, so the branch's start is fixed now."""
    spec, workspace = clerk.spec, clerk.spec.workspace
    commit = clerk.target()
    if not spec.branch:
        return Start(commit=commit)
    workspace.initialise()
    workspace.objects.run("update-ref", start_of(spec.branch), commit)
    left_out = [
        each for each in uncommitted_paths(workspace.checkout) if not is_among(each, workspace.borrowed)
    ]
    warning = f"the branch starts from HEAD, and lacks your uncommitted changes to {listing(left_out)}"
    base_branch = workspace.checkout.text("symbolic-ref", "-q", "--short", "HEAD", ok=(0, 1))
    return Start(commit=commit, base_branch=base_branch, warnings=[warning] if left_out else [])


def _try_the_tests(clerk: TaskContext) -> Baseline:
    """A set-up that fails should cost a minute, and not a night."""
    if not rpc.policy(clerk.journal.call).tests_required:
        return Baseline()
    try:
        run = clerk.test(None)
    except (Interrupted, StoreError):
        raise
    except RoundtableError as error:
        raise ConfigError(str(error)) from None
    return Baseline(counts=run["counts"], problem=run["problem"])


def _plan(clerk: TaskContext, sight: RepoContext, trial: Baseline) -> None:
    def accept(answer: Answer) -> list[PlannedTask]:
        return checked(parse_reply(answer.text, Plan), spec.root)

    spec, notes = clerk.spec, {}
    with clerk.snapshot() as db:
        found = memory.search(db, spec.goal, {"status": "active"}, MEMORIES_SHOWN, 0)
        found += memory.most_important(db, None, None, MEMORIES_SHOWN)
    if memories := list({each["id"]: each for each in found}.values())[:MEMORIES_SHOWN]:
        for oracle in spec.seated("memory_oracle")[:1]:
            notes["memory oracle"] = _consult(
                clerk, "recall", oracle, PromptSpec("recall.md", sight, {"memories": memories})
            )
    for architect in spec.seated("architect")[:1]:
        notes["architect"] = _consult(
            clerk, "design", architect, PromptSpec("design.md", sight, {"notes": notes})
        )
    chair = spec.seated("chair")[0]
    values = {"notes": notes, "baseline": trial.counts, "implementers": len(spec.seated("implementer"))}
    try:
        tasks = clerk.ask("plan", chair, PromptSpec("plan.md", sight, values, Plan), accept)
    except SeatFailed as failure:
        raise RoundtableError(f"{chair.id} gave no plan that can be used. {failure.reasons}") from None
    clerk.journal.write(AdoptPlan(**clerk.epoch, chair=chair.id, tasks=tasks, notes=notes))
    clerk.journal.note(f"the plan has {plural(len(tasks), 'task')}")


def _consult(clerk: TaskContext, step: str, seat: Seat, brief: PromptSpec) -> str:
    """The team can do without advice."""
    try:
        return clerk.ask(step, seat, brief, lambda answer: clip(answer.text.strip(), MAX_NOTE_CHARS))
    except SeatFailed as failure:
        clerk.journal.note(f"going on without {seat.id}: {failure.reasons}", "warning")
        return ""
