"""The tools with which an outside agent hands a task to a pipeline, reads the result and follows it up.

`review` hands over a change to be reviewed in the same way.

They have no argument for anything that only the user may decide. `client.hand_over` has the other rules.
"""

import math
import time
from typing import Annotated

from pydantic import Field

from roundtable.core.errors import RoundtableError
from roundtable.journal.follow_ups import MAX_TEXT_CHARS
from roundtable.journal.journal import fingerprint
from roundtable.journal.records import Run
from roundtable.store.tokens import TOKEN_VARIABLE
from roundtable.tools.arguments import Arguments, Mutation, Name, NonBlank, Result
from roundtable.tools.context import Context, RunCall
from roundtable.tools.declaration import HEARTBEAT_S, tool
from roundtable.views.plans import plan_view
from roundtable.views.runs import find_named_run, run_headline, run_summary, runs_with_ids
from roundtable.views.store import Store
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked

POLL_S = 0.25
REFUSAL = "you are working inside a run, so you may not start, read or continue one; do your own task"
RunId = Annotated[Name, Field(description="From run.start or review.")]
Ref = Annotated[NonBlank, Field(max_length=1000)]
Text = Annotated[NonBlank, Field(max_length=MAX_TEXT_CHARS)]


class StartArgs(Mutation):
    """The arguments of `run.start`."""

    task: Annotated[
        Text,
        Field(description="What to do, with all that is needed: the agents do not see your conversation."),
    ]
    quick: Annotated[bool, Field(description="Skip the plan. Good for a small change.")] = False
    include_uncommitted: Annotated[
        bool, Field(description="Start from the files as they are now, and not from HEAD.")
    ] = False


@tool("run.start", refusal_for_seats=REFUSAL, needs_a_table=False)
def start(context: Context, args: StartArgs) -> Result:
    """Hand a coding task to other agents, who plan, write, test and review it on a new branch. The checkout
    is not touched.

    It returns a run_id at once, and the run goes on even if you leave. Call run.get for the result. A run
    takes minutes and spends the user's budget. If this call times out, make the very same call again.
    """
    _require_the_user(context)
    run_id = context.hand_overs.start(
        _call_of(context, "run.start", args),
        args.task,
        quick=args.quick,
        include_uncommitted=args.include_uncommitted,
    )
    return _result(context, run_id)


class GetArgs(Arguments):
    """The arguments of `run.get`."""

    run_id: RunId
    wait_seconds: Annotated[
        float,
        Field(ge=0, le=86400, description="Wait this long for it to stop. Keep it under your own timeout."),
    ] = 0


@tool("run.get", refusal_for_seats=REFUSAL, needs_a_table=False)
def get(context: Context, args: GetArgs) -> Result:
    """Get a run's status and, once it has stopped, its verdict and branch. `next` says what you can do now.

    `evidence` says what the tests have shown, and `attention` lists what a person should look at. Pass both
    on to the user.
    """
    _require_an_outside_caller(context)
    return _result_after(context, find_named_run(Store.of(context.root), args.run_id).id, args.wait_seconds)


def _result_after(context: Context, run_id: str, wait_s: float) -> Result:
    """Return a run's result as soon as it has stopped, or as it stands after `wait_s`."""
    store = Store.of(context.root)
    deadline, reported_at = awake_time() + wait_s, -math.inf
    while _is_going(store, run_id) and (now := awake_time()) < deadline and not context.abandoned.is_set():
        if now > reported_at + HEARTBEAT_S:
            reported_at = now
            context.report(f"run {run_id} is still going")
        time.sleep(min(POLL_S, deadline - now))
    return _result(context, run_id)


class ContinueArgs(Mutation):
    """The arguments of `run.continue`."""

    run_id: RunId
    text: Annotated[
        Text | None,
        Field(description="A further requirement, an answer to its question, or a comment on its plan."),
    ] = None


@tool("run.continue", refusal_for_seats=REFUSAL, needs_a_table=False)
def continue_(context: Context, args: ContinueArgs) -> Result:
    """Go on with a run that has stopped, on the same branch and with what is left of its budget.

    With text, it makes one more commit or, if it waits with a plan, revises that. Without, an interrupted run
    goes on. Only the user can accept a plan or raise a cap. It returns at once; call run.get for the result.
    """
    _require_the_user(context)
    run_id = find_named_run(Store.of(context.root), args.run_id).id
    context.hand_overs.continue_run(_call_of(context, "run.continue", args), run_id, args.text)
    return _result(context, run_id)


class ReviewArgs(Mutation):
    """The arguments of `review`."""

    ref: Annotated[Ref | None, Field(description="The branch or commit to review. Default: HEAD.")] = None
    base: Annotated[Ref | None, Field(description="What to compare with. Default: the default branch.")] = (
        None
    )
    uncommitted: Annotated[
        bool, Field(description="Include the uncommitted work. For that alone, give HEAD as `base`.")
    ] = False
    agents: Annotated[
        list[NonBlank],
        Field(description="Who reviews, such as claude and codex. Default: the user's choice."),
    ] = []
    wait_seconds: Annotated[
        float, Field(ge=0, le=86400, description="Wait this long for it. Keep it under your own timeout.")
    ] = 600


@tool("review", refusal_for_seats=REFUSAL, needs_a_table=False)
def review(context: Context, args: ReviewArgs) -> Result:
    """Have other agents review a branch or the uncommitted work. Roundtable runs the test that comes with
    each finding, in a scratch workspace.

    A finding's `status` is confirmed if its test fails, refuted if it passes, and otherwise unverified. Read
    each test, since it can be wrong too. A review takes minutes and spends the user's budget. If it is still
    running when this returns, call run.get. If this call times out, make the very same call again.
    """
    _require_the_user(context)
    call = _call_of(context, "review", args.model_copy(update={"wait_seconds": 0}))
    run_id = context.hand_overs.review(call, args.ref, args.base, args.agents, uncommitted=args.uncommitted)
    return _result_after(context, run_id, args.wait_seconds)


def _require_an_outside_caller(context: Context) -> None:
    """Refuse a seat that has no token, such as an engineer whose CLI loads the user's MCP servers."""
    if context.caller.is_inside_a_run():
        raise RoundtableError(REFUSAL, code="not_permitted")


def _require_the_user(context: Context) -> None:
    """Guard a tool that has code run as the user. Other users of the machine can reach a loopback port."""
    _require_an_outside_caller(context)
    if not context.caller.is_the_user:
        raise RoundtableError(
            "this tool runs code as the user, and a call over HTTP with no token could be anyone's. Connect "
            f"through `roundtable mcp stdio`, or start the server with {TOKEN_VARIABLE} set and send that "
            "as a bearer token",
            code="not_permitted",
        )


def _call_of(context: Context, name: str, args: Mutation) -> RunCall:
    arguments = fingerprint(name, args.model_dump())
    # A caller that reconnects gets a new name, so its own id must not depend on that.
    request = arguments if args.request_id else context.request_id(name, args)
    return RunCall(context.caller.name, request, arguments)


def _is_going(store: Store, run_id: str) -> bool:
    """Return whether a run is at work. It can be continued only once its lock is free too."""
    (run,) = runs_with_ids(store, [run_id])
    return run.status == "running" or is_locked(store.folder.run_lock(run_id))


def _result(context: Context, run_id: str) -> Result:
    store = Store.of(context.root)
    with store.snapshot():
        (run,) = runs_with_ids(store, [run_id])
        verdict = run_headline(store, run) if run.status != "running" else ""
        return run_summary(store, run).as_json() | {
            "verdict": verdict or None,
            "plan": plan_view(store, run_id).text if run.status == "waiting" else None,
            "next": _next_step(run),
        }


def _next_step(run: Run) -> str:
    match run.status:
        case _ if run.pruned_at and run.status != "succeeded":
            return "It has been pruned, so it cannot go on. Start a new run if the work is still needed."
        case "running":
            return "Call run.get with wait_seconds."
        case "waiting":
            return f"Show the user the plan. Only they can accept it: `roundtable continue --run {run.id}`."
        case "halted":
            return f"Tell the user that {run.halted_by} has halted it. Only they can raise a cap."
        case "cancelled":
            return "The user has cancelled it."
        case "succeeded" if run.kind == "review":
            return "Read each confirmed finding's test, and fix those that are right."
        case _ if run.kind == "review":
            return f"Tell the user. They go on with it by `roundtable continue --run {run.id}`."
        case _ if run.kind != "pipeline":
            return "Read its report."
        case "interrupted":
            return "Call run.continue to go on with it."
        case "failed":
            return "Read `problems` and the report. To have it try again, call run.continue with text."
    return f"Read the branch. The user merges it with `roundtable merge --run {run.id}`."
