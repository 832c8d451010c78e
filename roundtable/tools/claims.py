"""The tools for claims and resources."""

import itertools
from typing import Annotated

from pydantic import BeforeValidator, Field

from roundtable import repo, symbols
from roundtable.core.errors import ConfigError
from roundtable.store.rows import Record, page, select_rows
from roundtable.table import rpc
from roundtable.table.claims import DEFAULT_TTL_S, Claim, overlapping
from roundtable.table.records import ClaimStatus, ClaimTicket, ClaimType, ResumePolicy
from roundtable.table.resolve import ABSENT, current_hash, resolve, resource_id_from, stored_id
from roundtable.table.resources import Resource
from roundtable.tools.arguments import Acting, Arguments, Name, NonBlank, Page, Result
from roundtable.tools.context import Context
from roundtable.tools.declaration import SEATS, Shortcut, tool
from roundtable_supervisor.clock import settled_time

MAX_AT_ONCE = 200
ResourceId = Annotated[
    str,
    Field(
        description="file:PATH, directory:PATH, glob:PATTERN, symbol:PATH#NAME (Class.method for a member), "
        "or any other TYPE:NAME for a named lock. Paths are from the project's root."
    ),
]
ClaimId = Annotated[Name, Field(description="The id that resource.claim gave.")]
Ttl = Annotated[float, Field(ge=0.1, le=rpc.MAX_TTL_S, description="How long it lasts unless renewed.")]
_TYPES = "write conflicts with write; exclusive with everything; read and review only with exclusive."


class ResourceArgs(Arguments):
    """One resource to claim, named by its id or by its parts."""

    resource_id: ResourceId | None = None
    resource_type: Annotated[str | None, Field(description="With path, in place of resource_id.")] = None
    path: Annotated[str | None, Field(description="With resource_type.")] = None
    symbol: Annotated[str | None, Field(description="With the type symbol.")] = None
    claim_type: Annotated[ClaimType | None, Field(description=f"Default: write. {_TYPES}")] = None
    base_hash: Annotated[
        Name | None, Field(description="Of the text that you read. Default: as it is now.")
    ] = None


class ResourceClaimArgs(Acting, ResourceArgs):
    """The arguments of `resource.claim`."""

    resources: Annotated[
        list[
            Annotated[
                ResourceArgs,
                BeforeValidator(lambda item: {"resource_id": item} if isinstance(item, str) else item),
            ]
        ]
        | None,
        Field(max_length=MAX_AT_ONCE, description="Several in place of one. You get all of them or none."),
    ] = None
    task_id: Annotated[
        Name | None, Field(description="The task that it is for. Finishing that releases it.")
    ] = None
    run_id: Annotated[Name | None, Field(description="Labels its events.")] = None
    ttl_seconds: Ttl = DEFAULT_TTL_S
    rationale: Annotated[str, Field(max_length=10_000, description="What you mean to do.")] = ""
    resume_policy: Annotated[
        ResumePolicy | None,
        Field(description="If your session dies: hold it until the TTL, or release it (a bridge's default)."),
    ] = None
    wait_seconds: Annotated[
        float,
        Field(ge=0, le=rpc.MAX_WAIT_S, description="Wait in the queue this long, if another holds it."),
    ] = 0


def _wanted_and_terms(
    context: Context, args: ResourceClaimArgs
) -> tuple[list[rpc.WantedClaim], rpc.ClaimTerms]:
    holder, seat = context.acting_as(args.agent_id), context.caller.seat
    if args.resources and (args.resource_id or args.path or args.symbol or args.base_hash):
        raise ConfigError("give either one resource or `resources`, not both")
    wanted: list[rpc.WantedClaim] = [
        {
            "resource_id": resource_id_from(each.resource_id, each.resource_type, each.path, each.symbol),
            "claim_type": each.claim_type or args.claim_type or "write",
            "base_hash": each.base_hash,
        }
        for each in args.resources or [args]
    ]
    terms: rpc.ClaimTerms = {
        "agent_id": holder.agent_id,
        "session_id": holder.session_id,
        "task_id": args.task_id,
        "run_id": seat.run_id if seat else args.run_id,
        "rationale": args.rationale,
        "resume_policy": args.resume_policy or ("release" if holder.session_id and not seat else "hold"),
        "ttl_seconds": args.ttl_seconds,
        "wait_seconds": args.wait_seconds,
    }
    return wanted, terms


def _claim_without_waiting(context: Context, args: ResourceClaimArgs) -> Shortcut | None:
    if args.wait_seconds or args.resources:
        return None
    body, request_id = rpc.take_request(*_wanted_and_terms(context, args)), context.request_id(rpc.TAKE, args)
    return Shortcut(rpc.TAKE, body, request_id, _claim_if_granted)


def _claim_if_granted(ticket: ClaimTicket) -> Result | None:
    """A ticket has no claim if this call is the retry of one that joined the queue."""
    return {"claim": ticket["claims"][0]} if ticket["claims"] else None


@tool("resource.claim", roles=SEATS, find_shortcut=_claim_without_waiting)
def claim(context: Context, args: ResourceClaimArgs) -> Result:
    """Claim what you are about to edit, so that no other agent changes it under you. Claim the least that
    you need: two agents can hold two methods of one class. A file need not exist yet.

    If another agent's claim conflicts, you are refused and told who holds it: do not edit it then. Ask for
    all that a change needs in one call, and release it when you are done."""
    wanted, terms = _wanted_and_terms(context, args)
    # A caller that sent a request_id will retry, so its request stays in the queue when it disconnects.
    is_abandoned = bool if args.request_id else context.abandoned.is_set
    request_id = context.request_id(rpc.TAKE, args)
    granted = rpc.take_claims(context.redacted_call, wanted, terms, request_id, is_abandoned)
    return {"claims": granted} if args.resources else {"claim": granted[0]}


class ResourceReleaseArgs(Acting):
    """The arguments of `resource.release`."""

    claim_id: ClaimId
    reason: Annotated[str, Field(max_length=10_000, description="For the log.")] = ""


@tool("resource.release", roles=SEATS)
def release(context: Context, args: ResourceReleaseArgs) -> Result:
    """Give up one of your claims. The next agent in the queue gets it."""
    actor, request_id = context.acting_as(args.agent_id), context.request_id(rpc.END, args)
    claim = rpc.end_claim(
        context.redacted_call, args.claim_id, "released", actor, args.reason, request_id=request_id
    )
    return {"claim": claim}


class ResourceRenewArgs(Acting):
    """The arguments of `resource.renew`."""

    claim_id: ClaimId
    ttl_seconds: Ttl | None = None
    base_hash: Annotated[
        Name | None, Field(description="A new one, from resource.get. It lifts a suspension.")
    ] = None


@tool("resource.renew", roles=SEATS)
def renew(context: Context, args: ResourceRenewArgs) -> Result:
    """Start the TTL of one of your claims again. A stdio bridge does this for you while it runs."""
    actor, request_id = context.acting_as(args.agent_id), context.request_id(rpc.RENEW, args)
    claim = rpc.renew_claim(
        context.redacted_call, args.claim_id, actor, args.ttl_seconds, args.base_hash, request_id
    )
    return {"claim": claim}


class ClaimStatusArgs(Page):
    """The arguments of `resource.claim_status`."""

    resource_id: ResourceId | None = None
    agent_id: Annotated[Name | None, Field(description="Only this agent's.")] = None
    status: Annotated[ClaimStatus | None, Field(description="Default: any.")] = None


@tool("resource.claim_status", roles=SEATS)
def claim_status(context: Context, args: ClaimStatusArgs) -> Result:
    """List claims, oldest first. For those that are held now, pass the status active. The filters are exact;
    resource.get also finds claims that only overlap."""
    filters = args.model_dump(include={"agent_id", "status"})
    filters["resource_id"] = args.resource_id and stored_id(context.root.path, args.resource_id)
    with context.snapshot() as db:
        rows = select_rows(db, "claims", filters, args.limit + 1, args.cursor)
    return page("claims", [Claim.of(row).record for row in rows], args.limit)


class ResourceGetArgs(Arguments):
    """The arguments of `resource.get`."""

    resource_id: ResourceId


@tool("resource.get", roles=SEATS)
def get(context: Context, args: ResourceGetArgs) -> Result:
    """Get a resource's current hash, its lines if it is a symbol, and the active claims that overlap it."""
    root = context.root.path
    resource = resolve(root, args.resource_id)
    about = _resource_record(resource) | {"current_hash": current_hash(root, resource)}
    if resource.symbol and about["current_hash"] != ABSENT:
        found = symbols.symbols_in(resource.path, symbols.read_source(root / resource.path))
        definitions = symbols.named(found, resource.symbol, resource.path)
        about |= {"start_line": definitions[0].start_line, "end_line": definitions[-1].end_line}
    with context.snapshot() as db:
        unexpired = (each for each in overlapping(db, resource) if each.expires_at > settled_time())
        held = [each.record for each in itertools.islice(unexpired, MAX_AT_ONCE + 1)]
    return {"resource": about, "claims": held[:MAX_AT_ONCE], "has_more_claims": len(held) > MAX_AT_ONCE}


class ResourceSearchArgs(Page):
    """The arguments of `resource.search`."""

    query: Annotated[
        NonBlank, Field(max_length=200, description="Part of a path, a symbol's name or a lock's.")
    ]


@tool("resource.search", roles=SEATS)
def search(context: Context, args: ResourceSearchArgs) -> Result:
    """Find the ids of resources: those that have been claimed, and then the project's files and symbols."""
    skip = args.offset
    with context.snapshot() as db:
        claimed = db.execute(
            """SELECT DISTINCT resource_type, path, symbol FROM claims
               WHERE instr(lower(resource_id), lower(?)) ORDER BY resource_id LIMIT ?""",
            (args.query, skip + args.limit + 1),
        ).fetchall()
    in_the_files = (
        Resource("symbol", path, symbol.name) if symbol else Resource("file", path)
        for path, symbol in repo.names_matching(context.root, context.env, args.query)
    )
    found: dict[Resource, None] = {}
    for resource in itertools.chain((Resource(*row) for row in claimed), in_the_files):
        found[resource] = None
        if len(found) > skip + args.limit:
            break
    return args.by_offset("resources", [_resource_record(resource) for resource in found][skip:])


def _resource_record(resource: Resource) -> Record:
    return {"id": resource.id, "type": resource.type, "path": resource.path, "symbol": resource.symbol}
