"""One sitting of a debate, from taking it up to its summary, however it ends."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from roundtable.core.errors import Halted, RoundtableError, StoreError
from roundtable.core.files import write_atomically
from roundtable.journal.commands import EndRun
from roundtable.journal.journal import Journal
from roundtable.store import tokens
from roundtable.workflows.debate.agent_calls import DebateCalls
from roundtable.workflows.debate.commands import TakeUpDebate
from roundtable.workflows.debate.flow import run_debate
from roundtable.workflows.debate.prompts import PROMPTS
from roundtable.workflows.debate.records import Conclusion
from roundtable.workflows.debate.snapshot import RepoSnapshot
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.steps import DebateSteps
from roundtable.workflows.debate.transcript import Transcript


def conduct(spec: DebateSpec, journal: Journal) -> None:
    """Raises `StoreError` when the ending itself cannot be recorded."""
    reading, conclusion = RepoSnapshot(spec, journal), Conclusion()
    try:
        errors = _sit(spec, journal, reading, conclusion) if _take_up(spec, journal) else None
    finally:
        reading.remove()
    run = journal.run()
    if errors is None or journal.stopping.is_set() or (run.status, run.epoch) != ("running", journal.epoch):
        journal.cancel_turns(spec.seats)
        return  # whoever stopped it has closed the record
    halted_by = errors[0].cap if errors and isinstance(errors[0], Halted) else None
    conclusion.problems = list(map(str, errors))
    ending = EndRun(
        run_id=spec.run_id,
        epoch=journal.epoch,
        status="halted" if halted_by else "failed" if errors else "succeeded",
        exit_status=Halted.exit_status if halted_by else int(bool(errors)),
        halted_by=halted_by,
        facts=conclusion.model_dump(mode="json"),
    )
    with _noting([]):  # refused, if a cancel has just come first
        journal.write(ending)


def _take_up(spec: DebateSpec, journal: Journal) -> bool:
    digests = {
        seat: tokens.digest(turn.mcp.token) for seat in spec.seats for turn in spec.seats[seat] if turn.mcp
    }
    taking = TakeUpDebate(
        run_id=spec.run_id,
        part=spec.agenda.part,
        epoch=journal.epoch,
        budget=spec.budget,
        token_digests=digests,
    )
    return bool(journal.write(taking))


def _sit(
    spec: DebateSpec, journal: Journal, reading: RepoSnapshot, conclusion: Conclusion
) -> list[Exception]:
    errors: list[Exception] = []
    floor = DebateSteps(spec, journal, DebateCalls(spec, journal, reading))
    with _noting(errors):
        for warning in spec.warnings:
            journal.note(warning, "warning")
        reading.take_snapshot()
        run_debate(spec.agenda, floor)
    if floor.minutes.final_answers and not journal.stopping.is_set():
        with _noting(errors):
            summary = floor.summarise()
            facts = {"agenda": spec.agenda, "minutes": floor.minutes, "stopped": bool(errors)}
            conclusion.summary = PROMPTS.text("summary.md", summary=summary, **facts).strip()
            if path := spec.agenda.summary_path:
                if not spec.agenda.may_replace_file:
                    _require_free(path, floor.minutes)
                write_atomically({path: f"{conclusion.summary}\n"})
                conclusion.saved_to = path
    return errors


def _require_free(path: Path, minutes: Transcript) -> None:
    """It was when the debate began. Since then, only an earlier sitting may have written it."""
    ours = tuple(summary.text.strip().encode() for summary in minutes.of_this_part("summary"))
    if path.is_symlink() or (path.exists() and not (path.is_file() and path.read_bytes().startswith(ours))):
        raise RoundtableError(f"the summary was not saved: {path} has appeared since the debate began")


@contextlib.contextmanager
def _noting(errors: list[Exception]) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except (RoundtableError, OSError) as error:
        errors.append(error)
