"""The pages of a run: the run itself, its plan and its diff."""

import time
from collections.abc import Iterator

from roundtable.core.text import duration, one_line, plural
from roundtable.tui import subjects
from roundtable.tui.content import Document, Span, Tone, age, diff_text, heading, labelled, status
from roundtable.tui.data_source import DataSource
from roundtable.tui.findings import finding_blocks
from roundtable.views.changes import run_change
from roundtable.views.locate import FoundRun
from roundtable.views.pipelines import latest_draft_plan, pipeline_diff, pipeline_view
from roundtable.views.plans import plan_view
from roundtable.views.reviews import ReviewView
from roundtable.views.run_states import RunState, run_state, run_warnings
from roundtable.views.spend import seat_spends
from roundtable.views.steps import Step, latest_steps, step_headlines
from roundtable.views.store import MAX_ROWS
from roundtable.views.tasks import tasks_of_run
from roundtable.views.verdicts import VerdictView

STEPS_SHOWN, TITLE_CHARS, PARTIAL_REPLY_CHARS = 40, 200, 150
_MARKS: dict[str, tuple[str, Tone]] = {
    "done": ("✓", "plain"),
    "failed": ("✗", "bad"),
    "lost": ("✗", "bad"),
    "interrupted": ("»", "dim"),
}


def run_page(source: DataSource, run_id: str) -> Document:
    found, state = _read(source, run_id)
    run, verdict = state.run, source.verdicts.get(run_id)
    title = one_line(state.title, TITLE_CHARS)
    blocks = [
        Span(title, "strong"),
        *(_verdict(verdict) if verdict and verdict.is_worth_showing(run.kind) else ()),
        *(_review(state.review) if state.review and run.status != "running" else ()),
        *labelled(run=run.id, state=subjects.state_cell(source, state).text, branch=run.branch),
        *labelled(spent=run.spend.in_words),
        *([Span(run.pruned_note, "dim")] if run.pruned_note else ()),
        *(Span(f"Paused: {pause.text}", "warn") for pause in run.pauses),
        *(Span(problem, "bad") for problem in run.problems),
        *_section("Now", [block for step in state.open_steps for block in _open_step(source, state, step)]),
        *_section("Your messages", list(_messages(state))),
        *_section("Tasks", list(_tasks(source, run_id))),
        *_section("Files", list(_files(found))),
        *_section("Steps", list(_steps(source, state))),
        *_section("Warnings", [Span(text, "warn") for text in run_warnings(source.store, run_id)]),
        *_section("Seats", list(_seats(source, run_id))),
    ]
    if run.kind == "pipeline":  # a team's plan is its tasks
        blocks += _section("Plan", _plan_blocks(_plan_text(found)))
    if title != state.title:
        blocks += _section("The whole task", [Span(state.title)])
    if found.project_file:
        blocks += _section("Project file", [Span(str(found.project_file))])
    if run.report and run.status != "running":
        blocks += _section("Report", [Span(str(run.report))])
    return Document(subjects.run_subject(state), blocks)


def plan_page(source: DataSource, run_id: str) -> Document:
    found, state = _read(source, run_id)
    blocks = []
    if state.has_unbuilt_plan:
        blocks.append(Span("Nothing is built until you accept this plan.", "warn"))
        blocks += _attention(verdict) if (verdict := source.verdicts.get(run_id)) else ()
    elif state.run.status == "running":
        blocks += [block for step in state.open_steps[:1] for block in _open_step(source, state, step)][:1]
    if plan := _plan_blocks(_plan_text(found)):
        blocks += [Span(""), *plan] if blocks else plan
    else:
        blocks.append(
            Span("It has no plan yet." if state.run.status == "running" else "It has no plan.", "dim")
        )
    return Document(subjects.part_of_run(state, "plan"), blocks)


def diff_page(source: DataSource, run_id: str) -> Document:
    found, state = _read(source, run_id)
    if state.has_branch:
        change = run_change(found, source.root.path, source.env)
        diff: str | None = change.diff()
        about = f"The branch {change.branch} has been deleted." if change.is_branch_gone else change.branch
    elif state.review:
        diff, about = state.review.diff(source.env) or None, state.title
    else:
        diff = pipeline_diff(found.store, pipeline_view(found.store, found.run), source.env)
        about = "This change is on no branch." if diff else "It has made no change yet."
    blocks = [Span("git no longer has its commits." if diff is None else about, "dim"), diff_text(diff or "")]
    return Document(subjects.part_of_run(state, "diff"), blocks)


def _read(source: DataSource, run_id: str) -> tuple[FoundRun, RunState]:
    found = source.find(run_id)
    return found, run_state(source.store, found.run, is_live=source.is_live)


def _section(title: str, blocks: list[Span]) -> list[Span]:
    return [heading(title), *blocks] if blocks else []


def _verdict(verdict: VerdictView) -> Iterator[Span]:
    yield Span(verdict.headline, verdict.tone)
    yield from labelled(evidence=verdict.evidence_in_words, tests=verdict.tests_in_words)
    yield from _attention(verdict)
    yield heading("Run")


def _review(review: ReviewView) -> Iterator[Span]:
    yield Span(review.headline, review.tone)
    yield from (Span(text, "warn") for text in review.unfinished_reviewers)
    yield from finding_blocks(review.facts.findings)
    yield from _section("Not reviewed", [Span(item.text) for item in review.facts.attention])
    yield heading("Run")


def _attention(verdict: VerdictView) -> list[Span]:
    items = (block for item in verdict.attention for block in (Span(item.heading, "warn"), Span(item.text)))
    return _section("Needs a look", list(items))


def _open_step(source: DataSource, state: RunState, step: Step) -> Iterator[Span]:
    who = f" · {step.seat} ({step.provider})" if step.seat else ""
    yield Span(f"▸ {subjects.step_name(state, step)}{who} · {age(time.time() - step.began_at)}", "busy")
    if step.seat and (so_far := source.live.partial_reply(step.seat, step.run_id)):
        yield Span(f"  …{' '.join(so_far[-PARTIAL_REPLY_CHARS:].split())}", "dim")


def _messages(state: RunState) -> Iterator[Span]:
    for each in state.run.messages:
        tone: Tone = "good" if each.message.is_read else "bad" if each.was_missed else "warn"
        yield from (Span(f"{each.heading}: {each.state}", tone), Span(f"  {each.excerpt}"))


def _tasks(source: DataSource, run_id: str) -> Iterator[Span]:
    for task in tasks_of_run(source.store, run_id, MAX_ROWS):
        state = status(task.status)
        yield Span(f"{state.text:<12} {task.title}", state.tone)
        if task.problem:
            yield Span(task.problem, "dim")


def _files(found: FoundRun) -> Iterator[Span]:
    files = pipeline_view(found.store, found.run).facts.files if found.run.kind == "pipeline" else []
    for file in files[:MAX_ROWS]:
        size = "binary" if file.added is None else f"+{file.added} -{file.removed}"
        yield Span(f"{size:<10}{file.path}")


def _steps(source: DataSource, state: RunState) -> Iterator[Span]:
    """Yield a line for each of the latest steps that have ended."""
    steps = latest_steps(source.store, state.run.id, STEPS_SHOWN)
    headlines = step_headlines(source.store, state.run.id, 2 * STEPS_SHOWN)
    if len(steps) == STEPS_SHOWN:
        yield Span(f"The latest {STEPS_SHOWN}. The report has them all.", "dim")
    names = [one_line(subjects.step_name(state, step), 28) for step in steps]
    for step, name in zip(steps, names, strict=True):
        if step.status == "open":
            continue
        mark, tone = _MARKS[step.status]
        took = "" if step.status == "lost" else duration((step.ended_at or step.began_at) - step.began_at)
        result = headlines.get((step.name, step.attempt), "") if step.status == "done" else step.outcome
        details = " · ".join(filter(None, [step.seat, one_line(result, 120)]))
        yield Span(f"{mark} {name:<{max(map(len, names))}} {took:>6}  {details}", tone)


def _seats(source: DataSource, run_id: str) -> Iterator[Span]:
    for seat in seat_spends(source.store, run_id):
        models = ", ".join(" ".join(filter(None, each)) for each in seat.models)
        calls, tokens = plural(seat.total.calls, "call"), plural(seat.total.tokens, "token")
        yield Span(f"{seat.seat:<14}{models} · {calls} · {tokens} · {subjects.cost(seat.total).text}")


def _plan_text(found: FoundRun) -> str:
    """Return a run's plan. A pipeline stores it only when it stops, so a live one has its latest draft."""
    text = plan_view(found.store, found.run.id).text
    return text or (latest_draft_plan(found.store, found.run.id) if found.run.kind == "pipeline" else "")


def _plan_blocks(text: str) -> list[Span]:
    """Return a plan's lines, with its headings in bold."""
    lines = text.strip().split("\n") if text else []
    return [Span(line, "strong" if line.startswith("#") else "plain") for line in lines]
