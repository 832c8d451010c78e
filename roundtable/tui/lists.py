"""The rows of the other tabs."""

import json
import sqlite3
from collections import deque
from functools import partial

from roundtable.journal.budget import spend
from roundtable.journal.history import as_it_stands
from roundtable.landing.records import APPROVING
from roundtable.store.events import last_event_id, not_internal
from roundtable.tui import overview
from roundtable.tui.content import Cell, Row, Span, Subject, Tone, clock, since, status
from roundtable.tui.data_source import DataSource
from roundtable.tui.overview import MAX_ROWS
from roundtable.workflows.debate.records import find_debate
from roundtable.workflows.team.step_names import step_in_words

MAX_EVENTS = 5000
_OF_NO_USE_IN_A_ROW = ("sitting", "claim_id", "revision", "attempt", "is_repair", "model")


def count_of(table: str, db: sqlite3.Connection) -> int:
    """Without a scan, since none is ever deleted."""
    return db.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0


def tasks(link: DataSource, db: sqlite3.Connection) -> list[Row]:
    """The unfinished ones first. However many are open, those at work and the newest are among them."""
    begun = "status IN ('in_progress', 'in_review', 'blocked')"
    unfinished = f"(status = 'open' OR {begun})"
    found = db.execute(
        f"""SELECT *, (SELECT count(*) FROM task_needs JOIN tasks AS other ON other.id = needs
                       WHERE task_id = tasks.id AND other.status != 'done') AS waits_for
            FROM tasks WHERE number IN (
                SELECT * FROM (SELECT number FROM tasks WHERE status = 'open' LIMIT {MAX_ROWS})
                UNION SELECT * FROM (SELECT number FROM tasks WHERE {begun} LIMIT {MAX_ROWS})
                UNION SELECT * FROM (SELECT number FROM tasks ORDER BY number DESC LIMIT {MAX_ROWS}))
            ORDER BY NOT {unfinished}, iif({unfinished}, number, -number)"""
    )
    rows = []
    for task in found:
        is_waiting = task["status"] == "open" and task["waits_for"]
        state = Span(f"needs {task['waits_for']} more", "dim") if is_waiting else status(task["status"])
        names = [Span(task[key] or "", "dim") for key in ("assigned_agent_id", "id")]
        rows.append(
            Row(overview.task_subject(task), [state, task["title"], *names, since(task["updated_at"])])
        )
    return rows


def proposals(link: DataSource, db: sqlite3.Connection) -> list[Row]:
    rows = []
    for each in db.execute(f"SELECT * FROM proposals ORDER BY number DESC LIMIT {MAX_ROWS}").fetchall():
        query = "SELECT agent_id, vote FROM votes WHERE proposal_id = ? AND revision = ? ORDER BY number"
        votes = list(dict(db.execute(query, (each["id"], each["revision"])).fetchall()).values())
        ayes = sum(vote in APPROVING for vote in votes)
        noes = len(votes) - ayes - votes.count("abstain")
        tally = Span(f"+{ayes} -{noes}", "warn" if noes else "good") if votes else ""
        about = [Span(each["agent_id"], "dim"), str(each["revision"]), tally, since(each["created_at"])]
        rows.append(Row(overview.proposal_subject(db, each), [status(each["status"]), each["title"], *about]))
    return rows


def debates(link: DataSource, db: sqlite3.Connection) -> list[Row]:
    """The running ones first."""
    ids = db.execute(f"SELECT run_id FROM debates ORDER BY rowid DESC LIMIT {MAX_ROWS}").fetchall()
    found = [debate for (each,) in ids if (debate := find_debate(db, each))]
    rows = []
    for debate in sorted(found, key=lambda each: each.run.status != "running"):
        run = as_it_stands(link.root.folder, debate.run)
        cells: list[Cell] = [
            overview.debate_link(link, run.id),
            debate.agenda.title,
            Span("→".join(debate.agenda.agents), "dim"),
        ]
        rows.append(
            Row(
                overview.run_subject(db, run),
                [*cells, overview.run_state(link, db, run), overview.cost(spend(db, run.id))],
            )
        )
    return rows


def actors(link: DataSource, db: sqlite3.Connection) -> list[Row]:
    owner, children = link.owner, link.actors()
    if not owner:
        return []
    name = f"roundtable {owner.resident}" if owner.resident else "supervisor"
    state = Span("not answering", "bad") if children is None else Span("running", "good")
    rows = [Row(Subject("actor", "supervisor", name), [Span(name, "strong"), str(owner.pid), state, "", ""])]
    for place, child in enumerate(children or (), start=1):
        branch, crash = "└─" if place == len(children or ()) else "├─", child["last_crash"]
        cells = [
            f"{branch} {child['name']}",
            str(child["pid"] or ""),
            Span("running", "good") if child["state"] == "running" else status(child["state"]),
            Span(str(child["restarts"]), "warn" if child["restarts"] else "dim"),
            crash["reason"] if crash else "",
        ]
        rows.append(Row(Subject("actor", child["name"], child["name"]), cells))
    return rows


class EventLog:
    """The newest that hold every word of a filter. After its first look, it reads only what is new."""

    def __init__(self, words: str = "") -> None:
        self._words, self._cursor = words.lower().split()[:20], 0
        self._rows: deque[Row] = deque(maxlen=MAX_EVENTS)

    def __call__(self, link: DataSource, db: sqlite3.Connection) -> list[Row]:
        latest = last_event_id(db)
        if latest < self._cursor:  # another store
            self._cursor, self._rows = 0, deque(maxlen=MAX_EVENTS)
        spelled = [json.dumps(word)[1:-1] for word in self._words]  # as `data` holds them
        holding = " AND instr(lower(type || ' ' || coalesce(run_id, '') || ' ' || data), ?)" * len(spelled)
        query = f"""SELECT * FROM events WHERE id > ? AND {not_internal()} {holding}
                    ORDER BY id DESC LIMIT {MAX_EVENTS}"""
        self._rows.extendleft(
            map(partial(_event_row, db), reversed(db.execute(query, (self._cursor, *spelled)).fetchall()))
        )
        self._cursor = latest
        return list(self._rows)


def _event_row(db: sqlite3.Connection, event: sqlite3.Row) -> Row:
    data = json.loads(event["data"])
    if event["type"].startswith("step."):
        data["name"] = step_in_words(db, data["name"])
    elif task := db.execute("SELECT title FROM tasks WHERE id = ?", (data.get("task_id"),)).fetchone():
        data.setdefault("title", task["title"])
    who = next(filter(None, [data.pop(key, None) for key in ("actor_id", "seat", "agent")]), "")
    told = {key: value for key, value in data.items() if value and key not in _OF_NO_USE_IN_A_ROW}
    words = [
        f"{value:.1f}s" if key == "seconds" else f"{value} {key}" if key == "tokens" else str(value)[:300]
        for key, value in sorted(
            told.items(), key=lambda item: item[0].endswith("_id") and item[0] != "resource_id"
        )
        if value != who
    ]
    tone: Tone = status(str(data.get("status") or event["type"].partition(".")[2])).tone
    kind = Span(event["type"], tone if tone in ("bad", "warn") else "busy")
    cells = [Span(clock(event["at"]), "dim"), kind, who, " · ".join(words)]
    return Row(Subject("event", str(event["id"]), event["type"]), cells)
