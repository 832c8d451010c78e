"""One sitting of a run, from opening its record to its report, however it ends."""

import contextlib
from dataclasses import dataclass

from roundtable.core.errors import GitError, Halted, InputChanged, Interrupted, RoundtableError, StoreError
from roundtable.journal.commands import EndRun, OpenRun
from roundtable.journal.journal import Journal
from roundtable.journal.records import EndStatus
from roundtable.reports.pipeline import write_report
from roundtable.workflows.pipeline.agent_steps import AgentSteps
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.flow import run_pipeline
from roundtable.workflows.pipeline.spec import PipelineSpec


@dataclass(frozen=True)
class _Ending:
    status: EndStatus
    exit_status: int
    halted_by: str | None = None


_FAILED = _Ending("failed", RoundtableError.exit_status)
_INTERRUPTED = _Ending("interrupted", Interrupted.exit_status)


def conduct(spec: PipelineSpec, journal: Journal) -> None:
    """Raises `StoreError` or `OSError` when the ending itself cannot be recorded."""
    facts = _first_facts(spec)
    opening = OpenRun(
        run_id=spec.run_id,
        epoch=journal.epoch,
        budget=spec.config.budget,
        facts=facts.model_dump(mode="json"),
    )
    if journal.write(opening) != "running":
        return
    bench = BuildSteps(spec, journal, facts)
    panel = AgentSteps(spec, journal, bench, facts)
    try:
        ending = _run(spec, journal, bench, panel, facts)
    except InputChanged as refusal:  # the report and the branch stay as the last sitting left them
        kept = journal.run().facts | {"problems": [str(refusal)]}
        journal.write(_end(journal, _Ending("interrupted", refusal.exit_status), kept))
        return
    try:
        bench.publish()
    except (RoundtableError, OSError) as error:
        facts.problems.append(str(error))
        ending = _FAILED if ending.status == "succeeded" else ending
    if facts.plan and ending != _INTERRUPTED and "synthesizer" in spec.seats:
        ending = _summarise(journal, bench, panel, ending)
    bench.hand_over()
    end = _end(journal, ending, journal.redact.everywhere(facts.model_dump(mode="json")))
    write_report(spec.folder, journal.reader, journal.run().model_copy(update=dict(end)))
    if ending.status == "succeeded":  # so it is never resumed
        with contextlib.suppress(GitError):
            spec.workspace.release_kept()
    journal.write(end)


def _run(spec: PipelineSpec, journal: Journal, bench: BuildSteps, panel: AgentSteps, facts: Facts) -> _Ending:
    try:
        run_pipeline(spec.config, journal, bench, panel)
    except (InputChanged, StoreError):
        raise
    except (RoundtableError, OSError) as error:
        if journal.stopping.is_set():
            return _INTERRUPTED
        facts.problems = [str(error)]
        if isinstance(error, Halted):
            return _Ending("halted", error.exit_status, error.cap)
        facts.problems += facts.shortfalls()
        return _Ending("failed", getattr(error, "exit_status", _FAILED.exit_status))
    facts.problems = facts.shortfalls()
    return _FAILED if facts.problems else _Ending("succeeded", 0)


def _summarise(journal: Journal, bench: BuildSteps, panel: AgentSteps, ending: _Ending) -> _Ending:
    """The verdict does not depend on the summary: without one, the report has the facts alone."""
    try:
        panel.summarise(ending.halted_by)
    except StoreError:
        raise
    except (RoundtableError, OSError) as error:
        if journal.stopping.is_set():
            return _INTERRUPTED
        bench.warn(f"the report has no summary: {error}")
    return ending


def _first_facts(spec: PipelineSpec) -> Facts:
    project = spec.config.project
    return Facts(
        project=project.name,
        objective=project.objective,
        requirements=project.requirements,
        test_command=project.test_command,
        workspace=spec.workspace.model_copy(update={"env": {}}),
    )


def _end(journal: Journal, ending: _Ending, facts: dict[str, object] | None) -> EndRun:
    return EndRun(run_id=journal.run_id, epoch=journal.epoch, facts=facts, **vars(ending))
