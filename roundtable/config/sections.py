"""The building blocks of the configuration's schemas: a base class, value types and error helpers."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from roundtable.core import globs
from roundtable.core.errors import ConfigError
from roundtable.core.spelling import real_path

_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w{0,63}")


def invalid(problem: str, *at: str | int) -> PydanticCustomError:
    """Return a validation error. `at` leads from the value being validated to the key that is wrong."""
    return PydanticCustomError("invalid", "{problem}", {"problem": problem, "at": at})


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return advice for an unknown word: the closest choice if one is close, or else all of the choices."""
    known = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.strip().lower(), known, n=1)
    return f"did you mean `{known[close[0]]}`?" if close else f"use one of: {', '.join(known.values())}"


def spelled_as_in(words: Iterable[str], value: Any) -> Any:
    """Return the one of `words` that differs from `value` only in case, or else `value` itself."""
    return next((word for word in words if isinstance(value, str) and word.lower() == value.lower()), value)


def _words_of(annotation: Any) -> list[str]:
    """Return the words of a `Literal` type, which may be optional. Any other type has none."""
    if get_origin(annotation) in (Union, UnionType):
        return [word for each in get_args(annotation) for word in _words_of(each)]
    return list(get_args(annotation)) if get_origin(annotation) is Literal else []


def _expand_home(text: str, info: ValidationInfo) -> str:
    if info.context and (text == "~" or text.startswith("~/")):
        return str(info.context["home"]) + text[1:]
    return text


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path against the folder of the file that gives it."""
    if not info.context:
        return path
    return real_path(Path(info.context["folder"], _expand_home(str(path), info)))


def program_path(name: str, info: ValidationInfo) -> str:
    """Make a program's relative path absolute, and leave a bare name as it is.

    Symlinks are not resolved, because a virtual environment's interpreter works only through its symlink.
    """
    return str(info.context["folder"] / _expand_home(name, info)) if info.context and "/" in name else name


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise invalid("write a full address, such as http://localhost:8080/v1")
    return text


def _variable_name(name: str) -> str:
    if not _VARIABLE_NAME.fullmatch(name):  # never echoed: it may be the key itself
        raise invalid("write the variable's name, such as OPENAI_API_KEY, not its value and no ${ }")
    return name


def _glob(text: str) -> str:
    if text.startswith("!"):
        raise invalid("a glob cannot make an exception with `!`. If a name starts with it, write `./!name`")
    try:
        globs.matching([], [text])
    except ConfigError as error:
        raise invalid(str(error)) from None
    return text


Glob = Annotated[str, AfterValidator(_glob)]
Globs = list[Glob]
UserPath = Annotated[Path, AfterValidator(_resolve_path)]
Program = Annotated[str, AfterValidator(program_path)]
Url = Annotated[str, AfterValidator(_url)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Variables = dict[VariableName, Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]]
Count = Annotated[int, Field(ge=0, lt=2**53)]
PositiveCount = Annotated[int, Field(gt=0, lt=2**53)]
Seconds = Annotated[float, Field(gt=0)]
Port = Annotated[int, Field(gt=0, lt=2**16)]
Resources = dict[str, Annotated[float, Field(ge=0.001)]]  # the resources that a Ray node must have


class Section(BaseModel):
    """The base class of every section.

    It is immutable, rejects unknown keys with a suggestion, and accepts fixed words in any case.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)
    _fixed_words: ClassVar[dict[str, list[str]]]  # by key

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        cls._fixed_words = {key: _words_of(field.annotation) for key, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        words = cls._fixed_words
        for key in data:
            if key not in words:
                raise invalid(f"unknown key; {suggest(key, words)}", key)
        # An empty value means "the default", which lets ${VAR:-} work.
        return {
            key: spelled_as_in(words[key], value) if words[key] else value
            for key, value in data.items()
            if value not in (None, "")
        }
