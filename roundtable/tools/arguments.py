"""The base classes and common types of the tools' arguments."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from roundtable.config.sections import invalid, suggest
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.store.rows import NAME_RULE, is_valid_name

Result = dict[str, Any]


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
