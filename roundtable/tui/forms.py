"""The form for each of the user's actions. Building a form and submitting it may both block."""

from collections.abc import Callable
from functools import partial

from roundtable.client.actions import approvals, claims, debates, runs, tasks
from roundtable.core.errors import ConfigError, Refused
from roundtable.tui import run_forms
from roundtable.tui.content import Subject, Verb, single_line
from roundtable.tui.data_source import DataSource
from roundtable.tui.dialogs import Answers, Field, Form
from roundtable.views.approvals import named_approval
from roundtable.views.debates import find_debate_view
from roundtable.views.tasks import runs_open_to_tasks

_ROUNDS = Field("rounds", "Rounds", "1")


def new_task(source: DataSource, selected: Subject | None) -> Form:
    """Return the form for a new task. It suggests the selected run, else `own_run`, else the newest."""

    def submit(answers: Answers) -> str:
        with source.connect() as connection:
            task_id = tasks.add_task(connection, answers["title"], answers["body_md"], answers["run_id"])
        return f"Added {task_id}."

    run_ids = runs_open_to_tasks(source.store, source.own_run)
    preferred = (selected and selected.id, source.own_run, *reversed(run_ids))
    fields = [
        Field("title", "Title"),
        Field("body_md", "What to do, and how to tell that it is done (ctrl+j for a new line)", kind="text"),
        Field(
            "run_id", "Run, whose team takes it", next((each for each in preferred if each in run_ids), "")
        ),
    ]
    return Form("Add a task", "", fields, "Add", submit)


def new_debate(source: DataSource) -> Form:
    def submit(answers: Answers) -> str:
        agents = [name.strip() for name in answers["agents"].split(",") if name.strip()]
        rounds, blind, vote = _rounds(answers), bool(answers["blind"]), bool(answers["vote"])
        with source.connect() as connection:
            debates.start_debate(connection, answers["prompt"], agents, rounds, blind=blind, vote=vote)
        return ""  # the debate's own event is announced

    with source.connect() as connection:
        roster = debates.available_agents(connection)
    fields = [
        Field("prompt", "The question (ctrl+j for a new line)", kind="text"),
        Field("agents", "Agents, in speaking order", ", ".join(agent.name for agent in roster.agents[:2])),
        _ROUNDS,
        Field("blind", "Blind: they answer the first round alone", kind="switch"),
        Field("vote", "Vote on the final answers", kind="switch"),
    ]
    return Form("Start a debate", roster.description, fields, "Start", submit)


def _extend(source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> str:
        with source.connect() as connection:
            debates.extend_debate(connection, subject.id, answers["prompt"], _rounds(answers))
        return ""  # the debate's own event is announced

    if not (debate := find_debate_view(source.store, subject.id)):
        raise Refused(f"there is no debate {subject.id}", code="not_found")
    about = f"{subject.title}\n{' and '.join(debate.params.agents)} go on, and keep its history."
    fields = [Field("prompt", "What they are to debate next", kind="text"), _ROUNDS]
    return Form("Extend the debate", about, fields, "Extend", submit)


def _rounds(answers: Answers) -> int:
    if not answers["rounds"].isdecimal():
        raise ConfigError("the rounds are a whole number, such as 2")
    return int(answers["rounds"])


def _interject(source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> str:
        with source.connect() as connection:
            debates.interject(connection, subject.id, answers["text"])
        return "The next speaker will hear it."

    fields = [Field("text", "A correction, a new fact or a question", kind="text")]
    return Form("Interject", subject.title, fields, "Say it", submit)


def _cancel(source: DataSource, subject: Subject) -> Form:
    def submit(_: Answers) -> str:
        if subject.kind == "task":
            with source.connect() as connection:
                tasks.cancel_task(connection, subject.id)
        else:
            runs.cancel_anywhere(source.root, source.env, subject.id)
        return f"Cancelled {subject.id}."

    noun = subject.kind if subject.kind in ("task", "debate") else "run"
    about = f"{single_line(subject.title, 200)}\nIts calls in flight are stopped. What is done is kept."
    return Form(f"Cancel this {noun}?", about, [], f"Cancel the {noun}", submit)


def _reopen(source: DataSource, subject: Subject) -> Form:
    def submit(_: Answers) -> str:
        with source.connect() as connection:
            tasks.reopen_task(connection, subject.id)
        return f"{subject.id} is open."

    return Form("Open this task again?", f"{subject.title}\nIt is begun afresh.", [], "Open it", submit)


def _answer(verb: Verb, source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> str:
        decide = approvals.approve if verb == "approve" else approvals.deny
        with source.connect() as connection:
            decision = decide(connection, approval.id, answers["note"])
        return f"It is {decision.approval.status}. {decision.resume_hint}"

    approval = named_approval(source.store, subject.verbs[verb])
    if not approval.is_waiting:  # it was answered after its row was drawn
        raise Refused(f"{approval.id} is already {approval.status}", code="approval_decided")
    why = f"{approval.requested_by or 'It'} asks: {approval.reason_md}"
    about = f"{single_line(approval.subject, 140)}\n{single_line(why)}"
    fields = [Field("note", "A reason, for the agent that asked (optional)")]
    return Form(f"{verb.capitalize()} this?", about, fields, verb.capitalize(), submit)


def _revoke(source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> str:
        with source.connect() as connection:
            claims.revoke_claim(connection, subject.id, actor="human", reason=answers["reason"])
        return "Revoked."

    return Form(
        "Revoke this claim?", subject.title, [Field("reason", "A reason (optional)")], "Revoke", submit
    )


FORM_FOR: dict[Verb, Callable[[DataSource, Subject], Form]] = {
    "approve": partial(_answer, "approve"),
    "deny": partial(_answer, "deny"),
    "revoke": _revoke,
    "interject": _interject,
    "extend": _extend,
    "cancel": _cancel,
    "reopen": _reopen,
    "accept": run_forms.accept_plan,
    "edit": run_forms.edit_plan,
    "comment": run_forms.comment_on_plan,
    "continue": run_forms.go_on,
    "say": run_forms.say,
    "say_now": partial(run_forms.say, now=True),
    "merge": run_forms.merge,
}
