"""The `@tool` decorator, and what a tool's handler receives: its checked arguments and the call's context."""

import inspect
import re
import sqlite3
import threading
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Protocol

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from roundtable.config.root import Root
from roundtable.config.root_schema import TableRole
from roundtable.config.sections import invalid, suggest
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line, well_formed
from roundtable.journal.journal import fingerprint
from roundtable.store.rows import NAME_RULE, is_valid_name
from roundtable.store.rpc import Call, R, ReturnsReply, redacting, write
from roundtable.store.tokens import Bearer, is_running_seat
from roundtable.table.claims import Holder
from roundtable.table.lost_claims import Losses, has_unreported_losses, unreported_losses
from roundtable.table.messages import MarkDelivered, undelivered
from roundtable.table.rpc import mark_losses_reported

if TYPE_CHECKING:
    from roundtable.workflows.debate.spec import DebateSpec

Result = dict[str, Any]
HEARTBEAT_S = 10  # time between progress reports; some clients restart their timeout at each report
MAX_JSON_INTEGER = 2**53 - 1  # JavaScript clients round anything above it
_SMALL_COUNT, _SMALL_CHARS = 20, 10_000
# The test writer has no tools, since they would show it the patch.
SEATS: tuple[str, ...] = tuple(role for role in typing.get_args(TableRole) if role != "test_writer")


@dataclass(frozen=True)
class Caller:
    """Who is calling a tool: a run's agent (a seat) with its token, or the user's own agent CLI."""

    seat: Bearer | None = None  # None for the user's own agent CLI, which is called the operator
    # Whether the caller is a speaker in a debate. A function, because finding out is slow.
    is_debating: Callable[[], bool] = bool
    session: str | None = None  # of its stdio bridge
    is_inside_a_run: Callable[[], bool] = bool  # whether one of Roundtable's actors started its process
    is_the_user: bool = False  # as opposed to anyone who can reach the loopback port

    @property
    def name(self) -> str | None:
        return self.seat.agent_id if self.seat else self.session


@dataclass(frozen=True)
class RunCall:
    """What identifies a call that starts or continues a run, so that a retry of it can be recognised."""

    caller: str | None
    request: str | None  # a hash of its id, if it has one
    arguments: str  # a hash of its arguments


class RunStarter(Protocol):
    """Starts and continues runs for an outside agent. `client.hand_over` provides it."""

    def start(self, call: RunCall, text: str, *, quick: bool, include_uncommitted: bool) -> str: ...

    def review(
        self, call: RunCall, ref: str | None, base: str | None, agents: list[str], *, uncommitted: bool
    ) -> str: ...

    def continue_run(self, call: RunCall, run_id: str, text: str | None) -> None: ...


@dataclass(frozen=True)
class Context:
    """What a handler needs for one call of a tool: the project, the actors and the caller."""

    root: Root
    env: Mapping[str, str]
    redact: Redactor
    call: Call
    launch: Callable[["DebateSpec"], None]
    hand_overs: RunStarter
    caller: Caller
    call_id: str | None = None  # stays the same when a stdio bridge resends this call
    report: Callable[[str], None] = lambda _: None  # sends the caller a progress message
    abandoned: threading.Event = field(default_factory=threading.Event)  # set once the caller has gone
    on_delivery: list[Callable[[], object]] = field(default_factory=list)

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.root.reader.snapshot(or_empty=True)

    def write(self, command: ReturnsReply[R], args: "Mutation") -> R:
        """Apply a command and return its reply. A retry of the same tool call applies it only once."""
        return write(self.call, self.redact, command, self.request_id(command.kind, args))

    @property
    def redacted_call(self) -> Call:
        """`call`, with secrets removed from each request."""
        return redacting(self.call, self.redact)

    def request_id(self, kind: str, args: "Mutation") -> str | None:
        """Return the id that makes a retry of this tool call safe, or None if the call has no id.

        It includes the caller and the arguments, so two agents that both count from 1 do not collide.
        """
        key = args.request_id or self.call_id
        return key and fingerprint(kind, key, self.caller.name, args.model_dump(exclude={"wait_seconds"}))

    def acting_as(self, agent_id: str | None) -> Holder:
        """Return the caller's identity under the name `agent_id`, or else its own name.

        Raise an error if it has no name, or may not use that name.
        """
        seat, name = self.caller.seat, agent_id or self.caller.name
        if not name:
            raise ConfigError("agent_id is missing: say who you are, with a name that no other agent uses")
        if seat and name != seat.agent_id:
            raise RoundtableError(
                f"your token is {seat.agent_id}'s, so you cannot act as {name}", code="not_permitted"
            )
        if agent_id and not seat:
            with self.snapshot() as db:
                if is_running_seat(db, agent_id):
                    raise RoundtableError(
                        f"{agent_id} is a seat at work, which only its token speaks for; use another name",
                        code="not_permitted",
                    )
        return Holder.seat(seat.run_id, name) if seat else Holder(name, self.caller.session)

    def author(self, agent_id: str | None) -> str | None:
        """Return `agent_id` if the caller may use it. Without one, return the caller's name, or None."""
        return self.acting_as(agent_id).agent_id if agent_id else self.caller.name

    def delivered(self) -> None:
        """Run the `on_delivery` actions. Call it once the caller has received the result."""
        for action in self.on_delivery:
            action()


def _valid_name(text: str) -> str:
    if not is_valid_name(text):
        raise invalid(NAME_RULE)
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise invalid("it is empty")
    return text


Name = Annotated[str, AfterValidator(_valid_name)]
NonBlank = Annotated[str, AfterValidator(_not_blank)]
Title = Annotated[str, Field(max_length=500), AfterValidator(_not_blank)]
Markdown = Annotated[str, Field(max_length=100_000)]


def _drop_docstring(schema: dict[str, Any]) -> None:
    schema.pop("description", None)  # the class's docstring is for programmers; agents read the tool's


class Arguments(BaseModel):
    """The base of every tool's arguments. A tool whose arguments are not a `Mutation` only reads."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        json_schema_extra=_drop_docstring,
    )
    verbatim: ClassVar[tuple[str, ...]] = ()  # arguments in which invalid Unicode is not replaced

    @model_validator(mode="before")
    @classmethod
    def _check_names_and_drop_blanks(cls, data: object) -> dict[str, Any]:
        """Refuse unknown arguments, and drop optional ones that are null or empty.

        Models often send null or an empty string when they mean to leave an argument out.
        """
        if not isinstance(data, Mapping):
            raise invalid("expected an object")
        fields = cls.model_fields
        for key in data:
            if key not in fields:
                hint = suggest(key[:100], fields) if fields else "this tool takes none"
                raise invalid(f"unknown argument; {hint}", one_line(key, 100))
        return {
            key: value for key, value in data.items() if fields[key].is_required() or value not in (None, "")
        }


class Mutation(Arguments):
    """The base of the arguments of a tool that changes something."""

    request_id: Annotated[
        str | None, Field(max_length=200, description="Any unique text. A retry with the same one acts once.")
    ] = None


class Acting(Mutation):
    """The base of the arguments of a tool that changes something in an agent's name."""

    agent_id: Annotated[
        Name | None,
        Field(description="Who you are. Leave it out if a stdio bridge or a token has given you a name."),
    ] = None


class Page(Arguments):
    """The base of the arguments of a tool that returns its results in pages."""

    limit: Annotated[int, Field(ge=1, le=1000, description="The most to return.")] = 100
    cursor: Annotated[str | None, Field(description="The next_cursor of the page before.")] = None

    @property
    def offset(self) -> int:
        """The cursor as a number of results to skip, for results that have no id to continue from."""
        if not re.fullmatch(r"[0-9]{1,9}", self.cursor or "0"):
            raise ConfigError("that is not a cursor; pass the next_cursor of the last page")
        return int(self.cursor or 0)

    def by_offset(self, name: str, records: list[Any]) -> Result:
        """Return one page of records under the key `name`, with an offset as the next cursor.

        Fetch `limit + 1` records and pass them all. The extra record shows that there is another page.
        """
        has_more = len(records) > self.limit
        return {
            name: records[: self.limit],
            "next_cursor": str(self.offset + self.limit) if has_more else None,
        }


class Shortcut(NamedTuple):
    """A tool call that is only one request to the claim manager, which the gateway sends with no thread.

    Switching between threads costs more than such a call's own work.
    """

    kind: str
    body: Any
    request_id: str | None
    # Makes the tool's result from the reply, or returns None if the handler must take the call over.
    result: Callable[[Any], Result | None]


FindShortcut = Callable[[Context, Any], Shortcut | None]


@dataclass(frozen=True)
class Tool:
    """A declared tool: its name, its description for models, its arguments, its handler and its roles."""

    name: str
    description: str
    arguments: type[Arguments]
    handler: Callable[[Context, Any], Result]
    roles: Collection[str]  # of the seats that may use it; the operator may use every tool
    refusal_for_seats: str | None  # replaces the usual error message for a seat that may not use it
    needs_a_table: bool  # whether it needs `roundtable init` to have been run
    find_shortcut: FindShortcut | None  # runs on the gateway's event loop: only short reads of the store

    @property
    def only_reads(self) -> bool:
        return not issubclass(self.arguments, Mutation)

    def is_open_to(self, caller: Caller) -> bool:
        return caller.seat is None or caller.seat.role in self.roles

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the tool's arguments."""
        schema = self.arguments.model_json_schema()
        simplified: dict[str, Any] = _simplified(schema, schema.pop("$defs", {}))
        return simplified

    def checked(self, arguments: Mapping[str, Any]) -> Arguments:
        """Return the arguments as the handler takes them. Raise `ConfigError` if they are invalid."""
        try:
            exact = {name: arguments[name] for name in self.arguments.verbatim if name in arguments}
            return self.arguments.model_validate(_with_valid_unicode(arguments) | exact)
        except ValidationError as error:
            problems = "; ".join(map(_describe, error.errors()[:10]))
            raise ConfigError(f"{self.name}: {problems}") from None
        except RecursionError:
            raise ConfigError(f"{self.name}: the arguments are nested too deeply") from None

    def shortcut_for(self, context: Context, arguments: Mapping[str, Any]) -> Shortcut | None:
        """Return a shortcut that has the same effect as `use`, or None if this call has none."""
        if not (self.find_shortcut and _are_small(arguments)):
            return None
        checked = self.checked(arguments)
        return None if _may_have_news(context, checked) else self.find_shortcut(context, checked)

    def use(self, context: Context, arguments: Mapping[str, Any]) -> Result:
        """Check the arguments, call the handler, and add what the caller has not yet been told."""
        checked = self.checked(arguments)
        try:
            result = self.handler(context, checked)
        except RoundtableError as error:
            if losses := _losses_to_report(context, checked):
                error.args = (f"{error}\n\n{losses.warning}",)
            raise
        if losses := _losses_to_report(context, checked):
            lost = [claim.record for claim in losses.claims]
            result = result | {"warning": losses.warning, "lost_claims": lost}
            if "text" in result:  # a model is shown only this key
                result["text"] += f"\n\n{losses.warning}"
        if messages := _messages_to_deliver(context, checked):
            result = result | {"messages_from_the_user": messages}
            if "text" in result:
                result["text"] += "".join(f"\n\nA message from the user: {each['text']}" for each in messages)
        return result


def _are_small(arguments: Mapping[str, Any]) -> bool:
    """Return whether the arguments are few and plain, so that checking them takes no time to speak of."""
    return len(arguments) <= _SMALL_COUNT and all(
        len(value) <= _SMALL_CHARS if isinstance(value, str) else not isinstance(value, list | dict)
        for value in arguments.values()
    )


def _may_have_news(context: Context, args: Arguments) -> bool:
    """Return whether `Tool.use` might add lost claims or messages to this call's result."""
    if context.caller.seat:
        return False
    session, agent_id = context.caller.session, args.agent_id if isinstance(args, Acting) else None
    with context.snapshot() as db:
        return has_unreported_losses(db, session, agent_id) or bool(
            undelivered(db, agent_id or session or "")
        )


def _messages_to_deliver(context: Context, args: Arguments) -> list[dict[str, str]]:
    """Return what the user has said to the caller since its last call. A seat gets that in its prompt."""
    name = (args.agent_id if isinstance(args, Acting) else None) or context.caller.session
    if context.caller.seat or not name:
        return []
    with context.snapshot() as db:
        waiting = undelivered(db, name)
    for run_id, messages in waiting.items():
        delivered = MarkDelivered(run_id=run_id, agent_id=name, numbers=[each.number for each in messages])
        context.on_delivery.append(partial(write, context.call, context.redact, delivered))
    return [{"run_id": run_id, "text": each.text} for run_id in waiting for each in waiting[run_id]]


def _losses_to_report(context: Context, args: Arguments) -> Losses | None:
    """Return the claims that the caller has lost since its last call, if there are any.

    They count as reported once the caller has received the reply.
    """
    session, agent_id = context.caller.session, args.agent_id if isinstance(args, Acting) else None
    if context.caller.seat or not (session or agent_id):
        return None
    with context.snapshot() as db:
        losses = unreported_losses(db, session, agent_id)
    if losses.ids:
        context.on_delivery.append(partial(mark_losses_reported, context.call, losses.ids))
    return losses if losses.claims else None


def tool(
    name: str,
    *,
    roles: Collection[str] = (),
    refusal_for_seats: str | None = None,
    needs_a_table: bool = True,
    find_shortcut: FindShortcut | None = None,
) -> Callable[[Callable[[Context, Any], Result]], Tool]:
    """Declare a function as a tool.

    Its docstring is the description that a model reads, and the annotation of its `args` is the tool's input.
    `Tool` explains the options.
    """

    def declare(handler: Callable[[Context, Any], Result]) -> Tool:
        paragraphs = (inspect.getdoc(handler) or "").split("\n\n")
        description = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
        arguments = typing.get_type_hints(handler)["args"]
        return Tool(
            name, description, arguments, handler, roles, refusal_for_seats, needs_a_table, find_shortcut
        )

    return declare


def _describe(error: ErrorDetails) -> str:
    """Return a validation error as `argument: message`."""
    location = ".".join(map(str, (*error["loc"], *error.get("ctx", {}).get("at", ()))))
    return f"{location}: {error['msg']}" if location else error["msg"]


def _with_valid_unicode(value: Any) -> Any:
    """Return a JSON value with anything in its strings that is not valid Unicode replaced."""
    if isinstance(value, Mapping):
        return {well_formed(key): _with_valid_unicode(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_valid_unicode, value))
    return well_formed(value) if isinstance(value, str) else value


def _simplified(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """Return a JSON Schema without references, titles and `anyOf: [X, null]`, which some vendors refuse."""
    if "$ref" in schema:
        return _simplified(
            definitions[schema["$ref"].rpartition("/")[2]] | _without(schema, "$ref"), definitions
        )
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        return _simplified(choices[0] | _without(schema, "anyOf"), definitions)
    simplified = {key: value for key, value in _without(schema, "title").items() if value is not None}
    if "items" in simplified:
        simplified["items"] = _simplified(simplified["items"], definitions)
    if "properties" in simplified:
        simplified["properties"] = {
            name: _simplified(each, definitions) for name, each in simplified["properties"].items()
        }
    return simplified


def _without(mapping: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}
