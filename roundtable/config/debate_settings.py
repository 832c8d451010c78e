"""Reads roundtable.json, the user's settings for debates, from OpenCode's configuration folder."""

import contextlib
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from roundtable.config.document import MAX_FILE_BYTES
from roundtable.config.sections import Section, invalid
from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.core.text import read_text
from roundtable.core.user_folders import home_folder

MAX_ROUNDS = 50
SCHEMA_FILE = "roundtable.schema.json"
OBSERVER_PROMPT = (
    "You are an impartial observer. Write an executive summary of the debate for someone who has not read "
    "it: the answer that the speakers reached, the reasons that carried it, where they still disagree, and "
    "what to do next. Report only what was said."
)


class DebateSettings(Section):
    """Settings for Roundtable's debates."""

    defaultTimeoutMs: Annotated[
        int, Field(gt=0, lt=2**53, description="For one turn, unless the agent has a timeout_s.")
    ] = 300_000
    loopSimilarityThreshold: Annotated[
        float,
        Field(ge=0, le=1, description="A turn more like an earlier one than this repeats it. 1 is off."),
    ] = 0.85
    toolOutputPreviewMax: Annotated[
        int, Field(ge=0, le=100_000, description="Characters of each tool's output that others are shown.")
    ] = 500
    maxRounds: Annotated[
        int, Field(gt=0, description=f"The most that one call may ask for. {MAX_ROUNDS} is the ceiling.")
    ] = 10
    defaultObserverPrompt: Annotated[str, Field(description="What the observer is asked.")] = OBSERVER_PROMPT
    navigation: Annotated[
        Literal["link", "auto", "none"], Field(description="What the UI does when a debate begins.")
    ] = "link"

    @field_validator(
        "defaultTimeoutMs", "loopSimilarityThreshold", "toolOutputPreviewMax", "maxRounds", mode="before"
    )
    @classmethod
    def _is_not_a_boolean(cls, value: Any) -> Any:
        """Reject booleans. A user may write `false` for "off", but a threshold of 0 ends every debate."""
        if isinstance(value, bool):
            raise invalid("expected a number")
        return value


def json_schema() -> str:
    """Return the JSON Schema of roundtable.json, for editors."""
    schema = DebateSettings.model_json_schema()
    schema["properties"] = {"$schema": {"type": "string"}} | schema["properties"]
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(draft | schema | {"additionalProperties": False}, indent=2) + "\n"


def load_settings(env: Mapping[str, str], *, create: bool = True) -> DebateSettings:
    """Read the settings. If the file is missing and `create` is set, write the defaults there if possible."""
    config_home = env.get("XDG_CONFIG_HOME") or home_folder(env) / ".config"
    path = Path(config_home, "opencode/roundtable.json")
    if not path.exists():
        if create and path.parent.is_dir() and not path.is_symlink():
            _create(path)
        return DebateSettings()
    data = _parse(path)
    data.pop("$schema", None)
    try:
        return DebateSettings.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        key = (*first["loc"], *first.get("ctx", {}).get("at", ()))[0]
        raise ConfigError(f"{path}: {key}: {first['msg'].replace('Input should be', 'expected')}") from None


def _parse(path: Path) -> dict[str, Any]:
    fix = "fix the file, or remove it to get the defaults"

    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise ConfigError(f"{path}: {key}: this key is given twice; remove one")
        return dict(pairs)

    try:
        data = json.loads(read_text(path, MAX_FILE_BYTES), object_pairs_hook=without_duplicates)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}: this is not JSON ({error.msg}); {fix}") from None
    except (RecursionError, ValueError):
        data = None
    if not isinstance(data, dict):
        raise ConfigError(f"{path}: expected a JSON object of settings; {fix}")
    return data


def _create(path: Path) -> None:
    defaults = {"$schema": f"./{SCHEMA_FILE}"} | DebateSettings().model_dump()
    with contextlib.suppress(OSError):  # a read-only home is no reason to refuse a debate
        write_atomically(
            {path.with_name(SCHEMA_FILE): json_schema(), path: json.dumps(defaults, indent=2) + "\n"}
        )
