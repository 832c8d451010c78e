"""Reading debates back. None of this needs a supervisor."""

import sqlite3
from typing import Any

from roundtable.core.errors import ConfigError
from roundtable.journal.budget import bill, spend
from roundtable.journal.history import as_it_stands
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.debate.records import Debate, find_debate, transcript, unfinished_debates
from roundtable.workflows.debate.transcript import Transcript


def debates_in(folder: ProjectFolder, *, unfinished_only: bool = False) -> list[Debate]:
    """Oldest first."""
    reader = Reader(folder.database)
    if not reader.has_tables():
        return []
    with reader.snapshot() as db:
        every = (row["run_id"] for row in db.execute("SELECT run_id FROM debates ORDER BY rowid"))
        wanted = unfinished_debates(db) if unfinished_only else every
        return list(filter(None, (debate_as_it_stands(db, folder, run_id) for run_id in wanted)))


def named_debate(folder: ProjectFolder, name: str) -> Debate:
    """`name` may have the # that listings put before an id."""
    reader = Reader(folder.database)
    if reader.has_tables():
        with reader.snapshot() as db:
            if debate := debate_as_it_stands(db, folder, name.strip().removeprefix("#")):
                return debate
    newest = ", ".join(debate.id for debate in debates_in(folder)[:-4:-1])
    raise ConfigError(
        f"unknown sessionID `{name}`; {f'the newest are {newest}' if newest else 'there are none here'}"
    )


def debate_as_it_stands(db: sqlite3.Connection, folder: ProjectFolder, run_id: str) -> Debate | None:
    debate = find_debate(db, run_id)
    return debate and debate.model_copy(update={"run": as_it_stands(folder, debate.run)})


def outline(debate: Debate) -> dict[str, Any]:
    return {
        "sessionID": debate.id,
        "title": debate.agenda.title,
        "status": debate.run.status,
        "phase": debate.phase if debate.run.status == "running" else None,
        "agents": debate.agenda.agents,
        "round": debate.round,
        "rounds": debate.agenda.last_round,
    }


def result_of(folder: ProjectFolder, debate: Debate, *, with_turns: bool) -> dict[str, Any]:
    """`turns` is the whole debate's. What was skipped, noted and voted is of its latest part."""
    with Reader(folder.database).snapshot() as db:
        minutes, spent = Transcript(debate.agenda, transcript(db, debate.id)), spend(db, debate.id)
    conclusion, tally = debate.conclusion, minutes.tally
    latest = [remark for remark in minutes.remarks if remark.round >= debate.agenda.first_round]
    notes = [notice.text for notice in minutes.of_this_part("notice")]
    notes += [
        f"{each.agent or 'observer'}, round {each.round}: {note}" for each in latest for note in each.notes
    ]
    result = {"sessionID": debate.id, "summary": conclusion.summary} | outline(debate)
    result |= {
        "skipped": [
            {"agent": each.agent, "round": each.round, "reason": each.text}
            for each in minutes.of_this_part("skipped")
            if not minutes.is_made_good(each)
        ],
        "notes": notes,
        "problems": conclusion.problems,
        "halted_by": debate.run.halted_by,
        "summary_path": conclusion.saved_to and str(conclusion.saved_to),
        "calls": spent.calls,
        "tokens": spent.tokens,
        "cost_usd": spent.known_cost_usd,
        "cost_partly_unknown": spent.unpriced_calls > 0,
    }
    if tally:
        result["vote"] = {
            "winner": tally.leaders[0] if len(tally.leaders) == 1 else None,
            "standings": [vars(each) | {"mean_rank": float(each.mean_rank)} for each in tally.standings],
            "ballots": [
                {"agent": each.agent, "ranking": each.ranking, "reason": each.text} for each in tally.ballots
            ],
        }
    if with_turns:
        result["turns"] = [
            turn.model_dump(include={"agent", "round", "text", "tools"}) for turn in minutes.of("turn")
        ]
    return result


def bill_of(folder: ProjectFolder, debate: Debate) -> str:
    with Reader(folder.database).snapshot() as db:
        return bill(debate.run, spend(db, debate.id))
