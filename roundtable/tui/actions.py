"""Each thing that a user can do, as a form and the call behind it. These may block."""

import secrets
from collections.abc import Callable

from roundtable.core.errors import ConfigError, Refused
from roundtable.journal.commands import StopRun
from roundtable.landing.records import one
from roundtable.table.runs import active_runs, table_runs
from roundtable.tui.content import Subject, Verb, in_a_line
from roundtable.tui.data_source import DataSource
from roundtable.tui.dialogs import Answers, Field, Request
from roundtable.workflows.debate.lookup import named_debate
from roundtable.workflows.team.assignments import how_to_go_on

_ROUNDS = Field("rounds", "Rounds", "1")


def new_task(link: DataSource, near: Subject | None) -> Request:
    def act(answers: Answers) -> str:
        return f"Added {link.use('task.create', **answers)['task']['id']}."

    with link.snapshot() as db:
        newest = "status = 'succeeded' AND rowid = (SELECT max(rowid) FROM runs WHERE kind = 'table')"
        steered = [run for run in table_runs(db, newest) if run["id"] == link.own_run]
        runs = [run["id"] for run in steered + active_runs(db)]
    chosen = next(
        (each for each in (near and near.id, link.own_run) if each in runs), runs[-1] if runs else ""
    )
    fields = [
        Field("title", "Title"),
        Field("body_md", "What to do, and how to tell that it is done (ctrl+j for a new line)", kind="text"),
        Field("run_id", "Run, whose team takes it", chosen or ""),
    ]
    return Request("Add a task", "", fields, "Add", act)


def new_debate(link: DataSource) -> Request:
    def act(answers: Answers) -> str:
        agents = [name.strip() for name in answers["agents"].split(",") if name.strip()]
        switches = {name: bool(answers[name]) for name in ("blind", "vote")}
        return _debate(link, answers, agents=agents, **switches)

    known = link.use("available_agents")
    fields = [
        Field("prompt", "The question (ctrl+j for a new line)", kind="text"),
        Field("agents", "Agents, in speaking order", ", ".join(each["name"] for each in known["agents"][:2])),
        _ROUNDS,
        Field("blind", "Blind: they answer the first round alone", kind="switch"),
        Field("vote", "Vote on the final answers", kind="switch"),
    ]
    return Request("Start a debate", known["text"], fields, "Start", act)


def _extend(link: DataSource, subject: Subject) -> Request:
    agents = " and ".join(named_debate(link.root.folder, subject.id).agenda.agents)
    fields = [Field("prompt", "What they are to debate next", kind="text"), _ROUNDS]
    about = f"{subject.title}\n{agents} go on, and keep its history."
    return Request(
        "Extend the debate",
        about,
        fields,
        "Extend",
        lambda answers: _debate(link, answers, sessionID=subject.id),
    )


def _debate(link: DataSource, answers: Answers, **more: object) -> str:
    """It says nothing: the debate's own event is announced."""
    if not answers["rounds"].isdecimal():
        raise ConfigError("the rounds are a whole number, such as 2")
    asked = {"prompt": answers["prompt"], "rounds": answers["rounds"], "wait": False}
    link.use("roundtable", **asked, **more, request_id=secrets.token_hex(8))
    return ""


def _interject(link: DataSource, subject: Subject) -> Request:
    def act(answers: Answers) -> str:
        link.use("roundtable_say", sessionID=subject.id, text=answers["text"])
        return "The next speaker will hear it."

    fields = [Field("text", "A correction, a new fact or a question", kind="text")]
    return Request("Interject", subject.title, fields, "Say it", act)


def _cancel(link: DataSource, subject: Subject) -> Request:
    def act(_: Answers) -> str:
        if subject.kind == "task":
            link.use("task.update_status", task_id=subject.id, status="cancelled")
        elif subject.kind == "debate":
            link.use("roundtable_cancel", sessionID=subject.id)
        else:
            link.write(StopRun(run_id=subject.id, status="cancelled", problem="it was cancelled"))
        return f"Cancelled {subject.id}."

    about = f"{subject.title}\nIts calls in flight are stopped. What is done is kept."
    return Request(f"Cancel this {subject.kind}?", about, [], f"Cancel the {subject.kind}", act)


def _reopen(link: DataSource, subject: Subject) -> Request:
    def act(_: Answers) -> str:
        link.use("task.update_status", task_id=subject.id, status="open")
        return f"{subject.id} is open."

    return Request("Open this task again?", f"{subject.title}\nIt is begun afresh.", [], "Open it", act)


def _answer(verb: Verb) -> Callable[[DataSource, Subject], Request]:
    def request(link: DataSource, subject: Subject) -> Request:
        def act(answers: Answers) -> str:
            approval = link.decide(subject.verbs[verb], verb == "approve", answers["note"])
            with link.snapshot() as db:
                return f"It is {approval['status']}. {how_to_go_on(db, approval['task_id'])}"

        with link.snapshot() as db:
            asked = one(db, "approvals", subject.verbs[verb], "approval")
        if asked["status"] != "requested":  # since its row was drawn
            raise Refused(f"{asked['id']} is already {asked['status']}")
        why = f"{asked['requested_by'] or 'It'} asks: {asked['reason_md']}"
        about = f"{in_a_line(asked['subject'], 140)}\n{in_a_line(why)}"
        fields = [Field("note", "A reason, for the agent that asked (optional)")]
        return Request(f"{verb.capitalize()} this?", about, fields, verb.capitalize(), act)

    return request


def _revoke(link: DataSource, subject: Subject) -> Request:
    def act(answers: Answers) -> str:
        link.revoke(subject.id, answers["reason"])
        return "Revoked."

    return Request(
        "Revoke this claim?", subject.title, [Field("reason", "A reason (optional)")], "Revoke", act
    )


VERBS: dict[Verb, Callable[[DataSource, Subject], Request]] = {
    "approve": _answer("approve"),
    "deny": _answer("deny"),
    "revoke": _revoke,
    "interject": _interject,
    "extend": _extend,
    "cancel": _cancel,
    "reopen": _reopen,
}
