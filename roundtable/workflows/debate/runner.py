"""The runner of a debate. It runs the flow, and asks the observer for a summary even after an error."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from roundtable.core.errors import Halted, RoundtableError, StoreError
from roundtable.core.files import write_atomically
from roundtable.journal.run_commands import EndRun
from roundtable.workflows.base.runner import FAILED, RUN_ERRORS, Ending, Runner
from roundtable.workflows.debate.agent_calls import DebateCalls
from roundtable.workflows.debate.commands import AcquireDebate
from roundtable.workflows.debate.flow import run_debate
from roundtable.workflows.debate.prompts import PROMPTS
from roundtable.workflows.debate.records import Conclusion
from roundtable.workflows.debate.snapshot import RepoSnapshot
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.steps import DebateSteps
from roundtable.workflows.debate.transcript import Transcript

PROMPTS.precompile("opening.md", "seat.md", "heading.md", "debater.md", "observer.md", "summary.md")


class DebateRunner(Runner[DebateSpec]):
    spec_type = DebateSpec

    def acquire(self) -> bool:
        spec = self.spec
        tokens = self.token_digests({seat: "debater" for seat in spec.seats if spec.token_of(seat)})
        command = AcquireDebate(
            **self.journal.ids, budget=spec.budget, tokens=tokens, roster=spec.roster, part=spec.params.part
        )
        if self.journal.write(command):
            return True
        # A runner that crashed may have left its snapshot and its calls, and the debate has ended since.
        RepoSnapshot(spec, self.journal).remove()
        self.journal.cancel_turns(spec.seats)
        return False

    def work(self) -> Ending | None:
        spec, journal = self.spec, self.journal
        snapshot, conclusion, errors = RepoSnapshot(spec, journal), Conclusion(), list[Exception]()
        steps = DebateSteps(spec, journal, DebateCalls(spec, journal, snapshot))
        try:
            with _collecting(errors):
                for warning in spec.warnings:
                    journal.note(warning, "warning")
                snapshot.take()
                run_debate(spec.params, steps)
            if steps.transcript.final_answers and not journal.stopping.is_set():
                with _collecting(errors):
                    self._summarise(steps, conclusion, was_cut_short=bool(errors))
            with _collecting(errors):
                journal.flush()  # or a deferred write that is refused would keep the ending from being stored
        finally:
            snapshot.remove()
        if journal.stopping.is_set() or not journal.is_current():
            journal.cancel_turns(spec.seats)
            return None  # whoever stopped it has recorded the ending
        conclusion.problems = list(map(str, errors))
        return replace(_ending(errors), facts=conclusion.model_dump(mode="json"))

    def release(self, ending: EndRun) -> None:
        with _collecting([]):  # it is refused if a cancel has just come first
            super().release(ending)

    def _summarise(self, steps: DebateSteps, conclusion: Conclusion, *, was_cut_short: bool) -> None:
        params, transcript = self.spec.params, steps.transcript
        conclusion.summary = PROMPTS.text(
            "summary.md",
            summary=steps.summarise(),
            params=params,
            transcript=transcript,
            stopped=was_cut_short,
        ).strip()
        if path := params.summary_path:
            if not params.may_replace_file:
                _require_free(path, transcript)
            write_atomically({path: f"{conclusion.summary}\n"})
            conclusion.saved_to = path


RUNNER = DebateRunner


def _ending(errors: list[Exception]) -> Ending:
    if not errors:
        return Ending()
    return Ending.caused_by(errors[0]) if isinstance(errors[0], Halted) else FAILED


def _require_free(path: Path, transcript: Transcript) -> None:
    """Refuse to replace a file that has appeared since the debate began, unless this debate wrote it."""
    ours = tuple(summary.text.strip().encode() for summary in transcript.in_current_part("summary"))
    if path.is_symlink() or (path.exists() and not (path.is_file() and path.read_bytes().startswith(ours))):
        raise RoundtableError(f"the summary was not saved: {path} has appeared since the debate began")


@contextlib.contextmanager
def _collecting(errors: list[Exception]) -> Iterator[None]:
    """Add an error that would end the run to `errors`, and go on."""
    try:
        yield
    except StoreError:
        raise
    except RUN_ERRORS as error:
        errors.append(error)
