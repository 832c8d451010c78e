"""A debate and its messages, as the store holds them."""

import json
import sqlite3
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from roundtable.journal.records import UNFINISHED, Run, find_run
from roundtable.providers.stream import ToolPreview

Phase = Literal["debating", "voting", "consolidating"]
INTERJECTION = "message-"  # with the number of the user's message, the key of an interjection

MessageKind = Literal[
    "topic",  # the prompt of the debate, or of an extension
    "turn",
    "skipped",  # in place of a turn or a ballot; the text says why
    "interjection",
    "notice",  # from Roundtable itself
    "ballot",
    "summary",
]


class DebateParams(BaseModel):
    """What one part of a debate is to do. The first request is part 1, and each extension adds a part."""

    part: int
    title: str
    agents: list[str]
    first_round: int
    last_round: int
    observer: str | None = None  # None is the built-in one
    observer_prompt: str | None = None
    blind: bool = False  # the first round of this part is answered independently
    anonymous: bool = False  # once blind, always anonymous
    vote: bool = False
    summary_path: Path | None = None
    may_replace_file: bool = False  # only if the user named it, not a model

    @property
    def rounds(self) -> range:
        return range(self.first_round, self.last_round + 1)

    def alias(self, agent: str) -> str:
        """Return the name by which the models know a speaker."""
        number = self.agents.index(agent)
        return f"Speaker {chr(ord('A') + number)}" if self.anonymous else agent


class Message(BaseModel):
    """One entry of a debate's transcript."""

    key: str  # unique in its debate, so that a restarted runner records nothing twice
    kind: MessageKind
    round: int
    agent: str | None = None
    text: str
    tools: list[ToolPreview] = []
    ranking: list[str] = []  # a ballot's, best first
    notes: list[str] = []

    @property
    def heading(self) -> str:
        """The message's heading for the user. It has the speaker's real name, even in an anonymous debate."""
        return {
            "topic": "Topic" if self.round == 1 else "Continuation",
            "turn": f"{self.agent}, round {self.round}",
            "skipped": f"{self.agent}, round {self.round}: skipped",
            "interjection": "Interjection",
            "notice": "Notice",
            "ballot": f"{self.agent} votes: {' > '.join(self.ranking)}",
            "summary": f"Summary by {self.agent or 'the observer'}",
        }[self.kind]


class Conclusion(BaseModel):
    """How a debate ended. It is stored as the run's `facts`."""

    summary: str = ""
    problems: list[str] = []
    saved_to: Path | None = None


class Debate(BaseModel):
    """A debate's current state: its run, the parameters of its latest part, and its round and phase."""

    run: Run
    params: DebateParams
    round: int
    phase: Phase
    collected: bool  # whether a caller has received the result

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def conclusion(self) -> Conclusion:
        return Conclusion.model_validate(self.run.facts)

    @property
    def is_over(self) -> bool:
        """Whether it has ended, or was set aside because a daemon could not resume it."""
        return self.run.status not in UNFINISHED or bool(self.conclusion.problems)

    @property
    def state(self) -> str:
        return self.phase if self.run.status == "running" else self.run.status

    @property
    def line(self) -> str:
        """One line that describes the debate, for listings."""
        agents = "→".join(self.params.agents)
        return f"#{self.id} · {agents} (R{self.round}/{self.params.last_round}) · {self.state}"


def find_debate(db: sqlite3.Connection, run_id: str) -> Debate | None:
    row = db.execute("SELECT * FROM debates WHERE run_id = ?", (run_id,)).fetchone()
    return row and Debate.model_validate(
        {**row, "run": find_run(db, run_id), "params": json.loads(row["agenda"])}
    )


def unfinished_debates(db: sqlite3.Connection) -> list[str]:
    """Return the ids of the debates that are running or interrupted, oldest first."""
    query = "SELECT id FROM runs WHERE status IN (?, ?) AND kind = 'debate' ORDER BY rowid"
    return [row["id"] for row in db.execute(query, UNFINISHED)]


def has_pending_messages(db: sqlite3.Connection, run_id: str) -> bool:
    """Return whether an interjection is stored, and waits for its place in the transcript."""
    query = "SELECT 1 FROM remarks WHERE run_id = ? AND position IS NULL"
    return bool(db.execute(query, (run_id,)).fetchone())


def transcript(db: sqlite3.Connection, run_id: str, start: int = 0) -> list[Message]:
    """Return a debate's messages in order, leaving out the first `start`."""
    rows = db.execute(
        """SELECT key, kind, round, agent, body AS text, details FROM remarks JOIN texts ON texts.id = text
           WHERE run_id = ? AND position >= ? ORDER BY position""",
        (run_id, start),
    )
    return [Message.model_validate({**row, **json.loads(row["details"])}) for row in rows]
