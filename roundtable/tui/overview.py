"""The first screen's rows. Each query goes by an index, and has a limit."""

import sqlite3
import time
from dataclasses import dataclass
from functools import partial

from roundtable.core.text import plural
from roundtable.journal.budget import Spend, dollars, rate_limited_providers, spend, spend_by_seat
from roundtable.journal.history import as_it_stands
from roundtable.journal.records import Run, find_run
from roundtable.table.tasks import AT_WORK
from roundtable.tui.content import Cell, Row, Span, Subject, Tone, Verb, age, clock, since, status
from roundtable.tui.data_source import DataSource
from roundtable.workflows.debate.records import find_debate
from roundtable.workflows.team.step_names import step_in_words

MAX_ROWS, ENDED_RUNS_SHOWN, GAUGE_CELLS = 500, 5, 8


@dataclass(frozen=True)
class Board:
    waiting: list[Row]
    runs: list[Row]
    seats: list[Row]
    claims: list[Row]
    claim_count: int
    queue: list[Row]


def read(link: DataSource, db: sqlite3.Connection) -> Board:
    ids = db.execute(
        f"""SELECT id FROM runs WHERE status = 'running' OR rowid > (SELECT max(rowid) FROM runs) - ?
            ORDER BY status != 'running', rowid DESC LIMIT {MAX_ROWS}""",
        (ENDED_RUNS_SHOWN,),
    )
    runs = [as_it_stands(link.root.folder, run) for (each,) in ids.fetchall() if (run := find_run(db, each))]
    latest = sorted(runs, key=lambda run: run.updated_at)[-1:]
    held = "FROM claims WHERE status IN ('active', 'suspended')"
    return Board(
        waiting=_waiting(db),
        runs=[_run_row(link, db, run) for run in runs],
        seats=_seats(link, db, [run for run in runs if run.status == "running"] or latest),
        claims=[_claim_row(claim) for claim in db.execute(f"SELECT * {held} LIMIT {MAX_ROWS}")],
        claim_count=db.execute(f"SELECT count(*) {held}").fetchone()[0],
        queue=_queue(db),
    )


def run_subject(db: sqlite3.Connection, run: Run) -> Subject:
    verbs: list[Verb] = ["cancel"] if run.status in ("running", "interrupted") else []
    if not (debate := find_debate(db, run.id)):
        return Subject("run", run.id, run.facts.get("goal") or run.id, dict.fromkeys(verbs, run.id))
    verbs.append("interject" if verbs else "extend")
    return Subject("debate", run.id, debate.agenda.title, dict.fromkeys(verbs, run.id))


def run_state(link: DataSource, db: sqlite3.Connection, run: Run) -> Span:
    if run.status != "running":
        return status("blocked" if run.facts.get("blocked") else run.status)
    if debate := find_debate(db, run.id):
        return Span(f"{debate.phase} {debate.round}/{debate.agenda.last_round}", "busy")
    return status("active") if link.owner else Span("unattended", "warn")


def task_subject(task: sqlite3.Row) -> Subject:
    verbs: list[Verb] = [] if task["status"] in ("done", "cancelled") else ["cancel"]
    verbs += ["reopen"] if task["status"] in ("blocked", "cancelled") else []
    return Subject("task", task["id"], task["title"], dict.fromkeys(verbs, task["id"]))


def proposal_subject(db: sqlite3.Connection, proposal: sqlite3.Row) -> Subject:
    query = "SELECT id FROM approvals WHERE proposal_id = ? AND +status = 'requested'"
    asked = db.execute(query, (proposal["id"],)).fetchone()
    return Subject("proposal", proposal["id"], proposal["title"], _answers(asked["id"]) if asked else {})


def approval_subject(approval: sqlite3.Row) -> Subject:
    verbs = _answers(approval["id"]) if approval["status"] == "requested" else {}
    return Subject("approval", approval["id"], approval["subject"], verbs)


def claim_subject(claim: sqlite3.Row) -> Subject:
    verbs: dict[Verb, str] = {"revoke": claim["id"]} if claim["status"] in ("active", "suspended") else {}
    return Subject("claim", claim["id"], f"{claim['agent_id']}'s claim on {claim['resource_id']}", verbs)


def _answers(approval_id: str) -> dict[Verb, str]:
    return {"approve": approval_id, "deny": approval_id}


def _waiting(db: sqlite3.Connection) -> list[Row]:
    asked = db.execute(f"SELECT * FROM approvals WHERE status = 'requested' LIMIT {MAX_ROWS}").fetchall()
    blocked = db.execute(
        f"""SELECT tasks.*, problem FROM tasks LEFT JOIN assignments ON task_id = id
            WHERE status = 'blocked' AND approval_id IS NULL ORDER BY number DESC LIMIT {MAX_ROWS}"""
    )
    rows = [
        Row(
            approval_subject(each),
            [
                Span("approve?", "warn"),
                each["subject"],
                each["requested_by"] or "",
                since(each["created_at"]),
            ],
        )
        for each in asked
    ]
    for task in blocked:
        what = ": ".join(filter(None, (task["title"], task["problem"])))
        cells = [Span("blocked", "bad"), what, task["assigned_agent_id"] or "", since(task["updated_at"])]
        rows.append(Row(task_subject(task), cells))
    return rows


def _run_row(link: DataSource, db: sqlite3.Connection, run: Run) -> Row:
    subject, spent = run_subject(db, run), spend(db, run.id)
    kind = run.kind
    name = debate_link(link, run.id) if run.kind == "debate" else Span(run.id, "dim")
    clocked = run if link.owner else run.model_copy(update={"status": "interrupted"})
    cells: list[Cell] = [Span(kind, "dim"), subject.title, name, run_state(link, db, run)]
    return Row(subject, [*cells, partial(_gauge, clocked, spent), cost(spent)])


def debate_link(link: DataSource, run_id: str) -> Span:
    return Span(f"#{run_id}", "dim" if link.navigation == "none" else "link")


def _gauge(run: Run, spent: Spend) -> Span:
    """Of the cap that is nearest."""
    caps = run.budget
    measures = [
        (spent.calls, caps.max_calls, "{:,.0f}".format, " calls"),
        (spent.tokens, caps.max_tokens, _short, " tok"),
        (spent.known_cost_usd, caps.max_cost_usd, dollars, ""),
        (run.seconds_at(time.time()), caps.max_seconds, age, ""),
    ]
    shares = [
        (min(used / cap, 1) if cap else 1, f"{spelled(used)}/{spelled(cap)}{unit}")
        for used, cap, spelled, unit in measures
        if cap is not None
    ]
    if not shares:
        return Span(f"{plural(spent.calls, 'call')}, no cap", "dim")
    share, words = max(shares)
    filled = round(share * GAUGE_CELLS)
    bar = "█" * filled + "░" * (GAUGE_CELLS - filled)
    return Span(f"{bar} {words}", "bad" if share >= 1 else "warn" if share >= 0.8 else "good")


def _short(count: float) -> str:
    return (
        f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else f"{count:,.0f}"
    )


def cost(spent: Spend) -> Span:
    if spent.calls and spent.unpriced_calls == spent.calls:
        return Span("$?", "dim")
    return Span(f"${spent.known_cost_usd:,.2f}{'+' if spent.unpriced_calls else ''}")


def _seats(link: DataSource, db: sqlite3.Connection, runs: list[Run]) -> list[Row]:
    """Those of the runs in sight, those with a living session, and then those that are only configured."""
    living = db.execute(f"SELECT * FROM sessions WHERE stale_at IS NOT NULL LIMIT {MAX_ROWS}").fetchall()
    configured = link.configured()
    providers = configured | {each["agent_id"]: each["provider"] or each["adapter"] for each in living}
    doing, spent = dict[str, tuple[Span, float | None]](), dict[str, Spend]()
    for run in runs:
        for seat, more in spend_by_seat(db, run.id).items():
            spent[seat] = spent[seat] + more if seat in spent else more
        if run.status == "running" and link.owner:
            resets = rate_limited_providers(db, run.id, time.time())
            doing |= {
                seat: (Span(f"usage limit, until {clock(resets[provider])}", "warn"), None)
                for seat, provider in providers.items()
                if provider in resets
            }
    for task in db.execute(f"SELECT * FROM tasks WHERE status IN {AT_WORK} LIMIT {MAX_ROWS}"):
        stage = "in review" if task["status"] == "in_review" else "has"
        doing.setdefault(task["assigned_agent_id"], (Span(f"{stage}: {task['title']}"), task["updated_at"]))
    calls = db.execute(
        """SELECT seat, provider, name, began_at FROM steps CROSS JOIN runs ON runs.id = run_id
           WHERE steps.status = 'open' AND seat IS NOT NULL AND runs.status = 'running'"""
    )
    for call in calls.fetchall() if link.owner else ():
        providers[call["seat"]] = call["provider"]
        doing[call["seat"]] = (Span(f"▸ {step_in_words(db, call['name'])}", "busy"), call["began_at"])
    rows = []
    for seat in dict.fromkeys(
        filter(None, [*spent, *(each["agent_id"] for each in living), *doing, *providers])
    ):
        (words, began_at), own = doing.get(seat, (Span("idle", "dim"), None)), spent.get(seat)
        use = [Span(f"{_short(own.tokens)} tok", "dim"), cost(own)] if own else ["", ""]
        cells = [seat, Span(providers.get(seat, ""), "dim"), words, since(began_at) if began_at else "", *use]
        rows.append(Row(Subject("seat", seat, seat), cells))
    order = {seat: place for place, seat in enumerate(configured)}
    return sorted(
        rows, key=lambda row: (row.subject.id not in (*spent, *doing), order.get(row.subject.id, len(order)))
    )


def _claim_row(claim: sqlite3.Row) -> Row:
    what = claim["resource_id"].removeprefix("file:").removeprefix("symbol:")
    kind = claim["claim_type"] if claim["status"] == "active" else claim["status"]
    tone: Tone = "plain" if claim["status"] == "active" else "warn"
    return Row(claim_subject(claim), [Span(what, tone), Span(kind, "dim"), Span(claim["agent_id"], "dim")])


def _queue(db: sqlite3.Connection) -> list[Row]:
    """What is landing, in its order; what is still being judged; and the last that landed."""
    jobs = db.execute(
        f"SELECT * FROM jobs WHERE status = 'waiting' ORDER BY number LIMIT {MAX_ROWS}"
    ).fetchall()
    states: dict[str, Span] = {}
    for place, job in enumerate(jobs):
        now = "testing" if job["test_run_id"] else "landing"
        states.setdefault(job["proposal_id"], Span(f"queued #{place}") if place else Span(now, "busy"))
    judged = f"SELECT id, status FROM proposals WHERE status IN ('pending', 'in_review') LIMIT {MAX_ROWS}"
    asked = "SELECT proposal_id FROM approvals WHERE status = 'requested' AND proposal_id IS NOT NULL"
    for each in db.execute(f"{asked} LIMIT {MAX_ROWS}"):
        states.setdefault(each["proposal_id"], Span("needs you", "warn"))
    for each in db.execute(judged):
        states.setdefault(each["id"], Span(status(each["status"]).text, "dim"))
    for each in db.execute("SELECT proposal_id, status FROM transactions ORDER BY number DESC LIMIT 5"):
        landed = Span("landed", "good") if each["status"] == "applied" else status(each["status"])
        states.setdefault(each["proposal_id"], landed)
    found = (db.execute("SELECT * FROM proposals WHERE id = ?", (each,)).fetchone() for each in states)
    return [Row(proposal_subject(db, each), [states[each["id"]], each["title"]]) for each in found if each]
