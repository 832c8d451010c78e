"""What a tool is: a name, words for a model, checked arguments, the roles that see it, and a handler."""

import inspect
import re
import sqlite3
import threading
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from roundtable.config.root import Root
from roundtable.config.root_schema import TableRole
from roundtable.config.sections import invalid, suggest
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import one_line, well_formed
from roundtable.journal.journal import fingerprint
from roundtable.store.rows import NAME_RULE, is_a_name
from roundtable.store.rpc import Call, R, ReturnsReply, redacting, write
from roundtable.store.tokens import Bearer, is_at_work
from roundtable.table.claims import Holder

if TYPE_CHECKING:
    from roundtable.workflows.debate.spec import DebateSpec

Result = dict[str, Any]
HEARTBEAT_S = 10  # clients that restart their timeout at each progress report never run out
LARGEST = 2**53 - 1  # JavaScript clients round anything above it
SEATS: tuple[str, ...] = typing.get_args(TableRole)


@dataclass(frozen=True)
class Caller:
    seat: Bearer | None = None  # with none, it is the operator's own harness
    is_debating: Callable[[], bool] = bool  # asked only when it matters: finding out takes a look at /proc
    session: str | None = None  # of its stdio bridge

    @property
    def name(self) -> str | None:
        return self.seat.agent_id if self.seat else self.session


@dataclass(frozen=True)
class Context:
    """One call of a tool."""

    root: Root
    env: Mapping[str, str]
    redact: Redactor
    call: Call
    launch: Callable[["DebateSpec"], None]
    caller: Caller
    call_id: str | None = None  # the same each time that a bridge sends this call
    report: Callable[[str], None] = lambda _: None  # progress
    abandoned: threading.Event = field(default_factory=threading.Event)  # the caller has gone
    on_delivery: list[Callable[[], object]] = field(default_factory=list)

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.root.reader.snapshot(or_empty=True)

    def write(self, command: ReturnsReply[R], args: "Mutation") -> R:
        return write(self.call, self.redact, command, self.request_id(command.kind, args))

    @property
    def redacted_call(self) -> Call:
        """`call`, with secrets removed from each request."""
        return redacting(self.call, self.redact)

    def request_id(self, kind: str, args: "Mutation") -> str | None:
        """A caller's own id holds only for that very call, so two agents who both count from 1 do not mix."""
        key = args.request_id or self.call_id
        return key and fingerprint(kind, key, self.caller.name, args.model_dump(exclude={"wait_seconds"}))

    def acting_as(self, agent_id: str | None) -> Holder:
        seat, name = self.caller.seat, agent_id or self.caller.name
        if not name:
            raise ConfigError("agent_id is missing: say who you are, with a name that no other agent uses")
        if seat and name != seat.agent_id:
            raise RoundtableError(
                f"your token is {seat.agent_id}'s, so you cannot act as {name}", code="not_permitted"
            )
        if agent_id and not seat:
            with self.snapshot() as db:
                if is_at_work(db, agent_id):
                    raise RoundtableError(
                        f"{agent_id} is a seat at work, which only its token speaks for; use another name",
                        code="not_permitted",
                    )
        return Holder.seat(seat.run_id, name) if seat else Holder(name, self.caller.session)

    def author(self, agent_id: str | None) -> str | None:
        """For what may also be done anonymously."""
        return self.acting_as(agent_id).agent_id if agent_id else self.caller.name

    def delivered(self) -> None:
        for action in self.on_delivery:
            action()


def _a_name(text: str) -> str:
    if not is_a_name(text):
        raise invalid(NAME_RULE)
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise invalid("it is empty")
    return text


Name = Annotated[str, AfterValidator(_a_name)]
Words = Annotated[str, AfterValidator(_not_blank)]
Title = Annotated[str, Field(max_length=500), AfterValidator(_not_blank)]
Markdown = Annotated[str, Field(max_length=100_000)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)
    never_mended: ClassVar[tuple[str, ...]] = ()  # in the others, what is not Unicode is replaced

    @model_validator(mode="before")
    @classmethod
    def _known_and_given(cls, data: object) -> dict[str, Any]:
        """Models fill in optional arguments with null or "" when they mean to leave them out."""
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
    request_id: Annotated[
        str | None, Field(max_length=200, description="Any unique text. A retry with the same one acts once.")
    ] = None


class Acting(Mutation):
    agent_id: Annotated[
        Name | None,
        Field(description="Who you are. Leave it out if a stdio bridge or a token has given you a name."),
    ] = None


class Page(Arguments):
    limit: Annotated[int, Field(ge=1, le=1000, description="The most to return.")] = 100
    cursor: Annotated[str | None, Field(description="The next_cursor of the page before.")] = None

    @property
    def offset(self) -> int:
        """For results that have no order of their own to go on from."""
        if not re.fullmatch(r"[0-9]{1,9}", self.cursor or "0"):
            raise ConfigError("that is not a cursor; pass the next_cursor of the last page")
        return int(self.cursor or 0)

    def by_offset(self, name: str, records: list[Any]) -> Result:
        """`records` holds one more than the limit if there is another page."""
        has_more = len(records) > self.limit
        return {
            name: records[: self.limit],
            "next_cursor": str(self.offset + self.limit) if has_more else None,
        }


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    handler: Callable[[Context, Any], Result]
    roles: Collection[str]  # of the seats that see it. The operator sees every tool
    why_closed: str | None
    needs_a_table: bool  # if not, it works in any folder

    @property
    def only_reads(self) -> bool:
        return not issubclass(self.arguments, Mutation)

    def is_open_to(self, caller: Caller) -> bool:
        return caller.seat is None or caller.seat.role in self.roles

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema = self.arguments.model_json_schema()
        plain: dict[str, Any] = _plain(schema, schema.pop("$defs", {}))
        return plain

    def use(self, context: Context, arguments: Mapping[str, Any]) -> Result:
        try:
            exact = {name: arguments[name] for name in self.arguments.never_mended if name in arguments}
            checked = self.arguments.model_validate(_mended(arguments) | exact)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, (*fault['loc'], *fault.get('ctx', {}).get('at', ()))))}: {fault['msg']}"
                for fault in error.errors()[:10]
            )
            raise ConfigError(
                f"{self.name}: {'; '.join(fault.removeprefix(': ') for fault in faults)}"
            ) from None
        except RecursionError:
            raise ConfigError(f"{self.name}: the arguments are nested too deeply") from None
        return self.handler(context, checked)


def tool(
    name: str, *, roles: Collection[str] = (), why_closed: str | None = None, needs_a_table: bool = True
) -> Callable[[Callable[[Context, Any], Result]], Tool]:
    """The handler's docstring is what a model reads, and its `args` annotation is the tool's input."""

    def declare(handler: Callable[[Context, Any], Result]) -> Tool:
        paragraphs = (inspect.getdoc(handler) or "").split("\n\n")
        description = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
        arguments = typing.get_type_hints(handler)["args"]
        return Tool(name, description, arguments, handler, roles, why_closed, needs_a_table)

    return declare


def _mended(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {well_formed(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mended, value))
    return well_formed(value) if isinstance(value, str) else value


def _plain(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """Without references, titles and `anyOf: [X, null]`, which some vendors refuse and none needs."""
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]] | _without(schema, "$ref"), definitions)
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        return _plain(choices[0] | _without(schema, "anyOf"), definitions)
    plain = {key: value for key, value in _without(schema, "title").items() if value is not None}
    if "items" in plain:
        plain["items"] = _plain(plain["items"], definitions)
    if "properties" in plain:
        plain["properties"] = {name: _plain(each, definitions) for name, each in plain["properties"].items()}
    return plain


def _without(mapping: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}
