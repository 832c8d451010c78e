"""The tools that start, follow and steer debates."""

import math
import time
from functools import partial
from typing import Annotated

from pydantic import Field

from roundtable.config.debate_settings import MAX_ROUNDS
from roundtable.config.load import secrets_at
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line
from roundtable.journal.journal import fingerprint
from roundtable.journal.run_commands import StopRun
from roundtable.store.events import last_event_id
from roundtable.store.rpc import GATHER_S, SUPERVISOR, runner_name, wait_for_events, write
from roundtable.tools.arguments import Arguments, Mutation, Result
from roundtable.tools.context import Context
from roundtable.tools.declaration import HEARTBEAT_S, tool
from roundtable.workflows.debate import nesting
from roundtable.workflows.debate.commands import (
    EXPLICIT,
    Collect,
    Interject,
    ResumeDebate,
    debate_of_earlier_call,
)
from roundtable.workflows.debate.lookup import current_debate, debates_in, named_debate, outline
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.records import Debate, transcript
from roundtable.workflows.debate.requests import DebateRequest, checked_summary_path, require_text
from roundtable.workflows.debate.roster import availability
from roundtable.workflows.debate.summary import summarize_debate
from roundtable_supervisor.clock import awake_time

DELIVERY_GRACE_S = 0.5  # how long to wait for a result that was just delivered to be marked as collected
DEBATERS = ("debater",)
SessionId = Annotated[str, Field(description="A debate's id, such as ses_0a1b2c3d4e5f.")]


class RoundtableArgs(Mutation):
    """The arguments of `roundtable`."""

    prompt: Annotated[
        str,
        Field(
            description="The topic, with all that the agents need: they do not see your conversation. "
            'It may hold instructions for a round or an agent, such as "Round 2 - reviewer: find the flaws".'
        ),
    ]
    agents: Annotated[
        list[str] | None,
        Field(
            description="Two or more names from available_agents, in speaking order. Not needed to extend."
        ),
    ] = None
    rounds: Annotated[
        int,
        Field(description=f"Turns for each agent, up to the maxRounds setting and {MAX_ROUNDS} at most."),
    ] = 1
    observer: Annotated[
        str | None, Field(description="The agent who writes the summary. Default: built-in.")
    ] = None
    sessionID: Annotated[
        str | None, Field(description="Extend this concluded debate: same agents, and the history is kept.")
    ] = None
    title: Annotated[str | None, Field(description="Default: the start of the prompt.")] = None
    observerPrompt: Annotated[str | None, Field(description="What the observer is asked to write.")] = None
    blind: Annotated[
        bool, Field(description="The first round is answered independently, and the speakers are anonymous.")
    ] = False
    vote: Annotated[
        bool, Field(description="Each agent ranks the others' final answers. It needs three agents.")
    ] = False
    wait: Annotated[
        bool,
        Field(description="With false, return the sessionID at once; roundtable_result has the summary."),
    ] = True
    summary_path: Annotated[
        str | None, Field(description="Also save the summary as this new file, relative to the project.")
    ] = None


@tool("roundtable", refusal_for_seats=nesting.REFUSAL, needs_a_table=False)
def roundtable(context: Context, args: RoundtableArgs) -> Result:
    """Get second and third opinions: other coding agents debate a question in turn, and you get an observer's
    summary and a sessionID. Use it for a design choice, a review, or a bug that you are stuck on.

    Agents that have tools read a snapshot of the repository, uncommitted work included, and change nothing.

    Call available_agents first, for the names. A debate takes minutes and spends the user's budget. To follow
    up, pass its sessionID with a new prompt, which costs less than starting again.

    If this call times out, make the very same call again: it joins the debate that is running.
    """
    if context.caller.is_debating():
        raise RoundtableError(nesting.REFUSAL, code="not_permitted")
    same_call = args.model_dump(exclude={"wait", "request_id"})
    call_hash = f"{EXPLICIT}{fingerprint(args.request_id)}" if args.request_id else fingerprint(same_call)
    run_id = _rejoin(context, call_hash) or _open(context, args, call_hash)
    debate = _follow(context, run_id, math.inf if args.wait else 0)
    result = _result(context, debate, with_turns=False)
    if args.wait and not result["summary"]:
        context.delivered()  # mark the failure as collected, so that the same call starts a new debate
        reasons = "; ".join(result["problems"]) or "its supervisor stopped"
        raise RoundtableError(
            f"debate {run_id} has no summary ({result['status']}): {reasons}", code="no_summary"
        )
    return result


class RoundtableResultArgs(Arguments):
    """The arguments of `roundtable_result`."""

    sessionID: SessionId
    wait_seconds: Annotated[
        float,
        Field(ge=0, le=86400, description="Wait this long for it to end. Keep it under your own timeout."),
    ] = 0
    transcript: Annotated[bool, Field(description="Return every turn too. That can be long.")] = False


@tool("roundtable_result", roles=DEBATERS, needs_a_table=False)
def roundtable_result(context: Context, args: RoundtableResultArgs) -> Result:
    """Get the status of a debate and, once it has ended, its summary.

    Use it after `roundtable` with wait: false, or to read an earlier debate again. While the status is
    "running", call it again.
    """
    run_id = named_debate(context.root.folder, args.sessionID).id
    if context.caller.seat and context.caller.seat.run_id == run_id and args.wait_seconds:
        raise RoundtableError(
            "this debate is waiting for your own turn; answer instead of waiting", code="not_permitted"
        )
    return _result(context, _follow(context, run_id, args.wait_seconds), with_turns=args.transcript)


@tool("available_agents", roles=DEBATERS, needs_a_table=False)
def available_agents(context: Context, args: Arguments) -> Result:
    """List the names that `roundtable` accepts as agents and as its observer."""
    known = DebatePreflight(context.root, context.env, context.report).roster
    agents = [
        {
            "name": name,
            "provider": member.provider,
            "model": member.model or None,
            "prompt": member.prompt or None,
        }
        for name, member in known.items()
    ]
    return {"text": availability(known), "agents": agents}


@tool("active_roundtables", roles=DEBATERS, needs_a_table=False)
def active_roundtables(context: Context, args: Arguments) -> Result:
    """List the debates that have not ended, with each one's sessionID, agents, round and phase."""
    active = debates_in(context.root.folder, unfinished_only=True)
    lines = "".join(f"\n- {debate.line}" for debate in active)
    text = f"Active roundtables:{lines}" if active else "No active roundtables."
    return {"text": text, "roundtables": [outline(debate) for debate in active]}


class RoundtableSayArgs(Mutation):
    """The arguments of `roundtable_say`."""

    sessionID: SessionId
    text: Annotated[str, Field(description="A correction, a new fact or a question.")]


@tool("roundtable_say", needs_a_table=False)
def roundtable_say(context: Context, args: RoundtableSayArgs) -> Result:
    """Interject in a running debate, in the user's name. Every later speaker and the observer hear it."""
    debate = _debate_to_steer(context, args.sessionID)
    require_text(args.text, "the text")
    text = Redactor(secrets_at(context.root, context.env))(args.text)  # as the debate was configured
    context.write(Interject(run_id=debate.id, text=text), args)
    return dict(outline(debate))


class RoundtableCancelArgs(Mutation):
    """The arguments of `roundtable_cancel`."""

    sessionID: SessionId


@tool("roundtable_cancel", needs_a_table=False)
def roundtable_cancel(context: Context, args: RoundtableCancelArgs) -> Result:
    """Stop a running debate and its model calls. What was said is kept, and there is no summary."""
    run_id = _debate_to_steer(context, args.sessionID).id
    context.write(StopRun(run_id=run_id, status="cancelled", problem="it was cancelled"), args)
    context.call(SUPERVISOR, "stop_child", runner_name(run_id))
    return dict(outline(named_debate(context.root.folder, run_id)))


def _debate_to_steer(context: Context, name: str) -> Debate:
    """Return the debate with this id, or refuse if the caller is itself a speaker in a debate."""
    if context.caller.is_debating():
        raise RoundtableError(
            "a speaker may not steer a debate; answer in your own turn", code="not_permitted"
        )
    return named_debate(context.root.folder, name)


def _rejoin(context: Context, call_hash: str) -> str | None:
    """Return the id of the debate that an identical earlier call started, or None if there is none.

    `earlier_try` decides which debates count. An interrupted debate is resumed.
    """
    folder, reader = context.root.folder, context.root.reader
    give_up_at = awake_time() + DELIVERY_GRACE_S
    while reader.has_tables():
        with reader.snapshot() as db:
            run_id, cursor = debate_of_earlier_call(db, call_hash, time.time()), last_event_id(db)
        if not run_id:
            break
        debate = named_debate(folder, run_id)
        if debate.run.status == "interrupted":
            spec = DebatePreflight(context.root, context.env, context.report).spec(run_id, debate.params)
            write(context.call, spec.redact, ResumeDebate(run_id=run_id, budget=spec.budget))
            context.launch(spec)
        elif debate.is_over and not debate.collected and (left := give_up_at - awake_time()) > 0:
            wait_for_events(context.call, run_id, cursor, left)
            continue
        return run_id
    return None


def _open(context: Context, args: RoundtableArgs, call_hash: str) -> str:
    """Start or extend a debate, and return its id."""
    request = DebateRequest(
        **args.model_dump(include={"prompt", "agents", "rounds", "observer", "title", "blind", "vote"}),
        observer_prompt=args.observerPrompt,
        extend=args.sessionID,
        summary_path=checked_summary_path(args.summary_path, context.root.path)
        if args.summary_path
        else None,
    )
    spec, opening = DebatePreflight(context.root, context.env, context.report).plan(request, call_hash)
    run_id: str = write(context.call, spec.redact, opening)
    if run_id == spec.run_id:  # otherwise the same call arrived twice, and the other one launches it
        context.launch(spec)
    return run_id


def _follow(context: Context, run_id: str, seconds: float) -> Debate:
    """Report a debate's progress to the caller until it ends or `seconds` have passed, and return it."""
    folder, reader = context.root.folder, context.root.reader
    deadline, messages_read, reported_at = awake_time() + seconds, 0, -math.inf
    while True:
        with reader.snapshot() as db:
            cursor, messages = last_event_id(db, run_id), transcript(db, run_id, messages_read)
            debate, now = current_debate(db, folder, run_id), awake_time()
        assert debate, "a debate is opened before it is followed"
        messages_read += len(messages)
        new_messages = [
            each for each in messages if each.kind != "topic" and each.round >= debate.params.first_round
        ]
        if seconds and (new_messages or now > reported_at + HEARTBEAT_S):
            reported_at = now
            for words in [f"{each.heading}: {one_line(each.text, 160)}" for each in new_messages] or [
                debate.line
            ]:
                context.report(words)
        has_no_runner = debate.run.status == "interrupted" and not folder.owner()
        if debate.is_over or has_no_runner or now >= deadline or context.abandoned.is_set():
            return debate
        wait_for_events(context.call, run_id, cursor, min(deadline - now, 2))
        time.sleep(max(min(deadline - awake_time(), GATHER_S), 0))  # a turn's events come together


def _result(context: Context, debate: Debate, *, with_turns: bool) -> Result:
    """Return a debate's result. Once the caller has it, a finished debate is marked as collected."""
    if debate.is_over and not debate.collected and not context.caller.seat:
        context.on_delivery.append(
            partial(write, context.call, context.redact, Collect(run_id=debate.id, part=debate.params.part))
        )
    with context.root.reader.snapshot() as db:
        return summarize_debate(db, context.root.folder, debate).as_result(with_turns=with_turns)
