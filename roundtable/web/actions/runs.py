"""Steering a run, and taking its work: say, cancel, merge and roll back, and going on with a debate."""

from pydantic import Field

from roundtable.client.actions import approvals, connect, debates
from roundtable.client.actions.merge import NeedsForce, merge_run, merge_target
from roundtable.client.actions.messages import send_message
from roundtable.client.actions.runs import cancel_found
from roundtable.client.background import wait_for_its_command
from roundtable.core.errors import Refused
from roundtable.core.text import listing
from roundtable.repo.trust import require_trust
from roundtable.reports import update_report
from roundtable.views.landings import landings_of
from roundtable.views.run_states import out_of_date, require_tip
from roundtable.views.runs import runs_with_ids
from roundtable.web.actions.declaration import Confirm, Done, RunForm, User, action, consent_to


class SayForm(RunForm):
    """The arguments of `roundtable say`."""

    text: str = Field(title="The message")
    to: str | None = None
    now: bool = False


class MergeForm(RunForm):
    """The commit and the branch that the user was shown."""

    tip: str
    into: str | None = None
    force: str = ""  # the user's consent to the concerns


class RollBackForm(RunForm):
    """One of the run's landings."""

    landing: str
    confirmed: bool = False


class ExtendForm(RunForm):
    """A new question for a debate that has ended."""

    text: str = Field(title="The question")
    rounds: int = Field(1, title="The number of rounds")


@action("say")
def say(user: User, form: SayForm) -> Done:
    found = user.find(form)
    sent = send_message(found, user.env, form.text, to=form.to, now=form.now)
    if sent.interrupted:
        return Done.at_run(found, f"Sent. Interrupting {listing(sent.interrupted)}.")
    return Done.at_run(found, f"Sent, for the next turn of {form.to or 'each seat'}.")


@action("cancel")
def cancel(user: User, form: RunForm) -> Done:
    cancel_found(found := user.find(form), user.env)
    return Done.at_run(found, "Cancelled. What was done is kept.")


@action("merge")
def merge(user: User, form: MergeForm) -> Done | Confirm:
    found = user.find(form)
    place = found.root.path
    if (into := merge_target(found, place, user.env).into) != form.into:
        raise out_of_date(f"{into or 'a detached HEAD'} has been checked out")
    require_tip(found, user.env, form.tip)
    try:
        merged = merge_run(found, place, user.env)
    except NeedsForce as refusal:
        concerns = "\n".join(refusal.concerns)
        if form.force != consent_to(concerns):
            return Confirm("Merge it all the same?", concerns, "Merge", {"force": consent_to(concerns)})
        merged = merge_run(found, place, user.env, force=True)
    return Done.at_run(found, f"{merged.in_words}.")


@action("roll-back")
def roll_back(user: User, form: RollBackForm) -> Done | Confirm:
    found = user.find(form)
    landing = next((each for each in landings_of(found.store, form.run) if each.id == form.landing), None)
    if not landing:
        raise Refused(f"run {form.run} has no landing {form.landing[:100]}", code="not_found")
    if not form.confirmed:
        details = f"{landing.title}\n\nIts task is opened again. Later changes to its files are kept."
        return Confirm("Roll this back?", details, "Roll back", {"confirmed": "yes"})
    require_trust(found.root, user.env, run_id=form.run)  # the merge queue starts, and may run tests
    with connect(found.root, user.env) as connection:
        approvals.roll_back(connection, landing.id)
    update_report(found.store, *runs_with_ids(found.store, [form.run]))
    return Done.at_run(found, f"Rolled back: {landing.title}")


@action("extend-debate")
def extend_debate(user: User, form: ExtendForm) -> Done:
    require_trust((found := user.find(form)).root, user.env)
    wait_for_its_command(found)
    with connect(found.root, user.env) as connection:
        debates.extend_debate(connection, form.run, form.text, form.rounds)
    return Done.at_run(found, "The debate goes on.")


@action("resume-debate")
def resume_debate(user: User, form: RunForm) -> Done:
    require_trust((found := user.find(form)).root, user.env)
    wait_for_its_command(found)
    with connect(found.root, user.env) as connection:
        debates.resume_debate(connection, form.run)
    return Done.at_run(found, "The debate goes on.")
