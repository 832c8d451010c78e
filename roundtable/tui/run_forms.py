"""The forms that start a task, and that act on a run: continue, accept or edit its plan, say, and merge."""

import math
from collections.abc import Callable
from functools import partial

from roundtable.client.actions import plans
from roundtable.client.actions.merge import NeedsForce, merge_run, merge_target
from roundtable.client.actions.messages import send_message
from roundtable.client.background import PreparedRun, start_in_background
from roundtable.client.launch import Launch, RunChanges, task
from roundtable.client.launch.follow_up import continue_run
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.escape import escape_controls
from roundtable.core.text import listing, one_line
from roundtable.repo.trust import Untrusted
from roundtable.tui.content import Subject
from roundtable.tui.data_source import DataSource
from roundtable.tui.dialogs import Answers, Done, Field, Form, Outcome
from roundtable.views.plans import plan_view
from roundtable.views.run_states import listeners
from roundtable.views.runs import run_view
from roundtable.workspace.source import top_of

_NEW_LINE = "(ctrl+j for a new line)"
_COST_CAP = Field("max_cost", "Cap on the whole run, in USD (optional)")
_CALL_CAP = Field("max_calls", "Cap on the whole run, in calls (optional)")


def start_task(source: DataSource) -> Form:
    """Return the form that does what `roundtable do` does."""

    def start(answers: Answers) -> Done:
        request = task.TaskRequest(
            text=answers["text"],
            agents=[name.strip() for name in answers["agents"].split(",")] if answers["agents"] else [],
            quick=bool(answers["quick"]),
            team=bool(answers["team"]),
            confirm_plan=bool(answers["confirm_plan"]),
            max_cost_usd=_caps(answers).max_cost_usd,
        )
        chosen: list[str] = []
        launch = task.prepare(root, source.env, request, chosen.append)
        start_in_background(PreparedRun(launch, root.path), root, source.env)
        started = source.run_subject(root.database, launch.spec.run_id)
        return Done("\n".join(line.strip() for line in chosen), opens=started)

    root = Root.at(top_of(source.root.path, source.env), source.env)
    fields = [
        Field("text", f"What to do {_NEW_LINE}", kind="text"),
        Field("confirm_plan", "Show me the plan before it is built", kind="switch"),
        Field("quick", "Quick: skip the plan", kind="switch"),
        Field("team", "Team: a chair splits it into tasks", kind="switch"),
        Field("agents", "Who writes and who checks, such as claude,codex (optional)"),
        _COST_CAP,
    ]
    about = "It works on a new branch, and goes on if you leave."
    return Form("Do a task", about, fields, "Start", partial(_asking_for_trust, start))


def go_on(source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> Done:
        # With no text, this would accept a plan that had come since the form was opened.
        return _continue(source, subject, answers["text"] or None, _caps(answers), may_accept_plan=False)

    run = run_view(source.store, source.find(subject.id).run)
    verdict = source.verdicts.get(subject.id)
    questions = verdict.questions if verdict else []
    label = "Your answer" if questions else "What should change"
    if run.status != "succeeded":
        label += ", or nothing to go on as it is"
    elif run.kind == "review":
        label += ". Leave it empty to fix what is confirmed"
    fields = [Field("text", f"{label} {_NEW_LINE}", kind="text")]
    fields += [_COST_CAP, _CALL_CAP] if run.status == "halted" else [_COST_CAP]
    details = "\n".join(questions) or "".join(one_line(problem, 140) for problem in run.problems[:1])
    submit_if_trusted = partial(_asking_for_trust, submit)
    return Form(
        "Continue the run", one_line(subject.title, 140), fields, "Continue", submit_if_trusted, details
    )


def accept_plan(source: DataSource, subject: Subject) -> Form:
    def submit(_: Answers) -> Done:
        return _continue(source, subject, None, RunChanges(), plan_version=plan.version)

    plan = plans.plan_to_edit(source.find(subject.id))
    return Form("Build this plan?", "", [], "Build it", partial(_asking_for_trust, submit), plan.text)


def comment_on_plan(source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> Done:
        return _continue(source, subject, answers["text"], RunChanges(), plan_version=version)

    version = plan_view(source.store, subject.id).version
    fields = [Field("text", f"What should change in it {_NEW_LINE}", kind="text")]
    about = "The plan is revised, and then waits for you again."
    return Form("Comment on the plan", about, fields, "Send", partial(_asking_for_trust, submit))


def edit_plan(source: DataSource, subject: Subject) -> Form:
    def submit(answers: Answers) -> str:
        if answers["text"] == shown.strip():
            return "The plan is unchanged."
        plans.edit_plan(source.find(subject.id), source.env, answers["text"], plan.version)
        return "Your edit is stored. Press a to build it."

    plan = plans.plan_to_edit(source.find(subject.id))
    shown = escape_controls(plan.text)  # the field would pass escape codes to the terminal
    return Form("Edit the plan", "", [Field("text", "", shown, kind="document")], "Save", submit)


def say(source: DataSource, subject: Subject, *, now: bool = False) -> Form:
    def submit(answers: Answers) -> str:
        found, to = source.find(subject.id), answers["to"] or None
        sent = send_message(found, source.env, answers["text"], to=to, now=bool(answers["now"]))
        if sent.interrupted:
            return f"Message {sent.number} is stored. Interrupting {listing(sent.interrupted)}."
        return f"Message {sent.number} is stored, for the next turn of {to or 'each seat'}."

    seats = listeners(source.store, subject.id)
    fields = [
        Field("text", f"A correction, a new fact or a question {_NEW_LINE}", kind="text"),
        Field("to", f"To {f'one of {listing(seats, 8)}' if seats else 'one seat'} (empty: to all)"),
        Field("now", "Now: interrupt the turn in flight", "yes" if now else "", kind="switch"),
    ]
    return Form("Say something", one_line(subject.title, 140), fields, "Say it", submit)


def merge(source: DataSource, subject: Subject) -> Form:
    def submit(_: Answers, *, force: bool = False) -> Outcome:
        found = source.find(subject.id)
        if merge_target(found, source.root.path, source.env) != target:
            raise ConfigError("another branch has been checked out meanwhile, so nothing was merged")
        try:
            merged = merge_run(found, source.root.path, source.env, force=force)
        except NeedsForce as refusal:
            concerns = "\n".join(f"! {each}" for each in refusal.concerns)
            forced = partial(submit, force=True)
            return Form("Merge it all the same?", "", [], "Merge", forced, concerns, is_risky=True)
        return "\n".join([f"{merged.in_words}.", *(f"! {each}" for each in merged.to_look_at[:3])])

    target = merge_target(source.find(subject.id), source.root.path, source.env)
    details = f"\nfrom  {target.branch}\ninto  {target.into or 'a detached HEAD'}\nin    {target.checkout}"
    return Form("Merge this run?", one_line(subject.title, 140), [], "Merge", submit, details)


def _continue(
    source: DataSource,
    subject: Subject,
    text: str | None,
    changes: RunChanges,
    *,
    may_accept_plan: bool = True,
    plan_version: int | None = None,
) -> Done:
    found, said = source.find(subject.id), list[str]()
    launch = continue_run(
        found,
        source.env,
        text,
        changes,
        said.append,
        may_accept_plan=may_accept_plan,
        plan_version=plan_version,
    )
    if not isinstance(launch, Launch):
        raise ConfigError("the run has already succeeded", fix="to add to it, say what should change")
    start_in_background(PreparedRun(launch, found.project_file or found.root.path), found.root, source.env)
    return Done("\n".join(said), opens=Subject("run", launch.spec.run_id, subject.title, store=subject.store))


def _asking_for_trust(action: Callable[[Answers], Done], answers: Answers) -> Outcome:
    """Do an action, or return a form that first asks for consent to the repository's configuration."""
    try:
        return action(answers)
    except Untrusted as refusal:
        accept = refusal.accept

        def submit(_: Answers) -> Done:
            accept()
            return action(answers)

        return Form("Trust this configuration?", "", [], "Trust it", submit, refusal.shown, is_risky=True)


def _caps(answers: Answers) -> RunChanges:
    cost, calls = answers["max_cost"].removeprefix("$"), answers.get("max_calls", "")
    if calls and not (calls.isdecimal() and len(calls) < 10):
        raise ConfigError("the cap on calls is a whole number, such as 40")
    try:
        dollars = float(cost or 0)
    except ValueError:
        dollars = math.nan
    if not 0 <= dollars < math.inf:
        raise ConfigError("the cap is a number of dollars, such as 2.50")
    return RunChanges(max_calls=int(calls) if calls else None, max_cost_usd=dollars if cost else None)
