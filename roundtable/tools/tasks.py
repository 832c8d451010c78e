"""The tools for tasks and turns."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from roundtable.core.errors import ConfigError, Refused
from roundtable.journal.records import find_run
from roundtable.store.rows import page
from roundtable.table import tasks
from roundtable.table.records import Risk, TaskStatus
from roundtable.table.tasks import CreateTask, UpdateTask
from roundtable.table.turns import AdvanceTurn, RequestTurn
from roundtable.tools.arguments import Acting, Arguments, Markdown, Name, Page, Result, Title
from roundtable.tools.context import Context
from roundtable.tools.declaration import MAX_JSON_INTEGER, SEATS, tool

# What models write when they do not look at the schema.
_SYNONYMS = {
    "todo": "open",
    "pending": "open",
    "completed": "done",
    "closed": "done",
    "canceled": "cancelled",
    "medium": "normal",
    "critical": "high",
}
_PRIORITIES = {"low": -1, "normal": 0, "high": 1}


def _canonical_word(value: object) -> object:
    return _SYNONYMS.get(value.lower(), value.lower()) if isinstance(value, str) else value


def _priority_number(value: object) -> object:
    return _PRIORITIES.get(str(_canonical_word(value)), value)


Status = Annotated[TaskStatus, BeforeValidator(_canonical_word)]
AnyRisk = Annotated[
    Risk, BeforeValidator(_canonical_word), Field(description="How much harm a mistake would do.")
]
TaskId = Annotated[Name, Field(description="From task.create or task.list.")]
RunId = Annotated[Name, Field(description="A table run, from table.get_state.")]


class TaskCreateArgs(Acting):
    """The arguments of `task.create`."""

    title: Annotated[Title, Field(description="One line.")]
    body_md: Annotated[Markdown, Field(description="What to do, and how to tell that it is done.")]
    priority: Annotated[
        int,
        Field(ge=-(10**9), le=10**9, description="Higher comes first."),
        BeforeValidator(_priority_number),
    ] = 0
    risk: AnyRisk = "normal"
    assigned_agent_id: Annotated[Name | None, Field(description="Its owner. Default: whoever takes it.")] = (
        None
    )
    depends_on: Annotated[
        list[Name], Field(max_length=200, description="Tasks that must be done first.")
    ] = []
    run_id: RunId | None = None


@tool("task.create", roles=SEATS)
def create(context: Context, args: TaskCreateArgs) -> Result:
    """Add a task to the table. A run is over when all of its tasks are done."""
    seat, fields = context.caller.seat, args.model_dump(exclude={"agent_id", "request_id"})
    _refuse_unaccepted_work(context)
    command = CreateTask(
        **fields | {"run_id": seat.run_id if seat else args.run_id}, actor=context.author(args.agent_id)
    )
    return {"task": context.write(command, args)}


def _refuse_unaccepted_work(context: Context) -> None:
    """Refuse a seat that would add a task to a run whose tasks the user has to accept."""
    if not (seat := context.caller.seat):
        return
    with context.snapshot() as db:
        run = find_run(db, seat.run_id)
    if run and run.facts.get("confirm_plan"):
        raise Refused(
            "this run builds only tasks that the user has accepted; say in your reply what else is needed",
            code="task_managed_by_team",
        )


class TaskGetArgs(Arguments):
    """The arguments of `task.get`."""

    task_id: TaskId


@tool("task.get", roles=SEATS)
def get(context: Context, args: TaskGetArgs) -> Result:
    """Get one task. `waiting_for` lists the tasks that it depends on and that are not done."""
    with context.snapshot() as db:
        return {"task": tasks.get_task(db, args.task_id)}


class TaskListArgs(Page):
    """The arguments of `task.list`."""

    status: Annotated[Status | None, Field(description="Default: any.")] = None
    assigned_agent_id: Annotated[Name | None, Field(description="Only this agent's.")] = None
    run_id: RunId | None = None


@tool("task.list", roles=SEATS)
def list_tasks(context: Context, args: TaskListArgs) -> Result:
    """List tasks, the most urgent first. One is free to take if it is open, has no assigned_agent_id, and has
    nothing in waiting_for."""
    with context.snapshot() as db:
        found = tasks.list_tasks(
            db, args.model_dump(exclude={"limit", "cursor"}), args.limit + 1, args.cursor
        )
    return page("tasks", found, args.limit)


class TaskUpdateStatusArgs(Acting):
    """The arguments of `task.update_status`."""

    task_id: TaskId
    status: Annotated[Status | None, Field(description="in_progress takes it, and open gives it up.")] = None
    assigned_agent_id: Annotated[Name | None, Field(description="Its owner from now on. Default: you.")] = (
        None
    )
    run_id: RunId | None = None


@tool("task.update_status", roles=SEATS)
def update_status(context: Context, args: TaskUpdateStatusArgs) -> Result:
    """Take a task by setting it to in_progress: if another agent was first, you are refused. Setting it to
    done or cancelled also releases the claims that were taken for it."""
    if not (args.status or args.assigned_agent_id or args.run_id):
        raise ConfigError("give a status, an assigned_agent_id or a run_id")
    if not context.caller.seat and args.assigned_agent_id and args.status == "in_progress":
        context.acting_as(args.assigned_agent_id)  # checks that the caller may act in that name
    if args.run_id:
        _refuse_unaccepted_work(context)
    command = UpdateTask(
        **args.model_dump(exclude={"agent_id", "request_id"}),
        actor=context.author(args.agent_id),
        session_id=context.caller.session,
        is_by_a_seat=bool(context.caller.seat),
        may_act_for_others=not (context.caller.seat or args.agent_id),
    )
    return {"task": context.write(command, args)}


class TurnRequestArgs(Acting):
    """The arguments of `agent.turn_request`."""

    run_id: RunId
    reason_md: Annotated[Markdown, Field(description="What you need the turn for.")]


@tool("agent.turn_request", roles=SEATS)
def turn_request(context: Context, args: TurnRequestArgs) -> Result:
    """Ask for a turn in a run. One agent has the turn at a time, first come first served.

    Wait in table.watch for the event agent.turn_scheduled with your request_event_id, then call
    agent.turn_start.
    """
    agent_id = context.acting_as(args.agent_id).agent_id
    turn = context.write(RequestTurn(run_id=args.run_id, agent_id=agent_id, reason_md=args.reason_md), args)
    return {"turn": turn, "request_event_id": turn["id"]}


class TurnAdvanceArgs(Acting):
    """The arguments of `agent.turn_start` and `agent.turn_complete`."""

    run_id: RunId
    request_event_id: Annotated[int, Field(ge=0, le=MAX_JSON_INTEGER, description="From agent.turn_request.")]


@tool("agent.turn_start", roles=SEATS)
def turn_start(context: Context, args: TurnAdvanceArgs) -> Result:
    """Start your turn, once it is scheduled. A turn that is left idle times out."""
    return _advance(context, args, "started")


@tool("agent.turn_complete", roles=SEATS)
def turn_complete(context: Context, args: TurnAdvanceArgs) -> Result:
    """End your turn, so that the next agent can have one."""
    return _advance(context, args, "completed")


def _advance(context: Context, args: TurnAdvanceArgs, status: Literal["started", "completed"]) -> Result:
    agent_id = context.acting_as(args.agent_id).agent_id
    command = AdvanceTurn(
        run_id=args.run_id, agent_id=agent_id, request_event_id=args.request_event_id, status=status
    )
    return {"turn": context.write(command, args)}
