"""Debates and their transcripts."""

from dataclasses import dataclass

from roundtable.journal.records import Run
from roundtable.views.runs import RunView, run_view, runs_with_ids
from roundtable.views.store import MAX_ROWS, Store
from roundtable.workflows.debate.lookup import DebateOutline, debates_in, outline
from roundtable.workflows.debate.records import DebateParams, Message, Phase, find_debate, transcript
from roundtable.workflows.debate.summary import DebateSummary, VoteResult, summarize, vote_result
from roundtable.workflows.debate.transcript import SKIPPED, Transcript


@dataclass(frozen=True)
class DebateView:
    """How far a debate has come. Its messages are read separately, since they can be long."""

    run: RunView
    params: DebateParams  # of its latest part; each extension of a debate adds a part
    round: int
    phase: Phase
    summary: str  # the observer's, once the debate has ended
    status_line: str  # its id, speakers, round and state


@dataclass(frozen=True)
class DebateTranscript:
    """All of a debate's messages, with the summary and the vote of its latest part."""

    messages: list[Message]
    summary: Message | None
    vote: VoteResult | None
    leaders: list[str]  # who the vote ranks first: several in a tie
    dissenters: list[str]  # the voters who could have put the winner first and did not

    @property
    def turns(self) -> list[Message]:
        return [message for message in self.messages if message.kind == "turn"]

    def position_by_step(self) -> dict[str, int]:
        """Map the step name of each model call to the position of the message that the call produced."""
        positions = {message.key: position for position, message in enumerate(self.messages)}
        return {key.removesuffix(SKIPPED): position for key, position in positions.items()} | positions


def debate_view(store: Store, run: Run) -> DebateView:
    with store.snapshot() as db:
        stored = find_debate(db, run.id)
        assert stored, "a debate is stored with its run"
        debate = stored.model_copy(update={"run": run})
        return DebateView(
            run=run_view(store, run),
            params=debate.params,
            round=debate.round,
            phase=debate.phase,
            summary=debate.conclusion.summary,
            status_line=debate.line,
        )


def find_debate_view(store: Store, run_id: str) -> DebateView | None:
    with store.snapshot():
        found = (run for run in runs_with_ids(store, [run_id]) if run.kind == "debate")
        return next((debate_view(store, run) for run in found), None)


def has_part_ended(store: Store, run_id: str, part: int) -> bool:
    """Return whether a part of a debate is over, or has been followed by an extension."""
    with store.snapshot() as db:
        debate = find_debate(db, run_id)
    return bool(debate and (debate.is_over or debate.params.part != part))


def recent_debates(store: Store) -> list[DebateView]:
    """Return the newest debates, with the running ones first."""
    with store.snapshot() as db:
        ids = db.execute(f"SELECT run_id FROM debates ORDER BY rowid DESC LIMIT {MAX_ROWS}").fetchall()
        debates = [debate_view(store, run) for run in runs_with_ids(store, [row[0] for row in ids])]
    return sorted(debates, key=lambda debate: debate.run.status != "running")


def debate_outlines(store: Store) -> list[DebateOutline]:
    """Return every debate in brief, newest first."""
    return [outline(debate) for debate in reversed(debates_in(store.folder))]


def debate_summary(store: Store, run: Run) -> DebateSummary:
    with store.snapshot() as db:
        return summarize(db, store.folder, run)


def debate_transcript(store: Store, debate: DebateView) -> DebateTranscript:
    said = Transcript(debate.params, messages(store, debate.run.id))
    summaries, tally = said.in_current_part("summary"), said.tally
    has_a_winner = tally and len(tally.leaders) == 1
    return DebateTranscript(
        messages=said.messages,
        summary=summaries[-1] if summaries else None,
        vote=vote_result(tally) if tally else None,
        leaders=tally.leaders if tally else [],
        dissenters=[ballot.agent or "" for ballot in tally.dissent] if tally and has_a_winner else [],
    )


def messages(store: Store, run_id: str, start: int = 0) -> list[Message]:
    """Return a debate's messages from position `start`, counting from 0."""
    with store.snapshot() as db:
        return transcript(db, run_id, start)


def waiting_interjections(store: Store, run_id: str) -> list[str]:
    """Return the user's interjections that will join the transcript when the current turn ends."""
    query = "SELECT body FROM remarks JOIN texts ON texts.id = text WHERE run_id = ? AND position IS NULL"
    with store.snapshot() as db:
        return [text for (text,) in db.execute(query, (run_id,))]
