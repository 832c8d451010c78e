"""The tools for memories and decisions."""

from typing import Annotated

from pydantic import Field

from roundtable.core.text import one_line
from roundtable.store.rows import as_record, page, select_rows
from roundtable.table import memory
from roundtable.table.memory import MarkStale, RecordDecision, RecordMemory
from roundtable.tools.arguments import (
    Acting,
    Arguments,
    Markdown,
    Mutation,
    Name,
    NonBlank,
    Page,
    Result,
    Title,
)
from roundtable.tools.context import Context
from roundtable.tools.declaration import MAX_JSON_INTEGER, SEATS, tool

MAX_SUMMARISED = 30
Scope = Annotated[Name, Field(description="What it is about, such as project, a folder, or a task's id.")]
Kind = Annotated[Name, Field(description="Such as fact, convention, pitfall or handoff.")]
AboutTask = Annotated[Name | None, Field(description="The task that it is about.")]


class MemoryRecordArgs(Acting):
    """The arguments of `memory.record`."""

    scope: Scope
    kind: Kind
    title: Annotated[Title, Field(description="One line, with the words that someone would search for.")]
    body_md: Annotated[Markdown, Field(description="What you learned, and how you know.")]
    importance: Annotated[float, Field(ge=0, le=100, description="From 0 to 100.")] = (
        memory.DEFAULT_IMPORTANCE
    )
    source_event_id: Annotated[
        int | None, Field(ge=0, le=MAX_JSON_INTEGER, description="The event that it came from.")
    ] = None
    task_id: AboutTask = None


@tool("memory.record", roles=SEATS)
def record(context: Context, args: MemoryRecordArgs) -> Result:
    """Keep something that another agent, or you after a restart, would otherwise have to find out again."""
    fields = args.model_dump(exclude={"kind", "agent_id", "request_id"})
    command = RecordMemory(**fields, memory_kind=args.kind, agent_id=context.author(args.agent_id))
    return {"memory": context.write(command, args)}


class MemoryQueryArgs(Page):
    """The arguments of `memory.query`."""

    query: Annotated[str, Field(max_length=2000, description="Plain words.")]
    scope: Scope | None = None
    kind: Kind | None = None
    include_stale: Annotated[bool, Field(description="Also those that were marked as no longer true.")] = (
        False
    )


@tool("memory.query", roles=SEATS)
def query(context: Context, args: MemoryQueryArgs) -> Result:
    """Search what agents have recorded, the best match first. Look here before you start on a task."""
    filters = {"scope": args.scope, "kind": args.kind, "status": None if args.include_stale else "active"}
    with context.snapshot() as db:
        return args.by_offset("memories", memory.search(db, args.query, filters, args.limit + 1, args.offset))


class MemorySummarizeArgs(Arguments):
    """The arguments of `memory.summarize`."""

    scope: Scope | None = None
    task_id: AboutTask = None


@tool("memory.summarize", roles=SEATS)
def summarize(context: Context, args: MemorySummarizeArgs) -> Result:
    """List the most important memories and the latest decisions, one line each. No model is called."""
    with context.snapshot() as db:
        memories = memory.most_important(db, args.scope, args.task_id, MAX_SUMMARISED + 1)
        decisions = (
            []
            if args.scope and not args.task_id
            else memory.latest_decisions(db, args.task_id, MAX_SUMMARISED)
        )
    lines = [
        f"- {each['title']} ({each['kind']}, {each['id']}): {one_line(each['body_md'])}" for each in memories
    ]
    lines[MAX_SUMMARISED:] = ["- There are more: search them with memory.query."] * (
        len(lines) > MAX_SUMMARISED
    )
    lines += [
        f"- Decided by {each['decided_by']}: {one_line(each['decision'])} ({one_line(each['rationale_md'])})"
        for each in decisions
    ]
    return {
        "summary": "\n".join(lines) or "Nothing has been recorded.",
        "memory_ids": [each["id"] for each in memories[:MAX_SUMMARISED]],
    }


class MemoryMarkStaleArgs(Acting):
    """The arguments of `memory.mark_stale`."""

    memory_id: Annotated[Name, Field(description="From memory.query.")]
    reason_md: Annotated[Markdown, Field(description="Why it no longer holds.")]


@tool("memory.mark_stale", roles=SEATS)
def mark_stale(context: Context, args: MemoryMarkStaleArgs) -> Result:
    """Mark a memory as no longer true. It is kept, and left out of searches and summaries."""
    command = MarkStale(
        memory_id=args.memory_id, reason_md=args.reason_md, agent_id=context.author(args.agent_id)
    )
    return {"memory": context.write(command, args)}


class DecisionRecordArgs(Mutation):
    """The arguments of `decision.record`."""

    decision: Annotated[NonBlank, Field(max_length=10_000, description="What was decided.")]
    rationale_md: Annotated[Markdown, Field(description="Why, and what was turned down.")]
    decided_by: Annotated[Name, Field(description="Who decided. A seat can name only itself.")]
    proposal_id: Annotated[Name | None, Field(description="The proposal that it is about.")] = None
    task_id: AboutTask = None


@tool("decision.record", roles=SEATS)
def decide(context: Context, args: DecisionRecordArgs) -> Result:
    """Put a decision on record, so that others need not argue it again."""
    context.acting_as(args.decided_by)
    return {"decision": context.write(RecordDecision(**args.model_dump(exclude={"request_id"})), args)}


class DecisionListArgs(Page):
    """The arguments of `decision.list`."""

    task_id: AboutTask = None


@tool("decision.list", roles=SEATS)
def decisions(context: Context, args: DecisionListArgs) -> Result:
    """List the decisions on record, oldest first."""
    with context.snapshot() as db:
        rows = select_rows(db, "decisions", {"task_id": args.task_id}, args.limit + 1, args.cursor)
    return page("decisions", [as_record(row) for row in rows], args.limit)
