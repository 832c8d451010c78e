"""Replies in JSON: building the schema that asks for one, and finding one in a model's text."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from roundtable.agents import verdicts
from roundtable.core.errors import InvalidReply

M = TypeVar("M", bound=BaseModel)

MAX_CANDIDATES = 100
_OBJECT_START = re.compile(r'\{\s*"(\w*)')
_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
_SCALARS = {str: "string", int: "integer", bool: "boolean"}


def parse_reply(text: str, model: type[M]) -> M:
    """Find the JSON object in a model's text and validate it. Raises `InvalidReply`.

    Models wrap JSON in prose and fences, and write drafts first. So the reply is the last object that has
    any field of `model`. If that object is broken, an earlier draft is not used in its place. A
    text that also states another verdict is invalid, whichever comes first.
    """
    candidates = list(_candidates(text))
    if not candidates:
        raise InvalidReply("the reply holds no JSON object")
    meant = [each for each in candidates if each.keys & model.model_fields.keys()]
    reply = _validated(_likeliest(meant or candidates, model), model)
    # A model that reasons aloud may weigh one verdict before it gives another.
    start = thinking.end() if (thinking := _THINKING.match(text)) else 0
    objects = [each for each in candidates if not each.problem and each.start >= start]
    gaps = zip(
        [start, *(each.end for each in objects)], [*(each.start for each in objects), None], strict=True
    )
    prose = "\n".join(text[begin:end] for begin, end in gaps)
    if conflict := verdicts.conflict(reply, [each.value for each in objects], prose):
        raise InvalidReply(f"the reply has conflicting verdicts: {conflict}. Give one, and quote no other")
    return reply


class _Candidate(NamedTuple):
    keys: set[str]  # of a broken object, only the first
    value: Any = None
    problem: str = ""
    start: int = 0
    end: int = 0


def _likeliest(candidates: list[_Candidate], model: type[BaseModel]) -> _Candidate:
    """Return the last candidate, or the last full verdict if only parts of it or other JSON come after it."""
    required = {name for name, field in model.model_fields.items() if field.is_required()}
    for each in candidates[::-1]:
        if each.problem:
            break
        if each.keys >= required and verdicts.states_a_verdict(each.value, model):
            return each
    return candidates[-1]


def _validated(reply: _Candidate, model: type[M]) -> M:
    if reply.problem:
        raise InvalidReply(reply.problem)
    try:
        return model.model_validate_json(json.dumps(reply.value))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        raise InvalidReply(f"the JSON does not have the required form ({'; '.join(faults)})") from None


def _candidates(text: str) -> Iterator[_Candidate]:
    """Yield each top-level JSON object in the text, including those that cannot be parsed."""
    # Not strict, because models often put raw line breaks in strings.
    decoder, position = json.JSONDecoder(strict=False, object_pairs_hook=verdicts.JsonObject), 0
    for _ in range(MAX_CANDIDATES):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            value, position = decoder.raw_decode(text, start.start())
            yield _Candidate(set(value), value, start=start.start(), end=position)
        except json.JSONDecodeError as error:
            problem = f"the JSON is not valid: {error.msg} at line {error.lineno}, column {error.colno}"
            yield _Candidate({start[1]}, problem=problem)
            position = max(error.pos, start.end())  # a piece of a broken object is not the reply
        except (RecursionError, ValueError):
            yield _Candidate({start[1]}, problem="the JSON is nested too deeply, or holds too long a number")
            return


def strict_schema(shape: Any) -> dict[str, Any]:
    """Return the JSON Schema of a reply model, in the subset that every vendor's strict mode accepts.

    That subset has no references, and requires every property.
    """
    if get_origin(shape) is list:
        return {"type": "array", "items": strict_schema(get_args(shape)[0])}
    if get_origin(shape) is Literal:
        return {"type": "string", "enum": list(get_args(shape))}
    if shape in _SCALARS:
        return {"type": _SCALARS[shape]}
    fields = {name: strict_schema(field.annotation) for name, field in shape.model_fields.items()}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
