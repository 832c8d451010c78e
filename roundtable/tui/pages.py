"""What is shown of one record, once it is opened."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator

from roundtable.config.load import load_policy
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import clip, duration, plural
from roundtable.journal.budget import bill, spend
from roundtable.journal.history import as_it_stands
from roundtable.journal.records import Run, find_run, title
from roundtable.landing import gates, rpc
from roundtable.landing.records import OPEN, Proposal, find_proposal, latest, one, patch_of
from roundtable.store import texts
from roundtable.store.rows import matching, timestamp
from roundtable.store.rpc import INTEGRATOR
from roundtable.table import tasks
from roundtable.table.runs import has_a_team
from roundtable.tui import overview
from roundtable.tui.content import Document, Kind, Span, Subject, clock, heading, status
from roundtable.tui.data_source import DataSource
from roundtable.workflows.debate.records import Message, find_debate, transcript
from roundtable.workflows.team.step_names import step_in_words

Page = Callable[[DataSource, sqlite3.Connection], Document]
CALLS_SHOWN, REPLY_CHARS = 20, 2000
_OBJECT_IDS = re.compile(r"^index [0-9a-f]+\.\.[0-9a-f]+.*\n", re.MULTILINE)
_NEED_THE_FILES = ("paths", "claims", "base")


def page_for(subject: Subject) -> Page:
    if subject.kind == "debate":
        return _Debate(subject.id)
    return lambda link, db: _PAGES[subject.kind](link, db, subject.id)


class _Debate:
    """It reads each remark once."""

    def __init__(self, run_id: str) -> None:
        self._run_id, self._heard, self._said = run_id, 0, list[Span]()

    def __call__(self, link: DataSource, db: sqlite3.Connection) -> Document:
        if not (debate := find_debate(db, self._run_id)):
            raise Refused(f"there is no debate {self._run_id}")
        for remark in transcript(db, self._run_id, self._heard):
            self._heard += 1
            self._said += _remark(remark)
        run, now = as_it_stands(link.root.folder, debate.run), list[Span]()
        for step in _open_calls(db, "run_id = ?", run.id) if run.status == "running" else ():
            now += [Span(f"\n{title(step['name'])} …", "busy"), Span(link.words_of(step["seat"], run.id))]
        waiting = (
            "SELECT body FROM remarks JOIN texts ON texts.id = text WHERE run_id = ? AND position IS NULL"
        )
        for (text,) in db.execute(waiting, (run.id,)):
            now += [Span("\nYour interjection, for the next speaker", "warn"), Span(text)]
        state = overview.run_state(link, db, run)
        foot = [Span(f"\n#{run.id} · {state.text} · {bill(run, spend(db, run.id))}", "dim")]
        foot += [Span(problem, "bad") for problem in debate.conclusion.problems]
        return Document(overview.run_subject(db, run), [*self._said, *now, *foot])


def _remark(remark: Message) -> Iterator[Span]:
    is_a_warning = remark.kind in ("skipped", "notice", "interjection")
    yield Span(f"\n{remark.heading}", "warn") if is_a_warning else heading(remark.heading)
    yield from (Span(f"  {tool.name} {tool.input}", "dim") for tool in remark.tools)
    yield Span(remark.text.strip())
    yield from (Span(note, "dim") for note in remark.notes)


def _open_calls(db: sqlite3.Connection, which: str, value: str) -> list[sqlite3.Row]:
    query = f"SELECT * FROM steps WHERE status = 'open' AND provider IS NOT NULL AND +{which}"
    return db.execute(query, (value,)).fetchall()


def _run(link: DataSource, db: sqlite3.Connection, run_id: str) -> Document:
    run: Run | None = find_run(db, run_id)
    if not run:
        raise Refused(f"there is no run {run_id}")
    blocks = [
        Span(run.facts.get("goal") or "It has no goal.", "strong"),
        *_facts(run=run.id, state=overview.run_state(link, db, run).text, branch=run.facts.get("branch")),
        *_facts(spent=bill(run, spend(db, run.id))),
        *(Span(problem, "bad") for problem in run.facts.get("problems", ())),
        heading("Tasks"),
    ]
    for task in tasks.listed(db, {"run_id": run_id}, overview.MAX_ROWS):
        state = status(task["status"])
        blocks += [Span(f"{state.text:<12} {task['title']}", state.tone), *_problem(db, task["id"])]
    if (report := link.root.folder.report(run_id)).exists() and run.status != "running":
        blocks += [heading("Report"), Span(str(report))]
    return Document(overview.run_subject(db, run), blocks)


def _problem(db: sqlite3.Connection, task_id: str) -> list[Span]:
    query = "SELECT problem FROM assignments WHERE task_id = ? AND problem != ''"
    return [Span(problem, "dim") for (problem,) in db.execute(query, (task_id,))]


def _task(link: DataSource, db: sqlite3.Connection, task_id: str) -> Document:
    task = tasks.named(db, task_id)
    needs = [
        f"{each['title']} ({each['status']})" for each in (tasks.named(db, it) for it in task["depends_on"])
    ]
    held = db.execute("SELECT resource_id FROM claims WHERE task_id = ? AND status = 'active'", (task_id,))
    blocks = [
        Span(task["title"], "strong"),
        *_facts(task=task_id, status=status(task["status"]).text, owner=task["assigned_agent_id"]),
        *_facts(run=task["run_id"], needs=", ".join(needs), claims=", ".join(each for (each,) in held)),
        Span(f"\n{task['body_md'].strip()}"),
    ]
    if problem := _problem(db, task_id):
        blocks += [heading("Why it is set aside"), Span(problem[0].text, "bad")]
    for proposal in matching(db, "proposals", {"task_id": task_id})[-1:]:
        blocks += [
            heading(f"Its proposal, {proposal['id']}"),
            *_judged(link, db, find_proposal(db, proposal["id"])),
        ]
    return Document(overview.task_subject(one(db, "tasks", task_id, "task")), blocks)


def _proposal(link: DataSource, db: sqlite3.Connection, proposal_id: str) -> Document:
    row, proposal = one(db, "proposals", proposal_id, "proposal"), find_proposal(db, proposal_id)
    state = status(proposal.status).text
    about = f"{proposal.id} by {proposal.agent_id} · revision {proposal.revision} · {state}"
    blocks = [Span(proposal.title, "strong"), Span(about, "dim"), Span(proposal.summary_md.strip())]
    blocks += [Span(row["reason_md"], "bad")] if row["reason_md"] else []
    return Document(overview.proposal_subject(db, row), blocks + _judged(link, db, proposal))


def _judged(link: DataSource, db: sqlite3.Connection, proposal: Proposal) -> list[Span]:
    votes = [
        Span(
            f"{vote['agent_id']}: {status(vote['vote']).text}. {vote['reason_md']}", status(vote["vote"]).tone
        )
        for vote in latest(db, "votes", proposal)
    ]
    votes += [
        Span(
            f"{each['agent_id'] or 'the scan'}: security {each['status']}. {each['summary_md']}",
            status(each["status"]).tone,
        )
        for each in latest(db, "security_reviews", proposal)
    ]
    return [
        *([heading("Gates"), *_gates(link, db, proposal)] if proposal.status != "rejected" else []),
        heading("Votes"),
        *(votes or [Span("None yet.", "dim")]),
        heading(f"Diff, of {plural(len(proposal.paths), 'file')}"),
        Span(_OBJECT_IDS.sub("", patch_of(db, proposal.id, proposal.revision) or "").rstrip("\n"), "diff"),
    ]


def _gates(link: DataSource, db: sqlite3.Connection, proposal: Proposal) -> list[Span]:
    """Those that need the files are known only while an integrator runs, and the tests once they have."""
    about = {"proposal_id": proposal.id, "revision": proposal.revision, "is_the_gate": True}
    runs = [run for run in matching(db, "test_runs", about) if run["status"] in ("passed", "failed")]
    problems: dict[str, list[str]] = {gate.__name__: [] for gate in gates.GATES}
    unknown = [] if runs else ["tests"]
    if proposal.status in OPEN:
        try:
            found = gates.Inspection(revision=proposal.revision, policy=load_policy(link.root, link.env))
        except ConfigError as error:  # the votes and the diff are still worth reading
            return [Span(f"✗ policy: {error}", "bad")]
        found.test_run_id = runs[-1]["id"] if runs else None
        problems = {
            each["gate"]: each["problems"] for each in gates.judge(gates.GateContext(db, 0, proposal, found))
        }
        validation = link.owner and link.host.try_call(INTEGRATOR, rpc.VALIDATE, proposal.id, timeout=2)
        for failure in validation["failures"] if validation else ():
            problems[failure["gate"]] += [failure["problem"]] if failure["gate"] in _NEED_THE_FILES else []
        unknown += [] if validation else _NEED_THE_FILES
        if problems["claims"] and has_a_team(db, proposal.run_id):  # which claims the rest as it lands
            problems["claims"], unknown = [], ["claims", *unknown]
    name = {gate: gate.replace("_", " ") for gate in problems}
    if runs:
        name["tests"] += f" ({json.loads(runs[-1]['result'])['counts']})"
    had = {
        "security_review": latest(db, "security_reviews", proposal, "verdict IS NOT NULL"),
        "human_approval": matching(
            db, "approvals", {"proposal_id": proposal.id, "revision": proposal.revision}
        ),
    }
    needless = [gate for gate in had if not had[gate] and not problems[gate]]  # a tick would say it was given
    passed = [
        f"✓ {name[gate]}".replace(" ", "\N{NO-BREAK SPACE}")
        for gate in problems
        if not problems[gate] and gate not in (*unknown, *needless)
    ]
    when = "checked at the landing" if proposal.status in OPEN else "not run"
    return [
        Span("  ".join(passed), "good"),
        *(Span(f"✗ {name[gate]}: {problem}", "bad") for gate in problems for problem in problems[gate]),
        *([Span(f"· {', '.join(name[gate] for gate in needless)}: not needed", "dim")] if needless else []),
        *([Span(f"· {', '.join(unknown)}: {when}", "dim")] if unknown else []),
    ]


def _approval(link: DataSource, db: sqlite3.Connection, approval_id: str) -> Document:
    asked = one(db, "approvals", approval_id, "approval")
    blocks = [
        Span(asked["subject"], "strong"),
        *_facts(
            approval=approval_id, status=asked["status"], asker=asked["requested_by"], answer=asked["note"]
        ),
        Span(f"\n{asked['reason_md'].strip()}"),
    ]
    if (
        asked["proposal_id"]
        and (proposal := find_proposal(db, asked["proposal_id"])).revision == asked["revision"]
    ):
        blocks += _judged(link, db, proposal)
    return Document(overview.approval_subject(asked), blocks)


def _claim(link: DataSource, db: sqlite3.Connection, claim_id: str) -> Document:
    claim = one(db, "claims", claim_id, "claim")
    told = {key: claim[key] for key in ("status", "rationale", "reason")}
    facts = _facts(
        claim=claim_id, holder=claim["agent_id"], type=claim["claim_type"], task=claim["task_id"], **told
    )
    lease = _facts(granted=timestamp(claim["created_at"]), expires=timestamp(claim["expires_at"]))
    return Document(overview.claim_subject(claim), [Span(claim["resource_id"], "strong"), *facts, *lease])


def _seat(link: DataSource, db: sqlite3.Connection, seat: str) -> Document:
    """Its latest calls, and what it is saying now."""
    recent = "rowid > (SELECT max(rowid) FROM steps) - 2000"
    query = f"SELECT * FROM steps WHERE {recent} AND seat = ? ORDER BY rowid DESC LIMIT {CALLS_SHOWN}"
    blocks = []
    for call in reversed(db.execute(query, (seat,)).fetchall()):
        blocks.append(heading(f"{clock(call['began_at'])}  {step_in_words(db, call['name'])}"))
        if call["status"] == "open":
            blocks += [
                Span(f"{call['provider']} is answering …", "busy"),
                Span(link.words_of(seat, call["run_id"])),
            ]
            continue
        tokens = plural(call["input_tokens"] + call["output_tokens"], "token")
        took = duration(call["ended_at"] - call["began_at"])
        blocks.append(Span(f"{call['provider']} · {call['status']} · {took} · {tokens}", "dim"))
        blocks += [Span(json.loads(call["failure"])["message"], "bad")] if call["failure"] else []
        blocks += [Span(clip(texts.text(db, call["reply"]).strip(), REPLY_CHARS))] if call["reply"] else []
    return Document(Subject("seat", seat, seat), blocks or [Span("It has made no call lately.", "dim")])


def _actor(link: DataSource, db: sqlite3.Connection, name: str) -> Document:
    child = next((each for each in link.actors() or () if each["name"] == name), None)
    if not child:
        words = str(link.owner) if link.owner and name == "supervisor" else "It is not running."
        return Document(Subject("actor", name, name), [Span(words)])
    blocks = _facts(pid=child["pid"], state=child["state"], restarts=str(child["restarts"]))
    if crash := child["last_crash"]:
        blocks += [heading("Its last crash"), Span(f"It {crash['reason']}", "bad"), Span(crash["traceback"])]
    return Document(Subject("actor", name, name), blocks)


def _event(link: DataSource, db: sqlite3.Connection, event_id: str) -> Document:
    event = one(db, "events", event_id, "event")
    facts = _facts(event=event_id, at=timestamp(event["at"]), run=event["run_id"])
    data = json.dumps(json.loads(event["data"]), indent=2, ensure_ascii=False)
    return Document(Subject("event", event_id, event["type"]), [*facts, Span(f"\n{data}")])


def _facts(**facts: object) -> list[Span]:
    return [Span(f"{label:<10}{value}") for label, value in facts.items() if value]


_PAGES: dict[Kind, Callable[[DataSource, sqlite3.Connection, str], Document]] = {
    "run": _run,
    "task": _task,
    "proposal": _proposal,
    "approval": _approval,
    "claim": _claim,
    "seat": _seat,
    "actor": _actor,
    "event": _event,
}
