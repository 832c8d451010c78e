"""What a tool is: a name, words for a model, checked arguments, the roles that see it, and a handler."""

import inspect
import threading
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from roundtable.calling import Call, write
from roundtable.config.schema import mistake, nearest
from roundtable.errors import ConfigError
from roundtable.journal.journal import fingerprint
from roundtable.keys import Redactor, find_secrets
from roundtable.root import Root
from roundtable.store.tokens import Bearer
from roundtable.store.writer import Command
from roundtable.text import one_line, well_formed

if TYPE_CHECKING:
    from roundtable.debate.spec import DebateSpec

Result = dict[str, Any]


@dataclass(frozen=True)
class Caller:
    seat: Bearer | None = None  # with none, it is the operator's own harness
    is_debating: Callable[[], bool] = bool  # asked only when it matters: finding out takes a look at /proc


@dataclass(frozen=True)
class Context:
    """One call of a tool."""

    root: Root
    env: Mapping[str, str]
    call: Call
    launch: Callable[["DebateSpec"], None]
    caller: Caller
    call_id: str | None = None  # the same each time that a bridge sends this call
    report: Callable[[str], None] = lambda _: None  # progress
    abandoned: threading.Event = field(default_factory=threading.Event)  # the caller has gone
    on_delivery: list[Callable[[], object]] = field(default_factory=list)

    def write(self, command: Command, request_id: str | None = None) -> Any:
        """`request_id` is the caller's own word, so it holds for that caller and that kind of write alone."""
        key = request_id or self.call_id
        who = self.caller.seat and self.caller.seat.agent_id
        redact = Redactor(find_secrets(self.env.items(), ()))
        return write(self.call, redact, command, key and fingerprint(command.kind, who, key))

    def delivered(self) -> None:
        for action in self.on_delivery:
            action()


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_and_given(cls, data: Mapping[str, Any]) -> dict[str, Any]:
        """Models fill in optional arguments with null or "" when they mean to leave them out."""
        fields = cls.model_fields
        for key in data:
            if key not in fields:
                hint = nearest(key[:100], fields) if fields else "this tool takes none"
                raise mistake(f"unknown argument; {hint}", one_line(key, 100))
        return {
            key: value for key, value in data.items() if fields[key].is_required() or value not in (None, "")
        }


class Mutation(Arguments):
    request_id: Annotated[
        str | None, Field(max_length=200, description="Any unique text. A retry with the same one acts once.")
    ] = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    handler: Callable[[Context, Any], Result]
    roles: Collection[str]  # of the seats that see it. The operator sees every tool
    why_closed: str | None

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
            checked = self.arguments.model_validate(_mended(arguments))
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
    name: str, *, roles: Collection[str] = (), why_closed: str | None = None
) -> Callable[[Callable[[Context, Any], Result]], Tool]:
    """The handler's docstring is what a model reads, and its `args` annotation is the tool's input."""

    def declare(handler: Callable[[Context, Any], Result]) -> Tool:
        paragraphs = (inspect.getdoc(handler) or "").split("\n\n")
        description = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
        return Tool(name, description, typing.get_type_hints(handler)["args"], handler, roles, why_closed)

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
