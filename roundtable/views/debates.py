"""Debates and their transcripts."""

from dataclasses import dataclass

from roundtable.journal.records import Run
from roundtable.views.runs import RunView, run_view
from roundtable.views.store import Store
from roundtable.workflows.debate.records import DebateParams, Message, Phase, find_debate, transcript
from roundtable.workflows.debate.summary import DebateSummary, summarize


@dataclass(frozen=True)
class DebateView:
    """How far a debate has come. Its messages are read separately, since they can be long."""

    run: RunView
    params: DebateParams  # of its latest part
    round: int
    phase: Phase
    summary: str  # the observer's, once the debate has ended
    status_line: str  # its id, speakers, round and state


def debate_view(store: Store, run: Run) -> DebateView:
    with store.snapshot() as db:
        stored = find_debate(db, run.id)
        assert stored, "a debate is stored with its run"
        debate = stored.model_copy(update={"run": run})
        return DebateView(
            run_view(store, run),
            debate.agenda,
            debate.round,
            debate.phase,
            debate.conclusion.summary,
            debate.line,
        )


def debate_summary(store: Store, run: Run) -> DebateSummary:
    with store.snapshot() as db:
        return summarize(db, store.folder, run)


def messages(store: Store, run_id: str, start: int = 0) -> list[Message]:
    """Return a debate's messages from position `start`, counting from 0."""
    with store.snapshot() as db:
        return transcript(db, run_id, start)
