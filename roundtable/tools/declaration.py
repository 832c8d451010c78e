"""The `@tool` decorator, and how a declared tool is called."""

import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from roundtable.config.root_schema import TableRole
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import well_formed
from roundtable.store.rpc import write
from roundtable.table.lost_claims import Losses, has_unreported_losses, unreported_losses
from roundtable.table.messages import MarkDelivered, undelivered
from roundtable.table.rpc import mark_losses_reported
from roundtable.tools.arguments import Acting, Arguments, Mutation, Result
from roundtable.tools.context import Caller, Context

HEARTBEAT_S = 10  # time between progress reports; some clients restart their timeout at each report
MAX_JSON_INTEGER = 2**53 - 1  # JavaScript clients round anything above it
_SMALL_COUNT, _SMALL_CHARS = 20, 10_000
# The test writer has no tools, since they would show it the patch.
SEATS: tuple[str, ...] = tuple(role for role in typing.get_args(TableRole) if role != "test_writer")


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


def _agent_id_in(args: Arguments) -> str | None:
    return args.agent_id if isinstance(args, Acting) else None


def _may_have_news(context: Context, args: Arguments) -> bool:
    """Return whether `Tool.use` might add lost claims or messages to this call's result."""
    if context.caller.seat:
        return False
    session, agent_id = context.caller.session, _agent_id_in(args)
    with context.snapshot() as db:
        return has_unreported_losses(db, session, agent_id) or bool(
            undelivered(db, agent_id or session or "")
        )


def _messages_to_deliver(context: Context, args: Arguments) -> list[dict[str, str]]:
    """Return what the user has said to the caller since its last call. A seat gets that in its prompt."""
    name = _agent_id_in(args) or context.caller.session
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
    session, agent_id = context.caller.session, _agent_id_in(args)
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
