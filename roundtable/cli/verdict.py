"""Printing how a run ended, and the next command to type.

Each printer imports its own view, so that a debate does not load the team's code, nor a team the debate's.
"""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import click

from roundtable.cli.output import say, short_path, show, show_json, show_rows
from roundtable.core.errors import Interrupted
from roundtable.core.escape import escape_controls
from roundtable.core.text import listing, one_line
from roundtable.journal.budget import CAP_FLAGS
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.runs import RunView, run_summary, run_view
from roundtable.views.store import Store
from roundtable.views.verdicts import AttentionView, Tone, VerdictView

_COLOURS: dict[Tone, str | None] = {
    "good": "green",
    "warn": "yellow",
    "bad": "red",
    "busy": "yellow",
    "plain": None,
}
_STATUS_COLOURS = {"succeeded": "green", "failed": "red"}
_LABEL_WIDTH = len("evidence")


@dataclass(frozen=True)
class _Request:
    store: Store
    run: Run
    project: Path
    as_json: bool


def show_verdict(folder: ProjectFolder, run: Run, *, project: Path, as_json: bool) -> int:
    """Print how a run of any kind ended, and return the exit status for the command.

    `project` is the pipeline's project file or else the root's folder. The suggested commands name it.
    """
    _PRINTERS.get(run.kind, _show_generic)(_Request(Store(folder), run, project, as_json))
    if run.exit_status is not None:
        return run.exit_status
    return 0 if run.is_at_a_table else Interrupted.exit_status  # a table run may be left active


def _show_pipeline(request: _Request) -> None:
    from roundtable.views.attempts import who_wrote
    from roundtable.views.changes import is_as_last_accepted
    from roundtable.views.pipelines import pipeline_view

    pipeline = pipeline_view(request.store, request.run)
    run, facts = pipeline.run, pipeline.facts
    _say_problems(run, "halted" if run.halted_by else "error")
    if request.as_json:
        show_json(run_summary(request.store, request.run).as_json())
        return
    _show_opening(pipeline.verdict)
    details = [(label, listing(tests, 5)) for label, tests in pipeline.other_test_results.items()]
    details.append(("author", who_wrote(pipeline.comparison)))
    details += [("branch", f"{facts.branch} ({pipeline.change_size})")] if facts.branch else []
    details += [("saved", f"unfinished edits, as {ref}") for ref in facts.recovered]
    if facts.has_unfinished_edits:
        details.append(("kept", "the engineer's edits are on no branch, and a resume goes on from them"))
    project = shlex.quote(str(request.project))
    resume = f"roundtable run {project} --resume --run {run.id}"
    report = f"roundtable report {project} --run {run.id}"
    is_elsewhere = facts.task and not Path.cwd().is_relative_to(request.project)
    which = f"--run {run.id}{_root_flag(request.project) if is_elsewhere else ''}"
    if facts.task:
        resume, report = f"roundtable continue {which}", f"roundtable report {which}"
    if facts.task and run.cap_to_raise in CAP_FLAGS:
        commands = [f"{resume} {CAP_FLAGS[run.cap_to_raise]}"]
    elif run.status in ("halted", "interrupted"):
        commands = [f"{_cap_hint(run)}{resume}"]
    elif run.status in ("waiting", "succeeded") and facts.may_be_built:
        commands = [] if run.status == "waiting" else [report]
        commands += [
            f"to read the plan: roundtable plan {which}",
            f'to have it revised: roundtable continue "COMMENT" {which}',
            f"to build it: roundtable continue {which}",
        ]
    elif facts.limit_to_raise:
        commands = [f"raise agents.engineer.{facts.limit_to_raise}, then: {resume}"]
    elif facts.has_unfinished_edits:
        commands = [resume]
    elif run.status == "succeeded" and facts.branch:
        source = facts.workspace.source
        commands = _change_commands(run, source.checkout if source.repository else None)
        commands += [] if source.repository else pipeline.branch_commands(Path.cwd())[1:]
    else:
        source = facts.workspace.source
        may_merge = source.repository and is_as_last_accepted(request.store, request.run)
        commands = [report]
        commands += _change_commands(run, source.checkout if may_merge else None) if facts.branch else []
        if facts.unaccepted:
            commands.append(f"if those tests may change: {resume} --allow-test-changes TEST_OR_FILE")
    if run.status == "failed" and facts.question:
        commands.append(f'to answer: roundtable continue "ANSWER" {which}')
    elif run.status in ("succeeded", "failed") and facts.files:
        commands.append(f'to change more: roundtable continue "TEXT" {which}')
    is_for_a_forge = bool(facts.task and (facts.task.issue or facts.task.pull_request) and facts.branch)
    link, pr_commands = _pull_request(
        request, is_suggested=is_for_a_forge, is_draft=run.status != "succeeded"
    )
    _show_details(run, [*details, ("pr", link)], [*commands, *pr_commands])


def _show_team(request: _Request) -> None:
    from roundtable.views.attempts import who_wrote
    from roundtable.views.teams import team_view

    team = team_view(request.store, request.run)
    run, result = team.run, team.result
    _say_problems(run, result.outcome)
    not_landed = [f"{one_line(task.title, 100)}: {one_line(task.problem)}" for task in result.not_landed]
    if request.as_json:
        for line in not_landed:
            say(f"not landed: {line}")
        show_json(run_summary(request.store, request.run).as_json())
        return
    _show_opening(team.verdict)
    is_mixed = len({task.evidence for task in result.landed}) > 1
    landed = [
        f"✓ {one_line(task.title, 100)}"
        + (f" (evidence: {task.evidence})" if is_mixed and task.evidence else "")
        for task in result.landed
    ]
    _show_rows("tasks", landed + [f"✗ {line}" for line in not_landed])
    planned = enumerate(result.draft.tasks if result.draft else [], start=1)
    _show_rows("plan", [f"{number}. {one_line(task.title, 100)}" for number, task in planned])
    authors = ((one_line(task.title, 100), who_wrote(task.comparison)) for task in result.landed)
    _show_rows("authors", [f"{title}: {who}" for title, who in authors if who])
    link, pr_commands = _pull_request(
        request, is_suggested=bool(result.branch), is_draft=not team.verdict.is_complete
    )
    commands = [*pr_commands, *result.resume_commands]
    if result.branch and team.verdict.is_complete:
        more = f'to change more: roundtable continue "TEXT" --run {shlex.quote(run.id)}'
        commands = [*_change_commands(run, request.project), more, *commands]
    elif result.branch:
        commands = [*_change_commands(run, None), *commands]
    if (
        result.resume_commands
        and not result.draft
        and any(item.code == "test_changed" for task in result.not_landed for item in task.attention)
    ):
        resume = f"roundtable continue --run {shlex.quote(run.id)}"
        commands.append(f"if those tests may change: {resume} --allow-test-changes TEST_OR_FILE")
    _show_details(run, [("run", run.id), ("branch", result.branch), ("pr", link)], commands)


def _show_debate(request: _Request) -> None:
    from roundtable.views.debates import debate_summary, debate_view

    debate, summary = debate_view(request.store, request.run), debate_summary(request.store, request.run)
    run = debate.run
    _say_problems(run, run.status)
    if request.as_json:
        show_json(summary.as_result(with_turns=True))
    elif summary.summary:
        click.secho("── Summary", bold=True)
        show(f"{summary.summary}\n")
    say(f"{debate.status_line} · {run.spend.in_words}")
    if summary.summary_path:
        say(f"  saved   {short_path(summary.summary_path)}")
    root = _root_flag(request.project)
    if run.status == "succeeded":
        say(f"  next    roundtable debate PROMPT --extend {run.id}{root}")
    else:
        say(f"  next    {_cap_hint(run)}roundtable debate --resume {run.id}{root}")


def _show_review(request: _Request) -> None:
    from roundtable.cli.findings import show_findings
    from roundtable.views.reviews import review_view

    review = review_view(request.store, request.run)
    run, facts = review.run, review.facts
    _say_problems(run, run.status)
    for text in review.unfinished_reviewers:
        say(f"warning: {escape_controls(text)}")
    if request.as_json:
        show_json(run_summary(request.store, request.run).as_json())
        return
    if facts.findings and sys.stderr.isatty():
        say("")
    show_findings(review)
    click.secho(escape_controls(review.headline), fg=_COLOURS[review.tone], bold=True)
    _show_rows(
        "look at", [line for item in facts.attention for line in _wrapped(item.text, "! ", "  ")], "yellow"
    )
    refuted = listing((one_line(each.place, 100) for each in facts.with_status("refuted")), 5)
    resume = f"roundtable continue --run {run.id}{_root_flag(request.project)}"
    if run.cap_to_raise in CAP_FLAGS:
        commands = [f"{resume} {CAP_FLAGS[run.cap_to_raise]}"]
    elif run.status != "succeeded":
        commands = [f"{_cap_hint(run)}{resume}"]
    elif facts.with_status("confirmed") and not facts.choices.change.pull:
        commands = [f"read the tests, which can be wrong too; to fix what they confirm: {resume}"]
    else:
        commands = [f"to ask the other reviewers again: {resume}"] if review.unfinished_reviewers else []
    _show_details(run, [("refuted", refuted and f"{refuted} (see the report)")], commands)


def _show_table_run(request: _Request) -> None:
    run, summary = run_view(request.store, request.run), run_summary(request.store, request.run)
    _say_problems(run, summary.status)
    if request.as_json:
        show_json(summary.as_json())
    else:
        show_rows([["RUN", run.id, summary.status, run.goal]])


def _show_generic(request: _Request) -> None:
    run, summary = run_view(request.store, request.run), run_summary(request.store, request.run)
    _say_problems(run, run.status)
    if request.as_json:
        show_json(summary.as_json())
    else:
        _show_headline(run.status.capitalize(), _STATUS_COLOURS.get(run.status, "yellow"))
        _show_details(run, [("run", run.id), ("branch", summary.branch)], [])


_PRINTERS: dict[str, Callable[[_Request], None]] = {
    "pipeline": _show_pipeline,
    "team": _show_team,
    "debate": _show_debate,
    "table": _show_table_run,
    "review": _show_review,
}


def _say_problems(run: RunView, outcome: str) -> None:
    for problem in run.problems:
        say(f"{'error' if outcome == 'failed' else outcome}: {escape_controls(problem)}")
    for each in (each for each in run.messages if each.was_missed):
        missed = f'{each.heading}, "{each.excerpt}", was {each.state}'
        say(f"warning: {escape_controls(missed)}. It is kept, and is delivered if the run goes on")


def _show_headline(headline: str, colour: str | None) -> None:
    if sys.stderr.isatty():
        say("")  # it sets the verdict apart from the progress
    click.secho(escape_controls(headline), fg=colour, bold=True)


def _show_opening(verdict: VerdictView) -> None:
    """Print the headline, the evidence and what needs a look."""
    _show_headline(verdict.headline, _COLOURS[verdict.tone])
    _show_rows("evidence", [verdict.evidence_in_words])
    _show_rows("tests", [verdict.tests_in_words])
    _show_rows("look at", [line for item in verdict.attention for line in _attention_lines(item)], "yellow")


def _attention_lines(item: AttentionView) -> list[str]:
    """Return an item's lines. A bar marks each line of a question, so that none can pass for our own."""
    if item.code != "question":
        return _wrapped(f"{item.heading}: {' '.join(item.text.split())}", "! ", "  ")
    lines = escape_controls(item.text).split("\n")
    return [f"! {item.heading}:", *(piece for line in lines for piece in _wrapped(line, "  │ ", "  │ "))]


def _wrapped(text: str, first_indent: str, indent: str) -> list[str]:
    """Break a line at spaces to fit beside the labels. Output that is not for a terminal is left whole."""
    if not sys.stdout.isatty():
        return [first_indent + text]
    lines = textwrap.wrap(
        text,
        max(shutil.get_terminal_size().columns - _LABEL_WIDTH - 3, 30),
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines or [first_indent]


def _show_details(run: RunView, details: Iterable[tuple[str, str | None]], commands: list[str]) -> None:
    """Print the details that are not empty, then the spend, the report's path and the next commands."""
    for label, value in details:
        _show_rows(label, [value or ""])
    _show_rows("spent", [run.spend.in_words])
    _show_rows("report", [str(short_path(run.report))] if run.report else [])
    _show_rows("next", commands)
    _show_rows("note", [run.pruned_note])


def _show_rows(label: str, values: list[str], colour: str | None = None) -> None:
    """Print the values that are not empty, one under the other, with the label beside the first."""
    for index, value in enumerate(filter(None, values)):
        click.secho(
            f"  {'' if index else label:<{_LABEL_WIDTH}} {escape_controls(value)}".rstrip(), fg=colour
        )


def _pull_request(request: _Request, *, is_suggested: bool, is_draft: bool = False) -> tuple[str, list[str]]:
    """Return the address of the run's pull request, if it has one, and the commands to open or follow it."""
    from roundtable.views.pull_requests import pull_request_view

    command = f"roundtable pr --run {shlex.quote(request.run.id)}"
    if view := pull_request_view(request.store, request.run.id):
        follow = f"to push new work, and answer checks and reviews: {command} --follow"
        return view.record.url, [follow] if view.record.state == "open" else []
    return "", [command + " --draft" * is_draft] if is_suggested else []


def _change_commands(run: RunView, checkout: Path | None) -> list[str]:
    """Return the commands that show a run's change and, given a checkout, merge it there."""
    which = f"--run {shlex.quote(run.id)}"
    commands = [f"roundtable diff {which}"]
    if checkout:
        root = "" if Path.cwd().is_relative_to(checkout) else _root_flag(checkout)
        commands.append(f"roundtable merge {which}{root}")
    return commands


def _root_flag(root: Path) -> str:
    return "" if root == Path.cwd() else f" --root {shlex.quote(str(short_path(root)))}"


def _cap_hint(run: RunView) -> str:
    return f"raise budget.{run.cap_to_raise}, then: " if run.cap_to_raise else ""
