"""A configuration file as a bundle shows it: its keys, numbers, switches, choices and a few names.

The file is walked beside its schema instead of being validated, so a broken one is shown too.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from roundtable.config.document import Document
from roundtable.core.errors import ConfigError
from roundtable.doctor.bundle.words import LEFT_OUT, name_only

_KEYS_OF_NAMES = {
    "type",
    "cli",
    "agent",
    "sdk",
    "adapter",
    "provider",
    "fallback",
    "model",
    "fallback_model",
    "memory",
}


def settings_in(path: Path, schema: type[BaseModel]) -> dict[str, Any]:
    """Return a file's state and, if it can be read, its settings. Variables are not expanded."""
    try:
        if not path.exists():
            return {"state": "missing"}
        data = Document(path, None, optional=True).data
    except (ConfigError, OSError):
        return {"state": "unreadable"}
    return {"state": "read", "settings": _shown(data, schema, "")}


def _shown(value: object, annotation: Any, key: str) -> Any:
    if value is None:
        return None
    for kind in _alternatives(annotation):
        origin = get_origin(kind)
        if origin is dict and isinstance(value, dict):
            return _entries(value, get_args(kind)[1])
        if not origin and isinstance(kind, type) and issubclass(kind, BaseModel) and isinstance(value, dict):
            return _section(value, kind)
        if origin is Literal or kind in (bool, int, float):
            with contextlib.suppress(ValidationError):
                adapter = TypeAdapter(kind)
                return adapter.dump_python(adapter.validate_python(value), mode="json")
    return name_only(value) if key in _KEYS_OF_NAMES else LEFT_OUT


def _section(data: dict[str, Any], schema: type[BaseModel]) -> dict[str, Any]:
    fields = schema.model_fields
    shown = {key: _shown(value, fields[key].annotation, key) for key, value in data.items() if key in fields}
    unknown = len(data) - len(shown)
    return shown | ({"<unknown keys>": unknown} if unknown else {})


def _entries(data: dict[str, Any], annotation: Any) -> dict[str, Any] | str:
    """Show a mapping whose keys the user chooses, if it holds sections as `providers` does."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return LEFT_OUT
    return {
        name if name_only(name) == name else f"<entry {number}>": _shown(value, annotation, "")
        for number, (name, value) in enumerate(data.items(), 1)
    }


def _alternatives(annotation: Any) -> Iterator[Any]:
    """Yield the types of a union, or the one type, without their constraints."""
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for each in get_args(annotation):
            yield from _alternatives(each)
    else:
        yield annotation
