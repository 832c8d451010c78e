"""The summary of a debate: the observer's text, the vote, and what went wrong on the way."""

import sqlite3
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from roundtable.journal.records import Run
from roundtable.providers.stream import ToolPreview
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.debate.lookup import outline
from roundtable.workflows.debate.records import Debate, Phase, find_debate, transcript
from roundtable.workflows.debate.transcript import Transcript
from roundtable.workflows.debate.voting import Tally


class SkippedTurn(BaseModel):
    """A turn or a ballot that an agent failed to give."""

    agent: str | None
    round: int
    reason: str


class SpokenTurn(BaseModel):
    """What one agent said in one round."""

    agent: str | None
    round: int
    text: str
    tools: list[ToolPreview]


class VoteStanding(BaseModel):
    """How the others ranked one agent's final answer."""

    agent: str
    mean_rank: float
    firsts: int
    ballots: int


class CastBallot(BaseModel):
    """One agent's ranking of the others, best first."""

    agent: str | None
    ranking: list[str]
    reason: str


class VoteResult(BaseModel):
    """The outcome of a debate's vote."""

    winner: str | None  # None in a tie
    standings: list[VoteStanding]  # best first
    ballots: list[CastBallot]


class DebateSummary(RunSummary):
    """A debate's summary.

    `turns` covers the whole debate. `skipped`, `notes` and `vote` cover only its latest part, which is the
    latest extension or else the first request.
    """

    omitted_keys: ClassVar[set[str]] = {"branch", "workspace", "report"}

    sessionID: str
    summary: str
    title: str
    phase: Phase | None
    agents: list[str]
    round: int
    rounds: int
    skipped: list[SkippedTurn]
    notes: list[str]
    summary_path: Path | None
    vote: VoteResult | None
    turns: list[SpokenTurn]

    def as_json(self, *, in_full: bool = False) -> dict[str, Any]:
        return {"run_id": self.run_id, "kind": self.kind} | self.as_result(with_turns=in_full)

    def as_result(self, *, with_turns: bool) -> dict[str, Any]:
        """Return the JSON object of `roundtable debate` and of the tools, whose id is `sessionID`."""
        omitted = self.omitted_keys | {"run_id", "kind"}
        if not self.vote:
            omitted.add("vote")
        if not with_turns:
            omitted.add("turns")
        # The summary comes first, since a caller may cut a long result.
        return {"sessionID": self.sessionID, "summary": self.summary} | self.model_dump(
            mode="json", exclude=omitted
        )


def summarize(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> DebateSummary:
    debate = find_debate(db, run.id)
    assert debate, "a debate is stored with its run"
    return summarize_debate(db, folder, debate.model_copy(update={"run": run}))


def summarize_debate(db: sqlite3.Connection, folder: ProjectFolder, debate: Debate) -> DebateSummary:
    """Summarize a debate that the caller has already read."""
    said = Transcript(debate.params, transcript(db, debate.id))
    notes = [notice.text for notice in said.in_current_part("notice")]
    notes += [
        f"{message.agent or 'observer'}, round {message.round}: {note}"
        for message in said.messages
        if message.round >= debate.params.first_round
        for note in message.notes
    ]
    return DebateSummary.of(
        db,
        folder,
        debate.run,
        **outline(debate),
        summary=debate.conclusion.summary,
        summary_path=debate.conclusion.saved_to,
        skipped=[
            SkippedTurn(agent=skip.agent, round=skip.round, reason=skip.text)
            for skip in said.in_current_part("skipped")
            if not said.was_answered_later(skip)
        ],
        notes=notes,
        vote=vote_result(tally) if (tally := said.tally) else None,
        turns=[
            SpokenTurn(agent=turn.agent, round=turn.round, text=turn.text, tools=turn.tools)
            for turn in said.of("turn")
        ],
    )


def vote_result(tally: Tally) -> VoteResult:
    return VoteResult(
        winner=tally.leaders[0] if len(tally.leaders) == 1 else None,
        standings=[
            VoteStanding(
                agent=each.agent, mean_rank=float(each.mean_rank), firsts=each.firsts, ballots=each.ballots
            )
            for each in tally.standings
        ],
        ballots=[
            CastBallot(agent=each.agent, ranking=each.ranking, reason=each.text) for each in tally.ballots
        ],
    )
