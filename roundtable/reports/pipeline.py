"""report.md: a function of the store, so it can be told again at any time."""

import shlex
from pathlib import Path

from roundtable.core.files import write_atomically
from roundtable.core.text import duration
from roundtable.journal.budget import bill, dollars, spend
from roundtable.journal.records import Run, model_calls, title
from roundtable.reports.templates import REPORTS
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workspace.branch import diffstat


def report_text(reader: Reader, run: Run) -> str:
    with reader.snapshot() as db:
        calls, spent = model_calls(db, run.id), spend(db, run.id)
    facts = Facts.model_validate(run.facts)
    return REPORTS.text(
        "pipeline.md",
        run=run,
        facts=facts,
        calls=calls,
        bill=bill(run, spent),
        commands=next_commands(facts),
        changes=diffstat(facts.files),
        title=title,
        dollars=dollars,
        duration=duration,
    )


def write_report(folder: ProjectFolder, reader: Reader, run: Run) -> None:
    write_atomically({folder.report(run.id): report_text(reader, run)})


def why_it_succeeded(facts: Facts) -> str:
    if facts.tests:
        tests = "no test newly fails" if facts.tests.failing else "the tests pass"
        goal = "every requirement" if facts.requirements else "the objective"
        return f"{tests}, and the validator finds {goal} met" if facts.checks else tests
    return f"the plan is in the report; the critic has {'' if facts.plan_accepted else 'not '}accepted it"


def next_commands(facts: Facts, seen_from: Path | None = None) -> list[str]:
    """How to read the branch, and how to take it."""
    if not facts.branch:
        return []

    def quoted(path: Path) -> str:
        near = seen_from and path.is_relative_to(seen_from)
        return shlex.quote(str(path.relative_to(seen_from) if seen_from and near else path))

    source = facts.workspace.source
    if source.repository and source.checkout:
        git = "git" if source.checkout == seen_from else f"git -C {quoted(source.checkout)}"
        return [f"{git} show {facts.branch}", f"{git} switch {facts.branch}"]
    repository = quoted(facts.workspace.repository)
    return [
        f"git --git-dir {repository} show {facts.branch}",
        f"git clone --branch {facts.branch} {repository} {shlex.quote(f'{facts.project}-result')}",
    ]
